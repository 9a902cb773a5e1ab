"""Reads responses from JSON arrays and JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from traintender.core.documents import parse_json
from traintender.core.errors import BadInputError, suggest
from traintender.core.places import Input

NO_TOPIC = "(none)"


@dataclass(frozen=True)
class Fields:
    text: str
    id: str | None  # None: `id`, where rows have one
    topic: str | None


@dataclass(frozen=True)
class Response:
    id: str | None  # None: the first and only sample of its prompt
    row: int
    topic: str | None
    text: str


@dataclass
class Shard:
    responses: list[Response] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # rows, by reason


def read_shard(file: Input, fields: Fields) -> Shard:
    shard = Shard()
    first_row: dict[str, Any] | None = None
    present = set()
    named = [name for name in (fields.text, fields.id, fields.topic) if name]
    for position, row in enumerate(_rows(file)):
        if not isinstance(row, dict):
            shard.skipped["not an object"] += 1
            continue
        first_row = row if first_row is None else first_row
        present |= {name for name in named if _lookup(row, name) is not None}
        value = _lookup(row, fields.text)
        topic = (_label(_lookup(row, fields.topic)) or NO_TOPIC) if fields.topic else None
        for text in value if isinstance(value, list) and value else [value]:
            if isinstance(text, str):
                shard.responses.append(Response(_label(_lookup(row, fields.id or "id")), position, topic, _whole(text)))
            else:
                shard.skipped[f"`{fields.text}` is {'missing or null' if text is None else 'not text'}"] += 1
    if first_row is None:
        raise BadInputError("it holds no rows")
    for name in named:
        if name not in present:
            raise BadInputError(f"no row has a value at `{name}`; {suggest(name, _paths(first_row))}")
    if not shard.responses:
        raise BadInputError(f"`{fields.text}` is never text; its fields are: {', '.join(list(_paths(first_row))[:20])}")
    return shard


def _rows(file: Input) -> Iterator[Any]:
    if file.name.lower().endswith(".json"):
        document = parse_json(file.read())
        if not isinstance(document, list):
            raise BadInputError("expected a JSON array of rows; a file with one row on each line must end in .jsonl")
        yield from document
        return
    for position, line in enumerate(file.read().splitlines(), 1):
        if line.strip():
            try:
                yield parse_json(line)
            except BadInputError as error:
                raise BadInputError(f"line {position}: {error}") from error


def _lookup(row: dict[str, Any], path: str) -> Any:
    if path in row:
        return row[path]
    value: Any = row
    for key in path.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict):
            value = value.get(key)
        else:
            return None
    return value


def _paths(value: Any, prefix: str = "", depth: int = 0) -> Iterator[str]:
    """The dotted paths that a row offers."""
    if isinstance(value, dict) and value and depth < 8:
        for key, item in value.items():
            yield from _paths(item, f"{prefix}{key}.", depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict | list) and depth < 8:
        yield from _paths(value[0], f"{prefix}0.", depth + 1)
    else:
        yield prefix.rstrip(".")


def _label(value: Any) -> str | None:
    """An id or topic as text, so that 7 and "7" are one."""
    if value is None:
        return None
    return _whole(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True))


def _whole(text: str) -> str:
    """A response that was cut inside an emoji ends in half a surrogate pair, which tokenizers refuse."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
