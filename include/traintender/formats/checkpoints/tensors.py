"""Checks weights, and identifies them, a piece at a time and without torch."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from traintender.core.errors import BadInputError
from traintender.formats.checkpoints.element_types import Bytes, ElementType

PIECE = 1 << 20  # bytes; small enough to be hashed while still in the processor's cache

# No file says which tensors are buffers, so their names must.
_MAY_BE_INFINITE = re.compile(r"(?:^|[./_])(?:min|max|mask|bounds?|limit)(?:_val(?:ue)?s?)?\Z|(?:^|[./])best[^./]*\Z")
_PARAMETER = re.compile(r"(?:^|[./_])(?:weight|bias)(?:_[^./]*)?\Z|lora_")


@dataclass(frozen=True)
class StoredTensor:
    """A tensor whose values stay where they are until they are asked for."""

    type: ElementType
    shape: tuple[int, ...]
    pieces: Callable[[], Iterator[Bytes]]  # its values row by row, in pieces of whole elements

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.type.bits // 8


def check_and_digest(tensors: Iterable[tuple[str, StoredTensor]], may_be_infinite: Sequence[str] = ()) -> str:
    """A digest of names, types, shapes and values, so that it outlives changes of file format and sharding.

    `may_be_infinite` has globs for the names of further tensors that are rightly infinite.
    """
    ordered = sorted(tensors, key=lambda item: item[0])
    _require_values(ordered)
    digest = hashlib.sha256()
    for name, tensor in ordered:
        digest.update(f"{name}\0torch.{tensor.type.name}\0{tensor.shape}\0".encode(errors="surrogatepass"))
        for piece in tensor.pieces():
            has_nan, has_infinity = tensor.type.find_not_finite(piece)
            if has_nan:
                raise BadInputError(f"`{name}` holds NaN or infinite values")
            if has_infinity and not _may_be_infinite(name, may_be_infinite):
                remedy = "if it is a buffer that should be infinite, name it in `publish_allow_infinite`"
                raise BadInputError(f"`{name}` holds NaN or infinite values; {remedy}")
            digest.update(piece)
    return digest.hexdigest()


def combined_digest(*parts: str) -> str:
    """One digest for several, or for weights together with the form that they are published in."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()


def _require_values(tensors: Sequence[tuple[str, StoredTensor]]) -> None:
    """ZeRO-3 leaves each parameter that it has sharded with the shape (0,). Some buffers are rightly empty."""
    if not tensors:
        raise BadInputError("it holds no weights")
    has_values = any(tensor.size for _, tensor in tensors)
    for name, tensor in tensors:
        if not has_values or (tensor.shape == (0,) and _PARAMETER.search(name)):
            raise BadInputError(
                f"`{name}` is empty, as when DeepSpeed ZeRO-3's weights are saved without being gathered; "
                "set `stage3_gather_16bit_weights_on_model_save`, or gather them with `zero_to_fp32.py`"
            )


def _may_be_infinite(name: str, globs: Sequence[str]) -> bool:
    spellings = (name, name.rpartition("/")[2])  # with and without the keys that lead to its state dict
    return bool(_MAY_BE_INFINITE.search(name)) or any(fnmatchcase(one, glob) for one in spellings for glob in globs)
