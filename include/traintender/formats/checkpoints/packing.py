"""Local files with their hashes, ready to be uploaded."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO

from traintender.core.locations import InputFile
from traintender.core.names import safe_path
from traintender.core.storage.scratch import scratch_file


@dataclass(frozen=True)
class HashedFile:
    """A file that can be opened on a local disk, with its size and SHA-256."""

    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int
    sha256: str

    @classmethod
    def of(cls, file: IO[bytes]) -> "HashedFile":
        """A local file that stays open."""
        file.seek(0)
        return cls(lambda: nullcontext(file), *measure(file))

    @classmethod
    def of_input(cls, file: InputFile) -> "HashedFile":
        """A file as it is. It is open only while it is read, since a folder may hold thousands."""
        with file.store.open(file.path) as stream:
            return cls(lambda: open_on_disk(file), *measure(stream))

    @classmethod
    def written_by(cls, write: Callable[[IO[bytes]], object], scratch: ExitStack) -> "HashedFile":
        """A new file that `write` fills."""
        file = scratch.enter_context(scratch_file())
        write(file)
        return cls.of(file)

    @classmethod
    def holding(cls, data: bytes) -> "HashedFile":
        """A small file that is kept in memory until it is opened."""

        @contextmanager
        def written() -> Iterator[IO[bytes]]:
            with scratch_file() as file:
                file.write(data)
                yield file

        return cls(written, len(data), hashlib.sha256(data).hexdigest())


@dataclass(frozen=True)
class PackedFile:
    """A model that is published as one file."""

    content: HashedFile
    suffix: str  # such as `.pth`

    @property
    def sha256(self) -> str:
        return self.content.sha256

    def root(self, stem: str) -> str:
        """The model's path, given that path without a suffix."""
        return stem + self.suffix

    def files_at(self, root: str) -> dict[str, HashedFile]:
        """Its files by their paths, given the model's."""
        return {root: self.content}


@dataclass(frozen=True)
class PackedFolder:
    """A model that is published as a folder."""

    files: Mapping[str, HashedFile]  # by their paths in it

    @property
    def sha256(self) -> str:
        """The hash of what `sha256sum` prints for its files."""
        listing = "".join(f"{self.files[name].sha256}  {name}\n" for name in sorted(self.files))
        return hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()

    def root(self, stem: str) -> str:
        return stem

    def files_at(self, root: str) -> dict[str, HashedFile]:
        return {f"{root}/{safe_path(name)}": self.files[name] for name in sorted(self.files)}


PackedModel = PackedFile | PackedFolder


@contextmanager
def open_on_disk(file: InputFile) -> Iterator[IO[bytes]]:
    """An input as an open local file, which for one in a bucket is a copy."""
    with file.store.on_disk(file.path) as path, path.open("rb") as stream:
        yield stream


def measure(stream: IO[bytes]) -> tuple[int, str]:
    """The size and SHA-256 of what is left in a stream."""
    digest, size = hashlib.sha256(), 0
    while chunk := stream.read(1 << 20):
        digest.update(chunk)
        size += len(chunk)
    return size, digest.hexdigest()
