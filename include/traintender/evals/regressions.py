"""Drops, slow declines and implausible jumps in one run's curves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from traintender.core.names import counted
from traintender.evals.baselines import Baselines, Grid, baselines
from traintender.evals.metrics import Watched
from traintender.evals.records import Curves
from traintender.evals.settings import Thresholds

# Early checkpoints lie far apart in relative terms, and real learning between them looks like a jump.
_LONGEST_GAP_FOR_A_JUMP = 1.25

_WORDING = {
    "eval_drop": "fell below the recent scores",
    "eval_decline": "declined from the best scores",
    "eval_jump": "rose implausibly, as after leaked test data or a changed eval,",
}


@dataclass(frozen=True)
class Episode:
    kind: str
    step: int
    recovered_at: int | None
    tasks: list[str]  # the worst first
    message: str


@dataclass(frozen=True)
class _Span:
    first: int  # positions among the steps
    end: int | None
    tasks: NDArray[np.bool_]


def inspect(
    curves: Curves, watched: Mapping[str, Watched], limits: Thresholds
) -> tuple[list[Episode], dict[str, float]]:
    """The episodes in the order of their steps, and each task's latest noise."""
    if not watched:
        return [], {}
    grids = baselines(curves, watched)
    unit = np.sqrt(2) * grids.noise
    needed, z = (limits.tasks, limits.z) if len(watched) >= limits.tasks else (1, limits.few_tasks_z)

    drops = list(_spans(grids.scores, grids.recent - z * unit, needed))
    learned = grids.best - grids.start > limits.learned_z * unit
    declines = _spans(grids.scores, np.where(learned, grids.best - z * unit, np.nan), needed)
    ceiling = np.where(grids.gap <= _LONGEST_GAP_FOR_A_JUMP, grids.highest + limits.jump_z * unit, np.nan)
    found = [
        *(("eval_drop", span, grids.recent) for span in drops),
        *(("eval_decline", span, grids.best) for span in declines if not any(_within(span, drop) for drop in drops)),
        *(("eval_jump", span, grids.highest) for span in _spans(-grids.scores, -ceiling, 1)),
    ]
    episodes = [_episode(kind, span, baseline, grids, curves, watched) for kind, span, baseline in found]
    noise = {
        task: float(known[-1]) for task, row in zip(watched, grids.noise, strict=True) if len(known := row[row > 0])
    }
    return sorted(episodes, key=lambda episode: episode.step), noise


def _spans(scores: Grid, floors: Grid, needed: int) -> Iterator[_Span]:
    """Stretches of steps in which `needed` tasks are under their floors.

    Within a stretch, a task is held to the floor that it fell through. Its later floors sink with the bad scores, and
    would call a lasting drop a recovery.
    """
    under = scores < floors
    position = 0
    for first in np.flatnonzero(under.sum(axis=0) >= needed).tolist():
        if first < position:
            continue
        held = np.where(under[:, first], floors[:, first], np.nan)
        down, end = under[:, first], None
        for position in range(first + 1, scores.shape[1]):
            if under[:, position].sum() >= needed:
                held = np.where(np.isnan(held) & under[:, position], floors[:, position], held)
            down = np.where(np.isnan(scores[:, position]), down, scores[:, position] < held)
            if down.sum() < needed:
                end = position
                break
        yield _Span(first, end, under[:, first])
        if end is None:
            return


def _within(span: _Span, drop: _Span) -> bool:
    return drop.first <= span.first and (drop.end is None or (span.end is not None and span.end <= drop.end))


def _episode(
    kind: str, span: _Span, baseline: Grid, grids: Baselines, curves: Curves, watched: Mapping[str, Watched]
) -> Episode:
    names, scores, before = list(watched), grids.scores[:, span.first], baseline[:, span.first]
    rows = sorted(
        np.flatnonzero(span.tasks), key=lambda row: -abs(scores[row] - before[row]) / grids.noise[row, span.first]
    )
    examples = []
    for row in rows[:3]:
        metric, higher = watched[names[row]]
        sign = 1 if higher else -1
        examples.append(f"{names[row]} {metric} {sign * before[row]:.4g} to {sign * scores[row]:.4g}")
    step = curves.steps[span.first]
    message = f"{counted(len(rows), 'task')} {_WORDING[kind]} at step {step:,}: {', '.join(examples)}"
    recovered_at = None if span.end is None else curves.steps[span.end]
    return Episode(kind, step, recovered_at, [names[row] for row in rows], message)
