"""Alerts without Airflow: the sending that `run --alerts` ends with, and `traintender test-routes`."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from traintender.alerts.health import output_unreachable
from traintender.alerts.sender import record_health, send, send_outage, send_tests
from traintender.alerts.state import RouteState
from traintender.cli.options import FleetOption
from traintender.cli.terminal import console
from traintender.core.documents import Record, digest
from traintender.core.errors import UsageError, suggest
from traintender.core.findings import Finding
from traintender.core.names import printable
from traintender.core.records import load_derived
from traintender.core.storage.folder import Folder
from traintender.fleet import STATE_FOLDER, Fleet, load_fleet

_BASE_URL_VARIABLE = "AIRFLOW__API__BASE_URL"


class _Outage(Record):
    """Who has been told that the output location is out of reach. It is kept on this machine."""

    states: dict[str, RouteState]


def test_routes(
    fleet: FleetOption,
    routes: Annotated[list[str] | None, typer.Argument(help="Names under `alerts.routes`. Default: all.")] = None,  # noqa: PT028
) -> None:
    """Send a test message to each route of the alerts."""
    settings = load_fleet(fleet).file.alerts
    if not settings.routes:
        raise UsageError(f"there is nothing to test: {fleet} has no `alerts.routes`")
    names = list(dict.fromkeys(routes or settings.routes))
    for wrong in (name for name in names if name not in settings.routes):
        raise UsageError(f"no route is named `{wrong}`; {suggest(wrong, settings.routes)}")
    failing = send_tests(settings, names, os.environ.get(_BASE_URL_VARIABLE))
    for name in names:
        console().print(printable(f"failed   {name}: {failing[name]}" if name in failing else f"sent     {name}"))
    if failing:
        raise typer.Exit(1)


def send_nothing(fleet: Fleet) -> None:
    """End a pass without `--alerts`: keep the history up to date, and say that the routes have heard nothing."""
    record_health(fleet.status(datetime.now(UTC)), fleet.output)
    if fleet.file.alerts.routes:
        console().print("No alerts were sent; `--alerts` sends them.")


def send_alerts(fleet: Fleet, fleet_file: Path) -> bool:
    """Tell the routes their news, and return whether all have it. A pass is one burst, so nothing waits for more."""
    with _in_turn(fleet_file):
        before = fleet.status(datetime.now(UTC))
        failing = send(before, fleet.output, os.environ.get(_BASE_URL_VARIABLE), at_once=True, gather=timedelta())
        _track_outage(fleet, None)
        after = fleet.status(before.now)
        # A route that has just failed, or recovered, is news for the others.
        if {one.id for one in after.health_findings} != {one.id for one in before.health_findings}:
            send(after, fleet.output, os.environ.get(_BASE_URL_VARIABLE), gather=timedelta())
            after = fleet.status(before.now)
    _print_deliveries(after.routes, before.now, failing)
    return not failing


@contextmanager
def announcing_outages(fleet: Fleet, fleet_file: Path) -> Iterator[None]:
    """Tell the routes if the block fails for the output location. Sources and jobs fail without an exception."""
    try:
        yield
    except BrokenPipeError:  # whoever read the terminal's output has gone
        raise
    except OSError as error:
        with _in_turn(fleet_file):
            _track_outage(fleet, output_unreachable(error, datetime.now(UTC)))
        raise


def _track_outage(fleet: Fleet, outage: Finding | None) -> None:
    folder, path = Folder(STATE_FOLDER.absolute()), f"outage-{digest(fleet.output.address)}.json"
    states: dict[str, RouteState] = {}
    with suppress(OSError):  # without this file, the routes hear of an outage at each pass
        states = (load_derived(_Outage, folder, folder.stat(path)) or _Outage(states={})).states
    settings = fleet.file.alerts.model_copy(update={"gather": timedelta()})
    base_url, now = os.environ.get(_BASE_URL_VARIABLE), datetime.now(UTC)
    following = send_outage(outage, settings, states, fleet.output, base_url, now)
    with suppress(OSError):
        if following:
            folder.write(path, _Outage(states=following).encode())
        elif states:
            folder.delete(path)


@contextmanager
def _in_turn(fleet_file: Path) -> Iterator[None]:
    """Wait for another pass over this fleet file to finish sending, since two at once would send the same news."""
    with ExitStack() as stack:
        with suppress(OSError):  # some shared file systems lock nothing
            fcntl.flock(stack.enter_context(fleet_file.open("rb")), fcntl.LOCK_EX)
        yield


def _print_deliveries(routes: Mapping[str, RouteState], now: datetime, failing: Mapping[str, str]) -> None:
    told = [name for name, state in routes.items() if state.delivered_at == now]
    if not routes:
        console().print("No alerts were sent: the fleet file has no `alerts.routes`.")
    elif told:
        console().print(printable(f"Alerts were sent to {', '.join(told)}."))
    elif not failing:
        console().print("No alerts were due.")
    for name, cause in failing.items():
        console(stderr=True).print(printable(f"Error: the route {name} is failing: {cause}; its alerts are kept"))
