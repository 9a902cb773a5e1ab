"""Follows Python's tracebacks through a log in which many ranks write at once."""

import re
import zlib
from dataclasses import dataclass, field
from typing import Literal

from traintender.domain.causes import Cause
from traintender.formats.logs.console.errors import Role, Sign, is_exception, sign_of_exception
from traintender.formats.logs.console.lines import Line, line_of
from traintender.formats.secrets import masked

_LONGEST_MESSAGE = 200
_MOST_SPEAKERS = 64
_MOST_LINES = 5000  # of all ranks, from the start of a traceback to its end

# Whose error a traceback tells of. That of an "unknown" one was caught, or printed by a hook that hides frames.
Origin = Literal["main", "unknown", "aside", "ignored"]

_HEADER = re.compile(r"(\[rank\d+\]: )?Traceback \(most recent call last\):\s*$")
_FRAME = re.compile(r' +File "([^"]*)", line \d+, in (\S+)')
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_LEAD_INS: dict[str, Origin] = {
    "Exception ignored": "ignored",
    "--- Logging error ---": "ignored",
    "Error in atexit": "ignored",
    "Error executing job with overrides": "main",  # Hydra
    **dict.fromkeys(("INFO", "Warning: ", "WARN", "ERROR", "DEBUG", "Exception in thread"), "aside"),
}
# A job's script may run other programs before the trainer, and go on if they fail.
_OTHER_PROGRAM = re.compile(r"/bin/(?:wandb|pip[\d.]*|conda|tensorboard|huggingface-cli|hf|nvitop|gpustat|aws)$")
TRACEBACK_CUES = (b"Traceback (most", b" above exception")


@dataclass
class Clue:
    """A line that may tell why the launch ended."""

    cause: Cause
    role: Role
    task: int | None = None
    origin: Origin = "main"


def clue_in(line: Line, sign: Sign) -> Clue:
    """The clue that a line gives, with its text shortened and its secrets masked."""
    message = masked(" ".join(line.text.split()), _LONGEST_MESSAGE)
    node = sign.node or line.prefix["node"]
    node = masked(node, _LONGEST_MESSAGE) if node else None
    cause = Cause(kind=sign.kind, message=message, line=line.number, rank=line.rank, node=node)
    return Clue(cause, sign.role, line.task)


@dataclass
class _Traceback:
    """One speaker's latest traceback."""

    origin: Origin | None = None  # None until its lead-in or its outermost frame tells
    is_open: bool = True
    has_frame: bool = False
    is_continued: bool = False  # Python has announced the next one of a chain
    telling: Clue | None = None  # the first error in the chain that is of a particular kind


@dataclass
class Tracebacks:
    """The tracebacks under way."""

    by_speaker: dict[int, _Traceback] = field(default_factory=dict)
    lines_left: int = 0  # while there are any, it must see every line
    lead_in: Origin | None = None  # what the line before says of a traceback that follows it

    def read(self, line: Line) -> Clue | None:
        """The error, if this line ends a traceback."""
        text, clue = line.text, None
        if "Traceback (most" in text and (header := _HEADER.search(text)):
            self._begin(line, header)
        elif text.startswith(_CHAINED):
            if earlier := self.by_speaker.get(_speaker(line)):
                earlier.is_continued = True
        elif self.lines_left:
            clue = self._go_on(line)
        self.lead_in = _lead_in(text) if clue is None and not text.startswith(" ") else None
        return clue

    def _begin(self, line: Line, header: re.Match[str]) -> None:
        before = line.text[: header.start()]
        if before.endswith(("traceback : ", "Original ")) or (before.isspace() and len(before) > 1):
            return  # a copy inside another error's message
        if header[1]:  # glued to a progress bar
            line = line_of(line.number, line.prefix[0] + header[0])
        earlier = self.by_speaker.pop(_speaker(line), None)
        traceback = _Traceback("aside" if line.prefix["ray"] else _lead_in(before) or self.lead_in)
        if earlier and earlier.is_continued:
            traceback = _Traceback(None if earlier.origin == "unknown" else earlier.origin, telling=earlier.telling)
        if len(self.by_speaker) >= _MOST_SPEAKERS:
            self.by_speaker = {speaker: one for speaker, one in self.by_speaker.items() if one.is_open}
        if len(self.by_speaker) < _MOST_SPEAKERS:
            self.by_speaker[_speaker(line)], self.lines_left = traceback, _MOST_LINES

    def _go_on(self, line: Line) -> Clue | None:
        self.lines_left -= 1
        traceback = self.by_speaker.get(_speaker(line))
        if not self.lines_left:
            self.by_speaker.clear()
        if not traceback or not traceback.is_open:
            return None
        if not traceback.has_frame:
            if frame := _FRAME.match(line.text):
                traceback.has_frame = True
                traceback.origin = _origin(traceback.origin, frame[1], frame[2], line)
                return None
            traceback.has_frame = line.text.startswith(" ")
        if not is_exception(line.text):
            return None
        traceback.is_open = False
        if not any(one.is_open for one in self.by_speaker.values()):
            self.lines_left = 0
        clue = clue_in(line, sign_of_exception(line.text))
        if traceback.telling is None and clue.cause.kind != "exception":
            traceback.telling = clue
        clue = traceback.telling or clue
        return Clue(clue.cause, clue.role, clue.task, traceback.origin or "unknown")


def _speaker(line: Line) -> int:
    return zlib.crc32(line.prefix["ray"].encode()) if line.prefix["ray"] else line.speaker


def _lead_in(text: str) -> Origin | None:
    for words, origin in _LEAD_INS.items():
        if words in text:
            return origin
    return None


def _origin(announced: Origin | None, file: str, function: str, line: Line) -> Origin:
    """Whose error it is, given what the line before said and the outermost frame."""
    if function == "__del__" or announced == "ignored":
        return "ignored"
    if line.prefix["ray"] or _OTHER_PROGRAM.search(file) or function in {"_bootstrap", "_bootstrap_inner"}:
        return "aside"
    if file == "<string>":  # `python -c`, as a script's check or a spawned worker
        return announced or "unknown"
    # Any line may happen to stand before a crash, so the frame counts for more than a lead-in does.
    return "main" if function in {"<module>", "_run_module_as_main"} else announced or "unknown"
