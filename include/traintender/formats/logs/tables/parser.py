"""Turns a table's rows into points, validations and marks."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from pydantic import Field

from traintender.core.errors import BadInputError
from traintender.domain.log_entries import (
    LOSS,
    STEP_SECONDS,
    BestStep,
    CountsEpochs,
    CountsFromZero,
    Dialect,
    Ended,
    LogEntry,
    Planned,
    Points,
    SeriesSource,
    Validation,
)
from traintender.domain.runs import Metrics, Plan, Position
from traintender.formats.logs.columns import words_of
from traintender.formats.logs.tables.cells import count_in, seconds_in, time_in, value_in
from traintender.formats.logs.tables.layout import Layout, Sources, layout_of, matching
from traintender.formats.logs.tables.presets import Preset, preset_named
from traintender.formats.logs.tables.rows import Row, RowParser
from traintender.formats.logs.values import column_of, metrics_in
from traintender.formats.secrets import masked

_NAMED_COLUMNS = 30  # in a message


@dataclass(slots=True)
class Step:
    """What the rows of one step have said. None stands for a value that is not finite."""

    position: Position
    is_trained: bool = False  # if not, it has only been validated
    time: float | None = None
    values: dict[str, float | None] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)
    plan: Plan | None = None  # where the row states another length than the one before it did
    is_last: bool = False  # the trainer has returned


class TableParser(RowParser):
    """Joins the rows of each step. The last step is held back, since a later row may add to it."""

    loss_setting: str | None = None

    sources: Sources = Field(default_factory=dict)
    held: Step | None = None
    first_fault: str | None = None
    epoch_offset: int | None = None  # what makes a logged epoch one that counts from 1
    last_epoch: int | None = None
    steps_restart: bool = False  # they are counted anew in each epoch
    last_elapsed: tuple[int, float] | None = None  # a step, and the seconds that its launch had run by then
    length: int | None = None
    best: list[tuple[int, float]] = Field(default_factory=list)  # an epoch and its fitness, for each way to rank

    def read_rows(self, rows: Iterable[tuple[int, Row]]) -> Iterator[LogEntry]:
        return _batched(self._steps_and_marks(rows))

    def finish(self, rest: bytes) -> list[LogEntry]:
        """Read a last line that has no line end, without its last cell, which may be cut short. It is no damage."""
        damage, fault = self.damage, self.first_fault
        entries = self.read_lines([rest[:-1] if rest.endswith(b"\r") else self.without_cut_cell(rest)])
        if self.preset_name is None:
            if self.lines > 2:  # a first line may be a title, and the header still to come
                raise self._lacking("step", self.step_setting)
            return []
        if self.held is None:
            if damage:
                raise BadInputError(f"none of its rows can be read: {fault or self._shape_fault(damage.first_line)}")
            return entries
        if self.loss_setting and LOSS not in self.sources:
            raise self._lacking("loss", self.loss_setting)
        return [*entries, *_batched(self._release()), *([damage] if damage else [])]

    @property
    def preset(self) -> Preset:
        return preset_named(self.preset_name or "")

    def _steps_and_marks(self, rows: Iterable[tuple[int, Row]]) -> Iterator[Step | LogEntry]:
        columns, layout = None, None
        for line_number, row in rows:
            if layout is None or columns is not self.columns:
                columns, preset = self.columns, self.preset
                is_by_epoch = words_of(self.step_column) in (["epoch"], ["epochs"])
                layout = layout_of(columns, preset, self.loss_setting, self.sources)
            try:
                step = self._step_in(row, layout)
            except ValueError as error:
                self.count_as_damaged(line_number)
                self.first_fault = self.first_fault or f"line {line_number}: {error}"
                continue
            if step is None:
                continue
            if self.held is None:
                yield from self._opening(step, preset, is_by_epoch=is_by_epoch)
            if layout.sources != self.sources:
                yield from self._adopt(layout.sources)
            self._place(step, row, layout, is_by_epoch=is_by_epoch)
            yield from self._take(step, row, layout, preset)

    def _step_in(self, row: Row, layout: Layout) -> Step | None:
        """What one row says, at its step as logged. None for a row that is about no step. Raises ValueError."""
        if self.step_column not in row and not any(name in row for name in layout.sources.get(LOSS, ())):
            return None
        if (number := count_in(row.get(self.step_column), self.delimiter)) is None:
            raise ValueError(f"`{self.step_column}` is `{_quoted(row.get(self.step_column))}`, not a whole number")
        step = Step(Position(0, number), time=time_in(row.get(layout.time)) if layout.time else None)
        for series, names in layout.sources.items():
            try:
                parts = [part for name in names if (part := value_in(row.get(name), self.delimiter)) is not None]
            except ValueError:
                if series == LOSS:
                    raise ValueError(f"`{names[0]}` is `{_quoted(row.get(names[0]))}`, not a number") from None
                continue
            if parts:
                step.values[series] = total if math.isfinite(total := sum(parts)) else None
        scores = {}
        for name in filter(layout.metrics.__contains__, row) if layout.metrics else ():
            with suppress(ValueError):
                scores[name] = value_in(row[name], self.delimiter)
        step.metrics = metrics_in(scores) if scores else {}
        if not step.values and not step.metrics and not layout.ignored.isdisjoint(row):
            return None
        step.is_trained = bool(step.values) or not step.metrics
        return step

    def _opening(self, first: Step, preset: Preset, *, is_by_epoch: bool) -> Iterator[LogEntry]:
        yield Dialect(preset.name)
        from_zero = preset.counts_from_zero or (first.position.step == 0 and first.is_trained and not preset.length)
        if is_by_epoch:
            self.epoch_offset = int(from_zero)
            yield CountsEpochs(logs_whole_epochs=True, from_zero=from_zero)
        elif from_zero:
            yield CountsFromZero()

    def _adopt(self, sources: Sources) -> Iterator[LogEntry]:
        for series, names in sources.items():
            if self.sources.get(series) != names and series != STEP_SECONDS:
                yield SeriesSource(series, " + ".join(names))
        self.sources = sources

    def _place(self, step: Step, row: Row, layout: Layout, *, is_by_epoch: bool) -> None:
        """Give a step its epoch, if the table counts nothing else, or counts its steps anew in each."""
        number = step.position.step
        if is_by_epoch:
            step.position = Position(*[number + (self.epoch_offset or 0)] * 2)
            return
        if (epoch := count_in(row.get(layout.epoch), self.delimiter) if layout.epoch else None) is not None:
            if self.last_epoch is None:
                self.epoch_offset = int(epoch == 0)
            elif self.held and step.is_trained and epoch > self.last_epoch and number < self.held.position.step:
                self.steps_restart = True
            self.last_epoch = epoch
        if self.steps_restart:
            step.position = Position((self.last_epoch or 0) + (self.epoch_offset or 0), number)

    def _take(self, step: Step, row: Row, layout: Layout, preset: Preset) -> Iterator[Step | LogEntry]:
        held = self.held
        if held and not step.is_trained:
            is_closing = len(matching(preset.closing, list(step.metrics))) == len(step.metrics)
            if is_closing and step.position.step <= held.position.step + 1:
                step.position = held.position
            elif step.position < held.position:  # it came late, and is no restart
                return
        is_restart = held is not None and step.position < held.position
        if layout.elapsed and step.is_trained:
            self._time(step, seconds_in(row.get(layout.elapsed)))
        if held and held.position == step.position and not preset.has_one_row_per_step:
            held.values |= step.values
            held.metrics |= step.metrics
            held.is_trained, held.time = held.is_trained or step.is_trained, held.time or step.time
        else:
            yield from self._release()
            held = self.held = step
        if preset.length and step.is_trained and (length := count_in(row.get(preset.length), self.delimiter)):
            if length != self.length or is_restart:
                self.length, held.plan = length, Plan(unit="iter", length=length, validates_at_end=False)
            held.is_last = step.position.step >= length and LOSS not in step.values

    def _time(self, step: Step, elapsed: float | None) -> None:
        if elapsed is None:
            return
        before, self.last_elapsed = self.last_elapsed, (step.position.step, elapsed)
        if before and before[0] < step.position.step and 0 <= before[1] < elapsed:
            step.values[STEP_SECONDS] = (elapsed - before[1]) / (step.position.step - before[0])

    def _release(self) -> Iterator[Step | LogEntry]:
        """The step that was held back, with what follows from it."""
        if (step := self.held) is None:
            return
        if step.is_trained:
            yield step
        if step.metrics:
            single = matching(self.preset.per_class, list(step.metrics))
            overall = {name: value for name, value in step.metrics.items() if name not in single}
            yield Validation(
                position=step.position, metrics=overall, per_class={one: step.metrics[one] for one in single}
            )
            yield from self._rank(step.position.step, step.metrics)
        if step.plan:
            yield Planned(step.plan)
        if step.is_last:
            yield Ended()

    def _rank(self, epoch: int, metrics: Metrics) -> Iterator[BestStep]:
        """Give the best epoch so far. Where the ways to rank disagree the later counts, so no run ends too soon."""
        if (fitness := self.preset.fitness) is None:
            return
        scores = fitness(self.columns, {name: value or 0 for name, value in metrics.items()})
        scores = [score if math.isfinite(score) else 0 for score in scores]
        earlier = self.best if len(self.best) == len(scores) else [(epoch, 0.0)] * len(scores)
        self.best = [
            (epoch, score) if score > best or best == 0 or at >= epoch else (at, best)
            for (at, best), score in zip(earlier, scores, strict=True)
        ]
        yield BestStep(max(at for at, _ in self.best))

    def _lacking(self, setting: str, name: str | None) -> BadInputError:
        if not self.columns:
            return BadInputError(
                "it is neither CSV with a header nor JSON lines, in UTF-8; for text, set `log.pattern`"
            )
        columns = ", ".join(f"`{_quoted(one)}`" for one in self.columns[:_NAMED_COLUMNS])
        lack = f"it has no column `{name}`" if name else f"none of its columns is named like a {setting}"
        more = " and more" if len(self.columns) > _NAMED_COLUMNS else ""
        return BadInputError(f"{lack}; set `log.{setting}` to one of {columns}{more}")

    def _shape_fault(self, line: int) -> str:
        return f"line {line} " + (f"lacks the header's {len(self.columns)} cells" if self.delimiter else "is no object")


def _quoted(cell: object) -> str:
    return masked("" if cell is None else str(cell), 40)


def _batched(items: Iterable[Step | LogEntry]) -> Iterator[LogEntry]:
    """Join the steps that follow one another into columns."""
    for (is_step, has_time), group in groupby(items, _kind_of):
        if not is_step:
            yield from (item for item in group if not isinstance(item, Step))
            continue
        steps = [item for item in group if isinstance(item, Step)]
        logged = [step.values for step in steps]
        names = dict.fromkeys(name for values in logged for name in values)
        yield Points(
            [step.position.epoch for step in steps],
            [step.position.step for step in steps],
            {name: column_of(logged, name) for name in names},
            [step.time or 0 for step in steps] if has_time else None,
        )


def _kind_of(item: Step | LogEntry) -> tuple[bool, bool]:
    return (True, item.time is not None) if isinstance(item, Step) else (False, False)
