"""The events of publications and decisions. They derive from the destination, so a move needs no fleet file."""

from traintender.core.events import Event, record_event
from traintender.core.jobs import Source
from traintender.domain.training_settings import TrainingSettings
from traintender.publish.ledger import Action, Decision
from traintender.publish.promotion import destination_of
from traintender.publish.registry import StoredVersion

_TYPES: dict[Action, str] = {
    "promote": "model_promoted",
    "rollback": "model_rolled_back",
    "reject": "model_rejected",
    "withdraw": "model_withdrawn",
}


def record_publication(source: Source[TrainingSettings], version: StoredVersion) -> None:
    """Add a version's publication to the history, unless it is there."""
    entry = version.entry
    event = Event(
        at=entry.published_at,
        type="model_published",
        pipeline="publish",
        source=source.name,
        run=entry.config,
        message=f"published {entry.model_path}",
        details={"sha256": entry.sha256, "model_path": entry.model_path, "step": entry.step},
    )
    record_event(source.output, event, f"published/{entry.model_path}")


def record_decision(source: Source[TrainingSettings], decision: Decision) -> None:
    """Add a decision to the history, unless it is there."""
    destination = destination_of(source).address
    event = Event(
        at=decision.at,
        type=_TYPES[decision.action],
        pipeline="publish",
        source=source.name,
        run=decision.version.config,
        message=decision.summary,
        details={"destination": destination, "sha256": decision.sha256}
        | decision.model_dump(include={"alias", "by", "reason"}),
    )
    record_event(source.output, event, f"decided/{destination}/{decision.number}/{decision.at.isoformat()}")
