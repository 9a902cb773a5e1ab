"""The findings about a run's or a study's launches."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from traintender.core.findings import FindingDraft
from traintender.domain.finding_kinds import LaunchFinding
from traintender.domain.reports.launches import CommandLaunch, LaunchState, latest_by_name

_OPEN_FOR = timedelta(days=7)  # some have no remedy, and would otherwise stay for good
_LONGEST_QUOTE = 200
_KINDS: dict[LaunchState, LaunchFinding] = {
    "failed": LaunchFinding.LAUNCH_FAILED,
    "unknown": LaunchFinding.LAUNCH_UNKNOWN,
    "overdue": LaunchFinding.LAUNCH_OVERDUE,
    "missed": LaunchFinding.CHECKPOINT_ROTATED,
}


def launch_findings(launches: Sequence[CommandLaunch], now: datetime) -> list[FindingDraft]:
    """One finding for each checkpoint in trouble, and one for the configs of a round that are in the same trouble."""
    groups: dict[tuple[LaunchFinding, str], list[CommandLaunch]] = defaultdict(list)
    for launch in latest_by_name(launches).values():
        if (kind := _kind_of(launch)) and now < closes_at(launch):
            groups[kind, str(launch.number) if launch.round is None else f"round {launch.round}"].append(launch)
    return [_finding(kind, subject, members) for (kind, subject), members in groups.items()]


def closes_at(launch: CommandLaunch) -> datetime:
    """When a finding about this launch closes by itself."""
    if launch.state == "waiting" and launch.results_by:
        return launch.results_by
    since = {"missed": launch.gone_at, "overdue": launch.results_by}.get(launch.state)
    return (since or launch.ended_at or launch.ends_by or launch.noticed_at) + _OPEN_FOR


def has_finding(launch: CommandLaunch) -> bool:
    """Whether a launch is in a state that raises a finding, until `closes_at`."""
    return _kind_of(launch) is not None


def _kind_of(launch: CommandLaunch) -> LaunchFinding | None:
    if launch.gone_at and launch.state in ("waiting", "overdue"):
        return LaunchFinding.CHECKPOINT_ROTATED
    return _KINDS.get(launch.state)


def _finding(kind: LaunchFinding, subject: str, members: Sequence[CommandLaunch]) -> FindingDraft:
    launch = members[0]
    if launch.state == "waiting":
        message = f"{launch.name} was rotated away before its result came; its job may have read it in time"
        return FindingDraft(kind, message, subject, launch.step, milder="info")
    more = f" and {len(members) - 1:,} more of round {launch.round}" if len(members) > 1 else ""
    message = f"{launch.name}{more}: {launch.note}"
    if launch.state == "overdue" and launch.gone_at:
        message += ", and the checkpoint was rotated away"
    if launch.output:
        message += f"; the command's last line was: {launch.output.splitlines()[-1][-_LONGEST_QUOTE:]}"
    return FindingDraft(kind, message, subject, launch.step)
