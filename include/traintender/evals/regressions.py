"""Drops, slow declines and implausible jumps in one run's curves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from traintender.core.names import counted
from traintender.domain.reports.evals import AnomalyKind, ScoreAnomaly
from traintender.evals.averages import Departure, averages, declines, drops
from traintender.evals.baselines import RECENT, Baselines, Grid, baselines
from traintender.evals.metrics import WatchedMetric
from traintender.evals.results import EvalCurves
from traintender.evals.settings import Thresholds

# Early checkpoints lie far apart in relative terms, and real learning between them looks like a jump.
_LONGEST_GAP_FOR_A_JUMP = 1.25
_BEYOND_EARLIER_CHANGES = 1.5
_LASTING = 3  # scores of a task in a row

_WORDING = {
    "eval_drop": "fell below the recent scores",
    "eval_decline": "declined from the best scores",
    "eval_jump": "rose implausibly, as after leaked test data or a changed eval,",
}


@dataclass(frozen=True)
class _Span:
    """A stretch of checkpoints over which some tasks are out of bounds."""

    first: int  # positions among the steps
    end: int | None
    causes: list[Departure]


def find_anomalies(
    curves: EvalCurves, watched: Mapping[str, WatchedMetric], limits: Thresholds
) -> tuple[list[ScoreAnomaly], dict[str, float]]:
    """Find a run's drops, declines and jumps, in the order of their steps, and each task's latest noise."""
    if not watched:
        return [], {}
    grids = baselines(curves, watched)
    unit = np.sqrt(2) * grids.full_noise
    # A weak model flips between the two answers of a yes-or-no task. What a task has lately done is no surprise.
    swing = _BEYOND_EARLIER_CHANGES * np.fmax.reduce(np.abs(grids.changes), axis=2)
    judged = list(averages(grids, watched, curves.groups, limits))
    fallen = [found for average in judged for found in drops(grids, average)]
    fallen += _single_tasks(grids.scores, 1, grids.recent, np.maximum(limits.collapse_z * unit, swing))
    declined = [found for average in judged for found in declines(grids, average, limits.learned_z)]
    declined += _lasting_falls(grids, swing, limits.lasting_z)
    headroom = np.where(grids.gap <= _LONGEST_GAP_FOR_A_JUMP, np.maximum(limits.jump_z * unit, swing), np.nan)
    jumped = _single_tasks(grids.scores, -1, grids.highest, headroom)

    dropped = list(_spans(fallen, grids.scores, limits.forget_after, again=True))
    declined = [one for one in declined if not any(_covers(span, one.position) for span in dropped)]
    spans: dict[AnomalyKind, Iterable[_Span]] = {
        "eval_drop": dropped,
        "eval_decline": _spans(declined, grids.scores, limits.forget_after, again=False),
        "eval_jump": [
            _expiring(span, limits.forget_after, len(curves.steps))
            for span in _spans(jumped, grids.scores, limits.forget_after, again=True)
        ],
    }
    anomalies = [_anomaly(kind, span, grids, curves, watched) for kind in spans for span in spans[kind]]
    noise = {
        task: float(known[-1]) for task, row in zip(watched, grids.noise, strict=True) if len(known := row[row > 0])
    }
    return sorted(anomalies, key=lambda anomaly: anomaly.step), noise


def _single_tasks(scores: Grid, sign: int, baseline: Grid, margin: Grid) -> Iterator[Departure]:
    """Where one task lies more than a margin under its baseline, or with a sign of -1 above it."""
    for row, position in np.argwhere(sign * (baseline - scores) > margin).tolist():
        weights = np.where(np.arange(len(scores)) == row, float(sign), 0)
        yield Departure(position, weights, baseline[:, position], margin[row, position])


def _lasting_falls(grids: Baselines, swing: Grid, z: float) -> Iterator[Departure]:
    """Where one task has stayed far under its best level, and further than it has swung around or since that level.

    Noise and swings are those known when the stretch began, so that a fall does not excuse itself.
    """
    for row, scores in enumerate(grids.scores):
        known = np.flatnonzero(~np.isnan(scores))
        if len(known) <= _LASTING:
            continue
        before, firsts, lasts = known[:-_LASTING], known[1 : 1 - _LASTING], known[_LASTING:]
        highest = sliding_window_view(scores[known[1:]], _LASTING).max(axis=1)
        falls = np.maximum.accumulate(grids.level[row, before]) - highest
        margins = z * np.sqrt(2) * grids.noise[row, firsts]
        for at in np.flatnonzero(falls > np.maximum(margins, swing[row, firsts])).tolist():
            best = int(before[grids.level[row, before[: at + 1]].argmax()])
            if falls[at] > np.nanmax(swing[row, best : firsts[at] + 1]):
                weights = np.where(np.arange(len(grids.scores)) == row, 1.0, 0)
                yield Departure(int(lasts[at]), weights, grids.level[:, best], margins[at] / 2, since=best)


def _spans(departures: Iterable[Departure], scores: Grid, forget_after: int, *, again: bool) -> Iterator[_Span]:
    """Join what departs at one checkpoint into a span. With `again`, a further fall within it begins another."""
    by_position = defaultdict(list)
    for departure in departures:
        by_position[departure.position].append(departure)
    open_until, latest, steps = 0, 0, scores.shape[1]
    for first, causes in sorted(by_position.items()):
        is_further = any(np.nansum(one.weights * (scores[:, latest] - scores[:, first])) > one.margin for one in causes)
        if first >= open_until or (again and is_further and first - 1 not in by_position):
            end = max(_recovery(cause, scores, forget_after) for cause in causes)
            open_until, latest = max(open_until, end), first
            yield _Span(first, end if end < steps else None, causes)


def _recovery(departure: Departure, scores: Grid, forget_after: int) -> int:
    """The position at which a departure is over, or else the number of steps.

    Tasks are held to the baselines that they fell from, since later ones sink with the bad scores. A task that is no
    longer evaluated keeps its last score for a while, and then stops counting.
    """
    rows = np.flatnonzero(departure.weights)
    falls = departure.baseline[rows, None] - scores[rows, departure.position :]
    later = np.arange(falls.shape[1])
    last_seen = np.maximum.accumulate(np.where(np.isnan(falls), 0, later), axis=1)
    falls = np.where(later - last_seen < forget_after, np.take_along_axis(falls, last_seen, axis=1), 0)
    is_over = departure.weights[rows] @ falls[:, 1:] <= departure.margin
    return departure.position + 1 + int(np.append(is_over, True).argmax())


def _expiring(span: _Span, after: int, steps: int) -> _Span:
    """End a jump's span after so many checkpoints.

    A jump that lasts is the new level, and waiting for the model to get worse would keep it open for good.
    """
    end = min(steps if span.end is None else span.end, span.first + after)
    return replace(span, end=end if end < steps else None)


def _covers(span: _Span, position: int) -> bool:
    return span.first <= position and (span.end is None or position < span.end)


def _anomaly(
    kind: AnomalyKind, span: _Span, grids: Baselines, curves: EvalCurves, watched: Mapping[str, WatchedMetric]
) -> ScoreAnomaly:
    """Name the tasks that moved by more than their noise, and quote the worst with points of their own curves."""
    names, scores = list(watched), grids.scores[:, span.first]
    moved: dict[int, tuple[float, Departure]] = {}
    for cause in span.causes:
        distance = np.sign(cause.weights) * (cause.baseline - scores) / grids.noise[:, span.first]
        moved |= {
            row: (distance[row], cause) for row in np.flatnonzero(distance >= min(1, np.nanmax(distance))).tolist()
        }
    rows = sorted(moved, key=lambda row: -moved[row][0])
    examples = []
    for row in rows[:3]:
        metric = watched[names[row]].metric
        values, before = curves.results[names[row]][metric], _point_of(moved[row][1], row, grids.scores)
        examples.append(
            f"{names[row]} {metric} {values[before]:.4g} (step {curves.steps[before]:,}) to {values[span.first]:.4g}"
        )
    step = curves.steps[span.first]
    message = f"{counted(len(rows), 'task')} {_WORDING[kind]} at step {step:,}: {', '.join(examples)}"
    recovered_at = None if span.end is None else curves.steps[span.end]
    return ScoreAnomaly(
        kind=kind, step=step, recovered_at=recovered_at, tasks=[names[row] for row in rows], message=message
    )


def _point_of(cause: Departure, row: int, scores: Grid) -> int:
    """The position of the earlier score that stands for a task's baseline: the latest of the nearest to it.

    A median can lie between good scores and fallen ones, so scores on the side of the departure come last.
    """
    known = np.flatnonzero(~np.isnan(scores[row, : cause.position]))
    if cause.since is not None:
        known = known[: max(3, np.searchsorted(known, cause.since, side="right"))][-3:]
    elif cause.weights[row] > 0:
        known = known[-RECENT:]
    beyond = np.sign(cause.weights[row]) * (scores[row] - cause.baseline[row])
    return int(min(reversed(known), key=lambda position: (beyond[position] < 0, abs(beyond[position]))))
