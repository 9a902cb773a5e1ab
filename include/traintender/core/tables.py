"""CSV: read as spreadsheets save it, and written so that they take names as text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from traintender.core import limits
from traintender.core.documents import decode, number, whole_number
from traintender.core.errors import BadInputError

_ABSENT = frozenset({"", "-", "nan", "n/a", "#n/a", "na", "null", "none", "inf", "-inf", "infinity", "-infinity"})
GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,.' \u00a0\u202f])\d{3}(\1\d{3})*")  # as in `1,250,000` or `1 250`
_WITH_COMMA = re.compile(r"-?\d+,\d+([eE][-+]?\d+| ?%)?")
_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d[\d.,eE%+ -]*")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


class Row(NamedTuple):
    """One row of a table, with its line number in the file."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """A parsed CSV file, whose cells are text until they are asked for as numbers."""

    header: list[str]
    keys: list[str]  # the header in lower case, with underscores for spaces
    rows: list[Row]
    decimal_comma: bool

    def column(self, heading: str) -> int | None:
        """The column with this heading, or else with one that differs in case and separators only."""
        found = [column for column, cell in enumerate(self.header) if cell == heading]
        found = found or [column for column, key in enumerate(self.keys) if key == column_key(heading)]
        if len(found) > 1:
            raise BadInputError(f"{len(found)} columns are named `{heading}`; keep one")
        return found[0] if found else None

    def holds_numbers(self, column: int) -> bool:
        """Whether any cell of a column is written like a number."""
        return any(_NUMERIC.fullmatch(cell) for row in self.rows if (cell := row.cells[column]))

    def number(self, row: Row, column: int) -> float | None:
        """A cell as a finite number, or None if it marks a missing value. Raises BadInputError for other text."""
        cell = row.cells[column]
        if cell.lower() in _ABSENT:
            return None
        if self.decimal_comma and "." in cell and GROUPED_DIGITS.fullmatch(cell):  # `1.250` may be over a thousand
            raise self._refusal(row, column, "a number without separators")
        value = number(cell.replace(",", ".") if self.decimal_comma else cell)
        if value is None:
            raise self._refusal(row, column, "a plain number")
        return value

    def count(self, row: Row, column: int) -> int | None:
        """A cell as a whole number, or None if it marks a missing value.

        Here `1,000` can only be a thousand, while `1.000` may be one.
        """
        cell = row.cells[column]
        if grouped := GROUPED_DIGITS.fullmatch(cell):
            if grouped[2] is None and grouped[1] == ("," if self.decimal_comma else "."):
                raise self._refusal(row, column, "a whole number without separators")
            return int(cell.replace(grouped[1], ""))
        if (value := self.number(row, column)) is None:
            return None
        if (whole := whole_number(value)) is None:
            raise self._refusal(row, column, "a whole number")
        return whole

    def _refusal(self, row: Row, column: int, expected: str) -> BadInputError:
        return BadInputError(f"line {row.line}: `{self.header[column]}` is `{row.cells[column]}`; expected {expected}")


def read_table(data: bytes, having: Collection[str]) -> Table | None:
    """Parse CSV whose header is the first line with one of these keys, or return None if no line has one.

    Lines above the header are taken for a title.
    """
    decode(data)  # for its check alone: as lines, the whole text would take several times the memory
    try:
        for start, line in enumerate(islice(_lines(data), 20)):
            for delimiter in ",;\t":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if len(cells) > 1 and any(column_key(cell) in having for cell in cells):
                    return _table(data, start, delimiter)
    except csv.Error as error:
        raise BadInputError(f"not valid CSV: {error}") from error
    return None


def _lines(data: bytes) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")


def _table(data: bytes, start: int, delimiter: str) -> Table:
    limits.require_at_most(len(data), limits.LARGEST_TABLE)
    limits.require_few_enough(max(data.count(b"\n"), data.count(b"\r")) - start - 1, limits.MOST_TABLE_ROWS, "rows")
    limits.require_few_enough(data.count(delimiter.encode()), limits.MOST_TABLE_CELLS, "cells")
    reader = csv.reader(islice(_lines(data), start, None), delimiter=delimiter, skipinitialspace=True)
    header = [cell.strip() for cell in next(reader)]
    header = [cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA) else cell for cell in header]
    width = max(column for column, cell in enumerate(header, 1) if cell)
    limits.require_few_enough(width, limits.MOST_TABLE_COLUMNS, "columns")
    rows, filled = [], 0
    for raw in reader:
        cells = list(map(str.strip, raw))
        filled += len(cells) - cells.count("")
        limits.require_few_enough(filled, limits.MOST_FILLED_CELLS, "filled cells")
        if any(cells) and cells[:width] != header[:width]:
            # A short last row is a file cut off, and its last number may be cut too.
            if len(cells) < width or any(cells[width:]):
                raise BadInputError(f"line {start + reader.line_num} has {len(cells)} cells, and the header {width}")
            rows.append(Row(start + reader.line_num, cells[:width]))
    commas = (cell for row in rows for cell in row.cells if "," in cell and _WITH_COMMA.fullmatch(cell))
    decimal_comma = any(not GROUPED_DIGITS.fullmatch(cell) for cell in commas)
    return Table(header[:width], [column_key(cell) for cell in header[:width]], rows, decimal_comma)


def column_key(heading: str) -> str:
    """A heading as `Table.keys` has it."""
    return "_".join(heading.lower().replace("-", " ").split())


def encode_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Write rows as CSV, with None as an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode(errors="backslashreplace")
