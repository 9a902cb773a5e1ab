"""Reads and writes safetensors a piece at a time.

The library maps a file into memory, so a trainer that overwrote the file would kill the process with SIGBUS. It also
writes only what is in memory whole.
"""

import json
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any

from traintender.core.documents import parse_json
from traintender.core.errors import BadInputError
from traintender.formats.checkpoints.element_types import ElementType, element_type
from traintender.formats.checkpoints.tensors import PIECE, StoredTensor

_LENGTH_SIZE, _LONGEST_HEADER = 8, 100_000_000  # bytes, as the format has them
_METADATA = "__metadata__"


def read_safetensors(file: IO[bytes]) -> dict[str, StoredTensor]:
    """The tensors of a file, which must stay open for as long as they are used."""
    size = os.fstat(file.fileno()).st_size
    length = int.from_bytes(os.pread(file.fileno(), _LENGTH_SIZE, 0), "little")
    if length > min(size - _LENGTH_SIZE, _LONGEST_HEADER):
        raise _damaged("its header is longer than the file")
    try:
        header = parse_json(os.pread(file.fileno(), length, _LENGTH_SIZE))
        entries = sorted((one["data_offsets"], name) for name, one in header.items() if name != _METADATA)
    except (BadInputError, AttributeError, LookupError, TypeError) as error:
        raise _damaged("its header is no list of tensors") from error
    tensors, start, used = {}, _LENGTH_SIZE + length, 0
    for offsets, name in entries:
        kind, shape = _type_and_shape(name, header[name])
        tensor = tensor_at(file, start + used, kind, shape)
        if offsets != [used, used + tensor.size]:
            raise _damaged(f"the place of `{name}` does not fit its shape and its neighbours")
        tensors[name], used = tensor, used + tensor.size
    if start + used != size:
        raise _damaged(f"it has {size:,} bytes, where its header gives {start + used:,}")
    return tensors


def tensor_at(file: IO[bytes], start: int, kind: ElementType, shape: tuple[int, ...]) -> StoredTensor:
    """The tensor whose values lie row by row from this offset of an open file."""

    def pieces() -> Iterator[bytes]:
        for at in range(0, tensor.size, PIECE):
            wanted = min(PIECE, tensor.size - at)
            if len(piece := os.pread(file.fileno(), wanted, start + at)) < wanted:
                raise _damaged("it became shorter while it was being read")
            yield piece

    tensor = StoredTensor(kind, shape, pieces)
    return tensor


def lay_out(tensors: Mapping[str, StoredTensor]) -> tuple[bytes, dict[str, int]]:
    """The start of a file for these tensors, and each one's offset in that file, in the order of the offsets."""
    header: dict[str, Any] = {_METADATA: {"format": "pt"}}
    used, offsets = 0, {}
    # With the widest types first, each tensor is aligned.
    for name, tensor in sorted(tensors.items(), key=lambda item: (-item[1].type.bits, item[0])):
        if tensor.type.code is None or (tensor.type.packs > 1 and not tensor.shape):
            raise BadInputError(f"`{name}` has the type {tensor.type.name}, which safetensors cannot hold")
        shape = [*tensor.shape[:-1], *(last * tensor.type.packs for last in tensor.shape[-1:])]
        header[name] = {"dtype": tensor.type.code, "shape": shape, "data_offsets": [used, used + tensor.size]}
        offsets[name], used = used, used + tensor.size
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    start = len(text).to_bytes(_LENGTH_SIZE, "little") + text
    return start, {name: len(start) + offset for name, offset in offsets.items()}


def write_safetensors(tensors: Mapping[str, StoredTensor], file: IO[bytes]) -> None:
    """Write each tensor in full, also those that share their values, so that a strict `load_state_dict` finds all."""
    start, offsets = lay_out(tensors)
    file.write(start)
    for name in offsets:
        file.writelines(tensors[name].pieces())


def _type_and_shape(name: str, entry: Mapping[str, Any]) -> tuple[ElementType, tuple[int, ...]]:
    code, shape = entry.get("dtype"), entry.get("shape")
    if not (isinstance(code, str) and isinstance(shape, list) and all(type(n) is int and n >= 0 for n in shape)):
        raise _damaged(f"`{name}` has no type or no shape")
    kind = element_type(code, name)
    return kind, (*shape[:-1], *(last // kind.packs for last in shape[-1:]))


def _damaged(sign: str) -> BadInputError:
    return BadInputError(f"it is truncated or damaged ({sign})")
