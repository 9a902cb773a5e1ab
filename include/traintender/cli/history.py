"""`traintender history`: what happened, oldest first."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.terminal import console
from traintender.core.changes import FINDING_TYPES, describe_change
from traintender.core.documents import encode_json
from traintender.core.errors import UsageError, suggest
from traintender.core.events import Event, read_events
from traintender.core.names import printable
from traintender.core.settings import parse_duration, parse_moment
from traintender.domain.finding_kinds import details_of
from traintender.fleet import Fleet, load_fleet
from traintender.overview.history import events_of
from traintender.overview.runs import runs_named


def history(
    fleet: FleetOption,
    since: Annotated[
        str | None, typer.Option(help="Such as 24h, 7d or 2031-05-17. Default: 24h, or all of one run's history.")
    ] = None,
    run: Annotated[str | None, typer.Option(help="Only this run, by its name or as SOURCE/NAME.")] = None,
    output: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what happened: findings, runs' states, silences, publications and launches."""
    start = None if since is None and run else _start("24h" if since is None else since, datetime.now(UTC))
    loaded = load_fleet(fleet, output)
    if run is None:
        events = read_events(loaded.output, start)
    else:
        events = [event for event in _of_run(loaded, run) if start is None or start <= event.at]
    if as_json:
        typer.echo(encode_json({"events": [_document(event) for event in events]}), nl=False)
        return
    lines = [f"{event.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC  {_describe(event)}" for event in events]
    nothing = f"Nothing has been recorded since {start:%Y-%m-%d %H:%M} UTC." if start else "Nothing has been recorded."
    console().out("\n".join(map(printable, lines)) or nothing)


def _start(since: str, now: datetime) -> datetime:
    with suppress(ValueError):
        return now - parse_duration(since)
    with suppress(ValueError):
        return parse_moment(since)
    raise UsageError(f"--since `{since}`: expected a length such as 24h or 7d, or a date such as 2031-05-17")


def _of_run(fleet: Fleet, name: str) -> list[Event]:
    """A run's events. A name that neither the history nor the fleet knows is refused, as it is likely a typo."""
    fleet_status = fleet.status(datetime.now(UTC))
    if runs := runs_named(fleet_status, name):
        return events_of(fleet.output, [place for run in runs for place in run.places])
    # It may be a study, a storage system, or a run that is gone.
    source, _, rest = name.partition("/")
    events = read_events(fleet.output, run=name) if name else []
    if not events and rest:
        events = [event for event in read_events(fleet.output, run=rest) if event.source in (source, "")]
    jobs = [job for summary in fleet_status.summaries.values() for job in summary.jobs]
    if not (events or any(name in (job.title, job.label) for job in jobs)):
        raise UsageError(f"no run is named `{name}`; {suggest(name, {job.title for job in jobs})}")
    return events


def _document(event: Event) -> dict[str, object]:
    common = event.model_dump(exclude={"details"})
    return common | {key: value for key, value in event.details.items() if key not in common}


def _describe(event: Event) -> str:
    what = event.message
    if event.type in FINDING_TYPES:
        title = details_of(str(event.details["kind"])).title
        what = f"[{event.details['severity']}] {title} {describe_change(event)}: {event.message}"
    return f"{event.place}: {what}" if event.place else what
