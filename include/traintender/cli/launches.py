"""`traintender launches` and `traintender relaunch`: what was launched, and asking for it again."""

import getpass
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated

import typer

from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.terminal import console, label
from traintender.core.documents import encode_json
from traintender.core.errors import UsageError, suggest
from traintender.core.jobs import Job, Request
from traintender.core.names import printable
from traintender.domain.launch_journal import ask_again, read_command_launches
from traintender.domain.reports.launches import TROUBLED, CommandLaunch, latest_by_name
from traintender.fleet import Fleet, load_fleet
from traintender.launches.settings import LaunchSource

SourceOption = Annotated[str | None, typer.Option(help="The source, where several have a run of that name.")]


def launches(
    fleet: FleetOption,
    run: Annotated[str | None, typer.Argument(help="A run or a study. Default: all.")] = None,
    source: SourceOption = None,
    output: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the launches of `on_checkpoint` and `on_config`, with their commands and how they ended."""
    loaded = load_fleet(fleet, output)
    found = [(job, read_command_launches(loaded.output, job.source, job.run)) for job in _jobs(loaded, run, source)]
    if as_json:
        rows = [{"source": job.source, "run": job.run, **one.model_dump()} for job, its in found for one in its]
        typer.echo(encode_json({"launches": rows}), nl=False)
        return
    for job, its_launches in found:
        for launch in its_launches:
            first, *rest = map(printable, _lines(launch))
            console().print(f"{launch.state:<11}{label('', job.source, job.run)} {first}")
            for line in rest:
                console().print(f"{'':<11}{line}")
    if not any(its for _, its in found):
        console().print("Nothing has been launched.")


def relaunch(
    fleet: FleetOption,
    run: Annotated[str, typer.Argument(help="A run or a study.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Checkpoints, steps or configs. Default: all that are failed, unknown or overdue."),
    ] = None,
    source: SourceOption = None,
    output: OutputOption = None,
) -> None:
    """Ask for launches again. The next pass starts them, with the command that the fleet file has then."""
    loaded = load_fleet(fleet, output)
    job, *others = _jobs(loaded, run, source)
    if others:
        sources = ", ".join(one.source for one in (job, *others))
        raise UsageError(f"several sources have a run `{run}`; choose one with --source: {sources}")
    latest = latest_by_name(read_command_launches(loaded.output, job.source, job.run))
    troubled = [one for one in latest.values() if one.state in TROUBLED and one.may_ask_again]
    chosen = {one.number: one for one in (_named(name, latest) for name in names or ())}.values() or troubled
    if not chosen:
        raise UsageError(f"`{run}` has no launch that is failed, unknown or overdue; name the one to repeat")
    for launch in chosen:
        ask_again(loaded.output, job.source, job.run, launch.number, _user(), datetime.now(UTC))
        console().print(f"Asked for {printable(launch.name)} again. The next pass launches it.")


def _jobs(fleet: Fleet, title: str | None, source: str | None) -> list[Job[LaunchSource]]:
    (scan,) = fleet.scan(["launches"], Request(sources=frozenset([source] if source else ())))
    jobs = [status.job for status in scan.statuses]
    if title is None or any(job.title == title for job in jobs):
        return [job for job in jobs if title in (None, job.title)]
    causes = "".join(f" ({finding.message})" for finding in scan.findings)
    raise UsageError(
        f"no run or study with launches is named `{title}`{causes}; {suggest(title, (x.title for x in jobs))}"
    )


def _named(name: str, latest: dict[str, CommandLaunch]) -> CommandLaunch:
    """The launch of this name or, of those at this step, one that was not passed over."""
    at_step = sorted((one for one in latest.values() if str(one.step) == name), key=lambda one: one.state == "skipped")
    if launch := latest.get(name) or next(iter(at_step), None):
        return launch
    raise UsageError(f"no launch is named `{name}`; {suggest(name, latest)}")


def _lines(launch: CommandLaunch) -> Iterator[str]:
    yield launch.name + (f": {launch.note}" if launch.note else "")
    if launch.command:
        yield f"$ {shlex.join(launch.command)}"
    yield from launch.output.splitlines()[-5 if launch.state in TROUBLED else -1 :]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "someone at the command line"
