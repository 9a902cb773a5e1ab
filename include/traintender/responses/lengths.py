"""Statistics of response lengths, over a run's files in order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from traintender.domain.reports.responses import LengthSpread, LengthStatistics
from traintender.responses.measure import FileLengths

_NONE = -1  # in a column of steps, prompts or flags
_FEWEST_SHARED_PROMPTS = 10


@dataclass(frozen=True)
class LengthGroup:
    """The lengths of some responses, and whether each was cut off."""

    tokens: NDArray[np.int32]
    reasoning: NDArray[np.int32]  # the part of `tokens` that is reasoning
    at_cap: NDArray[np.int8]  # 1, 0, or `_NONE` where nothing tells

    def where(self, chosen: NDArray[np.bool_ | np.intp]) -> "LengthGroup":
        """The responses that a mask or a list of positions chooses."""
        return LengthGroup(self.tokens[chosen], self.reasoning[chosen], self.at_cap[chosen])

    @property
    def cap_share(self) -> float | None:
        """The share of the responses that were cut off, if anything tells."""
        return float(np.mean(self.at_cap == 1)) if (self.at_cap != _NONE).any() else None

    def statistics(self) -> LengthStatistics:
        """The group's figures in a report."""
        has_reasoning = self.reasoning.any()
        return LengthStatistics(
            **_spread(self.tokens).model_dump(),
            cap_share=self.cap_share,
            reasoning=_spread(self.reasoning) if has_reasoning else None,
            answer=_spread(self.tokens - self.reasoning) if has_reasoning else None,
        )


def _spread(tokens: NDArray[np.int32]) -> LengthSpread:
    median, p5, p25, p75, p90, p95, p99 = np.percentile(tokens, (50, 5, 25, 75, 90, 95, 99)).round(2).tolist()
    return LengthSpread(
        count=len(tokens),
        mean=int(tokens.sum(dtype=np.int64)) / len(tokens),
        median=median,
        p5=p5,
        p25=p25,
        p75=p75,
        p90=p90,
        p95=p95,
        p99=p99,
        max=int(tokens.max()),
    )


@dataclass(frozen=True)
class LengthGroups:
    """A run's responses, grouped in each way that is reported or checked."""

    overall: LengthGroup
    by_k: dict[int, LengthGroup]  # each prompt's first k, at each step
    by_topic: dict[str, LengthGroup]
    by_step: dict[int, LengthGroup]  # in the order of the steps
    comparable_by_step: dict[int, LengthGroup]  # of the prompts that all steps have, where ids tell


class LengthCollector:
    """The lengths of a run's responses, collected one file at a time and kept in a few bytes each."""

    def __init__(self, max_tokens: int | None) -> None:
        self.skipped: Counter[str] = Counter()
        self.reasoning_withheld = 0
        self._max_tokens = max_tokens
        self._seen: dict[int | None, Counter[int]] = {}  # how often each prompt, by step
        self._prompts: dict[str, int] = {}
        self._names: dict[str, int] = {}
        self._steps: dict[int, int] = {}
        self._columns: list[NDArray[np.int32]] = []

    @property
    def is_empty(self) -> bool:
        return not self._columns

    def add(self, measured: FileLengths, step: int | None) -> None:
        """Add a file's responses, each ranked among the samples that its prompt has had at this step."""
        self.skipped.update(measured.skipped)
        self.reasoning_withheld += measured.reasoning_withheld
        seen = self._seen.setdefault(step, Counter())
        prompts, ranks, rank, previous = [], [], 0, None
        for prompt in measured.prompts:
            if isinstance(prompt, str):
                number = self._prompts.setdefault(prompt, len(self._prompts))
                rank = seen[number] = seen.get(number, 0) + 1
            else:
                number, rank = _NONE, rank + 1 if prompt == previous else 1
            previous = prompt
            prompts.append(number)
            ranks.append(rank)
        topics = np.array([self._names.setdefault(name, len(self._names)) for name in measured.topic_names])[
            measured.topics
        ]
        at_cap = [_NONE if flag is None else flag for flag in measured.at_cap]
        steps = [_NONE if step is None else self._steps.setdefault(step, len(self._steps))] * len(ranks)
        columns = [measured.tokens, measured.reasoning, at_cap, ranks, topics, steps, prompts]
        self._columns.append(np.array(columns, dtype=np.int32))

    def groups(self, ks: Iterable[int]) -> LengthGroups:
        """Group all the responses that were added."""
        tokens, reasoning, at_cap, ranks, topics, steps, prompts = np.concatenate(self._columns, axis=1)
        if self._max_tokens:
            at_cap = np.where(at_cap != _NONE, at_cap, tokens >= self._max_tokens)
        everything = LengthGroup(tokens, reasoning, at_cap.astype(np.int8))
        of_topic, of_step = _members(topics), _members(steps) if self._steps else []
        rows = {step: of_step[self._steps[step]] for step in sorted(self._steps)}
        # A task that only some checkpoints were asked would pass for a change in the model.
        shared = reduce(np.intersect1d, (prompts[one] for one in rows.values())) if rows else prompts[:0]
        is_comparable = np.isin(prompts, shared) | (len(shared) < _FEWEST_SHARED_PROMPTS)
        return LengthGroups(
            everything,
            {k: everything.where(ranks <= k) for k in sorted(set(ks))},
            {name: everything.where(of_topic[self._names[name]]) for name in sorted(self._names)},
            {step: everything.where(one) for step, one in rows.items()},
            {step: everything.where(one[is_comparable[one]]) for step, one in rows.items()},
        )


def _members(labels: NDArray[np.int32]) -> list[NDArray[np.intp]]:
    """The positions of each label, for labels that count up from 0."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
