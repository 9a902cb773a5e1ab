"""`traintender models`: the versions and aliases of a destination, and the decisions about them."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from traintender.cli.one_off import here
from traintender.cli.options import JsonOption
from traintender.cli.terminal import console
from traintender.core.documents import encode_json
from traintender.core.errors import BadInputError
from traintender.core.names import printable
from traintender.core.review import review
from traintender.core.storage.store import Store
from traintender.fleet import load_fleet
from traintender.publish import moves
from traintender.publish.aliases import alias_document, alias_path
from traintender.publish.ledger import Decision
from traintender.publish.registry import Registry, read_registry

models = typer.Typer(
    name="models",
    help="List, promote, roll back and withdraw published models.",
    no_args_is_help=True,
    add_completion=False,
)

Destination = Annotated[str, typer.Argument(metavar="DEST", help="A `publish_to`: a folder or an s3:// address.")]
Version = Annotated[str, typer.Argument(metavar="VERSION", help="The start of a version's SHA-256.")]
Alias = Annotated[str, typer.Option(help="Such as production.")]
Reason = Annotated[str, typer.Option(help="Why. It is recorded with your name and the time.")]
Fleet = Annotated[
    Path | None, typer.Option(help="A fleet file, whose status and history then show the change at once.")
]

_MOST_METRICS = 4
_MOST_DECISIONS = 10


@models.command("list")
def list_models(destination: Destination, as_json: JsonOption = False) -> None:
    """List a destination's versions, its aliases and the latest decisions."""
    registry = read_registry(here().store(destination))
    if not registry.versions and not registry.ledger.decisions:
        raise BadInputError(f"found no manifest in {registry.destination.address}")
    if as_json:
        typer.echo(encode_json(_document(registry)), nl=False)
    else:
        for line in _lines(registry):
            console().print(printable(line.rstrip()))


@models.command()
def promote(destination: Destination, version: Version, alias: Alias, reason: Reason, fleet: Fleet = None) -> None:
    """Point an alias at a version, after checking every byte of its weights."""
    with _deciding(destination, fleet) as store:
        _tell(moves.promote(store, version, alias, _author(reason)), store, f"{alias} points at it already.")


@models.command()
def rollback(destination: Destination, alias: Alias, reason: Reason, fleet: Fleet = None) -> None:
    """Point an alias at the version that it held before. Each further call goes one further back."""
    with _deciding(destination, fleet) as store:
        _tell(moves.roll_back(store, alias, _author(reason)), store)


@models.command()
def reject(destination: Destination, version: Version, alias: Alias, reason: Reason, fleet: Fleet = None) -> None:
    """Turn down a version that waits for approval, so that it is not proposed again."""
    with _deciding(destination, fleet) as store:
        _tell(moves.reject(store, version, alias, _author(reason)), store)


@models.command()
def withdraw(destination: Destination, version: Version, reason: Reason, fleet: Fleet = None) -> None:
    """Take a version out of the index for good. Its files stay, and are never restored or published again."""
    with _deciding(destination, fleet) as store:
        _tell(moves.withdraw(store, version, _author(reason)), store, "It is withdrawn already.")
        registry = read_registry(store)
        digest = registry.find(version).tensor_digest
        for twin in (one for one in registry.offered if one.manifest.tensor_digest == digest):
            console().print(
                printable(f"{twin.entry.label} has the same weights, and is listed until it is withdrawn too.")
            )


@contextmanager
def _deciding(destination: str, fleet_file: Path | None) -> Iterator[Store]:
    """Lend the destination, and then review the fleet if one is given. A wrong fleet file stops the decision."""
    fleet = load_fleet(fleet_file) if fleet_file else None
    yield here().store(destination)
    if fleet:
        review(fleet.section("publish"))


def _author(reason: str) -> moves.Author:
    try:
        return moves.Author(getpass.getuser(), reason)
    except (KeyError, OSError):  # a container's user may have no name
        return moves.Author(f"uid {os.getuid()}", reason)


def _tell(decision: Decision | None, destination: Store, otherwise: str = "") -> None:
    console().print(printable(decision.summary if decision else otherwise))
    if decision and decision.alias and decision.is_move:
        console().print(printable(f"Address: {destination.address_of(alias_path(decision.alias))}"))


def _document(registry: Registry) -> dict[str, object]:
    ledger = registry.ledger
    return {
        "versions": [
            one.entry.model_dump(mode="json")
            | {"manifest": one.path, "state": registry.state_of(one), "aliases": ledger.aliases_of(one.sha256)}
            for one in registry.versions
        ],
        "aliases": {alias: alias_document(registry.destination, move) for alias, move in ledger.aliases.items()},
        "decisions": [
            one.model_dump(mode="json", include={"number", "action", "alias", "at", "by", "reason"})
            | {"sha256": one.sha256, "run": one.version.config}
            for one in ledger.decisions
        ],
    }


def _lines(registry: Registry) -> Iterator[str]:
    rows = [("Version", "Published (UTC)", "State", "Run", "Results")]
    for one in registry.versions:
        state, aliases = registry.state_of(one), registry.ledger.aliases_of(one.sha256)
        results = [f"{name} {value:.4g}" for name, value in one.entry.results.items() if value is not None]
        rows.append(
            (
                one.sha256[:8],
                f"{one.entry.published_at:%Y-%m-%d %H:%M}",
                ", ".join(aliases if aliases and state == "published" else [*aliases, state]),
                printable(one.entry.config),
                ", ".join(results[:_MOST_METRICS] + ["..."] * (len(results) > _MOST_METRICS)),
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows)
    if registry.ledger.aliases:
        yield from ("", "Aliases")
    for alias, move in sorted(registry.ledger.aliases.items()):
        yield f"{alias}  {move.sha256[:8]}  {registry.destination.address_of(alias_path(alias))}"
    if registry.ledger.decisions:
        yield from ("", "Latest decisions")
    for decision in reversed(registry.ledger.decisions[-_MOST_DECISIONS:]):
        yield f"{decision.at:%Y-%m-%d %H:%M}  {decision.summary}"
