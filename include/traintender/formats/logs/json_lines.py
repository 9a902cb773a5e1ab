"""The part of a parser that is the same for all logs with one JSON object on each line."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar

from pydantic_core import from_json

from traintender.core.errors import BadInputError
from traintender.core.limits import LONGEST_LOG_LINE
from traintender.domain.log_entries import LogEntry
from traintender.formats.logs.line_parser import LineParser
from traintender.formats.logs.values import positions_in

JsonObject = dict[str, Any]

_ESCAPED_SURROGATE = re.compile(rb"\\ud[89a-f][0-9a-f]{2}")


class JsonLinesParser(LineParser):
    """Counts the lines that hold no JSON object as damaged, and sorts the others into training rows and the rest."""

    description: ClassVar[str]  # as in "not an mmcv log"
    step_key: ClassVar[str]  # a training row is damaged unless this holds its step

    has_sound_line: bool = False

    @abstractmethod
    def is_training_row(self, row: JsonObject) -> bool: ...

    @abstractmethod
    def read_training_rows(self, rows: Sequence[JsonObject], steps: Sequence[int]) -> Iterable[LogEntry]:
        """Read training rows that follow one another, given their steps."""

    @abstractmethod
    def read_other_row(self, row: JsonObject) -> Iterable[LogEntry]:
        """Read a validation, a header, or whatever else is no training row."""

    def finish(self, rest: bytes) -> list[LogEntry]:
        """Read a last line that has no line end. It counts if it is whole, and is otherwise still being written."""
        damage = self.damage
        entries = self.read_lines([rest.removesuffix(b"\r")])
        if damage and not self.has_sound_line:
            raise BadInputError(f"not {self.description}, which has one JSON object on each line of UTF-8 text")
        return [*entries, damage] if damage else entries

    def read_numbered(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[LogEntry]:
        rows, line_numbers = self._objects_in(lines)
        start = 0
        for is_training, group in groupby(rows, self.is_training_row):
            alike = list(group)
            if is_training:
                yield from self._read_training_lines(alike, line_numbers[start : start + len(alike)])
            else:
                self.has_sound_line = True
                for row in alike:
                    yield from self.read_other_row(row)
            start += len(alike)

    def _objects_in(self, lines: Iterable[tuple[int, bytes]]) -> tuple[list[JsonObject], list[int]]:
        """The lines that hold an object, parsed, and their numbers."""
        rows, line_numbers = [], []
        for line_number, line in lines:
            try:
                row = from_json(line) if len(line) <= LONGEST_LOG_LINE else None
            except ValueError:
                row = _without_surrogates(line)
            if isinstance(row, dict):
                rows.append(row)
                line_numbers.append(line_number)
            elif line.strip() or len(line) > LONGEST_LOG_LINE:
                self.count_as_damaged(line_number)
        return rows, line_numbers

    def _read_training_lines(self, rows: list[JsonObject], line_numbers: list[int]) -> Iterable[LogEntry]:
        steps = positions_in(rows, self.step_key)
        if None in steps:
            for line_number, step in zip(line_numbers, steps, strict=True):
                if step is None:
                    self.count_as_damaged(line_number)
            rows = [row for row, step in zip(rows, steps, strict=True) if step is not None]
        if not rows:
            return []
        self.has_sound_line = True
        return self.read_training_rows(rows, [step for step in steps if step is not None])


def _without_surrogates(line: bytes) -> object:
    """Parse a line with lone surrogates, which is how Python writes the bytes of a path that is not UTF-8."""
    try:
        return from_json(_ESCAPED_SURROGATE.sub(rb"\\ufffd", line))
    except ValueError:
        return None
