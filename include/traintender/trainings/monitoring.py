"""One pass over one training: its report, its findings, and when it is next due."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from traintender.core.findings import FindingDraft
from traintender.core.jobs import Result, Work
from traintender.core.names import counted
from traintender.domain.finding_kinds import TrainingFinding
from traintender.domain.reports.base import read_report
from traintender.domain.reports.trainings import TrainingFacts, TrainingReport
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import work_dir_of
from traintender.trainings.cache import RunCache
from traintender.trainings.disks import disk_use
from traintender.trainings.failures import failure_findings
from traintender.trainings.report import Examination, examine
from traintender.trainings.symptoms import symptom_findings

_WRITING = timedelta(minutes=1)  # how long a log that is written whole may be incomplete


def monitor(work: Work[TrainingSettings]) -> Result:
    """Do a training's job. Forcing it reads the logs from their start."""
    job, now = work.job, work.now
    cache = RunCache() if work.request.force else RunCache.load(job.folder)
    earlier = read_report(TrainingReport, job.folder, job.title)
    examined = examine(
        work_dir_of(job.found),
        work.settings,
        work,
        now,
        cache=cache,
        earlier=earlier,
        writing_since=(now - _WRITING).timestamp(),
    )
    report = examined.report
    cache.store(job.folder)
    work.write(report.file_name(job.title), report.encode())

    is_of_interest = now < examined.clock.stops_at and report.state != "stopped"
    saved = examined.last_checkpoint
    earlier_use = TrainingFacts.model_validate(work.earlier.facts if work.earlier else {}).disk
    return Result(
        f"{report.state} at {examined.progress.describe()}",
        [
            *_damaged_logs(examined),
            *([*failure_findings(examined, now), *symptom_findings(examined)] if is_of_interest else ()),
        ],
        due_at=_due_at(examined, now, awaits_a_file=any(not item.unreadable for item in work.left_out)),
        facts=TrainingFacts(
            state=report.state,
            unit=report.unit,
            reached=report.reached,
            planned=report.planned,
            seconds_left=report.seconds_left,
            checkpoint_step=saved.position if is_of_interest and saved and saved.unit == "iter" else None,
            save_interval=report.save_interval,
            cause=report.cause.kind if report.cause else None,
            loss=report.loss,
            best_metric=report.best.metric if report.best else None,
            best_value=report.best.value if report.best else None,
            goodput=report.goodput if report.goodput.share is not None else None,
            disk=disk_use(report, earlier, earlier_use, is_of_interest=is_of_interest),
        ),
    )


def _due_at(examined: Examination, now: datetime, *, awaits_a_file: bool) -> datetime | None:
    """The next moment at which the run's state or findings change although its files do not."""
    moments = [examined.clock.stops_at]
    if examined.report.state not in ("finished", "diverged"):
        moments.append(examined.clock.stalls_at)
    if awaits_a_file:
        moments.append(now + _WRITING)
    return min((moment for moment in moments if moment > now), default=None)


def _damaged_logs(examined: Examination) -> Iterator[FindingDraft]:
    for one in examined.logs.every:
        if damage := one.log.damage:
            skipped = counted(damage.lines, f"damaged {damage.noun}")
            message = f"{one.path}: skipped {skipped}, the first being {damage.noun} {damage.first_line}"
            yield FindingDraft(TrainingFinding.DAMAGED_LOG, message, subject=one.path)
