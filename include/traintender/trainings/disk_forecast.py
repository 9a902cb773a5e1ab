"""From readings of a file system's free space to its growth, and to how alarming that is."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from traintender.domain.reports.disks import DiskAlarm, DiskSeverity, Reading

HOUR = 3600
_WINDOWS = tuple(hours * HOUR for hours in (48, 24, 12, 6, 3, 1))
_WARN_AHEAD = 24 * HOUR
_LONGEST_SAVE = 15 * 60  # from a save's start until the checkpoint that it replaces is deleted
_CALM = HOUR  # how long a finding outlasts its cause
_ENOUGH_HISTORY = ((12, 3 * HOUR), (3, 12 * HOUR))  # so many readings over so long show how others' files come and go
_STAGES = 24  # equal parts of a fall, whose durations tell a pause from its end
_SPACING, _UNTHINNED = 300, 30  # all but the latest readings are thinned to one in so many seconds


@dataclass(frozen=True)
class Demand:
    """The room that the next saves on a file system need, in bytes."""

    largest: int = 0
    total: int = 0  # one save of each run
    rotating: int = 0  # the part of `total` that is given back when the runs delete their oldest checkpoints


def with_reading(readings: Sequence[Reading], reading: Reading) -> list[Reading]:
    """The readings worth keeping, with a new one. Of each few minutes the lowest stays, so no peak of use is lost."""
    now = reading[0]
    recent = [one for one in readings if now - _WINDOWS[0] <= one[0] < now]
    lowest: dict[float, Reading] = {}
    for one in recent[1:-_UNTHINNED]:
        slot = one[0] // _SPACING
        lowest[slot] = min(lowest.get(slot, one), one, key=lambda it: it[1])
    return [*recent[:1], *lowest.values(), *recent[1:][-_UNTHINNED:], reading]


def growth_per_second(readings: Sequence[Reading], demand: Demand) -> float | None:
    """How fast the disk fills, or None while the readings are too few to tell.

    It goes by the lowest free space so far, which rotation and regular clean-ups leave level. A window counts if that
    fell in both of its halves, which one large copy does not do, by more than saves and others' files come and go, and
    has not stopped falling. Until the history shows what comes and goes, the fall must be a third of the free space.
    """
    times, lows = [at for at, _ in readings], list(accumulate((free for _, free in readings), min))
    now, rate = times[-1], 0.0
    has_history = any(len(times) >= count and now - times[0] >= span for count, span in _ENOUGH_HISTORY)
    for window in _WINDOWS:
        first = max(bisect_right(times, now - window) - 1, 0)
        span, fall = now - times[first], lows[first] - lows[-1]
        noise = max(1.05 * demand.total, 1.5 * _largest_rebound(readings[first:]), 0 if has_history else lows[0] / 3)
        if len(times) - first < 3 or fall <= noise or _has_stopped(times[first:], lows[first:]):
            continue
        middle = max(bisect_right(times, now - span / 2) - 1, first + 1)
        lesser_half = min(lows[first] - lows[middle], lows[middle] - lows[-1])
        found = min(fall, 4 * lesser_half) / span
        if found > 2 * rate:  # a longer window is the steadier one, unless the pace has changed
            rate = found
    return rate if rate or has_history else None


def severity_of(
    readings: Sequence[Reading], size: int, demand: Demand, growth: float | None, alarm: DiskAlarm | None
) -> DiskSeverity | None:
    """What the latest reading calls for. An open finding makes the forecast look twice as far ahead."""
    free = readings[-1][1]
    if _free_between_saves(readings, demand) < demand.largest:
        return "critical"
    is_filling = growth and free / growth < _WARN_AHEAD * (2 if alarm else 1)
    return "warning" if is_filling or free < _next_to_nothing(size) else None


def still_holds(alarm: DiskAlarm, reading: Reading, size: int, demand: Demand) -> bool:
    """Whether a finding stays as it is although its cause is gone. It ends at once only if clear room was made."""
    (then, free_then), (now, free) = alarm.reading, reading
    has_room = free > 1.1 * free_then and free >= max(2 * demand.largest, size / 10)
    is_moot = alarm.severity == "critical" and not demand.largest
    return now - then < _CALM and not has_room and not is_moot


def _has_stopped(times: Sequence[float], lows: Sequence[int]) -> bool:
    """Whether a fall has paused for over an hour, and for twice as long as it did before.

    It is measured in stages, so that the few bytes which logs go on taking do not end the pause.
    """
    stages = [(lows[0] - low) * _STAGES // (lows[0] - lows[-1] + 1) for low in lows]
    reached = [at for at, (before, stage) in zip(times[1:], pairwise(stages), strict=True) if stage > before]
    longest = max((end - start for start, end in pairwise(reached)), default=0)
    return bool(reached) and times[-1] - reached[-1] > max(HOUR, 2 * longest)


def _largest_rebound(readings: Sequence[Reading]) -> int:
    """The most room that has come back."""
    frees = [free for _, free in readings]
    return max(free - low for free, low in zip(frees, accumulate(frees, min), strict=True))


def _free_between_saves(readings: Sequence[Reading], demand: Demand) -> int:
    """The free space, or that of just before if saves that rotate explain the difference."""
    now, free = readings[-1]
    before = max(one for at, one in readings if now - at <= _LONGEST_SAVE)
    return before if before - free <= 1.05 * demand.rotating else free


def _next_to_nothing(size: int) -> float:
    return min(size / 100, 1e9)
