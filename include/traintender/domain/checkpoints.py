"""Checkpoints, as a listing of their work directory shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from traintender.core.documents import Record
from traintender.core.locations import InputFile
from traintender.domain.runs import Metrics, Unit


@dataclass(frozen=True)
class Checkpoint:
    """One save of a training: a file, or a folder of them."""

    name: str  # its path in the work directory
    unit: Unit | None  # None, like `position`, where its name does not say
    position: int | None
    files: Sequence[InputFile]  # empty where only a pointer tells of it
    saved_at: float | None  # in seconds since 1970
    markers: Sequence[InputFile] = ()  # files outside it that tell whether it is whole

    @property
    def size(self) -> int:
        return sum(file.entry.size for file in self.files)


class CheckpointNotes(Record):
    """What a checkpoint's own metadata say, where its name may not."""

    step: int | None  # how many steps were complete
    best: str | None  # the file name of the best checkpoint so far
    metric: str | None  # by which that is the best


class TrainersChoice(NamedTuple):
    """A checkpoint that the trainer kept as its best. It may have been deleted since."""

    name: str
    metric: str | None = None


@dataclass(frozen=True)
class SavedModel:
    """The files in a work directory that hold one checkpoint's model."""

    address: str
    files: Mapping[str, InputFile]  # by name
    results: Metrics  # empty where no validation is known to be of these weights
    needed_to_load: Sequence[str] = ()  # files besides the weights without which the model is of no use
    left_out: Sequence[str] = ()  # the files and folders beside it that are not published
    # Where it must have been saved. A format whose files record their position refuses another.
    unit: Unit | None = None
    position: int | None = None
