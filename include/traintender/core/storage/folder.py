"""A folder on a local or shared file system."""

import errno
import heapq
import io
import os
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from traintender.core.documents import digest
from traintender.core.errors import UnsupportedError
from traintender.core.storage.store import Enter, Entry, Lead, Listing, Store

T = TypeVar("T")

_NOT_OFFERED = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV, errno.EMLINK)


@dataclass(frozen=True)
class Folder(Store):
    """The store of the files below one folder, which need not exist yet."""

    root: Path

    @property
    def address(self) -> str:
        return str(self.root)

    def at(self, path: str) -> "Folder":
        return Folder(self.root / path)

    def walk(self, enter: Enter | None = None, without: Sequence[Store] = (), lead: Lead | None = None) -> Listing:
        root, barred = _identity(_again_if_stale(self.root.stat)), set()
        for store in without:
            if isinstance(store, Folder):
                with suppress(OSError):
                    barred.add(_identity(store.root.stat()))
        listing, first_path = Listing(), {root: ""}
        # Paths with fewer links go first, so that `latest -> run7` is the alias and `run7` the folder.
        queue: list[tuple[int, str, os.stat_result, tuple[tuple[int, int], ...]]]
        queue = [(int(is_link), path, status, (root,)) for path, status, is_link in self._scan("", listing)]
        heapq.heapify(queue)
        while queue:
            links, path, status, above = heapq.heappop(queue)
            identity = _identity(status)
            # A loop ends at its own ancestor. Links among links would multiply the paths without end.
            if identity in barred or identity in above or (links > 1 and identity in first_path):
                continue
            if enter and not enter(path):
                continue
            if (original := first_path.setdefault(identity, path)) != path:
                listing.aliases[path] = original
            try:
                for below, found, is_link in self._scan(f"{path}/", listing):
                    heapq.heappush(queue, (links + is_link, below, found, (*above, identity)))
            except PermissionError:
                listing.denied.append(path)
            except (FileNotFoundError, NotADirectoryError):  # deleted just now
                continue
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
                listing.stale.append(path)
        listing.entries.sort()
        return listing

    def _scan(self, prefix: str, listing: Listing) -> list[tuple[str, os.stat_result, bool]]:
        """Add one folder's files to the listing, and return its subfolders."""
        folders = []
        for child in _again_if_stale(partial(_children, self.root / prefix)):
            path = prefix + child.name
            try:
                status = _again_if_stale(child.stat)
            except OSError as error:
                if child.is_symlink():
                    listing.dangling[path] = os.path.realpath(child.path)
                elif error.errno == errno.ESTALE:
                    listing.stale.append(path)
                elif error.errno != errno.ENOENT:  # which means deleted just now
                    raise
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.append((path, status, child.is_symlink()))
                if child.is_symlink() and is_empty_folder(child.path):  # as a mount point is after an unmount
                    listing.dangling[path] = os.path.realpath(child.path)
            elif stat.S_ISREG(status.st_mode):
                listing.entries.append(_entry(path, status))
        return folders

    def stat(self, path: str) -> Entry | None:
        try:
            status = (self.root / path).stat()
        except FileNotFoundError:
            return None
        return _entry(path, status) if stat.S_ISREG(status.st_mode) else None

    @contextmanager
    def open(self, path: str, span: range | None = None) -> Iterator[IO[bytes]]:
        with open(self.address_of(path), "rb") as stream:
            stream.seek(span.start if span else 0)
            yield stream

    def on_disk(self, path: str) -> AbstractContextManager[Path]:
        return nullcontext(self.root / path)

    def write(self, path: str, data: bytes, *, if_absent: bool = False) -> str:
        return self._place(path, io.BytesIO(data), lambda: None, if_absent=if_absent)

    def _upload(self, path: str, file: IO[bytes], confirm: Callable[[], None]) -> None:
        self._place(path, file, confirm, if_absent=True)
        target = self.root / path
        for draft in target.parent.glob(f"{_draft_prefix(target)}*.tmp"):  # left by a killed process
            draft.unlink(missing_ok=True)

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def _place(self, path: str, content: IO[bytes], confirm: Callable[[], None], *, if_absent: bool) -> str:
        target = self.root / path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except FileExistsError:
            # To callers, FileExistsError means that another writer was first.
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(target.parent)) from None
        draft = target.with_name(f"{_draft_prefix(target)}{uuid.uuid4().hex}.tmp")
        try:
            with _naming(target), draft.open("xb") as stream:
                shutil.copyfileobj(content, stream, 1 << 20)
                stream.flush()
                os.fsync(stream.fileno())
            # The kernel stamps files in ticks of milliseconds, which would give two quick writes one version.
            with self._needing("a way to set a file's time, `utime`"):
                os.utime(draft, ns=(time.time_ns(),) * 2)
            version = _entry(path, draft.stat()).version
            confirm()
            if if_absent:
                with self._needing("hard links"):
                    os.link(draft, target)
            else:
                with self._needing("a way to rename a file over another"):
                    draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        return version

    @contextmanager
    def _needing(self, feature: str) -> Iterator[None]:
        """Say what the file system lacks if it refuses the block, as those that mount a bucket do."""
        try:
            yield
        except OSError as error:
            if error.errno not in _NOT_OFFERED:
                raise
            raise UnsupportedError(self.address, feature, os.strerror(error.errno)) from error


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    """Add the path to an error of a write, such as a full disk, which comes without one."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(target)
        raise


def is_empty_folder(folder: str) -> bool:
    """Whether a folder can be listed, and holds nothing."""
    try:
        with os.scandir(folder) as children:
            return next(children, None) is None
    except OSError:  # the walk reports it when it enters
        return False


def _children(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as children:
        return list(children)


def _again_if_stale(call: Callable[[], T]) -> T:
    """Make a call, and once more if it meets a stale handle.

    On NFS, what another machine deleted or replaced has one, and a second call looks its name up anew.
    """
    try:
        return call()
    except OSError as error:
        if error.errno != errno.ESTALE:
            raise
        return call()


def _draft_prefix(target: Path) -> str:
    return f".{digest(target.name)}-"


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _entry(path: str, status: os.stat_result) -> Entry:
    return Entry(path, status.st_size, f"{status.st_size}-{status.st_mtime_ns}", status.st_mtime, status.st_ctime)
