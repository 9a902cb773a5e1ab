"""One pass of sending: each route's news goes into its outbox, and leaves that only when it has been delivered."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from traintender.alerts import daily_summary
from traintender.alerts.filter_check import record_filter_findings
from traintender.alerts.fleet_status import FleetStatus
from traintender.alerts.health import ALERTS
from traintender.alerts.links import Links
from traintender.alerts.settings import AlertSettings, Route, silence_of
from traintender.alerts.silences import tidy_silences
from traintender.alerts.state import RouteState
from traintender.core.changes import FINDING_OPENED, FINDING_RESOLVED, finding_event, record_changes
from traintender.core.documents import digest
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.events import record_events
from traintender.core.findings import Finding
from traintender.core.names import counted
from traintender.core.storage.store import Store

log = logging.getLogger(__name__)

_HISTORY = ""  # among the states of an outage, the one that remembers it for the history; no route has this name


def _advanced(fleet_status: FleetStatus, name: str, gather: timedelta) -> RouteState:
    state = fleet_status.stored_routes[name].state
    if fleet_status.settings.routes[name].daily_summary is None:
        state = state.model_copy(update={"summary_mark": None})
    elif state.summary_mark is None:
        state = state.model_copy(update={"summary_mark": daily_summary.mark_now(fleet_status, name)})
    return state.advanced(fleet_status.news_for(name), partial(fleet_status.resolution, name), gather, fleet_status.now)


def work_due(fleet_status: FleetStatus) -> str | None:
    """What a pass would do now, as a key that stays the same until it has been done. None for nothing."""
    due = []
    for name, stored in fleet_status.stored_routes.items():
        state = _advanced(fleet_status, name, fleet_status.settings.gather)
        has_summary = daily_summary.is_due(fleet_status, name)
        must_deliver = (state.outbox or state.failure or has_summary) and state.may_try(fleet_status.now)
        if state != stored.state or stored.needs_merge or must_deliver:
            due.append([name, stored.state.model_dump(), sorted(state.noticed), len(state.outbox), has_summary])
    return digest(due) if due else None


def send(
    fleet_status: FleetStatus,
    output: Store,
    base_url: str | None = None,
    *,
    at_once: bool = False,
    gather: timedelta | None = None,
) -> dict[str, str]:
    """Tell each route its news, and return the cause for each route that is failing.

    `base_url` is that of Airflow's UI, if the fleet file gives none. `at_once` does not wait for a route's next retry.
    `gather` stands in for the setting.
    """
    settings, now, failing = fleet_status.settings, fleet_status.now, {}
    links = Links(settings.base_url or base_url)
    for name, route in settings.routes.items():
        stored = fleet_status.stored_routes[name]
        state = _advanced(fleet_status, name, settings.gather if gather is None else gather)
        if stored.needs_merge:
            stored.finish_merge(output)
        if state != stored.state:
            stored.save(output, state)
        if at_once or state.may_try(now):
            before, state = state, _flush(name, route, state, links, now)
            if state != before:
                stored.save(output, state)
            if daily_summary.is_due(fleet_status, name) and not state.failure:
                state = _send_summary(fleet_status, output, name, state, before, links)
                stored.save(output, state)
        if state.failure:
            failing[name] = state.failure.cause
    record_health(fleet_status, output)
    return failing


def record_health(fleet_status: FleetStatus, output: Store) -> None:
    """Bring the history up to date with what no review sees: findings about traintender itself, and silences."""
    record_filter_findings(output, fleet_status.findings)
    try:
        record_changes(output, ALERTS, fleet_status.now, fleet_status.health_findings)
        tidy_silences(output, fleet_status.now)
    except OSError as error:  # the reviews report this, and it must not pass for an outage of the whole output
        log.warning("the history could not be recorded: %s", error)


def send_outage(
    outage: Finding | None,
    settings: AlertSettings,
    states: Mapping[str, RouteState],
    output: Store,
    base_url: str | None,
    now: datetime,
) -> dict[str, RouteState]:
    """Announce that the output location is out of reach, or back. The caller keeps the states somewhere else."""

    def advanced(name: str, is_wanted: bool, gather: timedelta) -> RouteState:
        news = [outage] if outage and is_wanted else []
        return states.get(name, RouteState()).advanced(news, lambda told: None if outage else told, gather, now)

    following = {_HISTORY: advanced(_HISTORY, True, timedelta()).model_copy(update={"outbox": []})}
    if not outage:
        for one in states.get(_HISTORY, RouteState()).announced.values():
            _record_outage(output, one.finding, now)
    for name, route in settings.routes.items():
        is_wanted = outage is not None and route.selects(outage) and not silence_of(outage, settings.silences, now)
        state = advanced(name, is_wanted, settings.gather)
        following[name] = (
            _flush(name, route, state, Links(settings.base_url or base_url), now) if state.outbox else state
        )
    return {name: state for name, state in following.items() if state.announced or state.noticed or state.outbox}


def send_tests(settings: AlertSettings, names: Iterable[str], base_url: str | None) -> dict[str, str]:
    """Send a test message to each of the named routes, and return the cause for each that failed."""
    from traintender.alerts.delivery import deliver_test

    failing = {}
    for name in names:
        try:
            deliver_test(name, settings.routes[name], Links(settings.base_url or base_url))
        except (BadInputError, UnavailableError) as error:
            failing[name] = str(error)
    return failing


def _record_outage(output: Store, outage: Finding, now: datetime) -> None:
    """Record both ends of an outage, since its start could not be recorded at the time."""
    events = [finding_event(FINDING_OPENED, outage, outage.since), finding_event(FINDING_RESOLVED, outage, now)]
    with suppress(OSError):  # the routes must still hear that it is over
        record_events(output, events, f"outages/{outage.since.timestamp()}", now)


def _flush(name: str, route: Route, state: RouteState, links: Links, now: datetime) -> RouteState:
    """Deliver a route's outbox, and return the state that results."""
    from traintender.alerts.delivery import deliver

    after = state
    try:
        for notices in deliver(name, route, state.outbox, links):
            after = after.delivered(now, notices)
    except (BadInputError, UnavailableError) as error:
        after = after.failed(str(error), now)
    if changes := state.undelivered - after.undelivered:
        log.info("%s: delivered %s", name, counted(changes, "change"))
    return after


def _send_summary(
    fleet_status: FleetStatus, output: Store, name: str, state: RouteState, before: RouteState, links: Links
) -> RouteState:
    """Deliver a route's daily summary, and return the state that results. `before` is the state before this pass."""
    from traintender.alerts.delivery import deliver_summary

    try:
        summary = daily_summary.summarize(fleet_status, output, name, links)
        deliver_summary(name, fleet_status.settings.routes[name], summary)
    except (BadInputError, OSError) as error:
        return state.model_copy(update={"failure": before.failure}).failed(str(error), fleet_status.now)
    log.info("%s: delivered the daily summary", name)
    mark = daily_summary.mark_now(fleet_status, name)
    return state.model_copy(update={"summary_mark": mark, "delivered_at": fleet_status.now})
