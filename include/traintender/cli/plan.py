"""`traintender plan`: what would run, and why the rest would not."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.terminal import console, label, plain, print_findings
from traintender.cli.unread import log_setting, print_unread
from traintender.core.documents import encode_json
from traintender.core.errors import BadInputError
from traintender.core.file_status import FileStatus, file_statuses, unmatched
from traintender.core.jobs import Request
from traintender.core.names import counted, printable
from traintender.core.scan import JobStatus, Scan
from traintender.domain.runs import WorkDir
from traintender.fleet import PIPELINES, load_fleet
from traintender.formats.unread import UnreadTraining, lies_in, unread_trainings
from traintender.formats.work_dirs import work_dir_of
from traintender.launches.launching import PlannedCommand, planned_commands

_SHOWN = 3  # of the files that share a state and a reason
_OF_TRAININGS = ("trainings", "publish")


def plan(
    fleet: FleetOption,
    output: OutputOption = None,
    as_json: JsonOption = False,
    files: Annotated[bool, typer.Option("--files", help="List every file, also those that go with their job.")] = False,
) -> None:
    """Say which jobs would run, and what becomes of each file. Writes nothing."""
    loaded = load_fleet(fleet, output)
    scans = loaded.scan(PIPELINES, Request())
    findings = [finding for scan in scans for finding in scan.findings] + loaded.filter_findings(datetime.now(UTC))
    statuses = [(scan.section.pipeline.name, status) for scan in scans for status in scan.statuses]
    claimed = [file_status for scan in scans for file_status in file_statuses(scan)]
    addresses = {file_status.address for file_status in claimed}
    # Sources may overlap. A file that one of them takes is not unmatched.
    strays = list(
        {one.address: one for scan in scans for one in unmatched(scan) if one.address not in addresses}.values()
    )
    unread = [one for scan in scans for one in _unread_trainings(scan, addresses)]
    commands = {status.job.name: _commands(status) for pipeline, status in statuses if pipeline == "launches"}
    if as_json:
        jobs = [
            {
                "pipeline": pipeline,
                "source": status.job.source,
                "run": status.job.run,
                "state": status.state,
                "reason": status.reason,
                "left_out": [item.model_dump() for item in status.left_out],
            }
            for pipeline, status in statuses
        ]
        document = {
            "jobs": jobs,
            "commands": [asdict(one) for planned in commands.values() for one in planned],
            "files": [asdict(file_status) for file_status in (*claimed, *strays)],
            "findings": [one.model_dump(mode="json") for one in findings],
            "unread_trainings": [
                {"source": source, "folder": one.folder, "file": one.log and one.log.address, "log": log_setting(one)}
                for source, one in unread
            ],
        }
        typer.echo(encode_json(document), nl=False)
        return
    print_unread([one for _, one in unread], console())
    if not files:  # what lies beside a training's logs is of no interest, and is a lot
        folders = {one.folder for _, one in unread} | {one.address for scan in scans for one in _work_dirs(scan)}
        strays = [one for one in strays if one.pipeline not in _OF_TRAININGS or not lies_in(one.address, folders)]
    groups: dict[tuple[str, str, str | None], list[FileStatus]] = defaultdict(list)
    for file_status in (*claimed, *strays):
        groups[file_status.pipeline, file_status.source, file_status.job].append(file_status)
    for pipeline, status in statuses:
        members = groups.pop((pipeline, status.job.source, status.job.name), [])
        name, state = label(pipeline, status.job.source, status.job.run), status.state.replace("_", " ")
        if pipeline == "launches":
            _print_commands(f"{state:<12}{name}: {plain(status.reason)}", commands[status.job.name])
            continue
        console().print(f"{state:<12}{name}: {plain(status.reason)} ({counted(len(members), 'file')})")
        _print_files([one for one in members if files or one.verdict not in ("pending", "processed")], every=files)
    for (pipeline, source, _), members in groups.items():
        console().print(f"{'no job':<12}{label(pipeline, source, None)}: {counted(len(members), 'file')}")
        _print_files(members, every=files)
    print_findings(findings)


def _commands(status: JobStatus) -> list[PlannedCommand]:
    try:
        return planned_commands(status.job)
    except OSError as error:
        return [PlannedCommand(status.job.source, status.job.run, "everything", [], str(error))]


def _print_commands(heading: str, commands: list[PlannedCommand]) -> None:
    console().print(f"{heading} ({counted(sum(bool(one.command) for one in commands), 'command')})")
    for one in commands:
        line = f"holds {one.name}, since {one.held}" if one.held else f"launches {one.name}"
        console().print(printable(f"{'':<14}{line}" + (f": {shlex.join(one.command)}" if one.command else "")))


def _work_dirs(scan: Scan, source: str | None = None) -> list[WorkDir]:
    jobs = (status.job for status in scan.statuses if scan.section.pipeline.name == "trainings")
    return [work_dir_of(job.found) for job in jobs if source in (None, job.source)]


def _unread_trainings(scan: Scan, claimed: set[str]) -> Iterator[tuple[str, UnreadTraining]]:
    """What the sources of trainings hold and do not read, each with its source. `claimed` are the files of all jobs."""
    for source, settings in scan.section.sources.items() if scan.section.pipeline.name == "trainings" else ():
        with suppress(OSError, BadInputError):  # the scan has a finding about that
            for one in unread_trainings(scan.section.locations.files(settings.path), _work_dirs(scan, source)):
                if one.is_sure or not (one.log and one.log.address in claimed):
                    yield source, one


def _print_files(members: list[FileStatus], *, every: bool) -> None:
    shown: Counter[tuple[str, str]] = Counter()
    for file_status in members:
        shown[file_status.verdict, file_status.reason] += 1
        if every or shown[file_status.verdict, file_status.reason] <= _SHOWN:
            console().print(
                plain(f"{'':<14}{file_status.verdict.replace('_', ' ')} {file_status.address}: {file_status.reason}")
            )
    if not every and (hidden := sum(max(count - _SHOWN, 0) for count in shown.values())):
        console().print(f"{'':<14}and {hidden:,} more; --files lists them all")
