"""Whether publishing must wait for evals, because `best_by` or a gate names one of their scores."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from traintender.core.locations import InputFile
from traintender.domain.reports.trainings import CheckpointReport, TrainingReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.publish.candidate import Candidate

# Gives the names of the checkpoints whose launched evals have yet to come.
AwaitedLaunches = Callable[[Sequence[CheckpointReport]], Sequence[str]]

_LOOK_AGAIN = timedelta(minutes=5)  # a launch that fails changes none of the job's files


@dataclass(frozen=True)
class Wait:
    """What is waited for, and when to look again although nothing has changed."""

    what: str
    until: datetime


def names_an_eval(metric: str, report: TrainingReport) -> bool:
    """Whether a name is an eval's `task/metric`, and no validation metric such as `coco/bbox_mAP`."""
    task, slash, _ = metric.partition("/")
    return bool(slash) and not any(name.startswith(task + slash) for name in (*report.metrics, *report.curves.metrics))


def wait_to_rank(
    metric: str,
    work_dir: WorkDir,
    report: TrainingReport,
    settings: TrainingSettings,
    awaited: AwaitedLaunches,
    now: datetime,
) -> Wait | None:
    """The best by an eval is known once the launched evals are in or, without launches, the last checkpoint's."""
    if names := awaited(report.checkpoints):
        return Wait(f"the evals of {', '.join(names[:3])}{', ...' if names[3:] else ''}", now + _LOOK_AGAIN)
    if settings.on_checkpoint and settings.on_checkpoint.results_within and report.best:
        return None
    steps = {one.name: one.position_in(report.unit) or 0 for one in report.checkpoints if one.whole is not False}
    last = max((step for step in steps.values() if step <= report.reached + 1), default=None)
    at_last = [one for one in report.checkpoints if steps.get(one.name, -1) == last]
    if not at_last or any(_has_task(metric, one.metrics) for one in at_last):
        return None
    logs = (work_dir.files[one.log] for one in report.launches)
    return _wait(f"`{metric}` of {at_last[0].name}", logs, settings, now)


def wait_for_gates(
    candidate: Candidate, report: TrainingReport, settings: TrainingSettings, now: datetime
) -> Wait | None:
    """A gate on an eval waits for that task's scores of this very checkpoint."""
    model = candidate.model
    for metric in (*settings.publish_minimum, *settings.publish_maximum):
        if candidate.step is not None and names_an_eval(metric, report) and not _has_task(metric, model.results):
            return _wait(f"`{metric}` of {model.address}", model.files.values(), settings, now)
    return None


def _has_task(metric: str, known: Iterable[str]) -> bool:
    """Whether the eval has come. If it lacks the metric, waiting longer will not bring that."""
    task = metric.rpartition("/")[0]
    return any(name.rpartition("/")[0] == task for name in known)


def _wait(what: str, files: Iterable[InputFile], settings: TrainingSettings, now: datetime) -> Wait | None:
    """Evals that have not come within `give_up_after` of these files are taken not to come."""
    until = datetime.fromtimestamp(max(file.entry.changed for file in files), UTC) + settings.give_up_after
    return Wait(what, until) if now < until else None
