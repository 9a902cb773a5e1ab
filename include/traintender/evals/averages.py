"""The averages of tasks by which a run is judged, and the checkpoints at which one of them has fallen."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from traintender.evals.baselines import Baselines, Grid, scatter
from traintender.evals.metrics import WatchedMetric
from traintender.evals.settings import Thresholds

Row = NDArray[np.float64]  # a value for each task, or one for each step

_LEAST_SUBJECTS = 10  # whose names begin alike, for a suite
_MOST_INFLUENCE = 20.0  # of one task, against that of a task which the model has not learned


@dataclass(frozen=True)
class Departure:
    """A checkpoint at which a weighted sum of scores lies too far under that of their baselines."""

    position: int  # among the steps
    weights: Row
    baseline: Row
    margin: float  # how far under it the sum may lie for the departure to be over
    since: int | None = None  # the position of the baseline, if it is one stretch of checkpoints


@dataclass(frozen=True)
class Average:
    """Tasks that are judged as one series."""

    rows: list[int]
    shares: Row  # of one task's influence, for each of the rows
    limit: Row  # a z for each step, and NaN where the average is not judged
    spared: int = 0  # without so many of the worst tasks, the others must still fall by `others_z`
    others_z: float = 0


def averages(
    grids: Baselines, watched: Mapping[str, WatchedMetric], groups: Collection[str], limits: Thresholds
) -> Iterator[Average]:
    """All that is judged for drops and declines: the scores, the losses, each suite and each group."""
    names = list(watched)
    tasks = [row for row, name in enumerate(names) if name not in groups]
    # By the tasks that could be judged up to each step, so that adding tasks later does not change the past.
    judged = np.logical_or.accumulate(~np.isnan(grids.noise), axis=1)
    has_few = judged[tasks].sum(axis=0) < limits.tasks
    for row, name in enumerate(names):
        is_alone = judged[row] & (has_few | (name in groups))
        if is_alone.any():
            yield Average([row], np.ones(1), np.where(is_alone, limits.few_tasks_z, np.nan))

    by_prefix = defaultdict(list)
    for row in tasks:
        by_prefix[re.split(r"[-_:]", names[row])[0], watched[names[row]].higher_is_better].append(row)
    suites = [rows for rows in by_prefix.values() if len(rows) >= _LEAST_SUBJECTS]
    shares = np.ones(len(names))
    for rows in suites:
        shares[rows] = 1 / np.sqrt(len(rows))
    # Losses have so little noise that they would drown out the scores.
    kinds = [[row for row in tasks if watched[names[row]].higher_is_better == higher] for higher in (True, False)]
    if min(map(len, kinds)) < limits.tasks:
        kinds = [tasks]
    limit = np.where(has_few, np.nan, limits.average_z)
    for rows in [*kinds, *(rows for rows in suites if rows not in kinds)]:
        if rows:
            yield Average(rows, shares[rows], limit, limits.tasks - 1, limits.z)


def drops(grids: Baselines, average: Average) -> Iterator[Departure]:
    """Where an average lies too far under its recent scores."""
    weights, margin = _weighed(grids, grids.noise, average, least_learned=None)
    falls = np.nan_to_num(grids.recent[average.rows] - grids.scores[average.rows])
    for position in np.flatnonzero((weights * falls).sum(axis=0) > margin).tolist():
        spread = _spread(weights[:, position], average, grids)
        found = Departure(position, spread, grids.recent[:, position], margin[position])
        if _is_broad(found, grids, average.spared, average.others_z):
            yield found


def declines(grids: Baselines, average: Average, learned_z: float) -> Iterator[Departure]:
    """Where an average of what the model has learned lies too far under its best earlier level."""
    weights, margin = _weighed(grids, grids.full_noise, average, least_learned=learned_z)
    level, scores = grids.level[average.rows], np.nan_to_num(grids.scores[average.rows])
    present = (weights * scores).sum(axis=0)
    # No average was ever better than that of each task's own best, which rules out most steps at little cost.
    at_best = np.nansum(weights * np.fmax.accumulate(level, axis=1), axis=0)
    for position in np.flatnonzero(at_best - present > margin).tolist():
        earlier = weights[:, position] @ np.nan_to_num(level[:, 2:position])
        best = int(earlier.argmax()) + 2
        if earlier.max() - present[position] > margin[position]:
            # It is over halfway back, so that a curve which hovers at the limit stays one finding.
            spread = _spread(weights[:, position], average, grids)
            found = Departure(position, spread, grids.level[:, best], margin[position] / 2, since=best)
            if _is_broad(found, grids, min(average.spared, 1), average.others_z):  # few tasks may have been learned
                yield found


def _weighed(grids: Baselines, noises: Grid, average: Average, least_learned: float | None) -> tuple[Grid, Row]:
    """Each task's weight at each step, and how far the weighted sum may fall there.

    A model that gets worse loses most where it had learned most, so a task counts by how many times its noise it has
    gained. Tasks move together, so the sum's noise is measured on the sum, and is at least that of independent tasks.
    """
    noise = noises[average.rows]
    learned = grids.learned[average.rows] / (np.sqrt(2) * noise)
    influence = np.clip(learned, 1, _MOST_INFLUENCE) * average.shares[:, None]
    influence = np.nan_to_num(influence if least_learned is None else np.where(learned > least_learned, influence, 0))
    weights = np.nan_to_num(influence / noise)
    changes = grids.changes[average.rows]
    summed = np.einsum("ts,tsc->sc", weights, np.nan_to_num(changes))
    summed[np.isnan(changes).all(axis=0)] = np.nan
    of_sum = np.fmax(scatter(summed), np.sqrt((influence**2).sum(axis=0)))
    return weights, np.where(of_sum > 0, average.limit * np.sqrt(2) * of_sum, np.nan)


def _spread(weights: Row, average: Average, grids: Baselines) -> Row:
    """The weights of an average's tasks, among zeros for all the others."""
    spread = np.zeros(len(grids.scores))
    spread[average.rows] = weights
    return spread


def _is_broad(found: Departure, grids: Baselines, spared: int, z: float) -> bool:
    """Whether a fall shows even without the tasks that add most to it. One task's fall has a stricter rule."""
    rows = np.flatnonzero(found.weights)
    falls = (found.weights * (found.baseline - grids.scores[:, found.position]))[rows]
    others = np.argsort(-falls)[spared:]
    noise = np.linalg.norm((found.weights * grids.noise[:, found.position])[rows][others])
    return bool(falls[others].sum() > z * np.sqrt(2) * noise)
