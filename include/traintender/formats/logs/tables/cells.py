"""From a line of a table to its cells, and from a cell to a number."""

import csv
import math
import re
from contextlib import suppress
from datetime import UTC, datetime

from pydantic_core import from_json

from traintender.core.documents import number
from traintender.core.tables import GROUPED_DIGITS
from traintender.domain.log_entries import position_of

DELIMITERS = ",;\t|"
_ABSENT = frozenset({"", "-", "n/a", "#n/a", "na", "null", "none"})
_EARLIEST_TIME, _LATEST_TIME = 1e9, 1e10  # in seconds since 1970: the years 2001 and 2286


def cells_of(line: bytes, delimiter: str) -> list[str]:
    """The cells of a line of CSV, without padding. Empty if it is not valid."""
    text = line.decode(errors="replace")
    try:
        reader = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
        return [cell.strip() for cell in (next(reader) if '"' in text else text.split(delimiter))]
    except csv.Error:
        return []


def object_in(line: bytes) -> dict[str, object] | None:
    """The JSON object on a line. The keys of objects inside it are joined to its own with a slash."""
    try:
        row = from_json(line)
    except ValueError:
        return None
    if not isinstance(row, dict):
        return None
    for key in [key for key, value in row.items() if isinstance(value, dict)]:
        row |= {f"{key}/{inner}": value for inner, value in row.pop(key).items()}
    return row


def value_in(cell: object, delimiter: str | None) -> float | None:
    """A cell's number, NaN if that is not finite, or None if it is empty. Raises ValueError for anything else.

    A lone comma is a decimal comma, unless commas part the cells and three digits follow it.
    """
    if isinstance(cell, list):  # COCO's twelve numbers, of which the first is the AP
        cell = cell[0] if cell else None
    if cell is None or (isinstance(cell, str) and cell.lower() in _ABSENT):
        return None
    if isinstance(cell, bool) or not isinstance(cell, int | float | str):
        raise ValueError
    try:
        value = float(cell)
    except OverflowError:
        return math.nan
    except ValueError:
        text = str(cell).replace("\u2212", "-")
        whole = GROUPED_DIGITS.fullmatch(text)
        is_grouped = whole and (whole[1] != "," or whole[2] or delimiter == ",")
        value = float(text.replace(whole[1], "") if whole and is_grouped else text.replace(",", "."))
    return value if math.isfinite(value) else math.nan


def count_in(cell: object, delimiter: str | None) -> int | None:
    """A cell's step or epoch, if it holds one. Where semicolons part the cells, `1.000` is a thousand."""
    if not isinstance(cell, str) or cell.isdecimal():
        return position_of(cell)
    if (whole := GROUPED_DIGITS.fullmatch(cell)) and (whole[1] != "." or whole[2] or delimiter == ";"):
        return position_of(cell.replace(whole[1], ""))
    return position_of(cell.replace(",", "."))


def seconds_in(cell: object) -> float | None:
    """A span of time, as a number or as in `1 day, 2:03:04`."""
    if not (clock := re.fullmatch(r"(?:(\d{1,5}) days?, )?(\d{1,5}):(\d\d):(\d\d)(\.\d+)?", str(cell))):
        return number(str(cell).replace(",", "."))
    days, hours, minutes, seconds, fraction = (float(part or 0) for part in clock.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds + fraction


def time_in(cell: object) -> float | None:
    """A moment in seconds since 1970, from such a number or from an ISO date with a time."""
    seconds = number(str(cell).replace(",", "."))
    if seconds is None and ":" in str(cell):
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(cell))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds if seconds is not None and _EARLIEST_TIME < seconds < _LATEST_TIME else None
