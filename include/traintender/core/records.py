"""Reads back the two kinds of record that traintender stores: those that it can derive again, and those it cannot."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from cachetools import TTLCache
from pydantic import ValidationError

from traintender.core.documents import Record, parse_json
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.storage.store import Entry, Store

Migration = Callable[[dict[str, Any]], dict[str, Any]]


class PermanentRecord(Record):
    """A record that cannot be derived again, such as a manifest. `load_permanent` is the one way to read it.

    A subclass that changes its fields raises the default of `format_version`, and adds a migration.
    """

    migrations: ClassVar[Mapping[int, Migration]] = {}  # from each earlier format version to the next

    format_version: int = 1


class UnreadableRecordError(UnavailableError):
    """A permanent record is damaged, or a later release wrote it. Only a person can decide what becomes of it."""

    def __init__(self, address: str, cause: str, *, is_newer: bool) -> None:
        super().__init__(f"{address} {cause}")
        self.cause, self.is_newer = cause, is_newer


class _Unreadable(NamedTuple):
    """Why a stored record cannot be used."""

    cause: str
    is_newer: bool = False


R = TypeVar("R", bound=Record)
P = TypeVar("P", bound=PermanentRecord)

# A watcher lives for months, and reads each version of a record once. One that it has not used for an hour is dropped.
_recent: TTLCache[tuple[type[Record], Store, str], tuple[str, Record | _Unreadable]] = TTLCache(200_000, ttl=3600)
_recent_lock = threading.Lock()


def load_derived(kind: type[R], store: Store, entry: Entry | None) -> R | None:
    """Read a record that can be derived again, such as a receipt. One that cannot be used counts as absent."""
    loaded = _load(kind, store, entry)
    return None if isinstance(loaded, _Unreadable) else loaded


def load_permanent(kind: type[P], store: Store, entry: Entry | None) -> P | None:
    """Read a record that cannot be derived again, in today's format. None means that there is no such file."""
    loaded = _load(kind, store, entry)
    if isinstance(loaded, _Unreadable):
        assert entry is not None
        raise UnreadableRecordError(store.address_of(entry.path), loaded.cause, is_newer=loaded.is_newer)
    return loaded


def parse_derived(kind: type[R], data: bytes) -> R | None:
    """Parse a derived record that is too large or changes too often to be kept in memory. None if it cannot be used."""
    parsed = _parse(kind, data)
    return None if isinstance(parsed, _Unreadable) else parsed


def _load(kind: type[R], store: Store, entry: Entry | None) -> R | _Unreadable | None:
    if entry is None:
        return None
    key = (kind, store, entry.path)
    with _recent_lock:
        version, loaded = _recent.get(key, (None, None))
    if loaded is None or version != entry.version:
        try:
            loaded = _parse(kind, store.read(entry.path))
        except FileNotFoundError:
            return None
    with _recent_lock:
        _recent[key] = (entry.version, loaded)
    return cast("R | _Unreadable", loaded)


def _parse(kind: type[R], data: bytes) -> R | _Unreadable:
    try:
        document = parse_json(data)
        if "format_version" in kind.model_fields and isinstance(document, dict):
            stored, current = document.get("format_version"), kind.model_fields["format_version"].default
            if type(stored) is not int:
                return _Unreadable("is damaged (it has no `format_version`)")
            if stored > current:
                return _Unreadable(f"is of a later release (format {stored}, where this one reads {current})", True)
            for version in range(stored, current):
                document = getattr(kind, "migrations", {})[version](document) | {"format_version": version + 1}
        return kind.model_validate(document)
    except BadInputError as error:
        return _Unreadable(f"is damaged ({error})")
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        return _Unreadable(f"is damaged (`{where}`: {first['msg']})" if where else "is damaged (it is no JSON object)")
    except (LookupError, TypeError, ValueError):  # a migration met what no release wrote
        return _Unreadable("is damaged (it does not fit its `format_version`)")
