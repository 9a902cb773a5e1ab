"""Reads a growing log from where the last pass stopped."""

from typing import IO, Any

from traintender.core.documents import Record
from traintender.core.limits import LARGEST_GROWING_LOG, require_at_most
from traintender.core.locations import InputFile
from traintender.core.prefixes import END_SIZE, Prefix
from traintender.formats.logs.base import LogParser
from traintender.trainings.condensed_log import CondensedLog, Condenser

_CHUNK = 1 << 17  # bytes; what is parsed from so many stays in the processor's cache


class Bookmark(Record):
    """How far a log has been read, and what it said up to there."""

    version: str  # of the file, as it was listed
    size: int
    used: Prefix  # the bytes that were parsed; what follows them is a record that is not whole yet
    parser: dict[str, Any]
    log: CondensedLog


def follow(file: InputFile, fresh_parser: LogParser, bookmark: Bookmark | None) -> tuple[Bookmark, bytes]:
    """Read a log up to its listed size. Returns the new bookmark, and the bytes after it.

    A log that has only grown is read from the old bookmark, and any other from its start.
    """
    entry = file.entry
    require_at_most(entry.size, LARGEST_GROWING_LOG)
    if bookmark and bookmark.version == entry.version and bookmark.used.size == entry.size:
        return bookmark, b""
    head = file.store.read_range(file.path, 0, min(entry.size, END_SIZE))
    # A log that changed and is no longer than it was must have been rewritten.
    may_have_grown = bookmark is not None and (bookmark.version == entry.version or bookmark.size < entry.size)
    if bookmark and may_have_grown and (followed := _read_on(file, fresh_parser, bookmark, head)):
        return followed
    start = Bookmark(
        version="", size=0, used=Prefix.of(0, b"", b""), parser=fresh_parser.model_dump(), log=CondensedLog()
    )
    followed = _read_on(file, fresh_parser, start, head)
    assert followed is not None  # every file starts with no bytes
    return followed


def whole_log(bookmark: Bookmark, rest: bytes, fresh_parser: LogParser) -> CondensedLog:
    """The log with what its unfinished end says, which the bookmark must not hold."""
    return bookmark.log.extended(fresh_parser.model_validate(bookmark.parser).finish(rest))


def _read_on(
    file: InputFile, fresh_parser: LogParser, bookmark: Bookmark, head: bytes
) -> tuple[Bookmark, bytes] | None:
    """Read from a bookmark on. None if the file no longer begins with the bytes that the bookmark stands for."""
    offset = bookmark.used.size
    start = max(offset - END_SIZE, 0)
    with file.store.open(file.path, range(start, file.entry.size)) as stream:
        tail = stream.read(offset - start) if offset else b""
        if Prefix.of(offset, head, tail) != bookmark.used:
            return None
        parser, rest = fresh_parser.model_validate(bookmark.parser), b""
        condenser = Condenser(bookmark.log)
        while chunk := _read(stream, min(max(_CHUNK, len(rest)), file.entry.size - offset - len(rest))):
            data = rest + chunk
            entries, used = parser.parse(data)
            condenser.add_all(entries)
            tail = (tail + data[max(used - END_SIZE, 0) : used])[-END_SIZE:]
            offset, rest = offset + used, data[used:]
    moved = Bookmark(
        version=file.entry.version,
        size=offset + len(rest),
        used=Prefix.of(offset, head, tail),
        parser=parser.model_dump(),
        log=condenser.result(),
    )
    return moved, rest


def _read(stream: IO[bytes], size: int) -> bytes:
    return stream.read(size) if size > 0 else b""
