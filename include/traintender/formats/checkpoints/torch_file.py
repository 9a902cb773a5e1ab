"""Loads a file of `torch.save` without running code from it, and checks it."""

import ctypes
import errno
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import torch

from traintender.core.errors import BadInputError
from traintender.core.locations import InputFile
from traintender.core.storage.scratch import path_of, scratch_file
from traintender.formats.checkpoints.element_types import Bytes, element_type
from traintender.formats.checkpoints.stand_ins import load_inertly, open_namespaces, plain, require_no_module
from traintender.formats.checkpoints.tensors import PIECE, StoredTensor
from traintender.formats.checkpoints.training_state import KeyPath

_HEADER_ROOM = 4096  # bytes; the header of a record, with its name and padding, is far shorter


@dataclass(frozen=True)
class TorchFile:
    """The content of a file of `torch.save`, whose tensors stay on disk until they are used."""

    content: dict[str, Any]  # a caller may drop from it what it does not need
    records: dict[int, zipfile.ZipInfo]  # each storage's, by its address in memory; the legacy format has none

    @classmethod
    def load(
        cls, file: InputFile, scratch: ExitStack, prune: Callable[[dict[str, Any]], object] | None = None
    ) -> "TorchFile":
        """Load a private copy of a file. If the file itself were mapped, overwriting it would kill the process.

        The tensors that `prune` would drop are not copied, and hold zeros. The caller must drop them too.
        """
        with file.store.on_disk(file.path) as path, path.open("rb") as source:
            if source.read(4) != b"PK\x03\x04":
                return _load(path, None)  # the legacy format is read whole, and not mapped
            with _parsing():
                records = _storage_records(source)
            size, copy = os.fstat(source.fileno()).st_size, scratch.enter_context(scratch_file(named=True))
            copy.truncate(size)
            holes = {record.header_offset: _inside(record) for record in records if prune and _inside(record)}
            starts, ends = (
                [0, *(hole.stop for hole in holes.values())],
                [*(hole.start for hole in holes.values()), size],
            )
            _copy(map(range, starts, ends), source, copy)
            if prune and holes:
                unneeded = _dropped_records(path_of(copy), records, prune)
                _copy((hole for offset, hole in holes.items() if offset not in unneeded), source, copy)
        return _load(path_of(copy), records)

    def verified(self) -> dict[str, Any]:
        """What is left of the content, as plain values with tensors that pass their checksums.

        torch.load checks no CRC. Only the bytes of these tensors are read.
        """
        with _parsing():
            kept: dict[str, Any] = plain(self.content)
        unchecked = dict(self.records)
        for name, storage in _storages_in(kept):
            # torch can be told to compute no checksums, and then writes zeros.
            if (record := unchecked.pop(storage.data_ptr(), None)) and record.CRC:
                data = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
                if zlib.crc32(data) != record.CRC:
                    raise BadInputError(f"it is damaged: `{name}` fails its checksum")
        return kept


def save(content: dict[str, Any], file: IO[bytes]) -> None:
    """Write to an open file. Given a path, torch would put its name into the archive, and so into the hash."""
    torch.save(content, file)


def leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """All that nested dictionaries and lists hold, with the keys that lead to it."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, (*path, str(key)))
    else:
        yield path, value


def stored_tensors(content: dict[str, Any]) -> Iterator[tuple[str, StoredTensor]]:
    """The tensors at any depth, named by their keys with slashes between them."""
    torch.set_num_threads(1)  # the others would spin while this one hashes
    for name, tensor in _tensors_in(content):
        if tensor.is_meta:
            raise BadInputError(f"`{name}` has a shape but no values")
        yield name, StoredTensor(element_type(str(tensor.dtype), name), tuple(tensor.shape), partial(_pieces, tensor))


def _pieces(stored: torch.Tensor) -> Iterator[Bytes]:
    tensor = stored.detach().to_dense().resolve_conj().resolve_neg()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    tensor = tensor.view(torch.uint8) if tensor.itemsize == 1 else tensor  # torch cannot even copy some such types
    for piece in torch.split(tensor.reshape(-1), PIECE // tensor.itemsize) if tensor.numel() else ():
        # A single value counts as contiguous whatever its stride, but cannot be viewed as bytes then.
        dense = piece if piece.stride() == (1,) else piece.clone(memory_format=torch.contiguous_format)
        yield dense.view(torch.uint8).numpy().data


def _tensors_in(content: dict[str, Any]) -> Iterator[tuple[str, torch.Tensor]]:
    return (("/".join(path), value) for path, value in leaves(content) if isinstance(value, torch.Tensor))


def _storages_in(content: dict[str, Any]) -> Iterator[tuple[str, torch.UntypedStorage]]:
    for name, tensor in _tensors_in(content):
        if tensor.is_sparse:
            parts = [tensor._indices(), tensor._values()]
        else:
            parts = [tensor if tensor.layout == torch.strided else tensor.values()]
        yield from ((name, part.untyped_storage()) for part in parts if part.untyped_storage().nbytes())


def _inside(record: zipfile.ZipInfo) -> range:
    """A span of the file that lies within a record's data, wherever its header ends."""
    return range(record.header_offset + _HEADER_ROOM, record.header_offset + record.file_size)


