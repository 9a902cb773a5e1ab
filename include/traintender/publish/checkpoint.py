"""Loads an OpenMMLab checkpoint without running code from it, checks it, and drops the optimizer."""

import copy
import errno
import hashlib
import pickle
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from traintender.core.errors import BadInputError


@dataclass(frozen=True)
class Pruned:
    content: dict[str, Any]
    tensor_digest: str  # of names, types, shapes and values, so it outlives changes to torch's file format

    def save(self, path: Path) -> None:
        # Given a path, torch would put the file's name into the archive, and equal weights would get unequal hashes.
        with path.open("wb") as stream:
            torch.save(self.content, stream)


def prune(path: Path) -> Pruned:
    content = _load(path)
    if not isinstance(content, dict):
        raise BadInputError(f"it holds a {type(content).__name__}, not a checkpoint")
    content.pop("optimizer", None)
    content = _without_numpy(content)
    tensors = sorted(_tensors(content, ""), key=lambda item: item[0])
    if not tensors:
        raise BadInputError("it holds no weights")
    digest = hashlib.sha256()
    for name, stored in tensors:
        tensor = stored.detach().to_dense()
        tensor = tensor.dequantize() if tensor.is_quantized else tensor
        # isfinite has no kernel for most 8-bit floats.
        if not torch.isfinite(tensor.float() if tensor.itemsize == 1 else tensor).all():
            raise BadInputError(f"`{name}` holds NaN or infinite values")
        digest.update(f"{name}\0{stored.dtype}\0{tuple(stored.shape)}\0".encode())
        digest.update(tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return Pruned(content, digest.hexdigest())


def _load(path: Path) -> Any:
    with path.open("rb") as stream:
        is_zip = stream.read(4) == b"PK\x03\x04"
    try:
        if is_zip:
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():  # torch.load checks no CRC
                    raise BadInputError(f"it is damaged: `{damaged}` fails its checksum")
        with torch.serialization.safe_globals(_numpy_data()):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip)
    except (MemoryError, BadInputError):
        raise
    except OSError as error:
        if error.errno != errno.EINVAL:  # a seek to where a damaged zip directory points
            raise
        raise BadInputError("it is truncated or damaged") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInputError("it is truncated or damaged") from error
    except Exception as error:  # damaged pickles fail in every way that there is
        code = re.search(r"GLOBAL (\S+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        if code:
            raise BadInputError(f"loading it would run code ({code[1]})") from error
        raise BadInputError(f"it is truncated, damaged or not a torch checkpoint ({type(error).__name__})") from error


def _numpy_data() -> list[Any]:
    """What numeric arrays and scalars need, under numpy 1's names and numpy 2's. Palettes and best scores are such."""
    rebuilders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float64().__reduce__()[0]}
    named = [
        (call, f"numpy.{core}.multiarray.{name}") for name, call in rebuilders.items() for core in ("core", "_core")
    ]
    return [*named, np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"}]


def _without_numpy(value: Any) -> Any:
    """Plain `torch.load` refuses numpy's types."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        plain = copy.copy(value)  # keeps a state dict's `_metadata`
        for key, item in value.items():
            plain[key] = _without_numpy(item)
        return plain
    return type(value)(map(_without_numpy, value)) if type(value) in (list, tuple) else value


def _tensors(value: Any, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(item, f"{name}/{key}" if name else str(key))
