"""The Models page: each destination's aliases, versions and decisions, above the runs that publish there.

The destinations are read anew for each request, so a move shows at once, and so does a model whose training is gone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from traintender.core.errors import UsageError
from traintender.core.storage.store import Store
from traintender.domain.training_settings import TrainingSettings
from traintender.fleet import Fleet
from traintender.publish import moves
from traintender.publish.aliases import alias_path
from traintender.publish.ledger import Ledger, read_ledger
from traintender.publish.promotion import Proposal, awaiting_approval
from traintender.publish.registry import Registry, StoredVersion, read_registry
from traintender_airflow.dashboard.changes import Change
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.pipeline_page import pipeline_page

_MOST_VERSIONS = 12  # of one destination, besides those that an alias holds or that wait
_MOST_METRICS = 3


@dataclass
class _Destination:
    """One `publish_to` as the page shows it."""

    source: str  # one that publishes there. A form names it in place of an address, so it can reach no other place
    address: str
    problem: str | None = None
    registry: Registry | None = None
    shown: list[StoredVersion] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    waiting: dict[str, Proposal] = field(default_factory=dict)  # by SHA-256
    usual_alias: str = "production"


def models_page(context: PageContext, wanted: Sequence[str], query: Mapping[str, str]) -> str:
    """Render the page. `wanted` are the folders of the jobs to open below the destinations."""
    fleet_status = context.fleet_status
    present = {job.folder for job in fleet_status.jobs("publish")}
    gone = {line.job.folder: line.facts.sha256 for line in fleet_status.models if line.job.folder not in present}
    chosen = {gone[folder] for folder in wanted if folder in gone}
    destinations = _destinations(context.fleet, query, chosen) if context.fleet else []
    wanted = [folder for folder in wanted if folder not in gone]
    more = {"destinations": destinations, "alias_path": alias_path, "may_move": "promotions" in context.rights.trigger}
    return pipeline_page(context, "publish", wanted, query, "models.html", **more)


def _destinations(fleet: Fleet, query: Mapping[str, str], chosen: set[str | None]) -> list[_Destination]:
    sharing: dict[Store, dict[str, TrainingSettings]] = {}
    for name, settings in fleet.file.publish.items():
        sharing.setdefault(fleet.locations.store(str(settings.publish_to)), {})[name] = settings
    destinations = []
    for store, sources in sharing.items():
        destinations.append(destination := _Destination(next(iter(sources)), store.address))
        try:
            registry = destination.registry = read_registry(store)
        except OSError as error:
            destination.problem = str(error)
            continue
        for name in sources:
            proposals = awaiting_approval(fleet.section("publish").source(name), registry)
            destination.waiting |= {one.version.sha256: one for one in proposals}
        first = {*chosen, *destination.waiting, *(move.sha256 for move in registry.ledger.aliases.values())}
        destination.shown = _shown(registry, query, first)
        ranked = [metric for settings in sources.values() for metric in settings.best_by]
        others = [metric for one in destination.shown for metric in one.entry.results if metric != "memory"]
        destination.metrics = list(dict.fromkeys([*ranked, *others]))[:_MOST_METRICS]
        aliases = [*(one.promote.alias for one in sources.values() if one.promote), *registry.ledger.aliases]
        destination.usual_alias = next(iter(aliases), destination.usual_alias)
    return destinations


def _shown(registry: Registry, query: Mapping[str, str], always: set[str | None]) -> list[StoredVersion]:
    """The newest versions, or all that fit the search."""
    if words := query.get("version", "").strip().lower():
        return [one for one in registry.versions if one.sha256.startswith(words) or words in one.entry.config.lower()]
    most = len(registry.versions) if query.get("all") else _MOST_VERSIONS
    return [one for place, one in enumerate(registry.versions) if place < most or one.sha256 in always]


def decide(action: str, change: Change) -> None:
    """Make the decision that a form of the page asks for."""
    settings = change.fleet.file.publish.get(change.required("source"))
    if settings is None:
        raise UsageError("The fleet file no longer has this source publish anything.")
    destination = change.fleet.locations.store(str(settings.publish_to))
    author = moves.Author(change.user, change.required("reason"))
    if action == "withdraw":
        moves.withdraw(destination, change.required("version"), author)
        return
    alias = change.required("alias").strip()
    after = _last_move_seen(destination, alias, change.required("seen"))
    if action == "rollback":
        moves.roll_back(destination, alias, author, after)
    else:
        moves.promote(destination, change.required("version"), alias, author, after)


def _last_move_seen(destination: Store, alias: str, seen: str) -> int:
    """An alias's last move among the decisions that the page showed, so that no move is made on an outdated view."""
    if not seen.isdecimal():
        raise UsageError("The field `seen` must be a number.")
    return Ledger(read_ledger(destination).decisions[: int(seen)]).last_move(alias)
