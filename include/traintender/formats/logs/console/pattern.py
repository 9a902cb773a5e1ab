"""Reads the lines that the `log.pattern` setting describes."""

import math
import re

from traintender.domain.log_entries import LOSS, CountsFromZero, position_of
from traintender.domain.runs import Position
from traintender.domain.training_settings import LogSettings
from traintender.formats.logs.columns import choose_series, is_validation
from traintender.formats.logs.console.dialect import series_in
from traintender.formats.logs.console.launch import Recorder
from traintender.formats.logs.console.lines import Line, number_in

_NAME = "pattern"
_PLANNED = "planned"
_REST_OF_NUMBER = re.compile(r"[\d.,eE+-]*")
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d*)?")


class PatternReader:
    """Takes a value from each named group of the user's regular expressions."""

    def __init__(self, settings: LogSettings) -> None:
        self._patterns = [re.compile(pattern) for pattern in settings.pattern]
        self._step = settings.step or "step"
        groups = {group for pattern in self._patterns for group in pattern.groupindex} - {self._step, _PLANNED}
        self._metrics = sorted(group for group in groups if is_validation(group) and group != settings.loss)
        others = sorted(groups.difference(self._metrics))
        known = choose_series(others) | ({LOSS: settings.loss} if settings.loss else {})
        self._sources = {group: group for group in others if group not in known.values()} | known

    def has_step(self, line: Line) -> bool:
        """Whether this is the line of a step, which says more than the step alone."""
        logged = self._numbers(line) or {}
        return position_of(logged.get(self._step)) is not None and len(logged) > 1

    def read(self, line: Line, recorder: Recorder) -> bool:
        """Record what a line says, and return whether any pattern matched."""
        if (logged := self._numbers(line)) is None:
            return False
        step = position_of(logged.get(self._step))
        values = series_in(logged, self._sources)
        metrics = {name: logged[name] for name in self._metrics if name in logged}
        if step is not None and (values or not metrics):
            if recorder.step(_NAME, Position(0, step), values, self._sources, line) and step == 0:
                recorder.say_once(CountsFromZero())
        elif values and self._step not in logged and (last := recorder.launch.last):
            recorder.step(_NAME, last, values, self._sources, line)
        if step is not None or self._step not in logged:
            recorder.validation(_NAME, None if step is None else Position(0, step), metrics)
        if planned := position_of(logged.get(_PLANNED)):
            recorder.plan_steps(planned)
        return True

    def _numbers(self, line: Line) -> dict[str, float] | None:
        """A line's numbers by group, or None if no pattern matches. A step that cannot be read is NaN."""
        logged = None
        for pattern in self._patterns:
            found = pattern.search(line.whole) or (pattern.search(line.text) if line.prefix[0] else None)
            if found is None:
                continue
            logged = logged or {}
            for group, text in found.groupdict().items():
                is_cut = text and line.is_torn and _REST_OF_NUMBER.fullmatch(found.string, found.end(group))
                if text and not is_cut and (value := _number(text)) is not None:
                    logged[group] = value
                elif text and group == self._step:
                    logged[group] = math.nan
        return logged


def _number(text: str) -> float | None:
    return number_in(text.replace(",", "") if "," in text and _THOUSANDS.fullmatch(text.strip()) else text)
