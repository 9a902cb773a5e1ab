"""Statistics of response lengths."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median


@dataclass(frozen=True, slots=True)
class Sample:
    prompt: Hashable
    topic: str | None
    tokens: int


def describe(lengths: Sequence[int]) -> dict[str, float]:
    return {"count": len(lengths), "mean": fmean(lengths), "median": median(lengths), "max": max(lengths)}


def by_k(samples: Sequence[Sample], ks: Iterable[int]) -> dict[int, list[int]]:
    """For each k, the lengths of every prompt's first k samples."""
    seen: Counter[Hashable] = Counter()
    ranked = []
    for sample in samples:
        seen[sample.prompt] += 1
        ranked.append((seen[sample.prompt], sample.tokens))
    return {k: [tokens for rank, tokens in ranked if rank <= k] for k in sorted(set(ks))}


def by_topic(samples: Sequence[Sample]) -> dict[str, list[int]]:
    topics = defaultdict(list)
    for sample in samples:
        if sample.topic is not None:
            topics[sample.topic].append(sample.tokens)
    return dict(sorted(topics.items()))
