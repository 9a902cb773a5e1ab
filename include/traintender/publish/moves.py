"""Promotes, rolls back, rejects and withdraws. A decision holds once it is in the ledger, and all else follows."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from traintender.core.errors import BadInputError, UnavailableError, UsageError
from traintender.core.storage.store import Store
from traintender.domain.training_settings import alias_name
from traintender.publish.aliases import read_whole_ledger, served_move, write_aliases
from traintender.publish.catalogue import INDEX, rebuild_index
from traintender.publish.ledger import Action, Decision, Ledger, Subject, append, short_id
from traintender.publish.registry import Registry, read_registry
from traintender.publish.verify import faults_of_weights

_MOST_TRIES = 20


class OvertakenError(BadInputError):
    """Another decision came between the look at an alias and its move."""


@dataclass(frozen=True)
class Author:
    """Who decides, and why."""

    name: str
    reason: str
    is_by_hand: bool = True  # a person chose among all versions, so `promote` must not overrule that with one of them

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise UsageError("the reason must not be empty")


def promote(destination: Store, version: str, alias: str, author: Author, after: int | None = None) -> Decision | None:
    """Point an alias at a version, whose every byte is checked first. Returns None if it points there already.

    `after` is the alias's last move as the author saw it. By default, it is the last when this call begins.
    """
    _require_valid(alias)
    registry = read_registry(destination)
    chosen, seen = registry.find(version), registry.ledger.last_move(alias) if after is None else after

    def check(ledger: Ledger) -> None:
        _require_unmoved(ledger, alias, seen)
        _require_offered(ledger, chosen)
        if not author.is_by_hand:
            _require_not_rejected(ledger, chosen, alias)

    check(registry.ledger)
    _require_sound(registry, chosen, "restore it, or choose another version")
    if alias in registry.ledger.aliases_of(chosen.sha256):
        write_aliases(destination)
        return None
    return _decide(registry, "promote", alias, chosen, author, check)


def roll_back(destination: Store, alias: str, author: Author, after: int | None = None) -> Decision:
    """Point an alias at the version that it held before. Each further call goes one further back."""
    _require_valid(alias)
    registry = read_registry(destination)
    if (last := registry.ledger.aliases.get(alias)) is None:
        known = ", ".join(sorted(registry.ledger.aliases)) or "none"
        raise BadInputError(f"{destination.address} has no alias `{alias}`; it has: {known}")
    if last.action == "rollback" and served_move(destination, alias) not in (None, last.number):
        # Whoever still sees the old version asks for the rollback that is under way, and not for a second one.
        write_aliases(destination)
        if (last.by, last.reason) == (author.name, author.reason):
            return last
        raise _overtaken(last)
    seen = last.number if after is None else after
    _require_unmoved(registry.ledger, alias, seen)
    if (earlier := registry.ledger.way_back(alias)) is None:
        raise BadInputError(f"`{alias}` has no earlier version to return to; promote another version instead")
    chosen = registry.find(earlier.sha256)

    def check(ledger: Ledger) -> None:
        _require_unmoved(ledger, alias, seen)
        _require_offered(ledger, chosen)

    _require_sound(registry, chosen, "restore it, or withdraw it so that a rollback skips it")
    return _decide(registry, "rollback", alias, chosen, author, check)


def reject(destination: Store, version: str, alias: str, author: Author) -> Decision:
    """Keep `promote` from proposing a version for an alias. A person may still promote it."""
    _require_valid(alias)
    registry = read_registry(destination)
    chosen = registry.find(version)

    def check(ledger: Ledger) -> None:
        if alias in ledger.aliases_of(chosen.sha256):
            raise OvertakenError(f"`{alias}` already points at {chosen.version.label}; roll it back instead")

    return _decide(registry, "reject", alias, chosen, author, check)


def withdraw(destination: Store, version: str, author: Author) -> Decision | None:
    """Take a version out of the index for good, and delete nothing. Returns None if it is withdrawn already."""
    registry = read_registry(destination)
    chosen, decision = registry.find(version), None

    def check(ledger: Ledger) -> None:
        if withdrawal := ledger.withdrawals.get(chosen.sha256):
            raise OvertakenError(f"another withdrawal was first. {withdrawal.summary}")
        if aliases := ledger.aliases_of(chosen.sha256):
            raise BadInputError(
                f"`{aliases[0]}` points at {chosen.version.label}; roll it back or promote another version first"
            )

    if chosen.sha256 not in registry.ledger.withdrawals:
        write_aliases(destination)  # an interrupted move may have left an alias's file at this version
        decision = _decide(registry, "withdraw", None, chosen, author, check)
    if destination.stat(INDEX):
        rebuild_index(destination)
    return decision


def _decide(
    registry: Registry,
    action: Action,
    alias: str | None,
    subject: Subject,
    author: Author,
    check: Callable[[Ledger], None],
) -> Decision:
    """Append a decision to a ledger that passes `check`. One about something else that comes between does no harm."""
    destination, passes_over = registry.destination, author.is_by_hand and action in ("promote", "rollback")
    for _ in range(_MOST_TRIES):
        ledger = read_whole_ledger(destination)
        check(ledger)
        others = {short_id(one.sha256) for one in registry.offered if one.sha256 != subject.sha256}
        decision = Decision(
            number=len(ledger.decisions) + 1,
            action=action,
            alias=alias,
            at=datetime.now(UTC),
            by=author.name,
            reason=author.reason,
            version=subject.version,
            manifest=subject.manifest,
            file=subject.file,
            tensor_digest=subject.tensor_digest,
            passed_over=tuple(sorted(others - ledger.settled_for(alias))) if alias and passes_over else (),
        )
        if append(destination, decision):
            _serve(destination, decision)
            return decision
    raise UnavailableError(f"the registry of {destination.address} keeps being changed by other writers; try again")


def _serve(destination: Store, decision: Decision) -> None:
    try:
        write_aliases(destination)
    except OSError as error:
        raise UnavailableError(
            f"the decision is recorded ({decision.summary}), but the aliases' files are behind it until the next "
            f"review of `publish`: {error}"
        ) from error


def _require_valid(alias: str) -> None:
    try:
        alias_name(alias)
    except ValueError as error:
        raise UsageError(f"`{alias}`: {error}") from None


def _require_unmoved(ledger: Ledger, alias: str, seen: int) -> None:
    if ledger.last_move(alias) != seen:
        raise _overtaken(ledger.aliases[alias]) if alias in ledger.aliases else OvertakenError(f"`{alias}` is gone")


def _overtaken(move: Decision) -> OvertakenError:
    return OvertakenError(f"another move was first, so this one was not made. {move.summary}")


def _require_offered(ledger: Ledger, subject: Subject) -> None:
    if withdrawal := ledger.withdrawn_weights.get(subject.tensor_digest) or ledger.withdrawals.get(subject.sha256):
        raise OvertakenError(f"the weights of {subject.version.label} are withdrawn for good. {withdrawal.summary}")


def _require_not_rejected(ledger: Ledger, subject: Subject, alias: str) -> None:
    for one in ledger.decisions:
        if (one.action, one.alias, one.sha256) == ("reject", alias, subject.sha256):
            raise OvertakenError(f"a rejection was first, so this move was not made. {one.summary}")


def _require_sound(registry: Registry, subject: Subject, remedy: str) -> None:
    manifest = next((one.manifest for one in registry.versions if one.path == subject.manifest), None)
    if manifest is None:
        faults = [f"{subject.manifest} is gone or unreadable"]
    else:
        faults = faults_of_weights(registry.destination, manifest, registry.listing)
    if faults:
        raise BadInputError(f"no alias may point at {subject.version.label}, since {faults[0]}; {remedy}")
