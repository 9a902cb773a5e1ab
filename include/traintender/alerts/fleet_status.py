"""The whole fleet at one moment, as the dashboard, the alerts and `status` all see it. No source is listed for it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from traintender.alerts.health import ALERTS, Watcher, failed_dags, read_watchers
from traintender.alerts.route_files import StoredRoute, read_route
from traintender.alerts.settings import AlertSettings, Silence, silence_of
from traintender.alerts.silences import StoredSilence, read_silences
from traintender.alerts.state import RouteState
from traintender.core.findings import Finding, FindingDraft, worst_first
from traintender.core.jobs import Section
from traintender.core.names import safe_name, safe_path
from traintender.core.scan import scan_section
from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary, PipelineSummary, read_summaries
from traintender.domain.finding_kinds import AlertFinding, DagFinding, details_of
from traintender.domain.reports.disks import Disk, read_disks
from traintender.domain.reports.publish import ModelVersion, PublishedModels, PublishFacts
from traintender.domain.reports.trainings import Goodput, TrainingFacts

# Of trainings, worst first.
STATES = ("crashed", "diverged", "stalled", "interrupted", "failed", "running", "stopped", "finished")


@dataclass(frozen=True)
class TrainingLine:
    """One training in an overview of the fleet."""

    job: JobSummary
    facts: TrainingFacts

    @property
    def state(self) -> str:
        return self.facts.state or self.job.outcome


@dataclass(frozen=True)
class ModelLine:
    """A run's latest published version in an overview of the fleet."""

    job: JobSummary
    facts: PublishFacts

    @classmethod
    def of(cls, source: str, version: ModelVersion, job: JobSummary | None) -> "ModelLine":
        """The line of a version in a destination. One whose training is gone gets the summary that its job had."""
        job = job or JobSummary(
            source=source,
            run=version.config,
            folder=f"{safe_name(source)}/{safe_path(version.config)}",
            outcome="done",
            headline=f"published {version.model_path}",
            pass_id="",
            done_at=version.published_at,
        )
        return cls(job, PublishFacts.model_validate(version, from_attributes=True))


