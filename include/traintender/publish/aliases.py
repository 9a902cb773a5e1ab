"""`aliases/<alias>.json`, the fixed address of an alias. It derives from the ledger, and is replaced in one write."""

from traintender.core.documents import encode_json, parse_json, whole_number
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.storage.store import Store
from traintender.publish.ledger import LEDGER, Decision, read_ledger

_FORMAT_VERSION = 1
_MOST_TRIES = 10


def alias_path(alias: str) -> str:
    return f"aliases/{alias}.json"


def alias_document(destination: Store, move: Decision) -> dict[str, object]:
    """What an alias's file holds: its version's entry of the index, and the move that put it there."""
    return {
        "format_version": _FORMAT_VERSION,
        **move.version.model_dump(mode="json"),
        "model_path": destination.address_of(move.file),
        "manifest": move.manifest,
        "alias": move.alias,
        "move": move.number,
        "moved_by": move.by,
        "moved_at": move.at,
        "moved_because": move.reason,
    }


def served_move(destination: Store, alias: str) -> int | None:
    """The number of the move that an alias's file shows. None if the file is gone or damaged."""
    try:
        return whole_number(parse_json(destination.read(alias_path(alias)))["move"])
    except (FileNotFoundError, BadInputError, LookupError, TypeError):
        return None


def is_served(destination: Store, alias: str, move: Decision) -> bool:
    """Whether an alias's file is exactly what this move makes it."""
    try:
        return destination.read(alias_path(alias)) == encode_json(alias_document(destination, move))
    except FileNotFoundError:
        return False


def write_aliases(destination: Store) -> None:
    """Write the aliases' files until they agree with a fresh ledger, so that a slow writer undoes no later move."""
    for _ in range(_MOST_TRIES):
        ledger = read_ledger(destination)
        behind = {alias: move for alias, move in ledger.aliases.items() if not is_served(destination, alias, move)}
        if not behind:
            return
        for alias, move in behind.items():
            served = served_move(destination, alias) or 0
            if served <= move.number:
                destination.write(alias_path(alias), encode_json(alias_document(destination, move)))
            elif served > read_ledger(destination).last_move(alias):
                raise UnavailableError(
                    f"{destination.address_of(alias_path(alias))} shows the move {served}, which "
                    f"{destination.address_of(LEDGER)} lacks; restore that file, or delete the alias's to undo the move"
                )
    raise UnavailableError(f"the aliases of {destination.address} keep being changed by another writer")
