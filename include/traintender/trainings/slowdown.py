"""Whether a training has become slower. The test goes by medians, so that one odd row changes nothing."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from traintender.trainings.loss_curve import WINDOW

_SLOWER_BY = 1.5


class Slowdown(NamedTuple):
    """The seconds that an iteration usually took, and the many more that it takes now."""

    usual: float
    present: float


def slowdown(rows: Sequence[int], seconds: Sequence[float], window: int) -> Slowdown | None:
    """Whether the last two windows of rows were much slower than usual. `rows` says whose the `seconds` are."""
    if not rows or rows[-1] + 1 < 4 * window:
        return None
    present = _medians(rows, seconds, range(rows[-1] + 1 - 2 * window, rows[-1] + 1), window)
    # Where the earlier rows are only a sample, a block spans enough of them to have a steady median.
    spacing = max((after - before for before, after in pairwise(rows)), default=1)
    size, end = window if spacing == 1 else max(window, WINDOW * spacing), rows[-1] + 1 - 2 * window
    levels = sorted(_medians(rows, seconds, range(end % size, end), size))
    if not levels or len(present) < 2:
        return None
    usual = levels[len(levels) // 4]  # not the median, which a slowdown that lasts long enough would become
    return Slowdown(usual, present[-1]) if min(present) > _SLOWER_BY * usual > 0 else None


def _medians(rows: Sequence[int], values: Sequence[float], span: range, size: int) -> list[float]:
    """The median value of each block of so many rows in a span, where it has any."""
    edges = [bisect_left(rows, row) for row in range(span.start, span.stop + 1, size)]
    return [median(values[start:end]) for start, end in pairwise(edges) if start < end]
