"""The list of a run's checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from traintender.domain.checkpoint_scores import scores_by_step
from traintender.domain.checkpoints import Checkpoint, CheckpointNotes
from traintender.domain.reports.trainings import CheckpointReport, LastCheckpoint
from traintender.domain.runs import Metrics
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.checkpoints.base import CheckpointFormat
from traintender.formats.checkpoints.naming import position_in
from traintender.trainings.cache import RunCache
from traintender.trainings.logs import RunLog
from traintender.trainings.progress import TrainingProgress


@dataclass(frozen=True)
class Stock:
    """One checkpoint of the inventory, with what the report says of it."""

    format: CheckpointFormat
    checkpoint: Checkpoint
    notes: CheckpointNotes | None
    report: CheckpointReport


def inventory(progress: TrainingProgress, cache: RunCache) -> list[Stock]:
    """Every checkpoint in a work directory, of whichever format and training."""
    scores, stock = scores_by_step(progress.work_dir.evals), []
    found = list(find_checkpoints(progress.work_dir))
    from_zero = _named_from_zero([checkpoint for _, checkpoint in found], progress)
    for checkpoint_format, checkpoint in found:
        whole = _is_whole(checkpoint, checkpoint_format, cache)
        notes = _notes(checkpoint, checkpoint_format, cache) if whole else None
        report = CheckpointReport(
            name=checkpoint.name,
            format=checkpoint_format.name,
            unit=checkpoint.unit,
            position=checkpoint.position,
            files=len(checkpoint.files),
            size=checkpoint.size,
            whole=whole,
            saved_at=_saved_at(checkpoint),
            recorded_step=notes.step if notes else None,
            counts_from_zero=checkpoint.name in from_zero,
        )
        position = report.position_in(progress.unit)
        validation = {} if position is None else progress.metrics_at(position, is_exact=notes is not None)
        # Evals take their step from the checkpoint's name.
        evaluated_as = position if checkpoint.position is None else checkpoint.position
        metrics = validation | {
            name: score for name, score in scores.get(evaluated_as or -1, {}).items() if name not in validation
        }
        stock.append(Stock(checkpoint_format, checkpoint, notes, report.model_copy(update={"metrics": metrics})))
    return stock


def _named_from_zero(checkpoints: Sequence[Checkpoint], progress: TrainingProgress) -> set[str]:
    """The names in which `epoch_0` would be the first epoch, among those whose format does not settle that.

    The first and the last number tell. If both are gone, a loop is taken to name its files as it logs.
    """
    if progress.unit != "epoch" or progress.latest is None:
        return set()
    epochs = {one.name: one.position for one in checkpoints if position_in(one.name) == ("epoch", one.position)}
    if progress.reached and progress.reached in epochs.values():
        return set()
    return set(epochs) if 0 in epochs.values() or progress.latest.log.counts_epochs_from_zero else set()


def describe_last(checkpoint: Checkpoint, logs: Sequence[RunLog], now: datetime) -> LastCheckpoint:
    """The last checkpoint with its log. Of the launches that came past it, the last overwrote what the others saved."""
    unit, at = checkpoint.unit or "iter", checkpoint.position or -1
    passed = (
        run_log
        for run_log in reversed(logs)
        if run_log.log.first
        and run_log.log.last
        and run_log.log.first.in_unit(unit) <= at <= run_log.log.last.in_unit(unit) + run_log.log.counts_from_zero
    )
    owner = next(passed, None)
    validation = owner.log.timeline.validation_at(at, unit) if owner else None
    if owner and owner.log.counts_from_zero:  # a checkpoint is named after the number of steps, not after the last one
        validation = validation or owner.log.timeline.validation_at(at - 1, unit)
    metrics: Metrics = validation.all_metrics if validation else {}
    saved_at = _saved_at(checkpoint)
    return LastCheckpoint(
        name=checkpoint.name,
        position=checkpoint.position,
        saved_at=saved_at,
        age_seconds=max(round((now - saved_at).total_seconds()), 0) if saved_at else None,
        log=owner.path if owner else None,
        metrics=metrics,
    )


def _is_whole(checkpoint: Checkpoint, checkpoint_format: CheckpointFormat, cache: RunCache) -> bool | None:
    try:
        return cache.is_whole([*checkpoint.files, *checkpoint.markers], partial(checkpoint_format.is_whole, checkpoint))
    except OSError:  # it was rotated away just now, or may not be read, which must not stop the run's monitoring
        return None


def _notes(checkpoint: Checkpoint, checkpoint_format: CheckpointFormat, cache: RunCache) -> CheckpointNotes | None:
    if not checkpoint_format.has_notes:
        return None
    try:
        return cache.notes(checkpoint.files, partial(checkpoint_format.notes_in, checkpoint))
    except OSError:  # as above
        return None


def _saved_at(checkpoint: Checkpoint) -> datetime | None:
    return None if checkpoint.saved_at is None else datetime.fromtimestamp(checkpoint.saved_at, UTC)
