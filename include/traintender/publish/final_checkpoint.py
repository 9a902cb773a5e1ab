"""Finds a training's final checkpoint in the inventory, for the formats that have no rule of their own."""

import posixpath
from dataclasses import replace

from traintender.domain.checkpoints import Checkpoint, SavedModel
from traintender.domain.reports.trainings import FinishedTraining, LaunchReport, TrainingReport
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.checkpoints.base import CheckpointFormat, NoModelError
from traintender.formats.checkpoints.naming import COPY_SECONDS, number_of, saved_last
from traintender.publish.siblings import model_among_siblings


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
        if its_format.name == checkpoint_format.name
        and one.name in listed
        and checkpoint_format.holds_a_model(one)
        and checkpoint_format.may_be_saved_by(work_dir, replace(one, position=positions[one.name]), launch, ())
    ]
    numbers = {one.name: number_of(one) if positions[one.name] is None else positions[one.name] for one in own}
    ended_at = work_dir.files[launch.log].entry.modified
    began_at = ended_at - max(launch.seconds, COPY_SECONDS)
    unplaced = [
        one
        for one in own
        if positions[one.name] is None
        and (one.saved_at or 0) >= began_at
        and not checkpoint_format.chosen_by_trainer([one], {}, None)
    ]
    # A log that counts from 0 ends one short of the number of steps, and a checkpoint may be named after either.
    ends = {training.reached, launch.last, training.reached + 1} - {None}
    placed = [one for one in own if positions[one.name] is not None]
    if at_end := [one for one in (*placed, *unplaced) if numbers[one.name] in ends]:
        final = max(at_end, key=lambda one: (numbers[one.name], *_likelihood(one)))
        model = model_among_siblings(checkpoint_format, work_dir, final)
        position = positions[final.name] or training.position
        return replace(model, results=training.results, unit=training.unit, position=position)
    if not unplaced:
        furthest = max(own, key=lambda one: numbers[one.name] or 0, default=None)
        hint = f"; the furthest is {furthest.name}, and `best_by` would choose among them all" if furthest else ""
        raise NoModelError(f"{work_dir.address} has no checkpoint of the training's last step{hint}")
    final = max(
        saved_last(unplaced), key=lambda one: (numbers[one.name] is None, numbers[one.name] or 0, *_likelihood(one))
    )
    model = model_among_siblings(checkpoint_format, work_dir, final)
    if numbers[final.name] is not None or (final.saved_at or 0) < ended_at - COPY_SECONDS:
        return replace(model, unit=None, position=None)  # it may be of any step, so no metric is known to be its own
    return replace(model, results=training.results, unit=training.unit, position=training.position)


def _likelihood(checkpoint: Checkpoint) -> tuple[bool, bool, bool, float]:
    """Orders the files of one step by how likely each is the final model: by its name, and then by its time."""
    name = posixpath.basename(checkpoint.name).lower()
    return "final" in name, "last" in name, "model" in name, checkpoint.saved_at or 0
