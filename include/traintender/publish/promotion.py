"""What a source's `promote` setting asks for: the new versions that beat its alias's holder."""

from traintender.core.documents import Record, digest
from traintender.core.errors import BadInputError
from traintender.core.jobs import Source
from traintender.core.patterns import split_fixed
from traintender.core.storage.store import Store
from traintender.domain.reports.publish import ModelVersion
from traintender.domain.training_settings import TrainingSettings
from traintender.publish import moves
from traintender.publish.catalogue import Manifest
from traintender.publish.ledger import Decision, short_id
from traintender.publish.registry import Registry, read_registry

_AUTOMATIC = "traintender"  # the author of a promotion that needs no approval
_MOST_APPROVALS = 10  # open for one source at a time, so that a full destination floods nobody


class Proposal(Record):
    """A version that should take an alias, as long as that alias has not moved since."""

    source: str
    destination: str  # its address
    alias: str
    metric: str
    version: ModelVersion
    holder: ModelVersion | None
    after: int  # the alias's last move, or 0

    @property
    def id(self) -> str:
        return digest([self.destination, self.alias, self.version.sha256, self.after])

    @property
    def is_comparable(self) -> bool:
        return self.holder is None or self.holder.results.get(self.metric) is not None

    @property
    def grounds(self) -> str:
        """Why the version is proposed."""
        own = f"{self.metric} is {self.version.results[self.metric]:.6g}"
        if self.holder is None:
            return f"{own}, and {self.alias} has no version yet"
        if not self.is_comparable:
            return f"{own}, and {self.holder.label} has no such metric"
        return f"{own}, against {self.holder.results[self.metric]:.6g} of {self.holder.label}"


def destination_of(source: Source[TrainingSettings]) -> Store:
    """A source's `publish_to`."""
    return source.locations.store(str(source.settings.publish_to))


def sharing_destination(source: Source[TrainingSettings]) -> dict[str, TrainingSettings]:
    """The sources that publish where this one does, itself included, in the order of the fleet file."""
    own = destination_of(source)
    return {name: one for name, one in source.section.items() if source.locations.store(str(one.publish_to)) == own}


def owner_of(manifest: Manifest, source: Source[TrainingSettings], sharing: dict[str, TrainingSettings]) -> str | None:
    """The source that a version is of: the one that its manifest names, or else the one that held its checkpoint."""
    if manifest.source in sharing:
        return manifest.source
    roots = {name: source.locations.store(split_fixed(one.path)[0]).address_of("") for name, one in sharing.items()}
    holding = [name for name, root in roots.items() if manifest.checkpoint.startswith(root)]
    return max(holding, key=lambda name: len(roots[name]), default=None)


def proposals(source: Source[TrainingSettings], registry: Registry) -> list[Proposal]:
    """A source's new versions that beat its alias's holder, or that the holder cannot be compared with. Best first."""
    rule, ranking = source.settings.promote, source.settings.ranking
    if rule is None or ranking is None:
        return []
    move, settled = registry.ledger.aliases.get(rule.alias), registry.ledger.settled_for(rule.alias)
    bar = move.version.results.get(ranking.metric) if move else None
    sharing = sharing_destination(source)
    scored: dict[str, tuple[float, ModelVersion]] = {}
    for one in reversed(registry.offered):  # of equals, the oldest comes first
        value = one.entry.results.get(ranking.metric)
        is_usable = one.looks_whole and one.manifest.tensor_digest not in registry.ledger.withdrawn_weights
        if value is None or short_id(one.sha256) in settled or not is_usable:
            continue
        if (bar is None or ranking.beats(value, bar)) and owner_of(one.manifest, source, sharing) == source.name:
            scored.setdefault(one.sha256, (value if ranking.best == "min" else -value, one.entry))
    return [
        Proposal(
            source=source.name,
            destination=registry.destination.address,
            alias=rule.alias,
            metric=ranking.metric,
            version=entry,
            holder=move.version if move else None,
            after=move.number if move else 0,
        )
        for _, entry in sorted(scored.values(), key=lambda pair: pair[0])
    ]


def awaiting_approval(source: Source[TrainingSettings], registry: Registry) -> list[Proposal]:
    """The proposals that a person is asked about: with `approval`, or where the holder lacks the metric."""
    rule = source.settings.promote
    waiting = [one for one in proposals(source, registry) if rule and (rule.approval or not one.is_comparable)]
    return waiting[:_MOST_APPROVALS]


def promote_unasked(source: Source[TrainingSettings]) -> Decision | None:
    """Promote the best new version that needs no approval. One with damaged weights gives way to the next.

    Raises BadInputError if all that there are have damaged weights.
    """
    if source.settings.promote is None or source.settings.promote.approval:
        return None
    destination, refusals = destination_of(source), []
    for proposal in (one for one in proposals(source, read_registry(destination)) if one.is_comparable):
        author = moves.Author(_AUTOMATIC, proposal.grounds, is_by_hand=False)
        try:
            return moves.promote(destination, proposal.version.sha256, proposal.alias, author, proposal.after)
        except moves.OvertakenError:
            return promote_unasked(source)  # the ledger has grown, so this comes to an end
        except BadInputError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
    return None


def still_stands(source: Source[TrainingSettings], proposal: Proposal) -> bool:
    """Whether a proposal would be made again now: no decision and no change of the fleet file has overtaken it."""
    return proposal.id in {one.id for one in proposals(source, read_registry(destination_of(source)))}
