"""What the pickles of a distributed checkpoint say. Nothing that they name is imported or called."""

import io
import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from traintender.core.errors import BadInputError
from traintender.formats.checkpoints.training_state import KeyPath

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Chunk:
    """The block of a tensor that one rank saved, as an archive of `torch.save` within a shard."""

    corner: Shape
    shape: Shape
    shard: str  # the file's name
    span: range  # of its bytes
    transforms: tuple[str, ...]  # such as compression


@dataclass(frozen=True)
class ShardedTensor:
    """A tensor as the metadata describe it."""

    dtype: str  # as in `torch.float32`
    shape: Shape
    chunks: list[Chunk]

    def require_whole(self, name: str) -> None:
        """Raise unless the chunks lie within the tensor and add up to it."""
        inside = all(
            len(one.corner) == len(one.shape) == len(self.shape)
            and all(at + size <= end for at, size, end in zip(one.corner, one.shape, self.shape, strict=True))
            for one in self.chunks
        )
        if not inside or sum(math.prod(one.shape) for one in self.chunks) != math.prod(self.shape):
            raise BadInputError(f"the chunks of `{name}` do not add up to its shape {self.shape}; save it again")


@dataclass(frozen=True)
class Layout:
    """How a chunk's values lie in its archive's storage, in elements."""

    offset: int
    shape: Shape
    strides: Shape


class _Named:
    """Takes the place of a class or function, and remembers what the pickle gave it."""

    name: ClassVar[str]
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None: ...

    def extend(self, items: Any) -> None: ...


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        return type("_Named", (_Named,), {"name": f"{module}.{name}"})

    def persistent_load(self, identity: Any) -> None:
        return None


def read_metadata(data: bytes) -> dict[KeyPath, ShardedTensor | None]:
    """Each item of a checkpoint by its keys. None stands for one that is a pickle of its own, and is never opened."""
    with _parsing("it is truncated, damaged or not the metadata of a distributed checkpoint"):
        metadata = _InertUnpickler(io.BytesIO(data)).load().state
        places = {}
        for index, place in metadata["storage_data"].items():
            if (corner := index.state.get("offset")) is not None:
                places[index.state["fqn"], _shape(corner)] = place.state
        keys = metadata.get("planner_data")
        keys = keys if isinstance(keys, dict) else {}
        return {
            tuple(map(str, keys.get(name) or [name])): _tensor(name, item.state, places) if item.state else None
            for name, item in metadata["state_dict_metadata"].items()
        }


def read_layout(data: bytes) -> Layout | None:
    """What the pickle in a chunk's archive says of its tensor. None for what is no plain tensor."""
    with _parsing("it is damaged"):
        made = _InertUnpickler(io.BytesIO(data)).load()
        if made.name == "torch._tensor._rebuild_from_type_v2" and made.arguments[1].name == "torch.Tensor":
            rebuild, arguments = made.arguments[0].name, made.arguments[2]  # a tensor with attributes
        else:
            made = made.arguments[0] if made.name.startswith("torch._utils._rebuild_parameter") else made
            rebuild, arguments = made.name, made.arguments
        if rebuild not in ("torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor_v3"):
            return None
        return Layout(int(arguments[1]), _shape(arguments[2]), _shape(arguments[3]))


def _tensor(name: str, described: dict[str, Any], places: dict[tuple[str, Shape], Any]) -> ShardedTensor:
    properties = described["properties"].state
    dtype = properties["dtype"] if isinstance(properties, dict) else properties[0]
    chunks = {}  # by corner, since ranks that hold the same block save it once
    for chunk in described["chunks"]:
        corner, shape = _shape(chunk.state["offsets"]), _shape(chunk.state["sizes"])
        if math.prod(shape):
            place = places[name, corner]
            span = range(place["offset"], place["offset"] + place["length"])
            transforms = tuple(map(str, place.get("transform_descriptors") or ()))
            chunks[corner] = Chunk(corner, shape, str(place["relative_path"]), span, transforms)
    return ShardedTensor(dtype.name, _shape(described["size"]), list(chunks.values()))


def _shape(value: Any) -> Shape:
    shape = tuple(value.arguments[0] if isinstance(value, _Named) else value)
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(shape)
    return shape


@contextmanager
def _parsing(fault: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damaged pickles fail in every way that there is
        raise BadInputError(f"{fault} ({type(error).__name__})") from error
