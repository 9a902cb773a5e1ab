"""What the pipeline `trainings` says of a run."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer
from pydantic_core import to_jsonable_python

from traintender.core.documents import Record
from traintender.core.receipts import Facts
from traintender.domain.causes import Cause, CauseKind
from traintender.domain.links import Link
from traintender.domain.reports.base import Report
from traintender.domain.runs import Hyperparameters, Metrics, Unit

TrainingState = Literal["running", "finished", "stalled", "stopped", "diverged", "crashed", "interrupted"]
UNDER_WAY: tuple[TrainingState, ...] = ("running", "stalled")  # the states of a training that may write again


class Curve(Record):
    """Logged values by their position in the run's unit. None stands for a value that is not finite."""

    x: list[int | float]
    y: list[int | float | None]


class TrainingCurves(Record):
    """A run's training loss, and each of its validation metrics."""

    loss: Curve
    metrics: dict[str, Curve]
    series: dict[str, Curve] = Field(default_factory=dict)  # what else is logged with the loss


class LastCheckpoint(Record):
    """The checkpoint that a run saved last, with the log and the validation that go with it."""

    name: str
    position: int | None
    saved_at: Annotated[datetime, PlainSerializer(datetime.isoformat)] | None  # ends in `+00:00`, not `Z`
    age_seconds: int | None
    log: str | None
    metrics: Metrics


class CheckpointReport(Record):
    """One checkpoint in a run's inventory."""

    name: str
    format: str
    unit: Unit | None
    position: int | None
    files: int
    size: int
    whole: bool | None  # None: that cannot be told without loading it
    saved_at: datetime | None
    recorded_step: int | None = None  # what the checkpoint itself says, in the formats that do
    counts_from_zero: bool = False  # `position` is the number in its name, and one more epoch was complete
    metrics: Metrics = Field(default_factory=dict)  # its validation, and its evals if the settings name one

    def position_in(self, unit: Unit) -> int | None:
        """Where it was saved, if that is known in this unit."""
        if unit == "iter" and self.recorded_step is not None:
            return self.recorded_step
        return self.position + self.counts_from_zero if self.unit == unit and self.position is not None else None


class BestCheckpoint(Record):
    """The checkpoint that `best_by` ranks first or, without that setting, the one that the trainer chose."""

    name: str | None  # as in the inventory; None if the trainer's choice is no longer among the checkpoints
    unit: Unit
    position: int | None
    chosen_by: Literal["best_by", "trainer"]
    metric: str | None  # None, like `value`, where the trainer does not say what it went by
    value: int | float | None
    metrics: Metrics


class FinishedTraining(Record):
    """A training that reached its planned length, or stopped early by a rule of its own, without diverging."""

    unit: Unit
    planned: int | None
    reached: int
    results: Metrics  # the memory that it used, and the validation of its final weights
    best_step: int | None  # where its trainer chose one

    @property
    def position(self) -> int:
        """Where it ended."""
        return min(self.reached, self.planned or self.reached)


class LaunchReport(Record):
    """One start of a run's trainer."""

    name: str
    log: str
    copies: list[str]  # other files that say what `log` says
    format: str
    began_at: datetime | None  # by the training machine's clock, whose zone is unknown
    last_step_at: datetime | None = None
    seconds: float  # from its start to its last step or, where its log has no times, that the steps in that log took
    first: int | None  # the positions that it logged, in the run's unit
    last: int | None
    has_ended: bool  # its trainer returned, perhaps early
    cause: Cause | None = None
    finished: FinishedTraining | None  # the training as this launch left it, if that was finished


