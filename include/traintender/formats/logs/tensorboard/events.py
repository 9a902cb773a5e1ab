"""Decodes the scalars, texts and hyperparameters in an event file's records, without TensorBoard's own package."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

# The time, the step, the tag, and a scalar, a text, or what the hparams plugin states.
Logged = tuple[float, int, bytes, float | str | dict[str, object]]

# The fields that are read, with the numbers that TensorBoard's schema gives them. A `*` marks a repeated one.
_SCHEMA = {
    "Event": {"wall_time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary")},
    "Summary": {"values": (1, "*Value")},
    "Value": {"tag": (1, "bytes"), "simple_value": (2, "float"), "tensor": (8, "Tensor"), "metadata": (9, "Metadata")},
    "Metadata": {"plugin": (1, "Plugin")},
    "Plugin": {"name": (1, "bytes"), "content": (2, "bytes")},
    "Tensor": {
        "dtype": (1, "int32"),
        "shape": (2, "Shape"),
        "content": (4, "bytes"),
        "floats": (5, "*float"),
        "doubles": (6, "*double"),
        "ints": (7, "*int32"),
        "strings": (8, "*bytes"),
        "longs": (10, "*int64"),
        "halves": (13, "*int32"),
    },
    "Shape": {"dimensions": (2, "*bytes")},
    "Hparams": {"session_start": (3, "Session")},
    "Session": {"settings": (1, "*Setting")},
    "Setting": {"name": (1, "bytes"), "value": (2, "SettingValue")},
    "SettingValue": {"number": (2, "double"), "text": (3, "bytes"), "flag": (4, "bool")},
}
_HALF = 19
_LAYOUTS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", _HALF: "<e"}  # by dtype


def logged_in(payloads: Iterable[bytes]) -> Iterator[Logged]:
    """What these records log. Images, histograms, graphs and whatever is no event are passed over."""
    from google.protobuf.message import DecodeError

    decode = _messages()["Event"].FromString
    for payload in payloads:
        try:
            event = decode(payload)
            for value in event.summary.values[:]:  # a slice is much quicker to go through than the container
                content = value.simple_value or _content_of(value)
                if content is not None:
                    yield event.wall_time, event.step, value.tag, content
        except DecodeError:
            continue


def _content_of(value: Any) -> float | str | dict[str, object] | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    plugin = value.metadata.plugin
    match plugin.name:
        case b"scalars" | b"":  # some writers name the plugin only in a tag's first event
            return _scalar_in(value.tensor)
        case b"text" if len(value.tensor.strings) == 1:
            return _text(value.tensor.strings[0])
        case b"hparams":
            settings = _messages()["Hparams"].FromString(plugin.content).session_start.settings
            return {_text(one.name): _setting(one.value) for one in settings} or None
    return None


def _scalar_in(tensor: Any) -> float | None:
    layout = _LAYOUTS.get(tensor.dtype)
    if layout is None or tensor.shape.dimensions:
        return None
    with suppress(struct.error, IndexError):
        if content := tensor.content or (tensor.dtype == _HALF and struct.pack("<H", tensor.halves[0])):
            return float(struct.unpack(layout, content)[0])
        return float((tensor.floats or tensor.doubles or tensor.ints or tensor.longs)[0])
    return None


def _setting(value: Any) -> object:
    if value.HasField("number"):
        return int(value.number) if value.number.is_integer() else value.number
    if value.HasField("text"):
        return _text(value.text)
    return value.flag if value.HasField("flag") else None


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


@cache
def _messages() -> dict[str, Any]:
    """The schema's classes, by name. They are made on first use, since every scan imports this module."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="events.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if (type_name := kind.lstrip("*")) in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{type_name.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
