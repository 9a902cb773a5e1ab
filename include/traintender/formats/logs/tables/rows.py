"""Finds a table's header, and turns its lines into rows by the names of their columns."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator

from pydantic import Field

from traintender.core.limits import LONGEST_LOG_LINE
from traintender.domain.log_entries import LogEntry
from traintender.formats.logs.line_parser import LineParser
from traintender.formats.logs.tables.cells import DELIMITERS, cells_of, object_in
from traintender.formats.logs.tables.presets import ANY_TABLE, choose_preset

MOST_TITLE_LINES = 30
_MOST_COLUMNS, _LONGEST_NAME = 5000, 200

Row = dict[str, object]


class RowParser(LineParser):
    """Reads CSV or JSON lines. The table begins at the first line that names a step; those above it are a title."""

    path: str = ""
    is_named: bool = False  # by the setting `log.file`, so it needs no preset
    step_setting: str | None = None

    preset_name: str | None = None  # None until the table has begun
    step_column: str = ""
    delimiter: str | None = None  # None for JSON lines
    columns: list[str] = Field(default_factory=list)  # the header, or else the keys so far

    @abstractmethod
    def read_rows(self, rows: Iterable[tuple[int, Row]]) -> Iterable[LogEntry]:
        """Read rows, given with the numbers of their lines. `columns` is up to date for each when it is given."""

    def read_numbered(self, lines: Iterable[tuple[int, bytes]]) -> Iterable[LogEntry]:
        return self.read_rows(self._rows(lines))

    def without_cut_cell(self, line: bytes) -> bytes:
        """A last line that has no line end, without the cell that may still be growing."""
        if self.delimiter is None:
            return line
        if line.endswith(b'"') and line.count(b'"') % 2 == 0:
            return line
        start, delimiter, _ = line.rpartition(self.delimiter.encode())
        return start + delimiter if start.count(b'"') % 2 == 0 else b""

    def _rows(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Row]]:
        known = set(self.columns)
        for line_number, line in lines:
            if len(line) > LONGEST_LOG_LINE:
                self.count_as_damaged(line_number)
                continue
            if self.preset_name is None and line_number <= MOST_TITLE_LINES:
                self._try_to_begin(line)
                known = set(self.columns)
            if self.preset_name is None or not line.strip():
                continue
            row = self._csv_row(line, self.delimiter) if self.delimiter else self._json_row(line, known)
            if row is None:
                self.count_as_damaged(line_number)
            elif row:
                yield line_number, row

    def _try_to_begin(self, line: bytes) -> None:
        row = object_in(line)
        readings = {None: list(row)} if row is not None else {one: cells_of(line, one) for one in DELIMITERS}
        for delimiter, names in readings.items():
            if not (delimiter is None or len(names) > 1) or not _are_names(names):
                continue
            chosen = choose_preset(self.path, names, self.step_setting)
            if chosen and (self.is_named or chosen[0] is not ANY_TABLE):
                self.preset_name, self.step_column = chosen[0].name, chosen[1]
                self.delimiter, self.columns = delimiter, _without_empty_end(names)
                return
            # Keep the likeliest header, for the message that no column is the step.
            if len(names) > len(self.columns) and "\0" not in "".join(names):
                self.columns = names

    def _csv_row(self, line: bytes, delimiter: str) -> Row | None:
        """A line's row, or None if it is damaged. A header, which trainers repeat on a restart, is an empty row."""
        cells, width = cells_of(line, delimiter), len(self.columns)
        if self.step_column in cells and _are_names(cells) and not set(cells).isdisjoint(self._other_columns):
            self.columns = _without_empty_end(cells)
            return {}
        if cells and not any(cells):
            return {}
        if len(cells) < width or any(cells[width:]):
            return None
        return {name: cell for name, cell in zip(self.columns, cells, strict=False) if cell}

    def _json_row(self, line: bytes, known: set[str]) -> Row | None:
        row = object_in(line)
        if row and not known.issuperset(row):
            new = [name for name in row if name not in known and len(name) <= _LONGEST_NAME]
            if new := new[: _MOST_COLUMNS - len(known)]:
                self.columns = [*self.columns, *new]
                known.update(new)
        return row

    @property
    def _other_columns(self) -> set[str]:
        return {name for name in self.columns if name != self.step_column}


def _are_names(names: Collection[str]) -> bool:
    return len(names) <= _MOST_COLUMNS and all(len(name) <= _LONGEST_NAME for name in names)


def _without_empty_end(cells: list[str]) -> list[str]:
    return cells[: max(at for at, cell in enumerate(cells, 1) if cell)]
