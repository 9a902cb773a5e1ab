"""One pass over a run's or a study's launches: notice what is new, then claim and start each that is due."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import get_args

from traintender.core.errors import BadInputError
from traintender.core.jobs import Job, Result, Work
from traintender.domain.launch_journal import LaunchJournal, record_launch_events, with_changes
from traintender.domain.reports.launches import CommandLaunch, CommandLaunchesReport, LaunchState
from traintender.launches.command import arguments_of, run_command, shown
from traintender.launches.findings import closes_at, has_finding, launch_findings
from traintender.launches.pipeline import subjects_of
from traintender.launches.settings import LaunchSource
from traintender.launches.states import claim_of_next, ended, news, room
from traintender.launches.subjects import Subjects

_TURN = timedelta(minutes=10)  # after which a job starts no further command, so that results and other runs are seen to
_LOOK_AGAIN = timedelta(minutes=1)


@dataclass(frozen=True)
class PlannedCommand:
    """A command that is due. `plan --json` prints these fields."""

    source: str
    run: str | None
    name: str
    command: list[str]
    held: str | None  # why the next pass will not start it


def launch_due(work: Work[LaunchSource]) -> Result:
    """Do a job. The journal alone decides what is started, so forcing the job changes nothing."""
    job, source, began = work.job, work.settings, time.monotonic()
    journal, subjects = LaunchJournal(job.section.output, job.source, job.run), subjects_of(job, work.now)

    def now() -> datetime:
        return work.now + timedelta(seconds=time.monotonic() - began)

    def take_news() -> None:
        journal.update(lambda launches: news(launches, subjects, now(), at_first_sight=journal.is_new))

    def start(claim: CommandLaunch) -> None:
        ending = run_command(
            arguments_of(source.launch.command, subjects.values(claim)), source.launch, job.section.locations.base
        )
        journal.update(lambda launches: [ended(launches[claim.number - 1], ending, source, now())])

    take_news()
    started = 0
    while now() < work.now + _TURN and (claims := journal.update(lambda x: claim_of_next(x, subjects, source, now()))):
        if (claim := claims[0]).state == "running":
            start(claim)
            started += 1
            if subjects.has_result(claim):
                take_news()
    # The report is written after the events, so those of a pass that was killed are recorded by the next.
    for at, launch in enumerate(journal.launches):
        if at >= len(journal.reported) or launch != journal.reported[at]:
            record_launch_events(job.section.output, job.source, job.run, launch)
    work.write(CommandLaunchesReport.file_name(job.title), journal.report().encode())
    launches = journal.launches
    return Result(
        _headline(launches, started),
        launch_findings(launches, now()),
        due_at=_due_at(launches, subjects, source, now(), is_cut_short=now() >= work.now + _TURN),
    )


def planned_commands(job: Job[LaunchSource], now: datetime | None = None) -> list[PlannedCommand]:
    """The commands that are due, in the order in which they would start. Writes nothing."""
    now, source = now or datetime.now(UTC), job.section.sources[job.source]
    journal, subjects = LaunchJournal(job.section.output, job.source, job.run), subjects_of(job, now)
    launches = with_changes(journal.launches, news(journal.launches, subjects, now, at_first_sight=journal.is_new))
    free, planned = room(launches, source, now), []
    for launch in (one for one in launches if one.state == "due" and subjects.is_ready(one)):
        values, held = subjects.values(launch), None
        try:
            arguments_of(source.launch.command, values)
        except BadInputError as error:
            planned.append(PlannedCommand(job.source, job.run, launch.name, [], str(error)))
            continue
        if not free:
            held = f"`max_waiting` is {source.launch.max_waiting}"
        elif source.expects_results:
            free -= 1
        planned.append(PlannedCommand(job.source, job.run, launch.name, shown(source.launch.command, values), held))
    return planned


def _headline(launches: Sequence[CommandLaunch], started: int) -> str:
    counts = Counter(one.state for one in launches)
    states = ", ".join(f"{counts[state]:,} {state}" for state in get_args(LaunchState) if counts[state])
    return (f"started {started:,}; " if started else "") + (states or "nothing to launch yet")


def _due_at(
    launches: Sequence[CommandLaunch], subjects: Subjects, source: LaunchSource, now: datetime, *, is_cut_short: bool
) -> datetime | None:
    """The next moment at which there is something to do although no file has changed."""
    moments = [subjects.look_again_at] if subjects.look_again_at else []
    if any(one.state == "due" for one in launches) and room(launches, source, now):
        moments.append(now if is_cut_short else now + _LOOK_AGAIN)  # or else its subject is being written again
    for launch in launches:
        if launch.state == "running":  # in another pass, which may die
            moments.append(now + _LOOK_AGAIN)
        elif launch.results_by and (launch.state == "waiting" or launch.is_under_way(now)):
            moments.append(launch.results_by)
        elif has_finding(launch) and now < closes_at(launch):
            moments.append(closes_at(launch))
    return min(moments, default=None)
