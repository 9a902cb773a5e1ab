"""`traintender silence`: sets, ends and lists the silences that are stored in the output location."""

import getpass
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from traintender.alerts.filter_check import silence_mistakes
from traintender.alerts.fleet_status import FleetStatus
from traintender.alerts.settings import Silence
from traintender.alerts.silences import StoredSilence, end_silence, set_silence
from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.terminal import console
from traintender.core.changes import FINDING_TYPES, finding_of
from traintender.core.documents import encode_json
from traintender.core.errors import UsageError, suggest
from traintender.core.events import read_events
from traintender.core.findings import Finding
from traintender.core.names import counted, printable
from traintender.core.settings import parse_duration
from traintender.fleet import Fleet, load_fleet

_RECENT = timedelta(days=7)  # a finding that closed this lately can be silenced, since it may come back


def silence(
    fleet: FleetOption,
    finding_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A finding's id, or its start.")] = None,
    run: Annotated[list[str] | None, typer.Option(help="A run's name or a glob; may be repeated.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="A kind of finding; may be repeated.")] = None,
    length: Annotated[str | None, typer.Option("--for", help="How long, such as 30m, 2h or 1d.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for whoever sees the silence.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End the silence of this ID, run or kind.")] = False,
    output: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep findings from being announced for a while. With nothing to silence, list the silences."""
    loaded = load_fleet(fleet, output)
    status = loaded.status(datetime.now(UTC))
    runs, kinds = run or [], kind or []
    if "" in (finding_id, *runs, *kinds):
        raise UsageError("an ID, `--run` or `--kind` is empty")
    silences: Sequence[Silence]
    if not (finding_id or runs or kinds):
        if end or length is not None or reason is not None:
            raise UsageError("say which findings: by an ID, `--run` or `--kind`")
        verb, silences = "", status.silences_in_force
    elif end:
        if length is not None:
            raise UsageError("give either `--for` or `--end`")
        verb, silences = "Ended: ", _end(loaded, status, finding_id, runs, kinds)
    elif length is None or reason is None:
        raise UsageError("a silence needs `--for` and `--reason`, as in: --for 2h --reason 'node swap'")
    else:
        stored = _set(loaded, status, finding_id, runs, kinds, length, reason)
        verb, silences = "Silenced: ", [stored.with_results(status.jobs("trainings"))]
    if as_json:
        typer.echo(encode_json({"silences": [one.model_dump() for one in silences]}), nl=False)
    else:
        lines = [printable(f"{verb}{_describe(one, status)}") for one in silences]
        console().print("\n".join(lines) or "No silence is in force.")


def _set(
    fleet: Fleet,
    status: FleetStatus,
    finding_id: str | None,
    runs: list[str],
    kinds: list[str],
    length: str,
    reason: str,
) -> StoredSilence:
    try:
        span = parse_duration(length)
    except ValueError as error:
        raise UsageError(f"--for `{length}`: {error}") from None
    finding = _finding(fleet, status, finding_id) if finding_id else None
    sources, runs = _sources_and_runs(status, runs)
    wanted = Silence(
        id=finding.id if finding else None, runs=tuple(runs), kinds=tuple(kinds), reason="?", until=status.now
    )
    for problem in silence_mistakes(wanted, fleet.file.origins):
        raise UsageError(problem)
    if finding and not wanted.selects(finding):
        raise UsageError(f"the finding {finding.id} is `{finding.kind}` of {finding.place}; give its ID alone")
    return set_silence(
        fleet.output,
        finding=finding,
        runs=runs,
        kinds=kinds,
        sources=sources,
        length=span,
        reason=reason,
        by=_user(),
        now=status.now,
    )


def _finding(fleet: Fleet, status: FleetStatus, start: str) -> Finding:
    found = {one.id: one for one in status.findings if one.id.startswith(start)}
    if not found:
        recent = (
            finding_of(one) for one in read_events(fleet.output, status.now - _RECENT) if one.type in FINDING_TYPES
        )
        found = {one.id: one for one in recent if one.id.startswith(start)}
    if len(found) > 1:
        raise UsageError(f"the ids of {len(found):,} findings start with `{start}`; give more of it")
    if not found:
        raise UsageError(f"no open or recent finding has the id `{start}`; `traintender status --json` lists the ids")
    return found.popitem()[1]


def _sources_and_runs(status: FleetStatus, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Take `SOURCE/NAME` apart, as `status` prints it, and refuse a name that no run has, unless it is a glob."""
    jobs = [job for summary in status.summaries.values() for job in summary.jobs]
    titles = {job.title for job in jobs} | {one.run for one in status.findings if one.run}
    labels = {job.label: job for job in jobs}
    if len(names) == 1 and names[0] not in titles and names[0] in labels:
        return [labels[names[0]].source], [labels[names[0]].title]
    for name in names:
        if titles and name not in titles and set(name).isdisjoint("*?["):
            hint = f"For a run that has yet to appear, give a glob, such as '{name}*'"
            raise UsageError(f"no run is named `{name}`; {suggest(name, titles)}\n{hint}")
    return [], list(names)


def _end(
    fleet: Fleet, status: FleetStatus, start: str | None, runs: Sequence[str], kinds: Sequence[str]
) -> list[StoredSilence]:
    """End the silences that were set with this ID, these runs and these kinds, or whose own key the ID is."""
    silences = [
        one
        for one in status.stored_silences
        if (start is None or start == one.key or (one.id or "").startswith(start))
        and set(runs) <= {*one.runs, *(f"{source}/{run}" for source in one.sources for run in one.runs)}
        and set(kinds) <= set(one.kinds)
    ]
    if not silences:
        raise UsageError(
            "no such silence is stored; `traintender silence` lists them, each with a key that `--end` takes. "
            "One in the fleet file is ended there"
        )
    if len({one.id for one in silences}) > 1 and start:
        raise UsageError(f"the ids of several silenced findings start with `{start}`; give more of it")
    for one in silences:
        end_silence(fleet.output, one, by=_user(), now=status.now)
    return silences


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return f"user {os.getuid()}"


def _describe(one: Silence, status: FleetStatus) -> str:
    origin = f"set by {one.by}, key {one.key}" if isinstance(one, StoredSilence) else "in the fleet file"
    covered = counted(sum(map(one.selects, status.findings)), "open finding")
    return f"{one.scope} until {one.until:%Y-%m-%d %H:%M} UTC: {one.reason} ({covered}; {origin})"
