"""One run across all pipelines, as its page and `traintender show` present it."""

from collections.abc import Container
from datetime import datetime
from typing import TypeVar

from traintender.alerts.fleet_status import FleetStatus
from traintender.core.documents import Record
from traintender.core.events import UNREADABLE, Event
from traintender.core.findings import Finding
from traintender.core.receipts import Outcome
from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary
from traintender.domain.causes import Cause
from traintender.domain.launch_journal import read_command_launches
from traintender.domain.links import LinkRule
from traintender.domain.reports.base import Report, read_report
from traintender.domain.reports.evals import EvalReport
from traintender.domain.reports.launches import CommandLaunch, CommandLaunchesReport
from traintender.domain.reports.publish import ModelVersion, PublishReport
from traintender.domain.reports.responses import ResponseReport
from traintender.domain.reports.trainings import TrainingReport
from traintender.fleet import Fleet
from traintender.overview.history import events_of, is_visible
from traintender.overview.runs import Place, Run
from traintender.publish.ledger import read_ledger

R = TypeVar("R", bound=Report)


class RunJob(Record):
    """One of a run's jobs, as its pipeline's summary lists it."""

    pipeline: str
    source: str
    run: str | None
    folder: str  # below the pipeline's folder
    outcome: Outcome
    headline: str
    done_at: datetime
    linked_by: LinkRule | None  # the rule by which evals or responses belong to the training


class RunVersion(ModelVersion):
    """One of a run's published versions, with what was decided about it since."""

    aliases: list[str]  # those that point at it
    withdrawn: bool


class RunOverview(Record):
    """All that is known of one run. docs/run-page.md explains each key."""

    name: str
    source: str
    state: str | None  # None, like `cause`, for a run without a training
    cause: Cause | None
    findings: list[Finding]  # the open ones, worst first
    jobs: list[RunJob]
    training: TrainingReport | None
    evals: dict[str, EvalReport]  # by `source/run`, like `responses`
    responses: dict[str, ResponseReport]
    versions: list[RunVersion]  # oldest first
    commands: list[CommandLaunch]  # the launches of the user's command, oldest first
    events: list[Event]  # oldest first
    problems: list[str]  # why something is missing here


def gather_run(
    fleet: Fleet | None, fleet_status: FleetStatus, run: Run, pipelines: Container[str] | None = None
) -> RunOverview:
    """Read a run's reports, launched commands and events. With `pipelines`, nothing is read of any other.

    Without `fleet`, there are only the findings that say why it cannot be read.
    """
    places = [place for place in run.places if pipelines is None or place.pipeline in pipelines]
    jobs = {
        place: job
        for place in places
        for job in fleet_status.jobs(place.pipeline)
        if (job.source, job.run) == (place.source, place.run)
    }
    problems: list[str] = []
    output = fleet.output if fleet else None

    def reports(kind: type[R]) -> dict[str, R]:
        own = (job for place, job in jobs.items() if place.pipeline == kind.pipeline)
        return {job.label: report for job in own if output and (report := read_job_report(kind, output, job, problems))}

    training = next(iter(reports(TrainingReport).values()), None)
    evals, responses = reports(EvalReport), reports(ResponseReport)
    published = [version for report in reports(PublishReport).values() for version in report.versions]
    versions = _with_decisions(fleet, run.lead.source, published, problems) if fleet and published else []
    commands = _commands(output, places, problems) if output else []
    events = _events(output, run, problems) if output and places else []
    links = (run.facts.linked if run.facts else None) or ()
    rules = {Place(link.pipeline, link.source, link.run): link.rule for link in links}
    return RunOverview(
        name=run.lead.title,
        source=run.lead.source,
        state=(run.facts.state or jobs[run.lead].outcome) if run.facts else None,
        cause=training.cause if training else None,
        findings=[one for one in fleet_status.findings if Place(one.pipeline, one.source, one.run) in run.places],
        jobs=[
            RunJob.model_validate(dict(job) | {"pipeline": place.pipeline, "linked_by": rules.get(place)})
            for place, job in jobs.items()
        ],
        training=training,
        evals=evals,
        responses=responses,
        versions=versions,
        commands=commands,
        events=[event for event in events if pipelines is None or is_visible(event, pipelines)],
        problems=problems,
    )


def read_job_report(kind: type[R], output: Store, job: JobSummary, problems: list[str]) -> R | None:
    """A job's report. If one that should be there is not, a sentence in `problems` says so."""
    where = f"{kind.pipeline}/{job.label}"
    try:
        report = read_report(kind, kind.job_folder(output, job.folder), job.title)
    except OSError as error:
        problems.append(f"The report of {where} cannot be read: {error}")
        return None
    # A job that failed or waits may never have written one.
    if report is None and job.outcome == "done":
        problems.append(f"The report of {where} is gone or damaged, and is about to be made again.")
    return report


def _with_decisions(fleet: Fleet, source: str, versions: list[ModelVersion], problems: list[str]) -> list[RunVersion]:
    aliased: dict[str, str] = {}
    withdrawn: Container[str] = ()
    try:
        if (settings := fleet.file.trainings.get(source)) and settings.publish_to:
            ledger = read_ledger(fleet.locations.store(settings.publish_to))
            aliased, withdrawn = {alias: move.sha256 for alias, move in ledger.aliases.items()}, ledger.withdrawals
    except OSError as error:
        problems.append(f"Aliases and withdrawals are not shown, since they cannot be read: {error}")
    return [
        RunVersion(
            **dict(one),
            aliases=sorted(alias for alias, sha256 in aliased.items() if sha256 == one.sha256),
            withdrawn=one.sha256 in withdrawn,
        )
        for one in versions
    ]


def _commands(output: Store, places: list[Place], problems: list[str]) -> list[CommandLaunch]:
    """The journal is read, and not the report, so that a person's request shows before the next pass."""
    try:
        own = (place for place in places if place.pipeline == CommandLaunchesReport.pipeline and place.source)
        return [one for place in own for one in read_command_launches(output, place.source, place.run)]
    except OSError as error:
        problems.append(f"The launched commands cannot be read: {error}")
        return []


def _events(output: Store, run: Run, problems: list[str]) -> list[Event]:
    try:
        events = events_of(output, run.places)
    except OSError as error:
        problems.append(f"The history cannot be read: {error}")
        return []
    problems += [event.message for event in events if event.type == UNREADABLE]
    return [event for event in events if event.type != UNREADABLE]
