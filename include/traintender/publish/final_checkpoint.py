"""Finds a training's final checkpoint in the inventory, for the formats that have no rule of their own."""

import posixpath
from dataclasses import replace

from traintender.domain.checkpoints import Checkpoint, SavedModel
from traintender.domain.reports.trainings import FinishedTraining, LaunchReport, TrainingReport
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.checkpoints.base import CheckpointFormat, NoModelError

_CLOSE_SECONDS = 60  # between a last save and the log's last row, in either order; also the spread of a copy's times


def final_model_among(
    checkpoint_format: CheckpointFormat,
    work_dir: WorkDir,
    report: TrainingReport,
    launch: LaunchReport,
    training: FinishedTraining,
) -> SavedModel:
    """The checkpoint of the last step or else one that states no step, such as `last.pt`. Raises NoModelError."""
    listed = {one.name: one for one in report.checkpoints}
    positions = {name: one.position_in(training.unit) for name, one in listed.items()}
    own = [
        one
        for its_format, one in find_checkpoints(work_dir)
        if its_format.name == checkpoint_format.name and one.name in listed and checkpoint_format.holds_a_model(one)
    ]
    # A log that counts from 0 ends one short of the number of steps, and a checkpoint may be named after either.
    ends = {training.reached, launch.last, training.reached + 1}
    if at_end := [one for one in own if positions[one.name] is not None and positions[one.name] in ends]:
        final = max(at_end, key=lambda one: (positions[one.name], *_likelihood(one)))
        model = checkpoint_format.model_in(work_dir, final)
        return replace(model, results=training.results, unit=training.unit, position=positions[final.name])

    ended_at = work_dir.files[launch.log].entry.modified
    began_at = ended_at - max(launch.seconds, _CLOSE_SECONDS)
    unnumbered = [
        one
        for one in own
        if positions[one.name] is None
        and (one.saved_at or 0) >= began_at
        and not checkpoint_format.chosen_by_trainer([one], {}, None)
    ]
    if not unnumbered:
        furthest = max(own, key=lambda one: positions[one.name] or 0, default=None)
        hint = f"; the furthest is {furthest.name}, and `best_by` would choose among them all" if furthest else ""
        raise NoModelError(f"{work_dir.address} has no checkpoint of the training's last step{hint}")
    newest = max(one.saved_at or 0 for one in unnumbered)
    recent = [one for one in unnumbered if (one.saved_at or 0) > newest - _CLOSE_SECONDS]
    final = max(recent, key=lambda one: (one.position is None, one.position or 0, *_likelihood(one)))
    model = checkpoint_format.model_in(work_dir, final)
    if (final.saved_at or 0) < ended_at - _CLOSE_SECONDS:  # it may be of any step, so no metric is known to be its own
        return replace(model, unit=None, position=None)
    return replace(model, results=training.results, unit=training.unit, position=training.position)


def _likelihood(checkpoint: Checkpoint) -> tuple[bool, bool, bool, float]:
    """Orders the files of one step by how likely each is the final model: by its name, and then by its time."""
    name = posixpath.basename(checkpoint.name).lower()
    return "final" in name, "last" in name, "model" in name, checkpoint.saved_at or 0
