"""What a training prints: its steps where the trainer is known or a pattern is given, and why it ended."""

import posixpath
import re

from traintender.domain.training_settings import LogSettings
from traintender.formats.logs.base import LogParser, RecognisedLogFormat
from traintender.formats.logs.console.lines import lines_in
from traintender.formats.logs.console.parser import ConsoleParser, Dialects
from traintender.formats.logs.console.pattern import PatternReader
from traintender.formats.time_stamps import STAMP

# mmengine gives each launch a folder that is named after its time.
_IN_SUBFOLDER = re.compile(rf"(?:^|/)(?:logs/[^/]+|({STAMP})/\1\.log)\Z")


class ConsoleLog(RecognisedLogFormat):
    """A job's standard output or standard error."""

    name = "console"
    file_name = "*.out"
    name_pattern = r"[^/]*\.(?:out|err|log)|(?:[^/]*std(?:out|err)|log|output)[^/]*\.txt"
    head_size = 1 << 20
    tells_endings = True
    parser = ConsoleParser

    def new_parser(self, path: str, settings: LogSettings | None) -> LogParser:
        return ConsoleParser(settings=settings or LogSettings())

    def recognise(self, path: str, head: bytes, settings: LogSettings | None) -> str | None:
        if not (_is_of_known_trainer(head) or (settings and settings.pattern and _fits_pattern(head, settings))):
            return None
        folder = posixpath.dirname(path)
        return posixpath.dirname(folder) if _IN_SUBFOLDER.search(path) else folder


def _is_of_known_trainer(head: bytes) -> bool:
    return any(re.search(one, head) for dialect in Dialects().by_name().values() for one in dialect.signatures)


def _fits_pattern(head: bytes, settings: LogSettings) -> bool:
    """Whether a log's start has a step by the user's pattern. A file that the user named needs none."""
    reader = PatternReader(settings)
    return bool(settings.file) or any(reader.has_step(line) for line, _ in lines_in(head, 1, {}, lambda: True))
