"""From a run's work directory to its report."""

from dataclasses import dataclass
from datetime import datetime

from traintender.core.input_tracker import InputTracker
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.reports.trainings import TrainingReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import progress_digest
from traintender.trainings.best import find_best
from traintender.trainings.cache import RunCache
from traintender.trainings.clock import Clock, read_clock
from traintender.trainings.curves import curves, seconds_left
from traintender.trainings.endings import Endings, read_endings
from traintender.trainings.goodput import goodput
from traintender.trainings.inventory import describe_last, inventory
from traintender.trainings.launches import describe_launches
from traintender.trainings.logs import read_logs
from traintender.trainings.merging import MergedLogs, merge
from traintender.trainings.progress import TrainingProgress, assess
from traintender.trainings.state import decide_state
from traintender.trainings.stated import accelerators, hyperparameters


@dataclass(frozen=True)
class Examination:
    """A run's report, with what it was worked out from."""

    report: TrainingReport
    logs: MergedLogs
    progress: TrainingProgress
    clock: Clock
    endings: Endings
    last_checkpoint: Checkpoint | None


def examine(
    work_dir: WorkDir,
    settings: TrainingSettings,
    tracker: InputTracker,
    now: datetime,
    *,
    cache: RunCache | None = None,
    earlier: TrainingReport | None = None,
    writing_since: float | None = None,
) -> Examination:
    """Read what is new in a work directory, and work out where its training stands. Writes nothing."""
    cache = cache or RunCache()
    logs = merge(read_logs(work_dir, settings.log, tracker, cache, writing_since=writing_since))
    progress = assess(work_dir, logs, settings.planned, tracker, cache)
    endings, stock = read_endings(logs, cache), inventory(progress, cache)
    checkpoints, launches = [one.report for one in stock], describe_launches(logs, progress, endings, settings, cache)
    clock = read_clock(progress, earlier, settings, tracker, now).given(endings, settings)
    state, cause = decide_state(progress, clock, endings, checkpoints, now)
    validation = progress.history.last_validation
    last_checkpoint = logs.latest.last_checkpoint(work_dir) if logs.latest else None
    report = TrainingReport(
        state=state,
        cause=cause,
        position=clock.position,
        advanced_at=clock.advanced_at,
        reached=progress.reached,
        seconds_per_iter=clock.seconds_per_iter,
        save_interval=clock.save_interval,
        seconds_left=seconds_left(progress, clock.seconds_per_iter) if state == "running" else None,
        last_checkpoint=describe_last(last_checkpoint, logs.leading, now) if last_checkpoint else None,
        unit=progress.unit,
        planned=progress.planned,
        planned_from=progress.planned_from,
        progress=min(progress.reached / progress.planned, 1) if progress.planned else None,
        metrics=validation.all_metrics if validation else {},
        validated_at=progress.validated_at,
        loss=progress.loss,
        logged_as=progress.history.sources(),
        log=progress.latest.path if progress.latest else None,
        formats=sorted({one.format_name for one in logs.every if one.log.launches or not one.format.tells_endings}),
        goodput=goodput(logs, accelerators(logs) or settings.accelerators),
        launches=launches,
        checkpoints=checkpoints,
        best=find_best(progress, stock, launches, settings.ranking, cache),
        hyperparameters=hyperparameters(work_dir, logs, cache),
        progress_digest=None if tracker.left_out else progress_digest(work_dir, settings),
        curves=curves(progress),
    )
    return Examination(report, logs, progress, clock, endings, last_checkpoint)
