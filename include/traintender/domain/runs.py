"""A training run: its work directory, its planned length, and positions along it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from traintender.core.documents import Record
from traintender.core.locations import InputFile
from traintender.core.storage.store import Store

Unit = Literal["iter", "epoch"]  # what a run's length is counted in
Metrics = dict[str, int | float | None]  # one validation's, by name; None stands for a value that is not finite
Hyperparameters = dict[str, bool | int | float | str]  # by name, with dots for nesting; every number is finite


class Position(NamedTuple):
    """Where in a training something was logged. Some trainers count their steps anew in each epoch."""

    epoch: int  # from 1; 0 where the log has no epochs
    step: int

    def in_unit(self, unit: Unit) -> int:
        return self.epoch if unit == "epoch" else self.step

    def is_before(self, other: "Position", unit: Unit) -> bool:
        return self < other if unit == "epoch" else self.step < other.step


class Plan(Record):
    """How long a training is meant to be, and when it logs and validates."""

    unit: Unit
    length: int
    log_interval: int | None = None
    validation_interval: int | None = None
    validates_at_end: bool | None = None  # whatever the interval says; None: only if the end is a multiple of it
    may_stop_early: bool = False
    patience: int | None = None  # it stops early once it has gone so far past its best, in its unit


class LinkedEvals(NamedTuple):
    """Where the report of evals lies that belong to a training, and when it was made."""

    folder: Store
    title: str
    done_at: datetime


@dataclass(frozen=True)
class WorkDir:
    """The folder that one run writes its logs and checkpoints to."""

    run: str
    address: str
    files: Mapping[str, InputFile]  # by their paths in it; a console log that lies outside it, by its address
    logs: Mapping[str, str]  # the name of each log's format, by that path
    logs_with_settings: frozenset[str] = frozenset()  # those that the source's `log` is about
    configs: Sequence[InputFile] = ()  # the files in the source's `configs` that have the run's name
    name_by_place: str = ""  # what its place would name it today, which differs from `run` once it was moved
    # All else that it holds. No job is done again for these, and a model may still refer to one.
    other_files: Mapping[str, InputFile] = field(default_factory=dict)
    evals: Sequence[LinkedEvals] = ()  # given only where the source's settings may name one of their scores

    def files_below(self, folder: str) -> dict[str, InputFile]:
        """Files of every kind by their paths from a folder, which is "" for the top."""
        start = f"{folder}/" if folder else ""
        inside = (item for files in (self.files, self.other_files) for item in files.items())
        # A console log that lies outside goes by its address.
        return {path[len(start) :]: file for path, file in inside if path.startswith(start) and path != file.address}

    @cached_property
    def folders(self) -> Mapping[str, Mapping[str, InputFile]]:
        """The files by folder and name, with "" for the top. It spares a search through thousands of shards."""
        folders: dict[str, dict[str, InputFile]] = {}
        for path, file in self.files.items():
            folder, _, name = path.rpartition("/")
            folders.setdefault(folder, {})[name] = file
        return folders

    @cached_property
    def found_checkpoints(self) -> dict[str, Any]:
        """What each format of checkpoint has found here, by its name. A pass asks for that many times."""
        return {}


def describe_position(unit: Unit, reached: int, planned: int | None) -> str:
    """How far a run has come, as in "epoch 3 of 12"."""
    length = f"{planned:,}" if planned else "an unknown number"
    return f"{'iteration' if unit == 'iter' else 'epoch'} {reached:,} of {length}"
