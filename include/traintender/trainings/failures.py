"""The findings about a run whose last launch crashed or was interrupted."""

from collections.abc import Iterator
from datetime import datetime

from traintender.core.findings import FindingDraft
from traintender.domain.causes import Cause, CauseKind
from traintender.domain.finding_kinds import TrainingFinding
from traintender.domain.reports.trainings import CheckpointReport, TrainingReport
from traintender.trainings.report import Examination

_WHAT_HAPPENED: dict[CauseKind, str] = {
    "out_of_memory": "ran out of memory",
    "disk_full": "found its disk full",
    "collective_timeout": "timed out waiting for another rank",
    "hardware_error": "met a hardware error",
    "exception": "ended in an error",
    "time_limit": "reached its time limit",
    "preempted": "was preempted",
    "node_failure": "lost a node",
    "cancelled": "was cancelled",
}


def failure_findings(examined: Examination, now: datetime) -> Iterator[FindingDraft]:
    """The finding about a crash or an interruption, if one is due.

    A crash is told at once. An interruption is told only if no launch follows, since chains of jobs are normal.
    """
    report, endings = examined.report, examined.endings
    crashes = endings.crashes_in_a_loop
    # Between the crashes of a loop the run seems to be running, and the finding must not close each time.
    is_in_loop = crashes and report.state != "finished" and _last_step(examined) <= (endings.failures[-1].step or 0)
    if report.state == "crashed" or (is_in_loop and report.state != "interrupted"):
        message = _describe(report.cause or endings.failures[-1].cause, examined)
        if is_in_loop:
            message = f"it is in a crash loop: {crashes} launches in a row crashed at one step. The last {message}"
        yield FindingDraft(TrainingFinding.CRASHED, message if is_in_loop else f"it {message}", step=report.reached)
    elif report.state == "interrupted" and report.cause and now >= examined.clock.stalls_at:
        message = f"no launch has followed since it {_describe(report.cause, examined)}"
        yield FindingDraft(TrainingFinding.INTERRUPTED, message, step=report.reached)


def _last_step(examined: Examination) -> int:
    return examined.logs.latest.last_step if examined.logs.latest else 0


def _describe(cause: Cause, examined: Examination) -> str:
    progress = examined.progress
    where = f"at {progress.describe()}" if progress.last else "before its first step"
    place = [cause.file, f"line {cause.line:,}"]
    place += [f"rank {cause.rank}"] if cause.rank is not None else []
    place += [f"node {cause.node}"] if cause.node else []
    return (
        f'{_WHAT_HAPPENED[cause.kind]} {where}: "{cause.message}" ({", ".join(place)}); '
        f"{_where_to_resume(examined.report)}"
    )


def _where_to_resume(report: TrainingReport) -> str:
    usable = [one for one in report.checkpoints if one.whole is not False and not _is_left_over(one, report)]
    usable = [one for one in usable if one.position is not None] or usable  # any file of tensors may be among the rest
    # A copy gives its files one time, give or take, and their positions still tell their order.
    newest = max((one.saved_at.timestamp() for one in usable if one.saved_at), default=0)
    recent = [one for one in usable if one.saved_at and one.saved_at.timestamp() > newest - 60]
    last = max(recent, key=lambda one: (one.position or 0, one.saved_at), default=None)
    if last is None:
        return "no whole checkpoint was found in its work directory"
    return f"the last {'whole checkpoint' if last.whole else 'checkpoint that may be whole'} is {last.name}"


def _is_left_over(checkpoint: CheckpointReport, report: TrainingReport) -> bool:
    """Whether a checkpoint is an earlier training's: further than the log, although saved before its last step."""
    is_further = checkpoint.unit == report.unit and (checkpoint.position or 0) > report.reached + 1
    is_older = checkpoint.saved_at is not None and (report.advanced_at - checkpoint.saved_at).total_seconds() > 60
    return report.log is not None and is_further and is_older
