"""Where a loop saves several checkpoints at once, tells which of them is the model, or else refuses to guess."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from traintender.core.errors import BadInputError
from traintender.domain.checkpoints import Checkpoint, SavedModel
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.checkpoints.base import CheckpointFormat
from traintender.formats.checkpoints.naming import COPY_SECONDS, is_named_best, number_of, telling_words

_MOST_NAMED = 4  # in a message


def with_only(work_dir: WorkDir, glob: str | None) -> WorkDir:
    """A work directory without the checkpoints that `publish_from` passes over. Those that hold a log stay."""
    if glob is None:
        return work_dir
    passed_over = {
        file.path
        for _, one in find_checkpoints(work_dir)
        if not (fnmatchcase(one.name, glob) or fnmatchcase(posixpath.basename(one.name), glob))
        and not any(path.startswith(f"{one.name}/") for path in work_dir.logs)
        for file in one.files
    }
    kept = {
        path: file for path, file in work_dir.files.items() if path in work_dir.logs or file.path not in passed_over
    }
    others = {path: file for path, file in work_dir.files.items() if path not in kept}
    return replace(work_dir, files=kept, other_files={**work_dir.other_files, **others})


def model_among_siblings(checkpoint_format: CheckpointFormat, work_dir: WorkDir, chosen: Checkpoint) -> SavedModel:
    """The model of the save that a checkpoint belongs to. Raises BadInputError if the names leave that open.

    A plain name such as `model.pt` is the model, and what was saved with it is listed as left out.
    """
    found = [(its_format, one) for its_format, one in find_checkpoints(work_dir) if its_format.holds_a_model(one)]
    strangers = [one for its_format, one in found if its_format.name != checkpoint_format.name]
    # Its trainer would have noted a step, so without one it may be a download that the training started from.
    if strangers and checkpoint_format.has_notes and checkpoint_format.notes_in(chosen).step is None:
        raise _undecided(work_dir, [chosen, *strangers])
    if not checkpoint_format.may_be_a_part:
        return checkpoint_format.model_in(work_dir, chosen)
    save = [one for its_format, one in found if its_format.name == checkpoint_format.name and _go_together(one, chosen)]
    model = next((one for one in (chosen, *save) if not telling_words(one.name)), chosen)
    others = [one for one in save if telling_words(one.name) != telling_words(model.name)]
    if others and telling_words(model.name):
        raise _undecided(work_dir, [model, *others])
    saved = checkpoint_format.model_in(work_dir, model)
    return replace(saved, left_out=[*saved.left_out, *(one.name for one in others)])


def _go_together(one: Checkpoint, other: Checkpoint) -> bool:
    """Whether two checkpoints are of one save: by their numbers or, if they have none, by their times."""
    if number_of(one) != number_of(other) or is_named_best(one.name) != is_named_best(other.name):
        return False
    return number_of(one) is not None or abs((one.saved_at or 0) - (other.saved_at or 0)) < COPY_SECONDS


def _undecided(work_dir: WorkDir, checkpoints: Sequence[Checkpoint]) -> BadInputError:
    names = sorted(one.name for one in checkpoints)
    listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")
    return BadInputError(
        f"{work_dir.address}: nothing says which of {listed} is the model; name it with a glob in `publish_from` "
        "or, if they are parts of one model, save them as one file"
    )
