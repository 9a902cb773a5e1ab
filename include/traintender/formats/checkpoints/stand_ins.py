"""Inert objects that take the place of the classes and functions which checkpoints name."""

import copy
import pickle
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from traintender.core.errors import BadInputError

_MOST_STAND_INS = 30
_NUMPY_TYPE = re.compile(r"[<>|=][biufU]\d+")


class _StandIn:
    """Remembers how the pickle called it, and does nothing."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_StandIn): ...


class _Scalar(_StandIn): ...


class _Namespace(_StandIn): ...


class _Path(_StandIn): ...


class _Dictionary:
    """Makes a plain dictionary, whether the pickle calls it or asks it for a new object."""

    def __new__(cls, *content: Any) -> Any:
        return next((dict(one) for one in content if isinstance(one, dict)), {})


_STAND_INS: dict[str, Any] = {
    "mmengine.logging.history_buffer.HistoryBuffer": _StandIn,
    "builtins.getattr": _StandIn,
    "numpy.ndarray": _StandIn,
    "numpy.dtype": _StandIn,
    "mmengine.config.config.ConfigDict": _Dictionary,
    "collections.defaultdict": _Dictionary,
    "argparse.Namespace": _Namespace,
    **{f"{package}.utilities.data.AttributeDict": _Dictionary for package in ("lightning.fabric", "lightning_fabric")},
    **{f"{module}.PosixPath": _Path for module in ("pathlib", "pathlib._local")},
    **{f"numpy.{core}.multiarray._reconstruct": _Array for core in ("core", "_core")},
    **{f"numpy.{core}.multiarray.scalar": _Scalar for core in ("core", "_core")},
}


def load_inertly(path: Path, before_each_try: Callable[[], None], **options: Any) -> Any:
    """Load a file of `torch.save` with a stand-in for each class and function that it names.

    An unknown name gets one too, since it may belong to something that is dropped, such as a scheduler.
    """
    stand_ins = dict(_STAND_INS)
    while True:
        before_each_try()
        try:
            with torch.serialization.safe_globals([(one, name) for name, one in stand_ins.items()]):
                return torch.load(path, weights_only=True, **options)
        except pickle.UnpicklingError as error:
            if (named := re.search(r"GLOBAL (\S+)", str(error))) is None:
                raise
            name = named[1] if "." in named[1] else f"builtins.{named[1]}"
            if name in stand_ins or len(stand_ins) > _MOST_STAND_INS:  # torch bars some modules outright
                raise BadInputError(f"loading it would run code ({name})") from error
            stand_ins[name] = _StandIn


def plain(value: Any, name: str = "") -> Any:
    """The value as plain `torch.load` accepts it. Palettes and best scores, for example, are often numpy's."""
    if isinstance(value, _StandIn) or value is _Dictionary or (isinstance(value, type) and issubclass(value, _StandIn)):
        require_no_module(value, name)
        try:
            if type(value) is _Namespace:
                return plain(dict(value.state or {}), name)
            return posixpath.join("", *value.arguments) if type(value) is _Path else _numbers(value)
        except (AttributeError, LookupError, TypeError, ValueError):
            remedy = "leave it out with `publish_drop_meta`, or set `publish_as: safetensors`"
            raise BadInputError(f"`{name}` is an object that only code can rebuild; {remedy}") from None
    if isinstance(value, dict):
        made = copy.copy(value)
        made.clear()
        for key, item in value.items():
            made[plain(key, name)] = plain(item, f"{name}.{key}".lstrip("."))
        for attribute, item in getattr(value, "__dict__", {}).items():  # a state dict's `_metadata`
            setattr(made, attribute, plain(item, f"{name}.{attribute}"))
        return made
    if isinstance(value, torch.Tensor) and value.__dict__:
        return value.detach()  # without its attributes, which may be stand-ins
    if isinstance(value, set):  # its order, and so the file's hash, would differ from one process to the next
        return sorted((plain(item, name) for item in value), key=repr)
    return type(value)(plain(item, name) for item in value) if type(value) in (list, tuple) else value


def open_namespaces(content: dict[Any, Any]) -> None:
    """Turn each `argparse.Namespace` among nested dictionaries into a dictionary, so that its keys can be dropped."""
    for key, value in content.items():
        if type(value) is _Namespace and isinstance(value.state, dict):
            content[key] = value.state
        if isinstance(content[key], dict):
            open_namespaces(content[key])


def require_no_module(value: Any, name: str) -> None:
    """Refuse a whole pickled `nn.Module`, whose weights are known only to its own code."""
    if isinstance(value, _StandIn) and isinstance(value.state, dict) and "_parameters" in value.state:
        what = f"`{name}` is" if name else "it is"
        remedy = "save its `state_dict()` instead" + (", or leave it out with `publish_drop_meta`" if name else "")
        raise BadInputError(f"{what} a pickled model, which only code can rebuild; {remedy}")


def _numbers(value: Any) -> Any:
    if type(value) is _Scalar:
        (kind, data), shape, by_column = value.arguments, (), False
    else:
        _, shape, kind, by_column, data = value.state
    code = kind.state[1] + kind.arguments[0]
    if not _NUMPY_TYPE.fullmatch(code):
        raise TypeError(code)
    return np.frombuffer(data, code).reshape(shape, order="F" if by_column else "C").tolist()
