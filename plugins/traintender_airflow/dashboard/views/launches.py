"""The launches of each run or study, with their commands and how they ended."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from traintender.domain.reports.launches import TROUBLED, CommandLaunch, CommandLaunchesReport
from traintender_airflow.dashboard.panels import Cell, Panel, PanelTable, ReportedJob, Value, View

_MOST_ROWS = 200


def panels(jobs: Sequence[ReportedJob[CommandLaunchesReport]], query: Mapping[str, str]) -> Iterator[Panel]:
    """One table for each run or study."""
    for job in jobs:
        launches = job.report.commands[::-1]
        note = "Newest first." if len(launches) <= _MOST_ROWS else f"The newest {_MOST_ROWS}; report.json has them all."
        table = PanelTable(("For", "State", "Started", "Note", "Command"), [_row(one) for one in launches[:_MOST_ROWS]])
        yield Panel(f"Launches for {job.name}", note if launches else "None yet.", table=table if launches else None)


def _row(launch: CommandLaunch) -> list[Value]:
    is_bad = launch.state in (*TROUBLED, "missed")
    state = Cell(launch.state, "good" if launch.state == "done" else "critical" if is_bad else "quiet")
    command = Cell(shlex.join(launch.command), "code") if launch.command else ""
    return [launch.name, state, launch.started_at, launch.note, command]


VIEW = View(CommandLaunchesReport, panels)
