"""JSON: lenient when reading users' files, strict when writing ours."""

import hashlib
import json
import math
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

from traintender.core.errors import BadInputError


class Record(BaseModel):
    """The base of each document that traintender stores as JSON and reads back."""

    model_config = ConfigDict(frozen=True, defer_build=True)  # a process uses few of the many kinds

    def encode(self) -> bytes:
        return encode_json(self.model_dump())  # pydantic's own JSON would garble a key that is not UTF-8


class CompactRecord(Record):
    """A record that no person reads. Without indentation it is smaller, and several times quicker to write."""

    def encode(self) -> bytes:
        return json.dumps(self.model_dump(), separators=(",", ":"), default=to_jsonable_python).encode()


def encode_json(value: object) -> bytes:
    """Write a value as indented JSON. NaN and infinity are refused, since JSON has neither."""
    return json.dumps(value, indent=2, allow_nan=False, default=to_jsonable_python).encode() + b"\n"


def digest(value: object) -> str:
    """A short hash of a value, which does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def decode(data: bytes) -> str:
    """Read bytes as UTF-8 text, with or without a byte order mark. Raises BadInputError otherwise."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(f"not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def parse_json(data: bytes | str) -> Any:
    """Parse JSON, also with NaN and Infinity in it. Raises BadInputError if it is not valid."""
    try:
        return json.loads(data)
    except RecursionError:
        raise BadInputError("it is nested too deeply") from None
    except ValueError as error:
        raise BadInputError(f"not valid JSON: {error}") from error


def number(value: object) -> float | None:
    """The finite number that a JSON value holds, also as a string. Anything else is None."""
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        parsed = float(value)
    except (ValueError, OverflowError):
        return None
    if not math.isfinite(parsed):
        return None
    return value if isinstance(value, int) else parsed


def whole_number(value: object) -> int | None:
    """The count that a JSON value holds, also where it was written as `12.0`. Anything else is None."""
    found = number(value)
    return int(found) if found is not None and found >= 0 and found == int(found) else None


def section(document: object, key: str) -> dict[str, Any]:
    """The mapping under a key, or an empty one."""
    found = document.get(key) if isinstance(document, dict) else None
    return found if isinstance(found, dict) else {}