@dataclass(frozen=True)
class FleetStatus:
    """The open findings, the jobs' summaries, the watchers and the routes, as they were read at one moment."""

    now: datetime
    settings: AlertSettings
    pipelines: list[str]  # those that have sources
    summaries: Mapping[str, PipelineSummary]
    findings: list[Finding]  # worst first
    watchers: list[Watcher]
    stored_routes: Mapping[str, StoredRoute]
    is_warming_up: bool  # Airflow has just come back, and old heartbeats say nothing yet
    stored_silences: Sequence[StoredSilence] = ()  # those in force
    disks: Sequence[Disk] = ()  # the file systems that trainings write to
    published: Mapping[str, PublishedModels] = field(default_factory=dict)  # by source

    @classmethod
    def unavailable(cls, now: datetime, reasons: list[Finding]) -> "FleetStatus":
        """The status of a fleet that cannot be read, which holds only the findings that say why."""
        return cls(now, AlertSettings(), [], {}, reasons, [], {}, is_warming_up=True)

    @property
    def routes(self) -> dict[str, RouteState]:
        return {name: route.state for name, route in self.stored_routes.items()}

    @property
    def silences_in_force(self) -> list[Silence]:
        """The stored silences, and then those of the fleet file."""
        return [*self.stored_silences, *(one for one in self.settings.silences if self.now < one.until)]

    @cached_property
    def silences(self) -> dict[str, Silence]:
        """The silence that covers each silenced finding, by the finding's id."""
        in_force = self.silences_in_force
        covering = {one.id: silence_of(one, in_force, self.now) for one in self.findings}
        return {key: silence for key, silence in covering.items() if silence}

    @property
    def unsilenced_findings(self) -> list[Finding]:
        """The open findings that no silence covers, worst first."""
        return [finding for finding in self.findings if finding.id not in self.silences]

    @property
    def health_findings(self) -> list[Finding]:
        """The open findings that no review knows of, since they are about traintender itself."""
        reviewed = {finding.id for summary in self.summaries.values() for finding in summary.findings}
        return [finding for finding in self.findings if finding.id not in reviewed]

    @cached_property
    def _open(self) -> dict[str, Finding]:
        return {finding.id: finding for finding in self.findings}

    @cached_property
    def _jobs(self) -> dict[tuple[str, str, str | None], JobSummary]:
        return {(name, job.source, job.run): job for name in self.summaries for job in self.jobs(name)}

    def resolution(self, route: str, told: Finding) -> Finding | None:
        """Word the end of a finding that a route was told of. None while the finding lasts, or nobody can tell."""
        if current := self._open.get(told.id):
            is_history = current.severity == "info" and self.settings.routes[route].severity != "info"
            return told if is_history else None
        if told.source and told.pipeline in self.pipelines and told.pipeline not in self.summaries:
            return None  # the summary was lost
        job = self._jobs.get((told.pipeline, told.source, told.run))
        if job and job.outcome == "failed":  # it has checked nothing, and only knows why
            return told if details_of(told.kind).means_undone else None
        if told.pipeline == "trainings" and told.run:  # a stall also ends when its run diverges, or is given up
            state = job.headline if job else "no longer watched"
            return told.model_copy(update={"message": f"{told.message}; the run is now {state}"})
        return told

    def news_for(self, route: str) -> list[Finding]:
        """The open findings that a route may be told of, whether or not it has been."""
        return [
            finding
            for finding in self.unsilenced_findings
            if self.settings.routes[route].selects(finding)
            and not (finding.kind == DagFinding.WATCHER_DEAD.key and self.is_warming_up)
            and (finding.kind, finding.source) != (AlertFinding.ROUTE_FAILING.key, route)
        ]

    def jobs(self, pipeline: str) -> list[JobSummary]:
        return self.summaries[pipeline].jobs if pipeline in self.summaries else []

    @property
    def trainings(self) -> list[TrainingLine]:
        """Every training, worst first."""
        order = {state: rank for rank, state in enumerate(STATES)}
        lines = [TrainingLine(job, TrainingFacts.model_validate(job.facts)) for job in self.jobs("trainings")]
        return sorted(lines, key=lambda line: order.get(line.state, 0))

    @property
    def goodput(self) -> Goodput:
        """The goodput of all the trainings together."""
        return Goodput.total([line.facts.goodput or Goodput() for line in self.trainings])

    @property
    def models(self) -> list[ModelLine]:
        """Each run's latest published version that can be served, newest first. Its training may be gone."""
        published = self.published if "publish" in self.summaries else {}
        unlisted = {sha256 for stock in published.values() for sha256 in stock.unlisted}
        lines = [ModelLine(job, PublishFacts.model_validate(job.facts)) for job in self.jobs("publish")]
        lines = [line for line in lines if line.facts.published_at and line.facts.sha256 not in unlisted]
        runs, paths = {(line.job.source, line.job.run) for line in lines}, {line.facts.model_path for line in lines}
        for source, stock in published.items():
            for version in stock.models:
                if (source, version.config) not in runs and version.model_path not in paths:
                    lines.append(ModelLine.of(source, version, self._jobs.get(("publish", source, version.config))))
                runs.add((source, version.config))
        dated = [(line.facts.published_at, line) for line in lines if line.facts.published_at]
        return [line for _, line in sorted(dated, key=lambda pair: pair[0], reverse=True)]


def read_fleet_status(
    output: Store, pipelines: Sequence[str], settings: AlertSettings, now: datetime, about_fleet_file: Sequence[Finding]
) -> FleetStatus:
    """Read the summaries, heartbeats, routes and silences.

    `about_fleet_file` are findings that the output location lacks.
    """
    summaries = read_summaries(output, pipelines)
    watchers, heartbeat = read_watchers(output, pipelines, summaries, settings.dead_after, now)
    routes = {name: read_route(output, name) for name in settings.routes}
    silences, about_silences = read_silences(output, now)
    findings = [
        *about_fleet_file,
        *about_silences,
        *(finding for summary in summaries.values() for finding in summary.findings),
        *(watcher.finding for watcher in watchers if watcher.finding),
        *(finding for finding in failed_dags(output) if finding.pipeline in (*pipelines, ALERTS)),
        *(route.unreadable for route in routes.values() if route.unreadable),
    ]
    for name, route in routes.items():
        if failure := route.state.failure:
            message = f"{failure.cause}; its alerts are kept, and tried again"
            findings.append(FindingDraft(AlertFinding.ROUTE_FAILING, message).about(ALERTS, name, None, failure.since))
    disks = read_disks(output) if "trainings" in pipelines else []
    is_warming_up = heartbeat is None or now - heartbeat.steady_since <= settings.dead_after
    return FleetStatus(
        now,
        settings,
        list(pipelines),
        summaries,
        worst_first(findings),
        watchers,
        routes,
        is_warming_up,
        [one.with_results(summaries["trainings"].jobs) for one in silences] if "trainings" in summaries else silences,
        disks,
    )


def backlog(section: Section[Any]) -> Counter[str]:
    """Count a pipeline's jobs by state. This lists the sources, since a summary is written only when work is done."""
    return Counter(status.state for status in scan_section(section).statuses)
