"""Finds the few lines of a console log that matter, and takes off their colours and their launchers' prefixes."""

import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

LONGEST_LINE = 1 << 20  # bytes; only the end of a longer line is looked at
_READ_AT_EACH_END = 1 << 14  # bytes of a long line

_INVISIBLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00\ufeff]+")
_PREFIX = re.compile(
    r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z )?"  # Docker and Kubernetes
    r"(?P<speaker>(?: {0,5}(?P<task>\d{1,6}):(?: |$)"  # srun --label
    r"|(?P<node>(?=[a-z.-]{0,62}\d)[a-z0-9][a-z0-9.-]{0,62}):(?: |$)"  # pdsh, which DeepSpeed launches with
    r"|\[\d+,(?P<mpi_rank>\d{1,6})\]<std(?:out|err)>:)?"  # mpirun --tag-output
    r"(?:\[(?:default\d+|rank(?P<rank>\d{1,6}))\]: ?){0,3})"  # torchrun, and PyTorch itself
    r"(?P<ray>\([^()]{0,100}pid=\d+[^()]{0,50}\) )?"
)
# Slurm writes into the middle of whatever line is under way.
_SLURM = re.compile(r"slurmstepd(?:-[\w.-]{1,63})?: |srun: |(?:\[[\d:.T-]{19,26}\] ?)?error: \*\*\* (?:JOB|STEP) ")
_TIME = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)[ T](\d\d):(\d\d):(\d\d)(?:[.,](\d{1,6}))?")


class Line(NamedTuple):
    """What stands between two line feeds or carriage returns."""

    number: int  # from 1, by line feeds
    whole: str  # without colours
    prefix: re.Match[str]
    text: str  # without the prefix too
    is_torn: bool  # its end is missing, so a number there may be cut short
    is_nested_bar: bool  # it moves the cursor back up, as a progress bar below another does

    @property
    def speaker(self) -> int:
        """A number that tells the ranks apart, as far as the prefix does."""
        return zlib.crc32(self.prefix["speaker"].strip().encode())

    @property
    def rank(self) -> int | None:
        rank = self.prefix["rank"] or self.prefix["mpi_rank"]
        return int(rank) if rank else None

    @property
    def task(self) -> int | None:
        """Slurm's task, which is a whole node's ranks under torchrun."""
        return int(self.prefix["task"]) if self.prefix["task"] else None

    @property
    def time(self) -> float | None:
        """The first date and time in it, read as if it were in UTC."""
        if not (found := _TIME.search(self.whole, 0, 200)):
            return None
        year, month, day, hour, minute, second = map(int, found.groups()[:6])
        try:
            whole_seconds = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
        except ValueError:
            return None
        return whole_seconds + float(f"0.{found[7] or 0}")


def line_of(number: int, whole: str, is_torn: bool = False, is_nested_bar: bool = False) -> Line:
    """A line, with its launcher's prefix told from its text."""
    prefix = _PREFIX.match(whole)
    assert prefix is not None  # all its parts are optional
    return Line(number, whole, prefix, whole[prefix.end() :], is_torn, is_nested_bar)


def lines_in(
    data: bytes, first_number: int, cues: Mapping[str, Sequence[bytes]], wants_all: Callable[[], bool]
) -> Iterator[tuple[Line, Sequence[str]]]:
    """The lines that hold a cue, each with the names under which its cues are listed.

    The line before a traceback and the last line are given too, and so is every line while `wants_all` says so.
    Searching for plain words is what makes this fast, since most of a console log is noise.
    """
    flat = data.replace(b"\r", b"\n")
    cued: dict[int, list[str]] = {}
    for name, words in cues.items():
        for start in {start for word in words for start in _starts_of_lines_with(word, flat)}:
            cued.setdefault(start, []).append(name)
    for start in [*_starts_of_lines_with(b"Traceback (most", flat), len(flat)]:
        cued.setdefault(_start_of_line_before(start, flat), [])
    position, number, counted = 0, first_number, 0
    for next_cued in sorted(cued):
        while position <= next_cued:
            start = position if wants_all() else next_cued
            end = flat.find(b"\n", start)
            position = end + 1 if end >= 0 else len(flat) + 1
            if (raw := flat[start : position - 1][-LONGEST_LINE:]) and (cued.get(start) or not raw.isspace()):
                number, counted = number + data.count(b"\n", counted, start), start
                for line in _decoded(raw, number, is_torn=end < 0):
                    yield line, cued.get(start, ())


def _starts_of_lines_with(word: bytes, flat: bytes) -> Iterator[int]:
    end = 0
    while end >= 0 and (found := flat.find(word, end)) >= 0:
        yield flat.rfind(b"\n", 0, found) + 1
        end = flat.find(b"\n", found)


def _start_of_line_before(position: int, flat: bytes) -> int:
    """Where the last line before a position starts, of those that are not blank."""
    while position and flat[position - 1 : position].isspace():
        position -= 1
    return flat.rfind(b"\n", 0, position) + 1


def _decoded(raw: bytes, number: int, is_torn: bool) -> list[Line]:
    """One line, or two where Slurm broke in."""
    if len(raw) > 2 * _READ_AT_EACH_END:
        raw = raw[:_READ_AT_EACH_END].rstrip(b"0123456789.eE+-") + b" ... " + raw[-_READ_AT_EACH_END:]
    whole = raw.decode(errors="replace")
    is_nested_bar = "\x1b[A" in whole
    if not whole.isprintable():
        whole = _INVISIBLE.sub("", whole)
    line = line_of(number, whole, is_torn, is_nested_bar)
    if ("error: " in whole or "srun: " in whole) and (slurm := _SLURM.search(line.text)) and slurm.start():
        at = line.prefix.end() + slurm.start()
        return [line_of(number, whole[:at], True, is_nested_bar), line_of(number, whole[at:], is_torn)]
    return [line]


def number_in(text: str) -> float | None:
    """The number that a text is, which may be NaN or infinite."""
    try:
        return float(text)
    except ValueError:
        return None
