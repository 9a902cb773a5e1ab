"""What every format turns its logs into: points, validations, and marks that say something of the whole launch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field

from traintender.core.documents import Record, whole_number
from traintender.domain.causes import Cause
from traintender.domain.runs import Hyperparameters, Metrics, Plan, Position

# The series that the rest of traintender knows the meaning of.
LOSS = "loss"
STEP_SECONDS = "step_seconds"  # worked out from the rows' times where a log does not state it
LEARNING_RATE = "learning_rate"
GRAD_NORM = "grad_norm"
THROUGHPUT = "throughput"  # in the log's own unit, which `SeriesSource` names
TOKENS = "tokens"  # consumed so far

LARGEST_POSITION = 2**53  # of a step or an epoch; JSON's readers lose digits beyond it
LATEST_TIME = 1e11  # seconds since 1970; a logged number beyond it is no time


def position_of(value: object) -> int | None:
    """The step or epoch that a logged or stated value holds, if it holds one."""
    found = whole_number(value)
    return found if found is not None and found <= LARGEST_POSITION else None


@dataclass(frozen=True)
class Points:
    """Training steps that were logged one after another, as columns of equal length.

    Each step is given once, with all its values: one that comes again, or an earlier one, begins a new launch.
    A log that has only epochs gives the number of those that are complete as both the epoch and the step.

    Columns cost a fraction of what an object for each value would, and a fleet logs millions of values.
    """

    epochs: Sequence[int]
    steps: Sequence[int]
    values: Mapping[str, Sequence[float | None]]  # by series; None where a step logged no such value
    times: Sequence[float] | None = None  # when each was logged, in seconds since 1970 by the log's own clock


class Validation(Record):
    """What the weights at one position scored. A second one at the same position adds to the first."""

    position: Position
    metrics: Metrics
    per_class: Metrics = Field(default_factory=dict)  # reported, but neither drawn nor published

    @property
    def all_metrics(self) -> Metrics:
        return self.metrics | self.per_class


@dataclass(frozen=True)
class Planned:
    """The launch stated its plan, or a config in which none can be found."""

    plan: Plan | None


@dataclass(frozen=True)
class CountsEpochs:
    """The launch shows that it goes by epochs, although its steps count on from one to the next."""

    logs_whole_epochs: bool = False  # each row is logged when its epoch is over
    from_zero: bool = False  # the file calls its first epoch 0, although positions count from 1


@dataclass(frozen=True)
class CountsFromZero:
    """The log numbers its first step 0, so its last is one short of the planned length."""


@dataclass(frozen=True)
class LaunchBegan:
    """A launch began at this point of the log. It changes nothing if the log has told of no step or failure since."""

    time: float | None = None  # by the same clock as the points' times


@dataclass(frozen=True)
class Failed:
    """Why the present launch ended, as far as the log has been read. A later entry replaces it."""

    cause: Cause
    is_certain: bool = True  # if not, the run may have survived it, and it counts only once the run has stalled
    is_echo: bool = False  # it says only that some process died, so another log may say why


@dataclass(frozen=True)
class Dialect:
    """Which of the writers of its format wrote the log, such as `megatron`. Reports give this as its format."""

    name: str


@dataclass(frozen=True)
class SeriesSource:
    """The column, key or tag that a series is taken from, such as `train/loss` for the loss."""

    series: str
    logged_as: str


@dataclass(frozen=True)
class Stated:
    """Hyperparameters that the launch stated. They add to earlier ones, and must hold no secret."""

    values: Hyperparameters


@dataclass(frozen=True)
class Accelerators:
    """The launch stated how many accelerators it has."""

    count: int


@dataclass(frozen=True)
class MemoryUsed:
    """The accelerator's memory that the launch last reported."""

    megabytes: float


@dataclass(frozen=True)
class BestStep:
    """The trainer chose this position, in the run's unit, as its best so far."""

    step: int
    value: float | None = None  # of the metric that it goes by


@dataclass(frozen=True)
class Runtime:
    """The launch stated how long it took."""

    seconds: float


@dataclass(frozen=True)
class Ended:
    """The trainer returned, perhaps before its planned length."""


@dataclass(frozen=True)
class Damage:
    """So many lines or records of the log could not be read, and were skipped."""

    lines: int
    first_line: int
    noun: str = "line"


LogEntry = (
    Points
    | Validation
    | Planned
    | CountsEpochs
    | CountsFromZero
    | LaunchBegan
    | Failed
    | Dialect
    | SeriesSource
    | Stated
    | Accelerators
    | MemoryUsed
    | BestStep
    | Runtime
    | Ended
    | Damage
)
