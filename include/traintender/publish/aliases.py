"""`aliases/<alias>.json`, the fixed address of an alias. It derives from the ledger, and is replaced in one write."""

from traintender.core.documents import encode_json, parse_json, whole_number
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.storage.store import Store
from traintender.publish.ledger import Decision, Ledger, decision_path, read_ledger

_FOLDER = "aliases"
_FORMAT_VERSION = 1
_MOST_TRIES = 10


def alias_path(alias: str) -> str:
    """The path of an alias's file in its destination."""
    return f"{_FOLDER}/{alias}.json"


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


def shows_move(destination: Store, alias: str, move: Decision) -> bool:
    """Whether an alias's file shows this move. Its writer may have known the destination by another address."""
    try:
        stored = parse_json(destination.read(alias_path(alias)))
        model_path = stored["model_path"]
    except (FileNotFoundError, BadInputError, LookupError, TypeError):
        return False
    wanted = parse_json(encode_json(alias_document(destination, move))) | {"model_path": model_path}
    return stored == wanted and str(model_path).endswith(f"/{move.file}")


def read_whole_ledger(destination: Store) -> Ledger:
    """Read the ledger, and raise if an alias shows a move that it lacks. No gap gives away a lost last file."""
    names = [name.removesuffix(".json") for name in destination.at(_FOLDER).index() if name.endswith(".json")]
    served = {alias: served_move(destination, alias) or 0 for alias in names}
    ledger = read_ledger(destination)  # last, since a move reaches the ledger first
    for alias, number in served.items():
        if number > ledger.last_move(alias):
            lost = destination.address_of(decision_path(destination, number))
            raise UnavailableError(
                f"{destination.address_of(alias_path(alias))} shows the move {number}, which the ledger lacks; "
                f"restore {lost}, or delete the alias's file to undo the move"
            )
    return ledger


def write_aliases(destination: Store) -> None:
    """Write the aliases' files until they agree with a fresh ledger, so that a slow writer undoes no later move."""
    for _ in range(_MOST_TRIES):
        moves = read_whole_ledger(destination).aliases
        wanted = {alias: encode_json(alias_document(destination, move)) for alias, move in moves.items()}
        behind = [alias for alias in moves if _content(destination, alias) != wanted[alias]]
        if not behind:
            return
        for alias in behind:
            if (served_move(destination, alias) or 0) <= moves[alias].number:
                destination.write(alias_path(alias), wanted[alias])
    raise UnavailableError(f"the aliases of {destination.address} keep being changed by another writer")


def _content(destination: Store, alias: str) -> bytes | None:
    try:
        return destination.read(alias_path(alias))
    except FileNotFoundError:
        return None
