"""`traintender status`: what is wrong in the fleet, and how far its trainings have come."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer
from rich.table import Table

from traintender.alerts.fleet_status import FleetStatus, backlog
from traintender.alerts.health import fleet_invalid, output_unreachable
from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.terminal import console, plain, print_findings
from traintender.core.documents import encode_json
from traintender.core.errors import UsageError
from traintender.core.findings import RANK, Severity
from traintender.core.names import counted, printable
from traintender.domain.reports.disks import describe_growth, describe_size
from traintender.domain.reports.trainings import Goodput
from traintender.fleet import load_fleet

_MOST_FINDINGS = 30
_MOST_MODELS = 5


def status(
    fleet: FleetOption,
    output: OutputOption = None,
    as_json: JsonOption = False,
    every: Annotated[
        bool, typer.Option("--all", help=f"List every finding, not only the worst {_MOST_FINDINGS}.")
    ] = False,
    fail_on: Annotated[
        Severity | None,
        typer.Option(help="Exit with 1 while a finding of this severity, or a worse one, is open and not silenced."),
    ] = None,
) -> None:
    """List the open findings, worst first, then the trainings, disks, latest models, pending work and the watchers."""
    now = datetime.now(UTC)
    try:
        loaded = load_fleet(fleet, output)
        fleet_status = loaded.status(now)
    except (UsageError, OSError) as error:
        if as_json:
            finding = fleet_invalid(error, now) if isinstance(error, UsageError) else output_unreachable(error, now)
            typer.echo(encode_json({"findings": [finding.model_dump(mode="json")]}), nl=False)
        raise
    if not as_json:  # before the sources are listed, which can take a while
        _print_findings(fleet_status, loaded.output.address, None if every else _MOST_FINDINGS)
        _print_runs(fleet_status)
    waiting = {
        name: {state: count for state, count in backlog(loaded.section(name)).items() if state != "current"}
        for name in fleet_status.pipelines
    }
    if as_json:
        typer.echo(encode_json(_document(fleet_status, waiting)), nl=False)
    else:
        _print_backlog_and_watchers(fleet_status, waiting)
    if fail_on and any(RANK[finding.severity] <= RANK[fail_on] for finding in fleet_status.unsilenced_findings):
        raise typer.Exit(1)


def _document(fleet_status: FleetStatus, waiting: Mapping[str, Mapping[str, int]]) -> dict[str, object]:
    return {
        "findings": [finding.model_dump(mode="json") for finding in fleet_status.findings],
        "silenced": {
            key: silence.model_dump(mode="json", include={"reason", "until", "by"})
            for key, silence in fleet_status.silences.items()
        },
        "trainings": [
            {"source": one.job.source, "run": one.job.run, "state": one.state, "progress": one.facts.progress}
            | one.facts.model_dump(
                mode="json", include={"unit", "reached", "planned", "seconds_left", "cause", "goodput"}
            )
            | {"linked": [link.model_dump() for link in one.facts.linked or ()]}
            for one in fleet_status.trainings
        ],
        "goodput": fleet_status.goodput.model_dump(),
        "disks": [disk.model_dump(mode="json") for disk in fleet_status.disks],
        "models": [
            {"source": one.job.source, "run": one.job.run, **one.facts.model_dump(mode="json")}
            for one in fleet_status.models
        ],
        "pending": waiting,
        "watchers": [
            {
                "pipeline": one.pipeline,
                "state": one.state,
                "age_seconds": round((fleet_status.now - one.beat_at).total_seconds()) if one.beat_at else None,
            }
            for one in fleet_status.watchers
        ],
    }


def _print_findings(fleet_status: FleetStatus, output: str, most: int | None) -> None:
    findings = sorted(fleet_status.findings, key=lambda finding: finding.id in fleet_status.silences)
    shown = findings[:most]
    print_findings(finding for finding in shown if finding.id not in fleet_status.silences)
    for finding in shown:
        if silence := fleet_status.silences.get(finding.id):
            text = f"{finding.place}: {finding.message} (until {silence.until:%Y-%m-%d %H:%M} UTC: {silence.reason})"
            console().print(printable(f"silenced {text}"), style="dim")
    if rest := findings[len(shown) :]:
        kinds = Counter("silenced" if one.id in fleet_status.silences else f"{one.severity} {one.kind}" for one in rest)
        tally = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        console().print(printable(f"... and {len(rest):,} more ({tally}); `--all` lists them"))
    if not fleet_status.findings:
        console().print("No open findings." if fleet_status.summaries else f"Nothing has run yet in {plain(output)}.")


def _print_runs(fleet_status: FleetStatus) -> None:
    if trainings := fleet_status.trainings:
        table = Table("State", "Progress", "Time left", "Goodput", box=None, pad_edge=False)
        table.add_column("Training", overflow="fold")
        for one in trainings:
            progress = "" if one.facts.progress is None else f"{int(100 * one.facts.progress):>3}%"
            left = (
                timedelta(seconds=round(one.facts.seconds_left))
                if one.facts.seconds_left and one.state == "running"
                else ""
            )
            goodput = f"{one.facts.goodput.share:>4.0%}" if one.facts.goodput else ""
            table.add_row(one.state, progress, str(left), goodput, printable(one.job.label))
        console().print()
        console().print(table)
        console().print(describe_goodput(fleet_status.goodput))
    if disks := fleet_status.disks:
        console().print("\nDisks", style="bold")
        for disk in disks:
            room = f"{describe_size(disk.free)} free of {describe_size(disk.size)}"
            console().print(
                printable(f"{disk.path}: {room}, {describe_growth(disk)} (at {disk.measured_at:%Y-%m-%d %H:%M} UTC)")
            )
    if models := fleet_status.models:
        console().print("\nLatest models", style="bold")
        for model in models[:_MOST_MODELS]:
            console().print(printable(f"{model.facts.published_at:%Y-%m-%d %H:%M} UTC  {model.facts.model_path}"))


def describe_goodput(goodput: Goodput) -> str:
    """A goodput and what was lost, in words."""
    if goodput.share is None or not goodput.wall_seconds:
        return f"Goodput is unknown: {goodput.note}."
    losses = {
        "in stalls": goodput.stall_seconds,
        "between launches": goodput.between_launches_seconds,
        "in steps redone": goodput.redone_seconds,
    }
    lost = ", ".join(f"{(seconds or 0) / 3600:,.1f} h {cause}" for cause, seconds in losses.items())
    text = f"Goodput {goodput.share:.1%}{f' {goodput.note}' if goodput.note else ''}. Lost: {lost}"
    if goodput.accelerator_hours:
        text += f"; {goodput.lost_accelerator_hours:,.1f} of {goodput.accelerator_hours:,.1f} accelerator-hours"
    return f"{text}."


def _print_backlog_and_watchers(fleet_status: FleetStatus, waiting: Mapping[str, Mapping[str, int]]) -> None:
    if any(waiting.values()):
        console().print("\nPending work", style="bold")
        for name, states in waiting.items():
            if states:
                jobs = (f"{counted(count, 'job')} {state.replace('_', ' ')}" for state, count in states.items())
                console().print(f"{name:<15}{', '.join(jobs)}")
    if fleet_status.watchers:
        console().print("\nWatchers", style="bold")
        for one in fleet_status.watchers:
            age = f", heard {(fleet_status.now - one.beat_at).total_seconds():,.0f} s ago" if one.beat_at else ""
            console().print(f"{one.pipeline:<15}{one.state}{age}")