def _copy(spans: Iterable[range], source: IO[bytes], copy: IO[bytes]) -> None:
    for span in spans:
        copy.seek(span.start)
        for at in span[::PIECE]:
            copy.write(os.pread(source.fileno(), min(PIECE, span.stop - at), at))


def _dropped_records(
    hollow: Path, records: list[zipfile.ZipInfo], prune: Callable[[dict[str, Any]], object]
) -> set[int]:
    """The offsets of the records that only dropped tensors use, by a copy that lacks the tensors' values."""
    with suppress(BadInputError), _parsing():  # a sparse tensor cannot be loaded without its values
        loaded = _load(hollow, records)
        before = {storage.data_ptr() for _, storage in _storages_in(loaded.content)}
        prune(loaded.content)
        dropped = before - {storage.data_ptr() for _, storage in _storages_in(loaded.content)}
        return {record.header_offset for address, record in loaded.records.items() if address in dropped}
    return set()


def _load(path: Path, records: list[zipfile.ZipInfo] | None) -> TorchFile:
    sizes: dict[int, int] = {}

    def stay_mapped(storage: torch.UntypedStorage, _: str) -> torch.UntypedStorage:
        if storage.nbytes():
            sizes[storage.data_ptr()] = storage.nbytes()
        return storage

    with _parsing():
        content = load_inertly(path, map_location=stay_mapped, mmap=records is not None, before_each_try=sizes.clear)
        open_namespaces(content if isinstance(content, dict) else {})
    if not isinstance(content, dict):
        require_no_module(content, "")
        raise BadInputError("it holds no dictionary, so it is not a checkpoint")
    if records is None:
        return TorchFile(content, {})
    # The file is mapped whole, so storages lie in memory in the order of their records.
    addresses = sorted(sizes)
    if [sizes[address] for address in addresses] != [record.file_size for record in records]:
        raise BadInputError("it is damaged: its tensors are not those that its directory lists")
    return TorchFile(content, dict(zip(addresses, records, strict=True)))


def _storage_records(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    """The records that hold tensors, in the file's order. The small other records are checked here."""
    storages = []
    with zipfile.ZipFile(file) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise BadInputError("it is a TorchScript program, which is code; save the model's `state_dict()`")
        for record in sorted(archive.infolist(), key=lambda record: record.header_offset):
            if not re.fullmatch(r"[^/]*/data/.+", record.filename):
                if record.CRC:
                    archive.read(record)
            elif record.compress_type != zipfile.ZIP_STORED:
                raise BadInputError("it was repacked with compression; load it and save it again with torch")
            elif record.file_size:
                storages.append(record)
    return storages


@contextmanager
def _parsing() -> Iterator[None]:
    """Turn whatever a damaged file makes torch raise into a BadInputError."""
    try:
        yield
    except (MemoryError, BadInputError):
        raise
    except OSError as error:
        if error.errno != errno.EINVAL:  # a seek to where a damaged zip directory points
            raise
        raise BadInputError("it is truncated or damaged") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInputError("it is truncated or damaged") from error
    except Exception as error:  # damaged pickles fail in every way that there is
        raise BadInputError(f"it is truncated, damaged or not a torch checkpoint ({type(error).__name__})") from error
