"""The noise of each task at each checkpoint, and the earlier scores that it is judged against."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from traintender.domain.reports.evals import stderr_of
from traintender.evals.metrics import WatchedMetric
from traintender.evals.results import EvalCurves

Grid = NDArray[np.float64]  # a row for each task, a column for each step, and NaN for "none"

_MEDIAN_TO_DEVIATION = 1.4826  # for a normal distribution
_LEAST_POINTS = 3
RECENT = 5  # checkpoints
_CHANGES = 20  # of which half will do where a standard error backs them up
# A flat curve without standard errors has no noise, and the least change would be infinitely far from it.
_LEAST_RELATIVE_NOISE = 1e-3
# A score without a standard error is taken to be of so many questions. Neighbouring checkpoints answer most of them
# alike, so only a part of that error shows between them.
_USUAL_QUESTIONS = 1000
_USUAL_ERROR_OF_LOSS = 0.005  # as a share of it
_SHOWS_BETWEEN_NEIGHBOURS = 1 / 3


@dataclass(frozen=True)
class Baselines:
    """A run's watched scores, with what each is judged against.

    Scores are signed so that higher is better. A baseline uses only the points before its own.
    """

    scores: Grid
    noise: Grid  # between neighbouring checkpoints
    full_noise: Grid  # with all of the sampling error, even where the file states none
    changes: Grid  # the latest from one score to the next, along a third axis
    recent: Grid  # the median of the last five
    level: Grid  # the median of the last three, or the nearest such median where the task was not evaluated
    learned: Grid  # how far the best level lies above the lowest of the first three scores
    highest: Grid
    gap: Grid  # how much longer the run has trained than at the task's last score, as a ratio


def baselines(curves: EvalCurves, watched: Mapping[str, WatchedMetric]) -> Baselines:
    """Work out the noise and the baselines of each watched task at each step."""
    blank = [None] * len(curves.steps)
    signs = np.array([[1.0 if one.higher_is_better else -1.0] for one in watched.values()])
    given = signs * np.array([curves.results[task][one.metric] for task, one in watched.items()], dtype=float)
    errors = np.array(
        [curves.results[task].get(stderr_of(one.metric), blank) for task, one in watched.items()], dtype=float
    )

    # Move each task's points to the left, so that "the last five" passes over steps at which it was not evaluated.
    is_missing = np.isnan(given)
    order = np.argsort(is_missing, axis=1, kind="stable")
    rows, back = np.arange(len(given))[:, None], np.argsort(order, axis=1)
    scores, errors, steps = given[rows, order], errors[rows, order], np.asarray(curves.steps, dtype=float)[order]
    last = len(curves.steps) - 1

    def in_place(packed: Grid) -> Grid:
        grid = packed[rows, back]
        grid[is_missing] = np.nan
        return grid

    changes = _windows(_shifted(scores - _shifted(scores)), _CHANGES).copy()
    changes[errors > 0, : _CHANGES // 2] = np.nan
    recent = _shifted(_median(_windows(scores, RECENT)))
    threes = _median(_windows(scores, 3))
    threes[:, :2] = threes[:, min(2, last), None]
    # A score of 0 has a standard error of 0, so the last point's counts too.
    errors = np.fmax(errors, _shifted(errors))
    usual = np.hypot(_usual_error(recent), _usual_error(scores)) / np.sqrt(2)
    assumed = np.where(np.isnan(errors), np.where(signs > 0, usual, _USUAL_ERROR_OF_LOSS * np.abs(recent)), np.nan)
    noise = np.fmax(np.fmax(errors, _SHOWS_BETWEEN_NEIGHBOURS * assumed), scatter(changes))
    noise = np.fmax(noise, _LEAST_RELATIVE_NOISE * np.fmax(np.abs(recent), 1))
    noise[:, :_LEAST_POINTS] = np.nan
    return Baselines(
        scores=given,
        noise=in_place(noise),
        full_noise=in_place(np.where(assumed > noise, assumed, noise)),
        changes=in_place(changes),
        recent=in_place(recent),
        level=threes[rows, np.maximum(np.cumsum(~is_missing, axis=1) - 1, 0)],
        learned=in_place(_shifted(np.fmax.accumulate(threes, axis=1)) - scores[:, :3].min(axis=1, keepdims=True)),
        highest=in_place(_shifted(np.fmax.accumulate(scores, axis=1))),
        gap=in_place(steps / np.maximum(_shifted(steps), 1)),
    )


def scatter(changes: Grid) -> Grid:
    """The standard deviation of a score, from its latest changes along the last axis. One outlier does not move it."""
    deviation: Grid = _median(np.abs(changes)) * _MEDIAN_TO_DEVIATION / np.sqrt(2)
    return deviation


def _usual_error(scores: Grid) -> Grid:
    """The standard error of a share of full marks, which are 1, 10, 100 or so on, by the task's scores so far."""
    scale = 10 ** np.ceil(np.log10(np.fmax(np.fmax.accumulate(scores, axis=1), 1)))
    error: Grid = np.sqrt(np.maximum(scores * (scale - scores), 0) / _USUAL_QUESTIONS)
    return error


def _shifted(grid: Grid) -> Grid:
    return np.concatenate([np.full((len(grid), 1), np.nan), grid[:, :-1]], axis=1)


def _windows(grid: Grid, width: int) -> Grid:
    """Each value with those before it, along a third axis."""
    padded = np.concatenate([np.full((len(grid), width - 1), np.nan), grid], axis=1)
    return sliding_window_view(padded, width, axis=1)


def _median(windows: Grid) -> Grid:
    """The median along the last axis, without NaN. numpy's nanmedian takes ten times as long."""
    ranked = np.sort(windows, axis=-1)  # NaN sorts last
    count = (~np.isnan(ranked)).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ranked, index, axis=-1) for index in (np.maximum(count - 1, 0) // 2, count // 2))
    median: Grid = (low + high)[..., 0] / 2
    return median
