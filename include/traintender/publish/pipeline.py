"""One job for each training of a source that has `publish_to`."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial

from traintender.core.input_tracker import InputTracker
from traintender.core.jobs import FoundJob, Pipeline, Result, Source, Work
from traintender.core.receipts import Outcome
from traintender.core.storage.store import Store
from traintender.domain.finding_kinds import PublishFinding
from traintender.domain.launch_results import awaited_checkpoints
from traintender.domain.reports.base import read_report
from traintender.domain.reports.publish import PublishFacts, PublishReport
from traintender.domain.reports.trainings import TrainingReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import (
    LOOKS_FOR,
    files_for_publishing,
    find_training_jobs,
    progress_digest,
    work_dir_of,
)
from traintender.publish.catalogue import INDEX, rebuild_index, versions_in
from traintender.publish.publishing import publish_run
from traintender.publish.upkeep import TIDY_KINDS, tidy

# Works out a run's report where the stored one is out of date. Its last argument is the folder of the run's own job.
FreshReport = Callable[[WorkDir, TrainingSettings, InputTracker, datetime, Store], TrainingReport]


def publish_pipeline(fresh_report: FreshReport) -> Pipeline[TrainingSettings]:
    """The pipeline. It parses no log: it goes by the reports of `trainings`, and asks for one that is behind."""
    return Pipeline(
        "publish",
        1,
        LOOKS_FOR,
        find,
        partial(do, fresh_report),
        PublishFinding,
        tidy=tidy,
        tidy_kinds=TIDY_KINDS,
        refusal_kind=PublishFinding.CHECKPOINT_REFUSED,
        settles="all",
        irrelevant=frozenset(
            {
                "path",
                "stall_after",
                "console",
                "accelerators",
                "log",
                "promote",
                "on_checkpoint",
                "keep",
            }
        ),
        batch_size=10,
    )


def find(source: Source[TrainingSettings]) -> list[FoundJob]:
    destination = source.locations.store(str(source.settings.publish_to))
    return [replace(found, destination=destination) for found in find_training_jobs(source, files_for_publishing)]


def do(fresh_report: FreshReport, work: Work[TrainingSettings]) -> Result:
    job, work_dir, destination = work.job, work_dir_of(work.job.found), work.job.found.destination
    assert destination is not None

    def training_report() -> TrainingReport:
        folder = TrainingReport.job_folder(job.section.output, job.name)
        stored = read_report(TrainingReport, folder, job.title)
        # The digest knows of evals as their last review has them, and their reports may be newer.
        if stored and not work_dir.evals and stored.progress_digest == progress_digest(work_dir, work.settings):
            return stored
        return fresh_report(work_dir, work.settings, work, work.now, folder)

    awaited = partial(awaited_checkpoints, job.section.output, job.source, job.run, work.settings, now=work.now)
    outcome = publish_run(work_dir, training_report, work.settings, destination, work, work.now, job.source, awaited)
    published = {path: entry.version for path in outcome.paths if (entry := destination.stat(path))}
    report_name = PublishReport.file_name(job.title)
    if outcome.manifest is None:
        work.keep(report_name)  # what was published stays so while the run is trained again
        facts = PublishFacts.model_validate(work.earlier.facts if work.earlier else {})
        ending: Outcome = "failed" if outcome.has_failed else "waiting"
        return Result(outcome.headline, outcome.findings, ending, outcome.due_at, published=published, facts=facts)
    rebuild_index(destination)
    manifests = versions_in(destination, outcome.manifest.file.rpartition("/")[0]).values()
    versions = [one.version_in(destination) for one in sorted(manifests, key=lambda one: one.published_at)]
    latest = outcome.manifest.version_in(destination)
    work.write(
        report_name, PublishReport(**dict(latest), versions=versions, left_out=outcome.manifest.left_out).encode()
    )
    facts = PublishFacts(model_path=latest.model_path, sha256=latest.sha256, published_at=latest.published_at)
    return Result(outcome.headline, outcome.findings, published={**published, INDEX: None}, facts=facts)
