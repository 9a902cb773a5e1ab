"""The reports that the trainings pipeline writes, for proxy runs that are named after their configs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from traintender.core.errors import BadInputError
from traintender.core.records import parse_derived
from traintender.domain.reports.trainings import UNDER_WAY, TrainingReport, TrainingState
from traintender.mixtures.proxy_runs import ProxyRun

_FAILURES: dict[TrainingState, str] = {
    "crashed": "it crashed",
    "diverged": "it diverged",
    "interrupted": "it was interrupted",
    "stopped": "it stopped short of its end (if it did finish, give its source `planned`)",
}


@dataclass(frozen=True)
class ProxyTraining:
    """One proxy run's state, and its validation metrics by position in its own unit."""

    name: str
    state: TrainingState
    cause: str = ""
    reached: int = 0
    metrics: Mapping[str, Mapping[float, float | None]] | None = None

    def curve(self, metric: str) -> Mapping[float, float | None]:
        return (self.metrics or {}).get(metric, {})


def read_training(name: str, data: bytes) -> ProxyTraining:
    """Read what a study needs of a run from its report."""
    if (report := parse_derived(TrainingReport, data)) is None:
        raise BadInputError("it is not as the trainings pipeline writes it; that pipeline's next pass mends it")
    metrics = {metric: dict(zip(one.x, one.y, strict=True)) for metric, one in report.curves.metrics.items()}
    return ProxyTraining(name, report.state, report.cause.message if report.cause else "", report.reached, metrics)


def usual_last_validation(runs: Sequence[ProxyTraining], metrics: Collection[str]) -> int | None:
    """Where most finished runs last validated all these metrics. Of two such places, the later counts."""
    ends = Counter(
        int(min(max(run.curve(metric)) for metric in metrics))
        for run in runs
        if run.state == "finished" and all(map(run.curve, metrics))
    )
    return max(ends, key=lambda step: (ends[step], step), default=None)


def proxy_run(run: ProxyTraining, step: int | None, metrics: Collection[str]) -> ProxyRun:
    """Judge a run by its validation at this step. Losses fall as training goes on, so one step must serve for all."""
    if run.state in _FAILURES:
        return ProxyRun(run.name, "failed", _FAILURES[run.state] + (f": {run.cause}" if run.cause else ""))
    if run.state in UNDER_WAY:
        return ProxyRun(run.name, "unfinished", f"it is {run.state}")
    values = []
    for metric in metrics:
        if step is None or not run.curve(metric):
            return ProxyRun(run.name, "unfinished", f"it has no validation of `{metric}`")
        if step not in run.curve(metric):
            if run.reached < step:
                return ProxyRun(run.name, "failed", f"it ended at {run.reached:,}, and runs are compared at {step:,}")
            return ProxyRun(run.name, "unfinished", f"it has no validation of `{metric}` at {step:,}")
        if (value := run.curve(metric)[step]) is None:
            return ProxyRun(run.name, "failed", f"`{metric}` has no finite value at {step:,}")
        values.append(value)
    return ProxyRun(run.name, "used", values=values)
