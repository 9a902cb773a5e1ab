"""Turns what is seen now into events: findings that open, change severity or resolve, and runs that change state.

Each observer, such as a pipeline's review, records its changes under numbered keys, and only one writer can have a
number. What the events add up to is kept in `<output>/history/known/`, only so that they need not all be read again.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pydantic import AwareDatetime, Field, JsonValue

from traintender.core.documents import CompactRecord, digest
from traintender.core.events import EVENTS, Event, EventFile, is_recorded, record_events, recorded_under
from traintender.core.findings import RANK, Finding
from traintender.core.names import length_of_time
from traintender.core.records import load_derived
from traintender.core.storage.store import Store

FINDING_OPENED = "finding_opened"
FINDING_WORSENED = "finding_worsened"
FINDING_EASED = "finding_eased"
FINDING_RESOLVED = "finding_resolved"
FINDING_TYPES = (FINDING_OPENED, FINDING_WORSENED, FINDING_EASED, FINDING_RESOLVED)
RUN_STATE_CHANGED = "run_state_changed"

_LONGEST_OVERLAP = timedelta(hours=1)  # of two passes; a record that is further ahead comes from a wrong clock


@dataclass(frozen=True)
class RunState:
    """The state that a run is in, as its pipeline words it."""

    source: str
    run: str | None
    state: str
    message: str
    details: Mapping[str, JsonValue] = field(default_factory=dict)


class _Known(CompactRecord):
    """What an observer's events add up to."""

    format_version: int = 1
    number: int = 0  # of the last key
    at: AwareDatetime | None = None
    findings: dict[str, Finding] = Field(default_factory=dict)  # those that are open, by id
    states: dict[str, str] = Field(default_factory=dict)  # by `_run_key`

    def followed_by(self, file: EventFile | None) -> "_Known":
        findings, states = dict(self.findings), dict(self.states)
        for event in file.events if file else ():
            if event.type == RUN_STATE_CHANGED:
                states[_run_key(event.source, event.run)] = str(event.details["state"])
            elif event.type == FINDING_RESOLVED:
                findings.pop(finding_of(event).id, None)
            else:
                finding = finding_of(event)
                findings[finding.id] = finding
        at = file.recorded_at if file else self.at
        return _Known(number=self.number + 1, at=at, findings=findings, states=states)


def record_changes(
    output: Store,
    observer: str,
    now: datetime,
    findings: Iterable[Finding],
    states: Iterable[RunState] = (),
    *,
    is_undecided: Callable[[Finding], bool] = lambda _: False,
) -> None:
    """Record how the open findings and the runs' states differ from what this observer's events say so far.

    `is_undecided` names the findings that could not be checked this time, and so are not resolved by being absent.
    """
    path, current, states = f"{EVENTS}/known/{observer}.json", {one.id: one for one in findings}, list(states)
    stored = known = load_derived(_Known, output, output.stat(path)) or _Known()
    while True:
        key = f"changes/{observer}/{known.number + 1}"
        if is_recorded(output, key):  # by a writer that was killed, or is ahead of this one
            known = known.followed_by(recorded_under(output, key))
            continue
        if known.at and now < known.at <= now + _LONGEST_OVERLAP:  # that writer also saw a later moment
            break
        events = [*_state_changes(observer, known, states, now), *_finding_changes(known, current, is_undecided, now)]
        if not events:
            break
        known = known.followed_by(record_events(output, events, key, now))
    if known is not stored:
        output.write(path, known.encode())


def finding_event(event_type: str, finding: Finding, at: datetime, **details: JsonValue) -> Event:
    """An event about a finding, whose details hold all that `finding_of` needs."""
    details = finding.model_dump(mode="json", include={"id", "kind", "severity", "since", "step"}) | details
    if event_type != FINDING_OPENED:
        details["open_seconds"] = max(round((at - finding.since).total_seconds()), 0)
    place = finding.model_dump(include={"pipeline", "source", "run"})
    return Event(at=at, type=event_type, message=finding.message, details=details, **place)


def finding_of(event: Event) -> Finding:
    """The finding that an event of one of the `FINDING_TYPES` is about."""
    return Finding.model_validate(event.details | event.model_dump(include={"pipeline", "source", "run", "message"}))


def describe_change(event: Event) -> str:
    """What became of the finding that an event is about, such as `resolved after 2 h 5 min`."""
    verb, seconds = event.type.removeprefix("finding_"), event.details.get("open_seconds")
    if event.type in (FINDING_WORSENED, FINDING_EASED):
        verb += f" from {event.details['previous']} to {event.details['severity']}"
    return f"{verb} after {length_of_time(seconds)}" if isinstance(seconds, int) else verb


def _run_key(source: str, run: str | None) -> str:
    return digest([source, run])


def _state_changes(pipeline: str, known: _Known, states: Iterable[RunState], now: datetime) -> Iterator[Event]:
    for one in states:
        if (previous := known.states.get(_run_key(one.source, one.run))) != one.state:
            yield Event(
                at=now,
                type=RUN_STATE_CHANGED,
                pipeline=pipeline,
                source=one.source,
                run=one.run,
                message=f"{one.message} ({f'was {previous}' if previous else 'first seen'})",
                details={"state": one.state, "previous": previous, **one.details},
            )


def _finding_changes(
    known: _Known, current: Mapping[str, Finding], is_undecided: Callable[[Finding], bool], now: datetime
) -> Iterator[Event]:
    for earlier in known.findings.values():
        if earlier.id not in current and not is_undecided(earlier):
            yield finding_event(FINDING_RESOLVED, earlier, now)
    for finding in current.values():
        if (before := known.findings.get(finding.id)) is None:
            # One that comes back with its old date, as when its source does, must not open before it resolved.
            since = now if known.at and finding.since <= known.at else min(finding.since, now)
            yield finding_event(FINDING_OPENED, finding.model_copy(update={"since": since}), since)
        elif finding.severity != before.severity:
            change = FINDING_WORSENED if RANK[finding.severity] < RANK[before.severity] else FINDING_EASED
            finding_now = finding.model_copy(update={"since": before.since})
            yield finding_event(change, finding_now, now, previous=before.severity)
