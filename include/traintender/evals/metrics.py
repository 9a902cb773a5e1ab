"""Which one metric stands for each task in the checks, and which way is better."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from traintender.domain.metrics import direction_by_name, is_stderr
from traintender.domain.reports.evals import stderr_of
from traintender.evals.results import EvalCurves

_CLEAR_OF_ZERO = 3  # standard errors


class WatchedMetric(NamedTuple):
    """The metric that stands for a task in the checks, and which way is better."""

    metric: str
    higher_is_better: bool


def watched_metrics(curves: EvalCurves, stated: Mapping[str, bool]) -> dict[str, WatchedMetric]:
    """Choose one metric for each task and group, since a task's metrics move together."""
    watched = {}
    for task, metrics in curves.results.items():
        options = [
            WatchedMetric(metric, direction)
            for metric in metrics
            if not is_stderr(metric)
            and (direction := _direction(task, metric, stated, curves.higher_is_better.get(task, {}))) is not None
        ]
        if options:
            # Scores before losses: they are bounded, and come with a standard error.
            watched[task] = min(
                options,
                key=lambda one: (
                    stated.keys().isdisjoint((one.metric, one.metric.partition(",")[0])),
                    _is_stuck(metrics[one.metric], metrics.get(stderr_of(one.metric), ())),
                    metrics[one.metric].count(None),
                    not one.higher_is_better,
                ),
            )
    return watched


def _is_stuck(values: Sequence[float | None], errors: Sequence[float | None]) -> bool:
    """Whether a metric cannot show a fall: it never moves, or never gets clear of 0."""
    known = {value for value in values if value is not None}
    return len(known) < 2 or max(map(abs, known)) <= _CLEAR_OF_ZERO * max(filter(None, errors), default=0)


def _direction(task: str, metric: str, stated: Mapping[str, bool], recorded: Mapping[str, bool]) -> bool | None:
    """Whether higher is better, by the settings, else by the file, else by the metric's name."""
    name = metric.partition(",")[0]
    for direction in (stated.get(metric), stated.get(name), stated.get(task), recorded.get(name)):
        if isinstance(direction, bool):
            return direction
    return direction_by_name(name)
