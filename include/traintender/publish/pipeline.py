"""One job for each training of a source that has `publish_to`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from traintender.core.input_tracker import InputTracker
from traintender.core.jobs import FoundJob, Pipeline, Result, Source, Work
from traintender.core.receipts import Outcome
from traintender.core.storage.store import Store
from traintender.core.summaries import read_summary
from traintender.domain.finding_kinds import PublishFinding
from traintender.domain.launch_results import awaited_checkpoints
from traintender.domain.reports.base import read_report
from traintender.domain.reports.publish import PublishFacts, PublishReport
from traintender.domain.reports.trainings import TrainingFacts, TrainingReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import (
    LOOKS_FOR,
    files_for_publishing,
    find_training_jobs,
    own_logs,
    progress_digest,
    work_dir_of,
)
from traintender.publish.catalogue import INDEX, rebuild_index, versions_in
from traintender.publish.ledger import read_ledger
from traintender.publish.publishing import publish_run
from traintender.publish.siblings import with_only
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
        irrelevant=frozenset({"path", "stall_after", "console", "accelerators", "promote", "on_checkpoint", "keep"}),
        batch_size=10,
    )


def find(source: Source[TrainingSettings]) -> list[FoundJob]:
    destination = source.locations.store(str(source.settings.publish_to))
    withdrawn: dict[str | None, list[str]] = defaultdict(list)
    with suppress(OSError):  # the review reports it
        for sha256, decision in read_ledger(destination).withdrawals.items():
            withdrawn[decision.version.config].append(_withdrawal(sha256))
    jobs = find_training_jobs(source, files_for_publishing)
    endings = _endings_told_elsewhere(source, jobs)
    return [
        replace(
            found,
            destination=destination,
            results_used=[*found.results_used, *withdrawn[found.run], *endings.get(found.run, ())],
        )
        for found in jobs
    ]


def _endings_told_elsewhere(source: Source[TrainingSettings], jobs: Sequence[FoundJob]) -> dict[str | None, list[str]]:
    """What its end adds to the fingerprint of a run that has logs, such as event files, that its job ignores."""
    runs = {job.run for job in jobs if work_dir_of(job).logs.keys() - own_logs(work_dir_of(job))}
    summary = read_summary(source.output, TrainingReport.pipeline) if runs else None
    reviewed = (job for job in (summary.jobs if summary else ()) if job.source == source.name and job.run in runs)
    return {job.run: ["finished"] for job in reviewed if TrainingFacts.model_validate(job.facts).state == "finished"}


def _withdrawal(sha256: str) -> str:
    """What a withdrawal adds to the fingerprint of its run's job, which then takes the version out of its report."""
    return f"withdrawn/{sha256}"


def do(fresh_report: FreshReport, work: Work[TrainingSettings]) -> Result:
    job, destination = work.job, work.job.found.destination
    work_dir = with_only(work_dir_of(job.found), work.settings.publish_from)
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
    if outcome.manifest is None:
        facts = _keep_report(work, destination)
        ending: Outcome = "failed" if outcome.has_failed else "waiting"
        return Result(outcome.headline, outcome.findings, ending, outcome.due_at, published=published, facts=facts)
    rebuild_index(destination)
    facts = _write_report(work, destination, outcome.manifest.file)
    return Result(outcome.headline, outcome.findings, published={**published, INDEX: None}, facts=facts)


def _keep_report(work: Work[TrainingSettings], destination: Store) -> PublishFacts:
    """Carry the last report over, since what was published stays so while the run is trained again."""
    job = work.job
    is_kept = work.keep(PublishReport.file_name(job.title))
    report = read_report(PublishReport, job.folder, job.title) if is_kept else None
    if report and any(_withdrawal(one.sha256) in job.found.results_used for one in report.versions):
        return _write_report(work, destination, report.model_path.removeprefix(destination.address_of("")))
    return PublishFacts.model_validate(work.earlier.facts if work.earlier else {})


def _write_report(work: Work[TrainingSettings], destination: Store, current: str) -> PublishFacts:
    """Report a run's versions that are not withdrawn. `current` is a model's path; the newest may take its place."""
    name, stored = PublishReport.file_name(work.job.title), versions_in(destination, current.rpartition("/")[0])
    manifests = [one for one in stored.values() if _withdrawal(one.sha256) not in work.job.found.results_used]
    if not manifests:
        work.outputs.pop(name, None)
        work.job.folder.delete(name)
        return PublishFacts()
    manifests.sort(key=lambda one: one.published_at)
    manifest = next((one for one in reversed(manifests) if one.file == current), manifests[-1])
    latest, versions = manifest.version_in(destination), [one.version_in(destination) for one in manifests]
    work.write(name, PublishReport(**dict(latest), versions=versions, left_out=manifest.left_out).encode())
    return PublishFacts(model_path=latest.model_path, sha256=latest.sha256, published_at=latest.published_at)
