"""Tells logs from stray files by their first bytes, and remembers the answers so that each file is opened once."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from traintender.core.documents import CompactRecord, Record, digest
from traintender.core.locations import InputFile
from traintender.core.records import load_derived
from traintender.core.storage.store import PARALLEL_REQUESTS, Store
from traintender.domain.training_settings import LogSettings
from traintender.formats.logs import LOG_FORMATS
from traintender.formats.logs.base import RecognisedLogFormat

RECOGNITIONS = ".logs.json"  # beside the folders of a source's runs


class Candidate(NamedTuple):
    """A file that may be a log."""

    file: InputFile
    formats: tuple[RecognisedLogFormat, ...]  # those to offer it to, in turn
    settings: LogSettings | None  # the source's `log`, where that is about this file


class Recognition(Record):
    """What the start of one file showed."""

    version: str
    size: int
    format: str | None = None  # None, like `folder`, for a stray file
    folder: str | None = None  # its work directory

    def holds_for(self, candidate: Candidate) -> bool:
        """Whether the answer still holds for the file as it is now.

        A log stays one. A stray file may turn out to be one only while it is short, or if it is rewritten.
        """
        entry = candidate.file.entry
        was_long = self.size >= max(one.head_size for one in candidate.formats)
        return self.format is not None or self.version == entry.version or (was_long and entry.size > self.size)


class _Stored(CompactRecord):
    format_version: int = 1  # raised when a format learns to recognise more
    method: str  # a digest of the formats and the setting that gave these answers
    files: dict[str, Recognition]  # by path


class Recogniser:
    """Recognises one source's logs. `folder` is where its answers are stored, if anywhere."""

    def __init__(self, settings: LogSettings | None, folder: Store | None = None) -> None:
        self._folder = folder
        self._method = digest([[one.name for one in LOG_FORMATS], settings and settings.model_dump()])
        self._earlier: Mapping[str, Recognition] = {}
        self._answers: dict[str, Recognition] = {}

    def recognise(self, candidates: Sequence[Candidate]) -> dict[str, Recognition]:
        """What each file is, by its path. One that cannot be read just now is left out, and is tried again."""
        if candidates and self._folder:
            stored = load_derived(_Stored, self._folder, self._folder.stat(RECOGNITIONS))
            self._earlier = stored.files if stored and stored.method == self._method else {}
        unknown = []
        for candidate in candidates:
            earlier = self._earlier.get(candidate.file.path)
            if earlier and earlier.holds_for(candidate):
                self._answers[candidate.file.path] = earlier
            else:
                unknown.append(candidate)
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            for candidate, answer in zip(unknown, pool.map(_try_to_open, unknown), strict=True):
                if answer:
                    self._answers[candidate.file.path] = answer
        return self._answers

    def store(self) -> None:
        """Spare later processes the files that this one had to open."""
        if self._folder and self._answers != self._earlier:
            with suppress(OSError):  # the next scan is only slower for it
                self._folder.write(RECOGNITIONS, _Stored(method=self._method, files=self._answers).encode())


def recognised_formats() -> list[RecognisedLogFormat]:
    return [one for one in LOG_FORMATS if isinstance(one, RecognisedLogFormat)]


def fits_name(log_format: RecognisedLogFormat, file: InputFile) -> bool:
    return re.fullmatch(log_format.name_pattern, file.name) is not None


def _try_to_open(candidate: Candidate) -> Recognition | None:
    try:
        return _open(candidate)
    except (FileNotFoundError, PermissionError):
        return None


@lru_cache(maxsize=20_000)  # a watcher stores nothing
def _open(candidate: Candidate) -> Recognition:
    file, entry = candidate.file, candidate.file.entry
    head = file.store.read_range(file.path, 0, min(entry.size, max(one.head_size for one in candidate.formats)))
    for log_format in candidate.formats:
        if (folder := log_format.recognise(file.path, head[: log_format.head_size], candidate.settings)) is not None:
            return Recognition(version=entry.version, size=entry.size, format=log_format.name, folder=folder)
    return Recognition(version=entry.version, size=entry.size)
