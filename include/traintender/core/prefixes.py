"""Tells whether a file still begins as it did, without reading all of that beginning again."""

import hashlib

from traintender.core.documents import Record
from traintender.core.locations import InputFile

END_SIZE = 4096  # bytes


class Prefix(Record):
    """The first `size` bytes of a file, known by a digest of the two ends of them."""

    size: int
    digest: str

    @classmethod
    def of(cls, size: int, head: bytes, tail: bytes) -> "Prefix":
        """The prefix of a size, given the start of the file as `head` and what comes just before `size` as `tail`."""
        return cls(size=size, digest=hashlib.sha256(head[: min(size, END_SIZE)] + tail[-END_SIZE:]).hexdigest()[:20])

    @classmethod
    def read(cls, file: InputFile, size: int) -> "Prefix":
        head = file.store.read_range(file.path, 0, min(size, END_SIZE))
        return cls.of(size, head, file.store.read_range(file.path, max(size - END_SIZE, 0), size))
