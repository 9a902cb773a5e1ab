"""Gathers an event file's scalars, which come one at a time and on any axis, into training steps and validations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Annotated, cast

from pydantic import PlainSerializer

from traintender.domain.log_entries import GRAD_NORM, LOSS, LogEntry, Points, Validation
from traintender.domain.runs import Position
from traintender.formats.logs.tensorboard.tags import (
    HUGGING_FACE,
    KERAS,
    PLAIN,
    TORCHTITAN,
    WRITERS,
    Writer,
    is_better_loss,
    metric_name,
)
from traintender.formats.logs.values import metrics_in

Scalar = Annotated[float, PlainSerializer(repr)]  # stored as text, since JSON has no NaN
Row = tuple[int, float, dict[str, float]]  # a whole step, its time, and its values by series

_MOST_METRICS = 500
_PLACEHOLDERS = (-1, -2, -4)  # what torchtitan's pipeline ranks log when they do not compute the loss


@dataclass
class Steps:
    """The step and the validation whose scalars may still be arriving. Whole ones are appended to a list, `done`.

    The loss decides which steps there are. Until there is one, any training scalar may move the step forward.
    """

    writer_name: str = PLAIN.name
    sources: dict[str, str] = field(default_factory=dict)  # the tag of each series
    first_loss_step: int | None = None
    loss_leads: bool = False

    step: int | None = None
    time: float = 0
    values: dict[str, Scalar] = field(default_factory=dict)
    is_open: bool = False  # the step has not been given yet
    waiting: dict[str, Scalar] = field(default_factory=dict)  # logged at some other step, and kept for the next one
    first_step: int | None = None  # of those that were given
    longest_gap: int = 0  # between two steps

    validation_step: int = 0
    validation: dict[str, Scalar] = field(default_factory=dict)  # by tag

    @property
    def writer(self) -> Writer:
        return WRITERS[self.writer_name]

    def add_training(
        self, step: int, time: float, tag: str, series: str | None, value: float, done: list[Row | LogEntry]
    ) -> None:
        if series and self.sources.get(series) != tag and not self._adopt(series, tag, step):
            series = None
        if step != self.step and (series == LOSS if self.loss_leads else self.step is None or step > self.step):
            self.begin(step, time, done)
        if series:
            (self.values if step == self.step or series == LOSS else self.waiting)[series] = value

    def add_validation(self, step: int, tag: str, value: float, done: list[Row | LogEntry]) -> None:
        has_one_axis = self.writer.has_one_axis
        if self.step is not None:
            # One that is behind the training or far ahead of it counts something else, such as epochs or samples.
            is_far_ahead = not has_one_axis and 0 < 2 * self.longest_gap < step - self.step
            step = self.step if is_far_ahead else max(step, self.step)
        if self.validation and step != self.validation_step:
            self.end(done)
        self.validation_step = step
        # Megatron ends with the test set's scores under the validation's tags.
        if len(self.validation) < _MOST_METRICS and not (has_one_axis and tag in self.validation):
            self.validation[tag] = value

    def begin(self, step: int, time: float, done: list[Row | LogEntry]) -> None:
        """Go on to another step."""
        last = self.step
        self._end_step(done)
        if last is not None and step - last > self.longest_gap:
            self.longest_gap = step - last
        if self.validation:
            if self.validation_step > step and (last is None or last < step):  # it was on another axis after all
                self.validation_step = step if last is None else last
            if self.validation_step != step:
                self._end_validation(done)
        self.step, self.time, self.values, self.waiting, self.is_open = step, time, self.waiting, {}, True

    def end(self, done: list[Row | LogEntry]) -> None:
        """Give what is held back."""
        self._end_step(done)
        self._end_validation(done)

    def entries(self, done: list[Row | LogEntry]) -> Iterator[LogEntry]:
        """What is done, with the steps in batches."""
        for kind, group in groupby(done, type):
            if kind is tuple:
                yield self._points(cast("list[Row]", list(group)))
            else:
                yield from cast("Iterator[LogEntry]", group)

    def _adopt(self, series: str, tag: str, step: int) -> bool:
        """Take a series from this tag if it has none yet. The losses of the first step that has one compete."""
        if series in self.sources:
            is_rival = series == LOSS and step == self.first_loss_step == self.step
            if not (is_rival and is_better_loss(tag, self.sources[LOSS], self.writer)):
                return False
        elif series == LOSS:
            if self.first_step is None and self.step is not None and step < self.step:
                self.step, self.is_open, self.waiting = None, False, self.values
            self.first_loss_step, self.loss_leads = step, self.step is None or step >= self.step
        self.sources[series] = tag
        return True

    def _end_step(self, done: list[Row | LogEntry]) -> None:
        if not self.is_open or self.step is None:
            return
        done.append((self.step, self.time, self.values))
        self.values, self.is_open = {}, False
        if self.first_step is None:
            self.first_step = self.step

    def _end_validation(self, done: list[Row | LogEntry]) -> None:
        # The names are settled only now, since a Trainer's evaluation is known by its last tags.
        named = {name: value for tag, value in self.validation.items() if (name := metric_name(tag, self.writer))}
        if named:
            step = self.validation_step
            position = Position(step + 1, step + 1) if self.writer is KERAS else Position(0, step)
            done.append(Validation(position=position, metrics=metrics_in(named)))
        self.validation = {}

    def _points(self, rows: list[Row]) -> Points:
        steps, times, values = [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows]
        columns = {series: [one.get(series) for one in values] for series in self.sources}
        if LOSS in columns and self.writer in (HUGGING_FACE, TORCHTITAN):
            columns[LOSS] = [_true_loss(one, self.writer) for one in values]
        if self.writer is KERAS:
            complete = [step + 1 for step in steps]
            return Points(complete, complete, columns, times)
        return Points([0] * len(steps), steps, columns, times)


def _true_loss(values: dict[str, float], writer: Writer) -> float | None:
    loss = values.get(LOSS)
    if writer is TORCHTITAN:
        return None if loss in _PLACEHOLDERS else loss
    # By default the Trainer leaves NaN out of its averages, so a run that is all NaN logs 0.
    return math.nan if loss == 0 and math.isnan(values.get(GRAD_NORM, 0)) else loss
