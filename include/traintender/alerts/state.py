"""What one route has been told, and what it is to be told next. Pure: no storage, clock or network."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import AwareDatetime, Field

from traintender.core.documents import Record, digest
from traintender.core.findings import RANK, Finding, Severity, worst_first
from traintender.core.records import PermanentRecord

MOST_NAMED = 20  # findings that a digest spells out; it only counts the others
_LONGEST_BURST = 4  # in gathering times; one that never ends is cut there
_UNNAMED_WAIT = timedelta(days=1)


class Announced(Record):
    """An open finding that a route has been told of."""

    finding: Finding
    incident: str  # the same for findings that opened in one notice
    named: bool  # its digest spelt it out, and did not only count it
    is_keyed: bool = False  # the first release told only PagerDuty the incident's key


class Notice(Record):
    """The findings that opened and resolved in one burst, as they wait in a route's outbox."""

    incident: str
    opened: list[Finding]
    resolved: list[Finding]
    ends: list[str]  # incidents of which nothing is open any more
    worsened: dict[str, Severity] = Field(default_factory=dict)  # by id, what some of `opened` were announced as
    ends_unkeyed: bool = False  # nothing is open any more that was announced without a key


class News(NamedTuple):
    """What one message tells. The fields are those of a `Notice`."""

    opened: Sequence[Finding]
    resolved: Sequence[Finding]
    worsened: Mapping[str, Severity]


class SummaryMark(Record):
    """Where a route's next daily summary starts."""

    at: AwareDatetime
    reviewed_at: AwareDatetime  # the trainings' last review by then; one that was under way belongs to the next summary
    models: list[str]  # the path of each run's latest published version by then
    lost_hours: dict[str, float]  # the accelerator-hours that each training had lost by then, by its job's folder


class Failure(Record):
    """An unbroken series of failed deliveries to one route."""

    cause: str
    count: int
    since: AwareDatetime
    retry_at: AwareDatetime


class RouteState(PermanentRecord):
    """What one route has been told, and what waits to be delivered to it."""

    announced: dict[str, Announced] = Field(default_factory=dict)  # by finding; counts from entering the outbox
    noticed: dict[str, AwareDatetime] = Field(default_factory=dict)  # changes that wait for the rest of their burst
    outbox: list[Notice] = Field(default_factory=list)
    delivered_at: datetime | None = None
    failure: Failure | None = None
    summary_mark: SummaryMark | None = None

    def advanced(
        self, wanted: Iterable[Finding], resolve: Callable[[Finding], Finding | None], gather: timedelta, now: datetime
    ) -> "RouteState":
        """The state after noting what opened and resolved, with a new notice in the outbox once the burst is over.

        `wanted` are the open findings that the route may hear of. Others can be open too, as under a silence.
        One that is worse than it was announced as opens again, and moves to the new incident, so that it pages.
        """
        current = {one.id: one for one in wanted}
        told = {key: one.finding.severity for key, one in self.announced.items()}
        worsened = {key: told[key] for key, one in current.items() if key in told and _is_worse(one, told[key])}
        opened = worst_first(one for key, one in current.items() if key not in told or key in worsened)
        resolved = {key: ended for key, one in self.announced.items() if (ended := resolve(one.finding))}
        closed = {key: self.announced[key] for key in (*resolved, *worsened)}
        noticed = {key: self.noticed.get(key, now) for key in (*(finding.id for finding in opened), *closed)}
        staying = {key: one for key, one in self.announced.items() if key not in closed}
        ends = {one.incident for one in closed.values()} - {one.incident for one in staying.values()}
        # Hundreds of old findings that came in one digest must not leave in hundreds of messages.
        minor = {key for key, one in closed.items() if not one.named and one.incident not in ends} - set(worsened)
        is_due = _burst_is_over([at for key, at in noticed.items() if key not in minor], gather, now)
        if not (is_due or any(now - noticed[key] >= _UNNAMED_WAIT for key in minor)):
            return self.model_copy(update={"noticed": noticed})

        incident = digest([now, [(finding.id, finding.severity) for finding in opened]])
        notice = Notice(
            incident=incident,
            opened=opened,
            resolved=worst_first(resolved.values()),
            ends=sorted(ends),
            worsened=worsened,
            ends_unkeyed=_has_unkeyed(closed) and not _has_unkeyed(staying),
        )
        for at, finding in enumerate(opened):
            staying[finding.id] = Announced(finding=finding, incident=incident, named=at < MOST_NAMED, is_keyed=True)
        return self.model_copy(update={"announced": staying, "noticed": {}, "outbox": [*self.outbox, notice]})

    def followed_by(self, later: "RouteState") -> "RouteState":
        """This state joined with one that was begun afresh after it, so that neither's findings lose their end.

        A finding that both announced keeps its first incident.
        """
        return RouteState(
            announced=later.announced | self.announced,
            noticed=later.noticed,
            outbox=self.outbox + [notice for notice in later.outbox if notice not in self.outbox],
            delivered_at=later.delivered_at or self.delivered_at,
            failure=later.failure,
            summary_mark=later.summary_mark or self.summary_mark,
        )

    @property
    def undelivered(self) -> int:
        """How many openings and resolutions wait in the outbox."""
        return sum(len(notice.opened) + len(notice.resolved) for notice in self.outbox)

    def may_try(self, now: datetime) -> bool:
        """Whether the pause after a failed delivery, if any, is over."""
        return self.failure is None or self.failure.retry_at <= now

    def delivered(self, now: datetime, notices: int | None = None) -> "RouteState":
        """The state after the first so many `notices` of the outbox have arrived, or all of them."""
        left = [] if notices is None else self.outbox[notices:]
        at = now if self.outbox else self.delivered_at
        return self.model_copy(update={"outbox": left, "delivered_at": at, "failure": self.failure if left else None})

    def failed(self, cause: str, now: datetime) -> "RouteState":
        """The state after one more failed delivery, which doubles the pause before the next."""
        count, since = (self.failure.count, self.failure.since) if self.failure else (0, now)
        pause = timedelta(seconds=min(15 * 2 ** min(count, 10), 300))
        failure = Failure(cause=cause, count=count + 1, since=since, retry_at=now + pause)
        return self.model_copy(update={"failure": failure})


def net_changes(notices: Iterable[Notice]) -> News:
    """Sum up several notices as what opened and what resolved. One that is open again, and no worse, is no news."""
    opened: dict[str, Finding] = {}
    resolved: dict[str, Finding] = {}
    worsened: dict[str, Severity] = {}
    for notice in notices:
        for finding in notice.opened:
            ended = resolved.pop(finding.id, None)
            before = ended.severity if ended else notice.worsened.get(finding.id)
            if before is None or _is_worse(finding, before):
                if before and finding.id not in opened:
                    worsened[finding.id] = before
                opened[finding.id] = finding
        resolved |= {finding.id: finding for finding in notice.resolved}
    return News(list(opened.values()), list(resolved.values()), worsened)


def _is_worse(finding: Finding, than: Severity) -> bool:
    return RANK[finding.severity] < RANK[than]


def _has_unkeyed(announced: Mapping[str, Announced]) -> bool:
    return not all(one.is_keyed for one in announced.values())


def _burst_is_over(changes: list[datetime], gather: timedelta, now: datetime) -> bool:
    return bool(changes) and (now - max(changes) >= gather or now - min(changes) >= _LONGEST_BURST * gather)
