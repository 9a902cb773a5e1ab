"""Copies the chunks of a distributed checkpoint to their places in whole tensors, a block at a time."""

import io
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from traintender.core.errors import BadInputError
from traintender.core.locations import InputFile
from traintender.formats.checkpoints.dcp_metadata import Chunk, Layout, Shape, read_layout

BLOCK = 16 << 20  # bytes; the most that is read or written at once


@dataclass(frozen=True)
class Target:
    """The place of a whole tensor in a local file, where its values lie row by row."""

    file: IO[bytes]
    start: int
    shape: Shape
    element_size: int

    def put(self, corner: Shape, block: NDArray[Any]) -> None:
        """Write a block of values. Those that lie between its rows are read first, and written back."""
        strides = [math.prod(self.shape[axis + 1 :]) * self.element_size for axis in range(len(self.shape))]
        length = self.element_size + sum((size - 1) * step for size, step in zip(block.shape, strides, strict=True))
        if length > BLOCK:
            axis = next(axis for axis, size in enumerate(block.shape) if size > 1)
            half = block.shape[axis] // 2
            first, second = np.split(block, [half], axis)
            self.put(corner, first)
            self.put(tuple(at + half * (one == axis) for one, at in enumerate(corner)), second)
            return
        self.file.seek(start := self.start + sum(at * step for at, step in zip(corner, strides, strict=True)))
        if length == block.nbytes:
            self.file.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)
            return
        stretch = bytearray(self.file.read(length))
        np.ndarray(block.shape, block.dtype, stretch, strides=strides)[...] = block
        self.file.seek(start)
        self.file.write(stretch)


def copy_chunk(name: str, chunk: Chunk, shard: InputFile, target: Target) -> None:
    """Copy one chunk of the tensor with this name, and check it against its archive's checksum."""
    if chunk.transforms:
        raise BadInputError(f"it was written with the extension {chunk.transforms[0]}; save it again without")
    try:
        with zipfile.ZipFile(_open_span(shard, chunk.span)) as archive:
            records = {record.filename.partition("/")[2]: record for record in archive.infolist()}
            for record in records.values():
                if not record.CRC:  # torch can be told to compute none, and zipfile checks none that is absent
                    del record.CRC
            layout = read_layout(archive.read(records["data.pkl"]))
            if "byteorder" in records and archive.read(records["byteorder"]) != b"little":
                layout = None
            if layout is None or (axes := _axes_in_storage(layout, chunk.shape)) is None:
                raise BadInputError(f"`{name}` is no plain, dense tensor; convert it before saving")
            if records["data/0"].file_size != math.prod(chunk.shape) * target.element_size:
                raise BadInputError(f"it is damaged: `{name}` has another size than the metadata give")
            with archive.open(records["data/0"]) as values:
                _copy_values(values, chunk, axes, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        sign = "fails its checksum" if "CRC" in str(error) else "is not where the metadata place it"
        raise BadInputError(f"it is truncated or damaged: `{name}` {sign}") from error


def _copy_values(values: IO[bytes], chunk: Chunk, axes: list[int], target: Target) -> None:
    back = [axes.index(axis) for axis in range(len(axes))]
    for corner, shape in _blocks(tuple(chunk.shape[axis] for axis in axes), BLOCK // target.element_size):
        data = values.read(math.prod(shape) * target.element_size)
        block = np.frombuffer(data, f"V{target.element_size}").reshape(shape).transpose(back)
        target.put(tuple(at + corner[axis] for at, axis in zip(chunk.corner, back, strict=True)), block)


def _axes_in_storage(layout: Layout, shape: Shape) -> list[int] | None:
    """The axes from the outermost to the innermost, which a transposed tensor has in another order than its own."""
    if layout.offset or layout.shape != shape or len(layout.strides) != len(shape):
        return None
    axes = sorted(range(len(shape)), key=lambda axis: -layout.strides[axis])
    inside = [math.prod(shape[inner] for inner in axes[at + 1 :]) for at in range(len(axes))]
    is_dense = all(shape[axis] == 1 or layout.strides[axis] == count for axis, count in zip(axes, inside, strict=True))
    return axes if is_dense else None


def _blocks(shape: Shape, most: int) -> Iterator[tuple[Shape, Shape]]:
    """The corners and shapes of blocks of at most so many elements, which follow one another in storage."""
    if math.prod(shape) <= most:
        yield (0,) * len(shape), shape
    elif rows := most // math.prod(shape[1:]):
        for row in range(0, shape[0], rows):
            yield (row, *(0 for _ in shape[1:])), (min(rows, shape[0] - row), *shape[1:])
    else:
        for row in range(shape[0]):
            yield from (((row, *corner), (1, *inner)) for corner, inner in _blocks(shape[1:], most))


def _open_span(shard: InputFile, span: range) -> IO[bytes]:
    """A span of a shard as a file of its own. A short one takes a single request."""
    if len(span) <= BLOCK:
        return io.BytesIO(shard.store.read_range(shard.path, span.start, span.stop))
    return io.BufferedReader(_Span(shard, span), 1 << 16)


class _Span(io.RawIOBase):
    def __init__(self, shard: InputFile, span: range) -> None:
        self._shard, self._span, self._at = shard, span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: len(self._span)}[whence]
        if at < 0:
            raise ValueError(at)
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        wanted = self._span[self._at : self._at + len(buffer)]
        data = self._shard.store.read_range(self._shard.path, wanted.start, wanted.stop)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
