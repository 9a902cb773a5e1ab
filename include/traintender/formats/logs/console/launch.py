"""Turns what the dialects find in single lines into entries: each step once, in order, and each launch's ending."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

from traintender.domain.log_entries import (
    LARGEST_POSITION,
    Dialect,
    Ended,
    LaunchBegan,
    LogEntry,
    Planned,
    Points,
    SeriesSource,
    Validation,
)
from traintender.domain.runs import Metrics, Plan, Position
from traintender.formats.logs.console.endings import Ending
from traintender.formats.logs.console.lines import Line
from traintender.formats.logs.values import column_of

_HELD_STEPS = 8  # so far may one rank's output lag behind another's
_MOST_METRICS = 200


@dataclass
class _Row:
    """All that was logged at one position. None stands for a value that is not finite."""

    position: Position
    time: float | None = None
    values: dict[str, float | None] | None = None  # None where there was only a validation
    metrics: Metrics = field(default_factory=dict)


@dataclass
class Launch:
    """What is remembered of the present launch."""

    ending: Ending = field(default_factory=Ending)
    dialect: str | None = None  # the one that gives its steps
    plan: Plan | None = None
    described: list[str] = field(default_factory=list)  # the series whose source has been given
    said: list[str] = field(default_factory=list)  # the types of the entries that are given only once
    held: list[_Row] = field(default_factory=list)  # the latest rows, which further lines may add to
    last: Position | None = None  # of a training step
    last_speaker: int = 0
    last_time: float | None = None
    has_ended: bool = False


class Recorder:
    """Collects what the dialects read, and gives it as entries. It lasts for one call of the parser."""

    def __init__(self, launch: Launch, loss_name: str | None) -> None:
        self.launch = launch
        self.loss_name = loss_name  # the user's choice
        self._entries: list[LogEntry] = []
        self._rows: list[_Row] = []  # no longer held, and not yet among the entries

    def entries(self) -> list[LogEntry]:
        self._give_rows()
        return self._entries

    def say(self, entry: LogEntry) -> None:
        self._give_rows()
        self._entries.append(entry)

    def say_once(self, entry: LogEntry) -> None:
        if (name := type(entry).__name__) not in self.launch.said:
            self.launch.said.append(name)
            self.say(entry)

    def begin(self, time: float | None = None) -> None:
        """A banner shows that a launch begins. Every rank may print it, and there may be several banners."""
        launch = self.launch
        failure = launch.ending.failure()
        if launch.last or launch.has_ended or (failure and launch.ending.is_fatal()):
            self.close()
            self.launch = Launch()
            self.say(LaunchBegan(time))
        else:
            launch.ending.forget()
            if time is not None:
                self.say(LaunchBegan(time))

    def read_ending(self, line: Line, has_cue: bool) -> None:
        if next_ending := self.launch.ending.read(line, has_cue):
            self.begin()
            self.launch.ending = next_ending

    def close(self) -> None:
        """Give all that was held back."""
        launch = self.launch
        self._rows += launch.held
        launch.held = []
        if launch.has_ended:
            self.say(Ended())
        if (failure := launch.ending.failure()) and (failure.is_certain or not launch.has_ended):
            self.say(failure)

    def claim(self, dialect: str) -> bool:
        """Whether this dialect gives the launch's steps. The first that has one does."""
        launch = self.launch
        if launch.dialect != dialect and launch.last is None:
            launch.dialect = dialect
            self.say(Dialect(dialect))
        return launch.dialect == dialect

    def plan(self, plan: Plan) -> None:
        if plan != self.launch.plan and 0 < plan.length <= LARGEST_POSITION:
            self.launch.plan = plan
            self.say(Planned(plan))

    def plan_steps(self, length: int) -> None:
        plan = self.launch.plan
        if plan is None or plan.length != length:
            self.plan(Plan(unit="iter", length=length))

    def end(self) -> None:
        """The trainer returned."""
        self.launch.has_ended = True
        self.launch.ending.ended_normally()

    def bar_moved(self, first_line: int, previous_line: int) -> None:
        """A progress bar went on, given where it was first and last drawn.

        A dying process draws its bar once more, so the first move after an error does not count.
        """
        ending = self.launch.ending
        if ending.clue and first_line <= ending.clue.cause.line < previous_line:
            ending.trained_on()

    def step(
        self,
        dialect: str,
        position: Position,
        values: Mapping[str, float],
        sources: Mapping[str, str],
        line: Line | None = None,
    ) -> bool:
        """Record a training step, given its values and their names in the log by series. Says whether it counts.

        A step without its line was logged earlier, and is no sign that the run has trained on.
        """
        if not self.claim(dialect):
            return False
        time, speaker = (line.time, line.speaker) if line else (None, 0)
        launch = self.launch
        if launch.last and position < launch.last and not self._is_lagging(speaker, time):
            plan = launch.plan
            self.begin()
            self.claim(dialect)
            launch = self.launch
            if plan:
                self.plan(plan)  # whatever line stated it anew came before this launch could be told from the last
        if launch.last is None or position > launch.last:
            launch.last, launch.last_speaker, launch.last_time = position, speaker, time
            if line:
                launch.has_ended = False
                launch.ending.trained_on()
        for series in values:
            if series not in launch.described and series in sources:
                launch.described.append(series)
                self.say(SeriesSource(series, sources[series]))
        if row := self._row_at(position):
            finite = {series: value if math.isfinite(value) else None for series, value in values.items()}
            row.values, row.time = finite | (row.values or {}), row.time or time
        return True

    def validation(self, dialect: str, position: Position | None, metrics: Mapping[str, float]) -> None:
        """Record a validation. One without a position measures the last step."""
        position = position or self.launch.last
        if position and metrics and self.claim(dialect) and (row := self._row_at(position)):
            for name, value in metrics.items():
                if len(row.metrics) < _MOST_METRICS:
                    row.metrics[name] = value if math.isfinite(value) else None

    def _is_lagging(self, speaker: int, time: float | None) -> bool:
        """Whether an earlier step is from a rank whose output came late, and not from a new launch."""
        launch = self.launch
        if time is not None and launch.last_time is not None:
            return launch.last_time - 600 < time <= launch.last_time + 1
        return speaker != launch.last_speaker and launch.ending.failure() is None

    def _row_at(self, position: Position) -> _Row | None:
        """The row of a position, which is made if need be. None if it is too late to add to that position."""
        held = self.launch.held
        at = len(held)
        while at and held[at - 1].position >= position:
            at -= 1
        if at < len(held) and held[at].position == position:
            return held[at]
        if at == 0 and len(held) >= _HELD_STEPS:
            return None
        held.insert(at, row := _Row(position))
        if len(held) > _HELD_STEPS:
            self._rows.append(held.pop(0))
        return row

    def _give_rows(self) -> None:
        batch: list[_Row] = []
        for row in self._rows:
            if row.values is not None:
                batch.append(row)
            if row.metrics:
                self._entries += [*_points(batch), Validation(position=row.position, metrics=row.metrics)]
                batch = []
        self._entries += _points(batch)
        self._rows = []


def _points(rows: list[_Row]) -> list[Points]:
    points = []
    for has_times, group in groupby(rows, lambda row: row.time is not None):
        alike = list(group)
        logged = [row.values or {} for row in alike]
        columns = {name: column_of(logged, name) for name in sorted(set().union(*logged))}
        epochs, steps = zip(*(row.position for row in alike), strict=True)
        times = [row.time or 0 for row in alike] if has_times else None
        points.append(Points(list(epochs), list(steps), columns, times))
    return points
