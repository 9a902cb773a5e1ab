"""The rows of a JSON array, JSON Lines or Parquet, one at a time, so that a file may be larger than memory."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

from traintender.core.errors import BadInputError, OtherKindError
from traintender.core.limits import LONGEST_ROW, MB, MOST_INFLATION, MOST_ROWS
from traintender.core.locations import InputFile
from traintender.responses.parquet import parquet_rows

SUFFIXES = (".json", ".json.gz", ".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz", ".parquet")

_CHUNK = 1 << 20
_UNDECODED = re.compile("[\udc80-\udcff]")
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class DamagedLine:
    """A line that is not JSON, in the place of its row."""

    cause: str


class _BoundedGzip(gzip.GzipFile):
    """A gzip file that refuses to unpack beyond a limit."""

    limit: int

    def read1(self, size: int = -1) -> bytes:
        if self.tell() > self.limit:
            raise BadInputError(f"it unpacks to more than {MOST_INFLATION} times its size; unpack it if that is right")
        return super().read1(size)


def rows(file: InputFile) -> Iterator[Any]:
    """Yield a file's rows, with a `DamagedLine` for each line that cannot be parsed."""
    for count, row in enumerate(parquet_rows(file) if file.name.lower().endswith(".parquet") else _json_rows(file)):
        if count == MOST_ROWS:
            raise BadInputError(f"it has more than {MOST_ROWS:,} rows; split it")
        yield row


def _json_rows(file: InputFile) -> Iterator[Any]:
    with file.store.open(file.path) as stored:
        plain: Any = stored
        if file.name.lower().endswith(".gz"):
            plain = _BoundedGzip(fileobj=stored)
            plain.limit = max(MOST_INFLATION * file.entry.size, 10 * MB)
        text = io.TextIOWrapper(plain, encoding="utf-8-sig", errors="surrogateescape")
        try:
            blank_lines = 0
            while (first := text.read(1)).isspace():
                blank_lines += first == "\n"
            if first == "[":
                yield from _elements(text)
            else:
                yield from _lines(first, text, blank_lines + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInputError(f"not a whole gzip file: {error}") from error


def _lines(first: str, text: IO[str], start: int) -> Iterator[Any]:
    opening = first + text.readline(LONGEST_ROW)
    if opening.strip() == "{":
        try:
            json.loads(opening + text.read(LONGEST_ROW))
        except (ValueError, RecursionError):
            raise BadInputError("expected an array of rows, or each row on one line, as `jq -c` writes them") from None
        raise OtherKindError("it holds one JSON object, not an array of rows or a row on each line")
    for position, line in enumerate(chain([opening], iter(lambda: text.readline(LONGEST_ROW), "")), start):
        if len(line) >= LONGEST_ROW:
            raise BadInputError(f"line {position} is longer than {LONGEST_ROW:,} characters")
        if not line.isascii() and _UNDECODED.search(line):
            yield DamagedLine(f"line {position} is not UTF-8 text")
        elif line and not line.isspace():
            try:
                yield json.loads(line)
            except (ValueError, RecursionError) as error:
                yield DamagedLine(f"line {position} is not valid JSON ({getattr(error, 'msg', error)})")


def _elements(text: IO[str]) -> Iterator[Any]:
    """Yield the elements after an array's `[`.

    Streaming parsers refuse the NaN and lone surrogates that Python writes.
    """
    decode, buffer, position, count = json.JSONDecoder().raw_decode, "", 0, 0
    while True:
        try:
            start = _after_space(buffer, position)
            if count == 0 and buffer.startswith("]", start):
                end = start
                break
            element, end = decode(buffer, start)
            end = _after_space(buffer, end)
            if not buffer.startswith((",", "]"), end):
                raise ValueError("expected `,` or `]`")
        except (ValueError, RecursionError) as error:
            # Most often the buffer just ends inside the element.
            buffer = buffer[position:]
            more = text.read(max(_CHUNK, len(buffer))) if len(buffer) < LONGEST_ROW else ""
            if not more:
                cause = getattr(error, "msg", error)
                raise BadInputError(
                    f"row {count + 1} is not valid JSON, is cut off or is too long ({cause})"
                ) from error
            if not more.isascii() and _UNDECODED.search(more):
                raise BadInputError("not UTF-8 text; save it as UTF-8") from None
            buffer, position = buffer + more, 0
            continue
        yield element
        position, count = end + 1, count + 1
        if buffer[end] == "]":
            break
    if (buffer[end + 1 :] + text.read(_CHUNK)).strip():
        raise BadInputError(f"more follows the array's end, after row {count}")


def _after_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position
