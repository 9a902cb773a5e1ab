"""What one pass leaves for the next of a run, so that no byte of its files is read twice."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from pydantic import Field

from traintender.core.documents import CompactRecord, Record, digest
from traintender.core.locations import InputFile
from traintender.core.records import parse_derived
from traintender.core.storage.store import Store
from traintender.domain.checkpoints import CheckpointNotes
from traintender.domain.runs import Hyperparameters, Plan
from traintender.trainings.condensed_log import CondensedLog
from traintender.trainings.following import Bookmark

T = TypeVar("T")

CACHE = ".cache.json"  # in the job's folder, where no run's folder starts with a dot


class CondensedSnapshot(Record):
    """The log that a `SnapshotLogFormat` chose."""

    path: str
    copies: list[str]
    log: CondensedLog


class Sighting(Record):
    """When something in a console log was first seen, by that log's own time, and the step that the run was at."""

    at: float
    step: int


class _Content(CompactRecord):
    """The stored cache. A change to what a parser or a condensed log makes of a file raises its `format_version`."""

    format_version: int = 1
    bookmarks: dict[str, Bookmark] = Field(default_factory=dict)  # by the format's name and the log's path
    # These are by the digest of the files that they come from.
    snapshots: dict[str, CondensedSnapshot] = Field(default_factory=dict)
    plans: dict[str, Plan | None] = Field(default_factory=dict)
    whole: dict[str, bool | None] = Field(default_factory=dict)
    notes: dict[str, CheckpointNotes] = Field(default_factory=dict)
    own: dict[str, bool] = Field(default_factory=dict)
    hyperparameters: dict[str, Hyperparameters] = Field(default_factory=dict)
    sightings: dict[str, Sighting] = Field(default_factory=dict)


class RunCache:
    """A run's cache during one pass: `earlier` is what was stored, and `kept` is what this pass used.

    Each entry is checked against its files, so the stored file may be old, damaged or deleted, and two jobs may write
    it at once.
    """

    def __init__(self, earlier: _Content | None = None) -> None:
        self.earlier, self.kept = earlier or _Content(), _Content()

    @classmethod
    def load(cls, folder: Store) -> "RunCache":
        with suppress(FileNotFoundError, PermissionError):
            return cls(parse_derived(_Content, folder.read(CACHE)))
        return cls()

    def store(self, folder: Store) -> None:
        if self.kept != self.earlier:
            folder.write(CACHE, self.kept.encode())

    def plan(self, files: Sequence[InputFile], read: Callable[[], Plan | None]) -> Plan | None:
        """The plan in some files, which `read` gives if they are new or have changed."""
        return _remembered(self.earlier.plans, self.kept.plans, files_digest(files), read)

    def hyperparameters(self, files: Sequence[InputFile], read: Callable[[], Hyperparameters]) -> Hyperparameters:
        return _remembered(self.earlier.hyperparameters, self.kept.hyperparameters, files_digest(files), read)

    def is_whole(self, files: Sequence[InputFile], check: Callable[[], bool | None]) -> bool | None:
        """Whether a checkpoint is whole, which `check` tells if its files are new or have changed."""
        return _remembered(self.earlier.whole, self.kept.whole, files_digest(files), check)

    def notes(self, files: Sequence[InputFile], read: Callable[[], CheckpointNotes]) -> CheckpointNotes:
        return _remembered(self.earlier.notes, self.kept.notes, files_digest(files), read)

    def is_own(self, files: Sequence[InputFile], launches: Sequence[str], check: Callable[[], bool]) -> bool:
        """Whether a checkpoint is of the first of these launches, which `check` tells if anything has changed."""
        return _remembered(self.earlier.own, self.kept.own, digest([files_digest(files), launches]), check)

    def sighting(self, key: str, at: float, step: int) -> Sighting:
        """The first sighting of something, which is this one unless an earlier pass had it."""
        return _remembered(self.earlier.sightings, self.kept.sightings, key, lambda: Sighting(at=at, step=step))


def _remembered(earlier: Mapping[str, T], kept: dict[str, T], key: str, work_out: Callable[[], T]) -> T:
    if key not in kept:
        kept[key] = earlier[key] if key in earlier else work_out()
    return kept[key]


def files_digest(files: Sequence[InputFile]) -> str:
    """A digest that changes when any of these files does."""
    return digest([(file.path, file.entry.version) for file in files])
