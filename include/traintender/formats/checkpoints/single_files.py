"""What the formats have in common whose checkpoints are single files of `torch.save`."""

import posixpath
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar

from traintender.core.locations import InputFile
from traintender.domain.checkpoints import Checkpoint, CheckpointNotes, SavedModel, TrainersChoice
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import CheckpointFormat, NoModelError, Weights
from traintender.formats.checkpoints.naming import (
    UnitAndPosition,
    checkpoint_of,
    furthest_first,
    in_order,
    is_named_best,
    saved_last,
)
from traintender.formats.checkpoints.training_state import KeyPath, drop_training_state
from traintender.formats.metadata import drop_keys

_ZIP_START, _ZIP_END, _ZIP_END_SIZE = b"PK\x03\x04", b"PK\x05\x06", 22
_PICKLE_START = b"\x80"

_NO_MODEL = re.compile(r"(?<![a-z])(optim[a-z]*|opt|scheduler|scaler|rng)(?![a-z])", re.I)


def is_whole_torch_file(file: InputFile) -> bool | None:
    """A zip file's directory is written last. Of the legacy format, only loading it can tell."""
    start, size = file.store.read_range(file.path, 0, len(_ZIP_START)), file.entry.size
    if start != _ZIP_START or size < _ZIP_END_SIZE:
        return None if start.startswith(_PICKLE_START) else False
    return file.store.read_range(file.path, size - _ZIP_END_SIZE, size).startswith(_ZIP_END)


def model_of_one_file(work_dir: WorkDir, checkpoint: Checkpoint) -> SavedModel:
    """The model of a checkpoint that is a single file."""
    if not checkpoint.files:
        raise NoModelError(f"{work_dir.address} has no {checkpoint.name}")
    (file,) = checkpoint.files
    return SavedModel(file.address, {file.name: file}, {}, unit=checkpoint.unit, position=checkpoint.position)


class SingleFileCheckpoints(CheckpointFormat):
    """Checkpoints of one file each, some of which may be overwritten in place under a name without a position."""

    folder_pattern: ClassVar[str]  # as regular expressions; a folder's path ends with a slash unless it is the top
    name_pattern: ClassVar[str]

    @abstractmethod
    def position_of(self, name: str) -> UnitAndPosition:
        """How many steps or epochs were complete when the file with this name was saved."""

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        is_its_folder, is_its_name = re.compile(self.folder_pattern).fullmatch, re.compile(self.name_pattern).fullmatch
        return in_order(
            checkpoint_of(posixpath.join(folder, name), self.position_of(name), [files[name]])
            for folder, files in work_dir.folders.items()
            if is_its_folder(f"{folder}/" if folder else "")
            for name in filter(is_its_name, files)
        )

    def is_whole(self, checkpoint: Checkpoint) -> bool | None:
        return is_whole_torch_file(checkpoint.files[0])

    def saved_by(self, work_dir: WorkDir, last_step: int) -> list[Checkpoint]:
        return [one for one in self.found_in(work_dir) if one.position is not None]

    def last(self, work_dir: WorkDir, last_step: int) -> Checkpoint | None:
        """Of the files that were written last, one that is not just the best, and has the highest position."""
        return max(saved_last(self.found_in(work_dir)), key=_lateness, default=None)

    def holds_a_model(self, checkpoint: Checkpoint) -> bool:
        return not _NO_MODEL.search(posixpath.basename(checkpoint.name))

    def chosen_by_trainer(
        self, checkpoints: Sequence[Checkpoint], notes: Mapping[str, CheckpointNotes], logged_best: int | None
    ) -> list[TrainersChoice]:
        """The files that are named the best, the furthest and newest first."""
        named = [one for one in checkpoints if is_named_best(posixpath.basename(one.name)) and self.holds_a_model(one)]
        return [TrainersChoice(one.name) for one in furthest_first(named)]


class TorchDictionaryCheckpoints(SingleFileCheckpoints):
    """Single files that hold a dictionary with the weights in it, and so can be published."""

    def model_in(self, work_dir: WorkDir, checkpoint: Checkpoint) -> SavedModel:
        return model_of_one_file(work_dir, checkpoint)

    def load(self, model: SavedModel, settings: TrainingSettings, scratch: ExitStack) -> Weights:
        from traintender.formats.checkpoints.torch_weights import read_torch_checkpoint

        def prune(content: dict[str, Any]) -> list[KeyPath]:
            drop_keys(content, settings.publish_drop_meta)
            return drop_training_state(content)

        (file,) = model.files.values()
        suffix = posixpath.splitext(file.name.removesuffix(".tar"))[1]
        return read_torch_checkpoint(file, prune, suffix, settings, scratch)


def _lateness(checkpoint: Checkpoint) -> tuple[bool, bool, int]:
    name = posixpath.basename(checkpoint.name)
    return "best" not in name, "final" in name, checkpoint.position or 0
