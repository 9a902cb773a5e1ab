"""A pipeline's page: a choice of its jobs, what they found, and the panels of its view."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar

from traintender.alerts.fleet_status import FleetStatus
from traintender.core.documents import Record
from traintender.core.errors import BadInputError
from traintender.core.findings import RANK, Finding
from traintender.core.receipts import RECEIPT, Receipt
from traintender.core.records import parse_derived
from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary
from traintender.domain.reports.base import Report
from traintender_airflow.addresses import MOST_JOBS
from traintender_airflow.dashboard import views
from traintender_airflow.dashboard.data import output_file
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.panels import COLOURS, ReportedJob, View
from traintender_airflow.dashboard.rendering import render
from traintender_airflow.declarations import DAGS, DagDeclaration

log = logging.getLogger(__name__)

Stored = TypeVar("Stored", bound=Record)


@dataclass
class _ChosenJob:
    """A job that the page shows, with its report or the reason why it has none."""

    job: JobSummary
    colour: str
    files: list[str] = field(default_factory=list)
    left_out: int = 0
    report: Report | None = None
    problem: str | None = None
    has_unreadable_files: bool = False

    @property
    def trouble(self) -> str:
        """What is wrong with its result, in words that follow an attempt to run it again. Empty if nothing is."""
        if self.job.outcome == "failed":
            return "Still failing"
        return "Still unreadable" if self.has_unreadable_files else ""


def pipeline_page(
    context: PageContext,
    pipeline: str,
    wanted: Sequence[str],
    query: Mapping[str, str],
    template: str = "pipeline.html",
    **more: object,
) -> str:
    """Render a pipeline's page for the jobs whose folders are `wanted`, or else for its worst few.

    A page with more to show gives a `template` that extends the usual one, and `more` values for it.
    """
    declared, fleet_status = DAGS[pipeline], context.fleet_status
    view: View[Any] = import_module(f"{views.__name__}.{pipeline}").VIEW
    findings: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in sorted(fleet_status.findings, key=lambda one: one.id in fleet_status.silences):
        if finding.pipeline == pipeline:
            findings.setdefault((finding.source, finding.run), []).append(finding)
    worst = {key: first for key, (first, *_) in findings.items() if first.id not in fleet_status.silences}
    jobs = _worst_first(fleet_status, pipeline, worst)
    slots = _slots(jobs, wanted, declared)
    chosen = [job for job in jobs if job.folder in slots]
    opened: list[_ChosenJob] = []
    if context.fleet:
        folder = context.fleet.output.at(pipeline)
        with ThreadPoolExecutor(MOST_JOBS) as pool:
            opened = list(pool.map(lambda job: _load_job(folder, job, COLOURS[slots[job.folder]], view), chosen))
    titles = Counter(job.title for job in jobs)
    shown = [ReportedJob(one.job, one.report, one.colour, titles[one.job.title] > 1) for one in opened if one.report]
    shown_runs = {(job.source, job.run) for job in jobs}
    return render(
        template,
        context,
        pipeline,
        jobs=jobs,
        opened=opened,
        findings=findings,
        worst=worst,
        general=[one for key, group in findings.items() if key not in shown_runs for one in group],
        missing=sorted(set(wanted) - {"", *(job.folder for job in jobs)}),
        slots=slots,
        colours={one.job.folder: one.colour if declared.overlays else None for one in opened},
        most=MOST_JOBS,
        plural=declared.jobs_are,
        panels=list(view.panels(shown, query)) if shown else [],
        query=query,
        **more,
    )


def _slots(jobs: Sequence[JobSummary], wanted: Sequence[str], declared: DagDeclaration) -> dict[str, int]:
    """The number of each chosen job's colour, by its folder.

    It is the job's place among those `wanted`, where a job that was unticked leaves an empty one.
    """
    known = {job.folder for job in jobs}
    if known.isdisjoint(wanted[MOST_JOBS:]):
        places = wanted
    else:
        places = [folder for folder in dict.fromkeys(wanted) if folder in known]
    if slots := {folder: slot for slot, folder in enumerate(places[:MOST_JOBS]) if folder in known}:
        return slots
    alike = [job.folder for job in jobs if declared.compares_sources or job.source == jobs[0].source]
    return {folder: slot for slot, folder in enumerate(sorted(alike[: declared.jobs_at_first]))}


def _worst_first(
    fleet_status: FleetStatus, pipeline: str, worst: Mapping[tuple[str, str | None], Finding]
) -> list[JobSummary]:
    """A pipeline's jobs, by the `worst` finding of each that is not silenced."""
    jobs = fleet_status.jobs(pipeline)
    if pipeline == "trainings":
        jobs = [training.job for training in fleet_status.trainings]
    elif pipeline == "publish":
        newest = {model.job.folder: place for place, model in enumerate(fleet_status.models)}
        jobs = sorted(jobs, key=lambda job: newest.get(job.folder, len(newest)))

    def rank(job: JobSummary) -> int:
        finding = worst.get((job.source, job.run))
        return RANK[finding.severity] if finding else len(RANK)

    return sorted(jobs, key=rank)


def _load_job(folder: Store, job: JobSummary, colour: str, view: View[Any]) -> _ChosenJob:
    """Read a job's receipt and report. A failed job keeps its last report, and a waiting one may have none yet."""
    opened = _ChosenJob(job, colour)
    try:
        receipt = _read(Receipt, folder, f"{job.folder}/{RECEIPT}")
        opened.files = [*(path for path in receipt.outputs if "/" not in path), RECEIPT]
        opened.left_out = len(receipt.left_out)
        opened.has_unreadable_files = any(one.unreadable for one in receipt.left_out)
        report = _read(view.report, folder, f"{job.folder}/{view.report.file_name(job.title)}")
        # One that cannot be drawn must not take the page with it.
        list(view.panels([ReportedJob(job, report, colour)], {}))
        opened.report = report
    except FileNotFoundError:
        opened.problem = "Its outputs are gone, and are about to be made again." if job.outcome == "done" else None
    except OSError as error:
        opened.problem = f"Its outputs cannot be read: {error}"
    except (BadInputError, ValueError, LookupError, TypeError) as error:
        log.warning("Cannot show %s: %r", job.folder, error)
        opened.problem = "Its outputs are damaged or outdated, and are about to be made again."
    return opened


def _read(kind: type[Stored], folder: Store, path: str) -> Stored:
    """Read a record as `read_report` does, but follow no link, and tell a damaged file from one that is gone."""
    if (record := parse_derived(kind, output_file(folder, path)[0])) is None:
        raise BadInputError(f"{path} is damaged, or not in the present format")
    return record
