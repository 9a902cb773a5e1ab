"""One pass of sending: each route's news goes into its outbox, and leaves that only when it has been delivered."""

import logging
from collections.abc import Mapping
from datetime import datetime
from functools import partial

from traintender.alerts.filter_check import record_filter_findings
from traintender.alerts.fleet_status import FleetStatus
from traintender.alerts.health import ALERTS
from traintender.alerts.settings import AlertSettings, Route
from traintender.alerts.silences import tidy_silences
from traintender.alerts.state import RouteState
from traintender.core.changes import record_changes
from traintender.core.documents import digest
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.findings import Finding
from traintender.core.names import counted
from traintender.core.storage.store import Store

log = logging.getLogger(__name__)


def _advanced(fleet_status: FleetStatus, name: str) -> RouteState:
    news, gather = fleet_status.news_for(name), fleet_status.settings.gather
    state = fleet_status.stored_routes[name].state
    return state.advanced(news, partial(fleet_status.resolution, name), gather, fleet_status.now)


def work_due(fleet_status: FleetStatus) -> str | None:
    """What a pass would do now, as a key that stays the same until it has been done. None for nothing."""
    due = []
    for name, stored in fleet_status.stored_routes.items():
        state = _advanced(fleet_status, name)
        must_deliver = (state.outbox or state.failure) and state.may_try(fleet_status.now)
        if state != stored.state or stored.needs_merge or must_deliver:
            due.append([name, stored.state.model_dump(), sorted(state.noticed), len(state.outbox)])
    return digest(due) if due else None


def send(fleet_status: FleetStatus, output: Store, link: str | None = None, *, at_once: bool = False) -> dict[str, str]:
    """Tell each route its news, and return the cause for each route that is failing.

    `at_once` does not wait for a route's next retry.
    """
    failing = {}
    for name, route in fleet_status.settings.routes.items():
        stored, state = fleet_status.stored_routes[name], _advanced(fleet_status, name)
        if stored.needs_merge:
            stored.finish_merge(output)
        if state != stored.state:
            stored.save(output, state)
        if at_once or state.may_try(fleet_status.now):
            before, state = state, _flush(name, route, state, link, fleet_status.now)
            if state != before:
                stored.save(output, state)
        if state.failure:
            failing[name] = state.failure.cause
    record_health(fleet_status, output)
    return failing


def record_health(fleet_status: FleetStatus, output: Store) -> None:
    """Bring the history up to date with what no review sees: findings about traintender itself, and silences."""
    record_filter_findings(output, fleet_status.findings)
    record_changes(output, ALERTS, fleet_status.now, fleet_status.health_findings)
    tidy_silences(output, fleet_status.now)


def send_outage(
    outage: Finding | None, settings: AlertSettings, states: Mapping[str, RouteState], link: str | None, now: datetime
) -> dict[str, RouteState]:
    """Announce that the output location is out of reach, or back. The caller keeps the states somewhere else."""
    following = {}
    for name, route in settings.routes.items():
        news = [outage] if outage and route.selects(outage) and not settings.silence_of(outage, now) else []
        state = states.get(name, RouteState()).advanced(
            news, lambda told: None if outage else told, settings.gather, now
        )
        if state.outbox:
            state = _flush(name, route, state, link, now)
        if state.announced or state.noticed or state.outbox:
            following[name] = state
    return following


def _flush(name: str, route: Route, state: RouteState, link: str | None, now: datetime) -> RouteState:
    """Deliver a route's outbox, and return the state that results."""
    from traintender.alerts.delivery import deliver

    after = state
    try:
        for notices in deliver(name, route, state.outbox, link):
            after = after.delivered(now, notices)
    except (BadInputError, UnavailableError) as error:
        after = after.failed(str(error), now)
    if changes := state.undelivered - after.undelivered:
        log.info("%s: delivered %s", name, counted(changes, "change"))
    return after
