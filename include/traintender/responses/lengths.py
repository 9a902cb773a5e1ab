"""Statistics of response lengths, over a run's shards in order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from traintender.responses.shard import Shard

_PERCENTILES = (5, 25, 75, 90, 95, 99)


@dataclass(frozen=True)
class Group:
    tokens: NDArray[np.int32]
    at_cap: NDArray[np.int8]  # 1, 0, or -1 where nothing tells

    def where(self, chosen: NDArray[np.bool_ | np.intp]) -> "Group":
        return Group(self.tokens[chosen], self.at_cap[chosen])

    @property
    def cap_share(self) -> float | None:
        return float(np.mean(self.at_cap == 1)) if (self.at_cap >= 0).any() else None

    def describe(self) -> dict[str, float | None]:
        median, *others = np.percentile(self.tokens, (50, *_PERCENTILES)).round(2).tolist()
        return {
            "count": len(self.tokens),
            "mean": int(self.tokens.sum(dtype=np.int64)) / len(self.tokens),
            "median": median,
            **{f"p{percent}": value for percent, value in zip(_PERCENTILES, others, strict=True)},
            "max": int(self.tokens.max()),
            "cap_share": self.cap_share,
        }


class Lengths:
    """Takes one shard at a time, and keeps a few bytes for each response."""

    def __init__(self, max_tokens: int | None) -> None:
        self.skipped: Counter[str] = Counter()
        self._max_tokens = max_tokens
        self._seen: dict[str, int] = {}
        self._names: dict[str, int] = {}
        self._columns: list[NDArray[np.int32]] = []

    def __bool__(self) -> bool:
        return bool(self._columns)

    def add(self, shard: Shard) -> None:
        self.skipped.update(shard.skipped)
        ranks, rank, previous = [], 0, None
        for prompt in shard.prompts:
            if isinstance(prompt, str):
                rank = self._seen[prompt] = self._seen.get(prompt, 0) + 1
            else:
                rank = rank + 1 if prompt == previous else 1
            previous = prompt
            ranks.append(rank)
        topics = np.array([self._names.setdefault(name, len(self._names)) for name in shard.topic_names])[shard.topics]
        at_cap = [-1 if flag is None else flag for flag in shard.at_cap]
        self._columns.append(np.array([shard.tokens, at_cap, ranks, topics], dtype=np.int32))

    def groups(self, ks: Iterable[int]) -> tuple[Group, dict[int, Group], dict[str, Group]]:
        """All responses; for each k, every prompt's first k; and each topic's."""
        tokens, at_cap, ranks, topics = np.concatenate(self._columns, axis=1)
        if self._max_tokens:
            at_cap = np.where(at_cap >= 0, at_cap, tokens >= self._max_tokens)
        everything = Group(tokens, at_cap.astype(np.int8))
        members = np.split(np.argsort(topics, kind="stable"), np.cumsum(np.bincount(topics))[:-1])
        return (
            everything,
            {k: everything.where(ranks <= k) for k in sorted(set(ks))},
            {name: everything.where(members[self._names[name]]) for name in sorted(self._names)},
        )