class Goodput(Record):
    """What a run's wall time went into. The times are None where its logs cannot tell, and `note` then says why."""

    share: float | None = None  # of the wall time, in steps that were kept
    wall_seconds: float | None = None
    kept_seconds: float | None = None
    stall_seconds: float | None = None
    between_launches_seconds: float | None = None
    redone_seconds: float | None = None
    accelerators: int | None = None
    accelerator_hours: float | None = None
    lost_accelerator_hours: float | None = None
    note: str | None = None

    @classmethod
    def total(cls, runs: Sequence["Goodput"]) -> "Goodput":
        """The goodput of several runs together. Its share is weighted by their accelerators, if all say how many."""
        timed = [run for run in runs if run.wall_seconds]
        if not timed:
            return cls(note="no run's logs have times")

        def total(key: str) -> float:
            return round(sum(getattr(run, key) or 0 for run in timed), 3)

        counted = [run for run in timed if run.accelerators]
        weights = [(run.accelerators or 1) if len(counted) == len(timed) else 1 for run in timed]
        kept = sum(weight * (run.kept_seconds or 0) for weight, run in zip(weights, timed, strict=True))
        wall = sum(weight * (run.wall_seconds or 0) for weight, run in zip(weights, timed, strict=True))
        return cls(
            share=round(kept / wall, 4),
            wall_seconds=total("wall_seconds"),
            kept_seconds=total("kept_seconds"),
            stall_seconds=total("stall_seconds"),
            between_launches_seconds=total("between_launches_seconds"),
            redone_seconds=total("redone_seconds"),
            accelerator_hours=total("accelerator_hours") if counted else None,
            lost_accelerator_hours=total("lost_accelerator_hours") if counted else None,
            note=f"of the {len(timed):,} of {len(runs):,} runs whose logs have times"
            if len(timed) < len(runs)
            else None,
        )


class TrainingReport(Report):
    """A training's `report.json`. docs/trainings.md explains each key."""

    pipeline = "trainings"

    state: TrainingState
    cause: Cause | None = None
    position: str | None
    advanced_at: datetime
    reached: int
    seconds_per_iter: float | None
    save_interval: int | None
    seconds_left: float | None
    last_checkpoint: LastCheckpoint | None
    unit: Unit
    planned: int | None
    planned_from: str | None
    progress: float | None
    metrics: Metrics
    validated_at: int | None
    loss: float | None
    logged_as: dict[str, str] = Field(default_factory=dict)  # the column, key or tag of each series
    log: str | None
    goodput: Goodput = Field(default_factory=Goodput)
    formats: list[str] = Field(default_factory=list)
    launches: list[LaunchReport] = Field(default_factory=list)  # oldest first
    checkpoints: list[CheckpointReport] = Field(default_factory=list)
    best: BestCheckpoint | None = None
    hyperparameters: Hyperparameters = Field(default_factory=dict)
    progress_digest: str | None = None  # of the files that it tells of; None if one of them was left out
    curves: TrainingCurves

    def encode(self) -> bytes:
        """The report as JSON, with one line for each key.

        Indenting thousands of numbers would take a quarter of a pass over a live run.
        """
        lines = (
            f'  "{key}": {json.dumps(value, allow_nan=False, default=to_jsonable_python)}'
            for key, value in self.model_dump().items()
        )
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


class DiskUse(Record):
    """The room that a run's checkpoints take, in bytes."""

    size: int
    next_size: int  # 0: no further save is expected
    folder: str  # of the latest, in the work directory
    rotates: bool  # old ones get deleted


class TrainingFacts(Facts):
    """What an overview of the fleet knows of a training. One whose job failed has none of them."""

    state: TrainingState | None = None
    unit: Unit | None = None
    reached: int | None = None
    planned: int | None = None
    seconds_left: float | None = None
    checkpoint_step: int | None = None  # of the last checkpoint, while the run is still of interest
    save_interval: int | None = None
    cause: CauseKind | None = None
    loss: float | None = None
    best_metric: str | None = None  # that its best checkpoint was chosen by
    best_value: float | None = None
    goodput: Goodput | None = None  # where it is known
    disk: DiskUse | None = None  # where it has checkpoints
    # Only the review adds these: its work directory, and its evals and responses.
    address: str | None = None
    linked: list[Link] | None = None

    @property
    def progress(self) -> float | None:
        return min(self.reached / self.planned, 1.0) if self.planned and self.reached is not None else None
