"""The plain values in a file of `torch.save`, read off its start without torch and without unpickling."""

import io
import pickletools
import struct
from collections.abc import Iterator
from contextlib import suppress

from traintender.core.locations import InputFile

_HEAD = 4 << 20  # bytes; the pickle comes first in the file, and holds no tensor's data
_ZIP_HEADER = struct.Struct("<4s22xHH")
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False}
_WITH_VALUE = ("BINUNICODE", "SHORT_BINUNICODE", "BININT", "BININT1", "BININT2", "LONG1")


def values_in(file: InputFile) -> Iterator[str | int | None]:
    """Each text, whole number and truth value in the pickle's order, with None for whatever else it holds.

    A key of a dictionary is so followed by its value. A damaged file ends early, and is the gate's business.
    """
    head = io.BytesIO(file.store.read_range(file.path, 0, min(file.entry.size, _HEAD)))
    with suppress(ValueError, struct.error):
        magic, name, extra = _ZIP_HEADER.unpack(head.read(_ZIP_HEADER.size))
        is_zip = magic == b"PK\x03\x04"
        # A zip file starts with the pickle. In the legacy format, three small pickles come before it.
        head.seek(_ZIP_HEADER.size + name + extra if is_zip else 0)
        for _ in range(1 if is_zip else 4):
            yield from _values_of_pickle(head)


def _values_of_pickle(stream: io.BytesIO) -> Iterator[str | int | None]:
    memo: dict[object, str | int | None] = {}  # a text that comes again is only referred to
    value: str | int | None = None
    for operation, argument, _ in pickletools.genops(stream):
        if operation.name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = value
        elif operation.name != "FRAME":
            if operation.name.endswith("GET"):
                value = memo.get(argument)
            else:
                value = argument if operation.name in _WITH_VALUE else _CONSTANTS.get(operation.name)
            yield value
