"""The ledger of a destination: every promotion, rollback, rejection and withdrawal, in the order in which they won.

Each decision is a file with the next number, which only one writer can create. The files of aliases, and what
`models.json` leaves out, derive from the ledger.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import AwareDatetime

from traintender.core.documents import Record
from traintender.core.errors import UnavailableError
from traintender.core.numbered_files import NumberedFiles
from traintender.core.records import PermanentRecord, load_permanent
from traintender.core.storage.store import Store
from traintender.domain.reports.publish import ModelVersion

LEDGER = "registry"  # its folder in the destination

Action = Literal["promote", "rollback", "reject", "withdraw"]


class Subject(Record):
    """The version that a decision is about. It names that version also after its manifest is gone."""

    version: ModelVersion
    manifest: str  # this and the next are paths in the destination
    file: str
    tensor_digest: str

    @property
    def sha256(self) -> str:
        return self.version.sha256


class Decision(Subject, PermanentRecord):
    """One decision, with who made it, when and why. A rollback is about the version that the alias returns to."""

    number: int  # from 1 on, without gaps
    action: Action
    alias: str | None  # None for a withdrawal, which holds for all
    at: AwareDatetime
    by: str
    reason: str
    passed_over: tuple[str, ...] = ()  # the `short_id` of each version that a person could have chosen instead

    @property
    def is_move(self) -> bool:
        return self.action in ("promote", "rollback")

    @property
    def summary(self) -> str:
        """The decision in a sentence, without its time."""
        what = {
            "promote": f"promoted {self.version.label} to {self.alias}",
            "rollback": f"rolled {self.alias} back to {self.version.label}",
            "reject": f"rejected {self.version.label} for {self.alias}",
            "withdraw": f"withdrew {self.version.label}",
        }
        return f"{self.by} {what[self.action]}: {self.reason}"


def short_id(sha256: str) -> str:
    return sha256[:16]


class WithdrawnError(Exception):
    """The weights at hand were withdrawn, and so are neither restored nor published again."""


@dataclass(frozen=True)
class Ledger:
    """A destination's decisions as they were read at one moment, oldest first."""

    decisions: Sequence[Decision]

    @cached_property
    def aliases(self) -> dict[str, Decision]:
        """Each alias's latest move, by its name."""
        return {one.alias: one for one in self.decisions if one.alias and one.is_move}

    @cached_property
    def withdrawals(self) -> dict[str, Decision]:
        """Each withdrawal, by its version's SHA-256."""
        return {one.sha256: one for one in self.decisions if one.action == "withdraw"}

    @cached_property
    def withdrawn_weights(self) -> dict[str, Decision]:
        """Each withdrawal, by the digest of its tensors, which another run's version may share."""
        return {one.tensor_digest: one for one in self.withdrawals.values()}

    def last_move(self, alias: str) -> int:
        """The number of an alias's latest move, or 0 if it has none."""
        return self.aliases[alias].number if alias in self.aliases else 0

    def aliases_of(self, sha256: str) -> list[str]:
        """The aliases that point at a version."""
        return sorted(alias for alias, move in self.aliases.items() if move.sha256 == sha256)

    def way_back(self, alias: str) -> Decision | None:
        """The promotion that a rollback would return to. Those that were rolled back or withdrawn are skipped."""
        standing: list[Decision] = []
        for one in self.decisions:
            if (one.action, one.alias) == ("promote", alias):
                standing.append(one)
            elif (one.action, one.alias) == ("rollback", alias) and standing:
                left = standing[-1].sha256
                while standing and standing[-1].sha256 != one.sha256:
                    standing.pop()
                standing = [earlier for earlier in standing if earlier.sha256 != left]
        others = [one for one in reversed(standing) if one.sha256 != standing[-1].sha256]
        return next((one for one in others if one.tensor_digest not in self.withdrawn_weights), None)

    def settled_for(self, alias: str) -> set[str]:
        """The `short_id` of each version that is no longer new to an alias: it held it, was rejected or passed over."""
        own = [one for one in self.decisions if one.alias in (alias, None)]
        return {name for one in own for name in (short_id(one.sha256), *one.passed_over)}


def ledger_length(destination: Store) -> int:
    """The number of the latest decision, from a listing alone."""
    folder = destination.at(LEDGER)
    return max(NumberedFiles(folder).among(folder.index()), default=0)


def read_ledger(destination: Store) -> Ledger:
    """Read every decision. One that is damaged or gone raises, since it may be a withdrawal or an alias's last move."""
    folder, decisions = destination.at(LEDGER), []
    files = NumberedFiles(folder)
    listed = files.among(folder.index())
    for number in range(1, max(listed, default=0) + 1):
        name = files.path(number)
        # A listing may skip a file that appears while it runs, and yet show the next.
        decision = load_permanent(Decision, folder, listed.get(number) or folder.stat(name))
        if decision is None or decision.number != number:
            raise UnavailableError(f"{folder.address_of(name)} is gone or holds another decision; restore it")
        decisions.append(decision)
    return Ledger(decisions)


def require_not_withdrawn(destination: Store, tensor_digest: str) -> None:
    """Refuse withdrawn weights, under any run's name."""
    if withdrawal := read_ledger(destination).withdrawn_weights.get(tensor_digest):
        raise WithdrawnError(withdrawal.summary)


def append(destination: Store, decision: Decision) -> bool:
    """Record a decision under its number. Returns False if another writer has taken that number."""
    return NumberedFiles(destination.at(LEDGER)).create(decision.number, decision.encode()) is not None


def decision_path(destination: Store, number: int) -> str:
    """The path of a decision's file in its destination."""
    return NumberedFiles(destination, LEDGER).path(number)
