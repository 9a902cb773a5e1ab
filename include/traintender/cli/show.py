"""`traintender show`: one run across all pipelines."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import Annotated

import typer

from traintender.alerts.fleet_status import FleetStatus
from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.status import describe_goodput
from traintender.cli.terminal import console, plain, print_findings
from traintender.core.documents import encode_json
from traintender.core.names import printable
from traintender.domain.finding_kinds import details_of
from traintender.domain.reports.disks import describe_size
from traintender.domain.reports.trainings import TrainingReport
from traintender.domain.runs import describe_position
from traintender.fleet import load_fleet
from traintender.overview.gathering import RunOverview, gather_run
from traintender.overview.history import title_of
from traintender.overview.runs import run_named
from traintender.overview.timeline import UNIT_TITLES, Timeline, Track, timelines

_MOST_ROWS = 10
_COLUMNS = 40
_BARS = "▁▂▃▄▅▆▇█"
_MARKS = {"launch": ("Launches", "|"), "checkpoint": ("Checkpoints", "^"), "finding": ("Findings", "!")}


def show(
    run: Annotated[str, typer.Argument(help="A run's name, or SOURCE/NAME where several runs have it.")],
    fleet: FleetOption,
    output: OutputOption = None,
    as_json: JsonOption = False,
    every: Annotated[bool, typer.Option("--all", help="List every curve, checkpoint and event.")] = False,
) -> None:
    """Show one run: its state, cause and findings, then its curves, goodput, checkpoints, versions and history."""
    loaded = load_fleet(fleet, output)
    fleet_status = loaded.status(datetime.now(UTC))
    overview = gather_run(loaded, fleet_status, run_named(fleet_status, run))
    if as_json:
        silenced = {
            one.id: silence.model_dump(mode="json", include={"reason", "until"})
            for one in overview.findings
            if (silence := fleet_status.silences.get(one.id))
        }
        typer.echo(encode_json(overview.model_dump() | {"silenced": silenced}), nl=False)
        return
    _print_state(overview, fleet_status)
    for timeline in timelines(overview):
        _print_timeline(timeline, timeline.tracks if every else timeline.first_tracks())
    if overview.training:
        _print_training(overview.training, every=every)
    versions = (
        [
            _time(one.published_at),
            one.sha256[:12],
            one.model_path,
            "withdrawn" if one.withdrawn else " ".join(one.aliases),
        ]
        for one in overview.versions
    )
    _print_rows("Published versions", versions, every=every)
    commands = ([f"{one.number}.", one.name, one.state, one.note] for one in overview.commands)
    _print_rows("Launched commands", commands, every=every)
    events = ([_time(one.at), ": ".join(filter(None, (title_of(one), one.message)))] for one in overview.events)
    _print_rows("History", events, every=every)
    _print_rows("Jobs", ([f"{job.pipeline}/{job.folder}", job.headline] for job in overview.jobs), every=True)


def _print_state(overview: RunOverview, fleet_status: FleetStatus) -> None:
    state = overview.state or "no training is known"
    if training := overview.training:
        state += f" at {describe_position(training.unit, training.reached, training.planned)}"
    console().print(printable(f"{overview.name} ({overview.source}): {state}"), style="bold")
    if cause := overview.cause:
        console().print(printable(f"Cause: {cause.kind.replace('_', ' ')}, at {cause.file}:{cause.line}"))
        console().print(printable(f"  {cause.message}"))
    for problem in overview.problems:
        console().print(plain(problem), style="yellow")
    console().print()
    for finding in overview.findings:
        print_findings([finding])
        if silence := fleet_status.silences.get(finding.id):
            remark = f"Silenced until {_time(silence.until)}: {silence.reason}"
        else:
            remark = f"What to do: {details_of(finding.kind).advice}"
        console().print(printable(f"{'':9}{remark} (id {finding.id})"), style="dim")
    if not overview.findings:
        console().print("No open findings.")


def _print_timeline(timeline: Timeline, tracks: Sequence[Track]) -> None:
    positions = [*(x for track in tracks for x in track.x), *(mark.x for mark in timeline.marks)]
    first, last = min(positions), max(positions)

    def column(x: float) -> int:
        return round((x - first) / (last - first) * (_COLUMNS - 1)) if last > first else 0

    rows = [
        [track.title, _sparkline([column(x) for x in track.x], track.y), _number(track.y[-1], "not finite")]
        for track in tracks
    ]
    for kind, (title, sign) in _MARKS.items():
        if marked := {column(mark.x) for mark in timeline.marks if mark.kind == kind}:
            rows.append([title, "".join(sign if index in marked else " " for index in range(_COLUMNS)), ""])
    unit = UNIT_TITLES[timeline.unit].lower()
    _print_rows(f"From {unit} {_number(first)} to {_number(last)}, with the latest values", rows, every=True)
    if hidden := len(timeline.tracks) - len(tracks):
        console().print(f"... and {hidden:,} more; `--all` lists them", style="dim")


def _sparkline(columns: Sequence[int], values: Sequence[float | None]) -> str:
    """A bar for the mean of each column's values, `x` where one is not finite, and a blank where there are none."""
    grouped: dict[int, list[float]] = {}
    for column, value in zip(columns, values, strict=True):
        if value is not None:
            grouped.setdefault(column, []).append(value)
    means = {column: fmean(group) for column, group in grouped.items()}
    low, high = min(means.values(), default=0), max(means.values(), default=0)
    signs = {
        column: _BARS[round((mean - low) / (high - low) * (len(_BARS) - 1)) if high > low else 0]
        for column, mean in means.items()
    }
    signs |= {column: "x" for column, value in zip(columns, values, strict=True) if value is None}
    return "".join(signs.get(column, " ") for column in range(_COLUMNS))


def _print_training(report: TrainingReport, *, every: bool) -> None:
    console().print(f"\n{describe_goodput(report.goodput)}")
    launches = (
        [
            f"{number}.",
            f"{_number(one.first)} to {_number(one.last)}" if one.first is not None else "no step",
            one.log,
            one.cause.kind.replace("_", " ") if one.cause else "",
        ]
        for number, one in enumerate(report.launches, 1)
    )
    _print_rows("Launches", launches, every=every)
    best = report.best.name if report.best else None
    checkpoints = (
        [
            one.name,
            describe_size(one.size),
            _time(one.saved_at) if one.saved_at else "",
            "best" if one.name == best else "not whole" if one.whole is False else "",
        ]
        for one in report.checkpoints
    )
    _print_rows("Checkpoints", checkpoints, every=every)
    if report.best and report.best.metric:
        console().print(printable(f"The best by {report.best.metric} is {best}, with {_number(report.best.value)}."))


def _print_rows(title: str, rows: Iterable[Sequence[str]], *, every: bool) -> None:
    """Print a titled table of the last rows, unless there are none."""
    if not (listed := list(rows)):
        return
    console().print(f"\n{title}", style="bold")
    shown = listed if every else listed[-_MOST_ROWS:]
    if earlier := len(listed) - len(shown):
        console().print(f"... {earlier:,} earlier; `--all` lists them", style="dim")
    cells = [[printable(cell) for cell in row] for row in shown]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        console().print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _number(value: float | None, otherwise: str = "?") -> str:
    if value is None:
        return otherwise
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
