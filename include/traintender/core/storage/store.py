"""What a place that holds files can do. Paths are relative and use `/`; every failure is an OSError."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

Enter = Callable[[str], bool]
Lead = Callable[[str], str]

PARALLEL_REQUESTS = 8  # to one store; boto3 keeps ten connections


class Entry(NamedTuple):
    """One file, as a listing shows it."""

    path: str
    size: int
    version: str  # differs whenever the content does
    modified: float
    changed: float  # when the file last changed in this place; unlike `modified`, copy tools cannot backdate it


@dataclass
class Listing:
    """The files below a store, and the folders that could not be listed as usual."""

    entries: list[Entry] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)  # subfolders that could not be entered
    dangling: dict[str, str] = field(default_factory=dict)  # for a link that leads nowhere, its absolute target
    stale: list[str] = field(default_factory=list)  # files and subfolders whose NFS handles stayed stale
    aliases: dict[str, str] = field(default_factory=dict)  # for a subfolder that a link led to again, its first path


class Store(ABC):
    """A folder, or a prefix in a bucket."""

    @property
    @abstractmethod
    def address(self) -> str:
        """An absolute path or an `s3://` address."""

    @abstractmethod
    def at(self, path: str) -> "Store": ...

    @abstractmethod
    def walk(self, enter: Enter | None = None, without: Sequence["Store"] = (), lead: Lead | None = None) -> Listing:
        """List files to any depth, sorted by path. `enter` rules out folders, to save listing them.

        `lead` is a hint, as `Pattern.lead` gives it: files that it rules out may or may not be listed.
        """

    @abstractmethod
    def stat(self, path: str) -> Entry | None: ...

    @abstractmethod
    def open(self, path: str, span: range | None = None) -> AbstractContextManager[IO[bytes]]:
        """Read a file, or from the start of a span of its bytes. The caller must not read past the span's end."""

    @abstractmethod
    def on_disk(self, path: str) -> AbstractContextManager[Path]:
        """The file as a local path, for readers that seek or map memory."""

    @abstractmethod
    def write(self, path: str, data: bytes, *, if_absent: bool = False) -> str:
        """Write atomically and return the new version. With `if_absent`, raise FileExistsError over a file."""

    def upload(self, path: str, file: IO[bytes], confirm: Callable[[], None] = lambda: None) -> None:
        """Copy a local file of any size here, atomically. Never overwrites: raises FileExistsError over a file.

        `confirm` is called between the last read and the copy's appearance, and may raise to call it off.
        """
        file.seek(0)
        try:
            self._upload(path, file, confirm)
        except OSError as error:
            if self.stat(path) is None:
                raise
            # A twin that finishes first also clears away this upload's parts, so the error can be of any kind.
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self.address_of(path)) from error

    @abstractmethod
    def _upload(self, path: str, file: IO[bytes], confirm: Callable[[], None]) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file, if it is there."""

    def address_of(self, path: str) -> str:
        return f"{self.address.rstrip('/')}/{path}"

    def read(self, path: str) -> bytes:
        with self.open(path) as stream:
            return stream.read()

    def read_range(self, path: str, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end`, or up to the file's end if that comes first."""
        with self.open(path, range(start, end)) as stream:
            return stream.read(end - start)

    def index(self) -> dict[str, Entry]:
        """The files by path, for a place that traintender writes to and may not have created yet."""
        try:
            listing = self.walk()
        except FileNotFoundError:
            return {}
        if listing.stale:  # what it holds must not pass for deleted
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE), self.address_of(listing.stale[0]))
        return {entry.path: entry for entry in listing.entries}
