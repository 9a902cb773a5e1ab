"""How launches move from state to state. These functions write nothing, and start nothing."""

import socket
from collections.abc import Sequence
from datetime import datetime, timedelta

from traintender.core.errors import BadInputError
from traintender.core.processes import Process
from traintender.domain.launch_journal import superseded, with_changes
from traintender.domain.reports.launches import CommandLaunch, latest_by_name
from traintender.launches.command import Ending, arguments_of, shown
from traintender.launches.settings import LaunchSource
from traintender.launches.subjects import Subjects

_TO_RECORD_AN_END = timedelta(minutes=2)


def news(
    launches: Sequence[CommandLaunch], subjects: Subjects, now: datetime, *, at_first_sight: bool
) -> list[CommandLaunch]:
    """The launches that have changed through time, results or rotation, and one for each new subject."""
    latest = latest_by_name(launches)
    current = [
        _advanced(subjects.refreshed(one) if one is latest[one.name] else one, subjects, now) for one in launches
    ]
    latest = latest_by_name(current)
    for subject, why_not in subjects.new(current, at_first_sight=at_first_sight):
        earlier = superseded(latest[subject.name], "it was written again") if subject.name in latest else []
        state = "skipped" if why_not else "due"
        new = CommandLaunch(**dict(subject), number=len(current) + 1, state=state, note=why_not or "", noticed_at=now)
        current = with_changes(current, [*earlier, new]) if earlier else [*current, new]
    return [one for at, one in enumerate(current) if at >= len(launches) or one != launches[at]]


def _advanced(launch: CommandLaunch, subjects: Subjects, now: datetime) -> CommandLaunch:
    if launch.state == "due" and launch.gone_at:
        return _moved(launch, state="missed", note="it was rotated away before its turn came")
    if launch.state == "missed" and not launch.gone_at:  # its disk is mounted again
        return _moved(launch, state="due", note="")
    if launch.state == "running" and _is_abandoned(launch, now):
        note = "the process that claimed it ended before the command's end was recorded, so its job may or may not run"
        launch = _moved(launch, state="unknown", note=note)
    if launch.state in ("waiting", "unknown", "overdue") and subjects.has_result(launch):
        return _moved(launch, state="done", note="its result has come")
    if launch.state == "waiting" and not launch.is_under_way(now):
        return _moved(launch, state="overdue", note=f"no result came by {launch.results_by:%Y-%m-%d %H:%M} UTC")
    return launch


def _is_abandoned(launch: CommandLaunch, now: datetime) -> bool:
    """Whether the process that claimed a launch has died. Of one on another machine, only the timeout tells."""
    if launch.process and launch.process.host == socket.gethostname() and not launch.process.runs_beside_this_one:
        return True
    return launch.ends_by is not None and launch.ends_by <= now


def room(launches: Sequence[CommandLaunch], source: LaunchSource, now: datetime) -> int:
    """How many more launches `max_waiting` lets start."""
    bound = source.launch.max_waiting
    return len(launches) if bound is None else max(bound - sum(one.is_under_way(now) for one in launches), 0)


def claim_of_next(
    launches: Sequence[CommandLaunch], subjects: Subjects, source: LaunchSource, now: datetime
) -> list[CommandLaunch]:
    """The oldest launch that may start, as running or else as refused. Empty if there is none."""
    due = (one for one in launches if one.state == "due" and subjects.is_ready(one))
    if not room(launches, source, now) or (launch := next(due, None)) is None:
        return []
    settings, values = source.launch, subjects.values(launch)
    try:
        arguments_of(settings.command, values)
    except BadInputError as error:
        return [_moved(launch, state="failed", note=f"the command was not started: {error}", ended_at=now)]
    ends_by = now + settings.timeout + _TO_RECORD_AN_END
    claimed = _moved(
        launch,
        state="running",
        command=shown(settings.command, values),
        started_at=now,
        process=Process.current(),
        ends_by=ends_by,
        results_by=ends_by + (settings.results_within if source.expects_results else timedelta()),
        earlier_result=subjects.earlier_result(launch),
    )
    return [claimed]


def ended(launch: CommandLaunch, ending: Ending, source: LaunchSource, now: datetime) -> CommandLaunch:
    """A launch whose command has ended."""
    launch = _moved(launch, ended_at=now, exit_status=ending.exit_status, output=ending.output, results_by=None)
    if ending.problem:
        return _moved(launch, state="failed", note=ending.problem)
    if not source.expects_results:
        return _moved(launch, state="done", note="the command succeeded")
    return _moved(launch, state="waiting", note="", results_by=now + source.launch.results_within)


def _moved(launch: CommandLaunch, **changes: object) -> CommandLaunch:
    return launch.model_copy(update=changes)
