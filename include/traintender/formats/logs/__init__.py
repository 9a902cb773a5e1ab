"""The formats of training logs. A new one is a module here, and a line in `LOG_FORMATS`."""

from typing import NamedTuple

from traintender.formats.logs import console, mmcv, mmengine, tensorboard, trainer_state
from traintender.formats.logs.base import LogFormat, RecognisedLogFormat
from traintender.formats.logs.tables.log_format import TableLog

CONSOLE_FORMAT: RecognisedLogFormat = console.ConsoleLog()  # what a job prints, besides its trainer's own log
# The most trusted first. That decides which of two formats has a file, and which of a run's logs lead.
LOG_FORMATS: list[LogFormat] = [
    mmcv.MmcvLog(),
    mmengine.MmengineLog(),
    trainer_state.TrainerStateLog(),
    TableLog(),
    tensorboard.TensorBoardLog(),
    CONSOLE_FORMAT,
]


class ClaimedLog(NamedTuple):
    """A file that a format recognises by its path."""

    format: LogFormat
    folder: str  # the work directory that it lies in


def claim_log(path: str) -> ClaimedLog | None:
    """The format and the work directory of the log at this path, or None if it is no log."""
    for log_format in LOG_FORMATS:
        if (folder := log_format.work_dir_of(path)) is not None:
            return ClaimedLog(log_format, folder)
    return None


def log_format_named(name: str) -> LogFormat:
    """The format that a work directory lists one of its logs under."""
    return next(log_format for log_format in LOG_FORMATS if log_format.name == name)
