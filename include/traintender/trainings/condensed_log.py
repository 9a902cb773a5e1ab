"""All that is kept of one log, in a size that does not grow with the log."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

from pydantic import BaseModel, Field

from traintender.domain.log_entries import (
    STEP_SECONDS,
    Accelerators,
    BestStep,
    CountsEpochs,
    CountsFromZero,
    Damage,
    Dialect,
    Ended,
    Failed,
    LaunchBegan,
    LogEntry,
    MemoryUsed,
    Planned,
    Points,
    Runtime,
    SeriesSource,
    Stated,
    Validation,
)
from traintender.domain.runs import Hyperparameters, Plan, Position, Unit
from traintender.trainings.spans import EpochSpan, LaunchSpan
from traintender.trainings.timeline import Timeline, WaitingPoints, add_metrics, extended_series

_WHOLE_VALIDATIONS = 20
_MOST_WAITING = 100_000  # points
_LAUNCHES = 200
_MOST_HYPERPARAMETERS = 1000
_EPOCHS = 200  # on a chart of more, the positions within an earlier one cannot be told apart
_LONGEST_SECONDS = 1e15  # a bound that keeps a sum of absurd step times finite


class CondensedLog(BaseModel):
    """One log, as far as it has been read."""

    timeline: Timeline = Field(default_factory=Timeline)
    first: Position | None = None  # None, like `last`, until a step is logged
    last: Position | None = None
    rows: int = 0
    training_rows: int = 0
    launches: list[LaunchSpan] = Field(default_factory=list)  # the latest ones
    dialect: str | None = None
    sources: dict[str, str] = Field(default_factory=dict)  # what each series is logged as
    hyperparameters: Hyperparameters = Field(default_factory=dict)
    accelerators: int | None = None
    step_seconds: float = 0  # the time of all its steps together
    steps_restart: bool = False  # it counts its steps anew in each epoch
    counts_epochs: bool = False
    counts_epochs_from_zero: bool = False
    logs_whole_epochs: bool = False
    counts_from_zero: bool = False
    plan: Plan | None = None
    memory: int | float | None = None
    best_step: int | None = None
    best_value: float | None = None
    runtime: float | None = None
    damage: Damage | None = None

    @property
    def is_by_epoch(self) -> bool:
        return self.steps_restart or self.counts_epochs

    @property
    def has_ended(self) -> bool:
        """Whether the trainer of its last launch returned."""
        return bool(self.launches) and self.launches[-1].has_ended

    @property
    def start_time(self) -> float | None:
        return self.launches[0].start_time if self.launches else None

    @property
    def time_range(self) -> tuple[float, float]:
        """The times of its first and last rows, or zeros if it has none."""
        times = [time for span in self.launches for time in (span.first_time, span.last_time) if time is not None]
        return (times[0], times[-1]) if times else (0, 0)

    def with_validations_of(self, other: "CondensedLog") -> "CondensedLog":
        """The log with the validations of another, which has no training steps of its own."""
        last, timeline = self.last, self.timeline
        if not timeline.has_validated:
            timeline = timeline.model_copy(update={"older_metrics": other.timeline.older_metrics})
        earliest = timeline.validations[-1].position if timeline.validations else Position(0, 0)
        validations = [
            one.model_copy(update={"position": min(one.position, last or one.position)})
            for one in other.timeline.validations
            if one.position >= earliest
        ]
        ending = [Ended()] if other.has_ended else []
        return self.model_copy(update={"timeline": timeline}).extended([*validations, *ending])

    @property
    def duration(self) -> float:
        """The seconds that it ran, by its own word or else without its validations."""
        return self.runtime or self.step_seconds

    def extended(self, entries: Iterable[LogEntry]) -> "CondensedLog":
        """The log after these entries too. The result is the same however the entries are divided among calls."""
        condenser = Condenser(self)
        condenser.add_all(entries)
        return condenser.result()


class Condenser:
    """Adds entries to a copy of a condensed log."""

    def __init__(self, log: CondensedLog) -> None:
        timeline = log.timeline
        own_lists = {"validations": list(timeline.validations), "epochs": list(timeline.epochs)}
        launches = [*log.launches[:-1], *(span.model_copy() for span in log.launches[-1:])]
        self._log = log.model_copy(update={"timeline": timeline.model_copy(update=own_lists), "launches": launches})
        self._series: dict[str, WaitingPoints] = defaultdict(WaitingPoints)
        self._metrics: dict[str, WaitingPoints] = defaultdict(WaitingPoints)

    def add_all(self, entries: Iterable[LogEntry]) -> None:
        for entry in entries:
            self._add(entry)
        if sum(len(columns.values) for columns in (*self._series.values(), *self._metrics.values())) > _MOST_WAITING:
            self.result()

    def _add(self, entry: LogEntry) -> None:
        match entry:
            case Points():
                self._add_points(entry)
            case Validation():
                self._add_validation(entry)
            case LaunchBegan(time):
                self._begin_launch().began_time = time
            case Failed(cause, is_certain, is_echo):
                launch = self._launch
                launch.cause, launch.is_cause_certain, launch.is_cause_echo = cause, is_certain, is_echo
            case Ended():
                self._launch.has_ended = True
            case CountsEpochs(logs_whole_epochs, from_zero):
                self._log.counts_epochs, self._log.logs_whole_epochs = True, logs_whole_epochs
                self._log.counts_epochs_from_zero = from_zero
            case SeriesSource(series, logged_as):
                self._log.sources = self._log.sources | {series: logged_as}
            case Stated(values):
                self._log.hyperparameters = dict(
                    islice((self._log.hyperparameters | values).items(), _MOST_HYPERPARAMETERS)
                )
            case _:
                self._note(entry)

    def _note(self, entry: LogEntry) -> None:
        """Take in an entry that replaces the earlier one of its type."""
        match entry:
            case Planned(plan):
                self._log.plan = plan
            case CountsFromZero():
                self._log.counts_from_zero = True
            case Dialect(name):
                self._log.dialect = name
            case Accelerators(count):
                self._log.accelerators = count
            case MemoryUsed(megabytes):
                self._log.memory = megabytes
            case BestStep(step, value):
                self._log.best_step, self._log.best_value = step, value
            case Runtime(seconds):
                self._log.runtime = seconds
            case Damage():
                self._log.damage = entry

    @property
    def _launch(self) -> LaunchSpan:
        """The launch under way."""
        return self._log.launches[-1] if self._log.launches else self._begin_launch()

    def _begin_launch(self) -> LaunchSpan:
        launches = self._log.launches
        if not launches or not launches[-1].is_blank:
            launches.append(LaunchSpan())
            del launches[:-_LAUNCHES]
        return launches[-1]

    def result(self) -> CondensedLog:
        timeline = self._log.timeline
        timeline.series = extended_series(timeline.series, self._series)
        timeline.older_metrics = extended_series(timeline.older_metrics, self._metrics)
        self._series.clear()
        self._metrics.clear()
        return self._log

    def _add_points(self, points: Points) -> None:
        """Take the points in stretches, each within one epoch and with rising steps."""
        epochs, steps = points.epochs, points.steps
        breaks = [at for at in range(1, len(steps)) if steps[at] <= steps[at - 1] or epochs[at] != epochs[at - 1]]
        for start, end in pairwise([0, *breaks, len(steps)]) if steps else ():
            values = {name: column[start:end] for name, column in points.values.items()}
            self._add_stretch(epochs[start], steps[start:end], values, points.times and points.times[start:end])

    def _add_stretch(
        self, epoch: int, steps: Sequence[int], values: dict[str, Sequence[float | None]], times: Sequence[float] | None
    ) -> None:
        log, start = self._log, Position(epoch, steps[0])
        previous_step = steps[0] if log.last is None else log.last.step
        if log.last is not None and start.step <= log.last.step:
            previous_step = 0
            if start.epoch > log.last.epoch:
                log.steps_restart = True
            else:
                self._go_back_to(start)
                previous_step = start.step
        launch = self._launch
        launch.cause, launch.has_ended = None, False  # it has trained on
        launch.rows, log.training_rows = launch.rows + len(steps), log.training_rows + len(steps)
        if times:
            seconds_by_time = launch.time_rows(steps, times)
            stated = values.get(STEP_SECONDS, [None] * len(steps))
            values[STEP_SECONDS] = [one or other for one, other in zip(stated, seconds_by_time, strict=True)]
        for name, column in values.items():
            self._series[name].add([epoch] * len(steps), steps, column)
        total = log.step_seconds
        for step, seconds in zip(steps, values.get(STEP_SECONDS, ()), strict=False):
            if seconds is not None and 0 < seconds < math.inf:
                total += (step - previous_step) * seconds
            previous_step = step
        log.step_seconds = min(total, _LONGEST_SECONDS)
        self._reach(epoch, steps)

    def _go_back_to(self, position: Position) -> None:
        """Take back all from a position on, since the log repeats what it had passed and its later word counts."""
        if position == self._log.last and self._take_back_waiting_row(position):
            return
        log = self.result()
        is_repeat = self._launch.last == position and not log.logs_whole_epochs  # several ranks may log each step
        if self._launch.last is not None and not is_repeat:
            self._begin_launch()
        unit: Unit = "epoch" if log.steps_restart else "iter"
        log.timeline = log.timeline.before(position, unit)
        if log.first is not None and position.is_before(log.first, unit):
            log.first = position

    def _take_back_waiting_row(self, position: Position) -> bool:
        """Take back the last row if it has not joined its series yet, and return whether that was done.

        Where two ranks log each step, every second row comes here. Cutting the whole timeline instead would make such
        a log twenty times slower to read.
        """
        timeline = self._log.timeline
        span = timeline.epochs[-1]
        if span.rows == 1 or (timeline.validations and timeline.validations[-1].position >= position):
            return False
        if any(series and series.steps[-1] == position.step for series in timeline.series.values()):
            return False
        for columns in self._series.values():
            columns.drop_last_at(position)
        timeline.epochs[-1] = span.before(position.step)
        return True

    def _reach(self, epoch: int, steps: Sequence[int]) -> None:
        """Count rows at these steps of an epoch."""
        log, spans = self._log, self._log.timeline.epochs
        log.first, log.last = log.first or Position(epoch, steps[0]), Position(epoch, steps[-1])
        self._launch.first, self._launch.last = self._launch.first or Position(epoch, steps[0]), log.last
        log.rows += len(steps)
        if spans and spans[-1].epoch == epoch:
            spans[-1] = spans[-1]._replace(last_step=steps[-1], rows=spans[-1].rows + len(steps))
        else:
            spans.append(EpochSpan(epoch, steps[0], steps[-1], len(steps)))
            del spans[:-_EPOCHS]

    def _add_validation(self, validation: Validation) -> None:
        position, whole = validation.position, self._log.timeline.validations
        if self._log.last is None or position > self._log.last:
            self._reach(position.epoch, [position.step])
        if whole and whole[-1].position == position:
            earlier = whole.pop()
            metrics, per_class = earlier.metrics | validation.metrics, earlier.per_class | validation.per_class
            validation = Validation(position=position, metrics=metrics, per_class=per_class)
        whole.append(validation)
        if len(whole) > _WHOLE_VALIDATIONS:
            add_metrics(whole.pop(0), self._metrics)
