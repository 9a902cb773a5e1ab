"""Events as a reader sees them: which belong to a run, who may see each, and its title."""

from collections.abc import Container, Sequence
from datetime import datetime, timedelta

from traintender.alerts.health import ALERTS, FLEET
from traintender.core.changes import (
    FINDING_RESOLVED,
    FINDING_TYPES,
    RUN_STATE_CHANGED,
    describe_change,
    finding_of,
)
from traintender.core.events import UNREADABLE, Event, read_events
from traintender.core.findings import Finding
from traintender.core.storage.store import Store
from traintender.domain.finding_kinds import details_of
from traintender.overview.runs import Place

DAYS_TO_FIND_A_FINDING = (1, 7, 30)  # a link is mostly followed soon, so the search widens in turn


def is_visible(event: Event, pipelines: Container[str]) -> bool:
    """Whether someone who may read these pipelines may see an event. One of no pipeline, a silence, is the alerts'."""
    return event.type == UNREADABLE or event.pipeline == FLEET or (event.pipeline or ALERTS) in pipelines


def topic_of(event: Event) -> str:
    """What happened in a word or two, such as `resolved`, `crashed` or `silence set`."""
    if event.type == RUN_STATE_CHANGED:
        return str(event.details["state"])
    return event.type.removeprefix("finding_").replace("_", " ")


def title_of(event: Event) -> str:
    """What became of a finding, such as `Stalled, resolved after 2 h`. Other events have only their message."""
    if event.type not in FINDING_TYPES:
        return ""
    return f"{details_of(finding_of(event).kind).title}, {describe_change(event)}"


def events_of(output: Store, places: Sequence[Place]) -> list[Event]:
    """The events of a run's places, oldest first, with those that stand for files that cannot be read."""
    sources = {"", *(place.source for place in places)}

    def is_own(event: Event) -> bool:
        """Runs of other sources may have the same name. The silence of a run names no pipeline."""
        return Place(event.pipeline, event.source, event.run) in places if event.pipeline else event.source in sources

    titles = dict.fromkeys(place.title for place in places if place.title)
    events = (event for title in titles for event in read_events(output, run=title))
    return sorted(filter(is_own, events), key=lambda event: event.at)


def last_event_of(output: Store, finding_id: str, now: datetime) -> Event | None:
    """The latest event about a finding, if it is recent."""
    for days in DAYS_TO_FIND_A_FINDING:
        for event in reversed(read_events(output, now - timedelta(days=days))):
            if event.type in FINDING_TYPES and event.details["id"] == finding_id:
                return event
    return None


def resolved_findings(events: list[Event]) -> list[Finding]:
    """The findings that these events say have resolved, each time that they did."""
    return [finding_of(event) for event in events if event.type == FINDING_RESOLVED]
