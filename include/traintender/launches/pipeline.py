"""One job for each training of a source that has `on_checkpoint`, and one for each study that has `on_config`."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import cast

from traintender.core.documents import digest
from traintender.core.errors import UnavailableError
from traintender.core.jobs import FoundJob, Job, Pipeline, Result, Source, Work
from traintender.core.names import safe_name, safe_path
from traintender.core.records import load_derived
from traintender.core.storage.store import Entry
from traintender.domain.checkpoint_scores import evals_by_run
from traintender.domain.finding_kinds import LaunchFinding
from traintender.domain.launch_journal import JOURNAL, LaunchJournal, launches_folder
from traintender.domain.launch_settings import OnCheckpoint
from traintender.domain.reports.mixtures import MixtureReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.work_dirs import LOOKS_FOR, JobFiles, find_training_jobs, work_dir_of
from traintender.launches.checkpoints import CheckpointSubjects
from traintender.launches.configs import ConfigSubjects
from traintender.launches.settings import LaunchSource
from traintender.launches.subjects import Subjects

# A job's `subject`, which gives its checkpoints or configs as they stand at a moment.
_SubjectsOf = Callable[[Job[LaunchSource], datetime], Subjects]


def find(source: Source[LaunchSource]) -> list[FoundJob]:
    """Find the jobs. One is pending when its subjects or their results change, or when a person asks again."""
    training, launch = source.settings.training, source.settings.launch
    jobs = _run_jobs(source, training, launch) if training and isinstance(launch, OnCheckpoint) else _study_jobs(source)
    listings = _by_job(launches_folder(source.output, source.name, None).index()) if jobs else {}
    return [
        replace(
            job,
            results_used=[
                *job.results_used,
                _requests(source, job.run, listings[safe_path(job.run) if job.run else ""]),
            ],
        )
        for job in jobs
    ]


def do(work: Work[LaunchSource]) -> Result:
    from traintender.launches.launching import launch_due

    return launch_due(work)


def subjects_of(job: Job[LaunchSource], now: datetime) -> Subjects:
    """A job's checkpoints or configs, as they stand at this moment."""
    return cast("_SubjectsOf", job.found.subject)(job, now)


def _checkpoint_files(work_dir: WorkDir) -> JobFiles:
    return JobFiles([], [file for _, one in find_checkpoints(work_dir) for file in (*one.files, *one.markers)])


def _run_jobs(source: Source[LaunchSource], training: TrainingSettings, launch: OnCheckpoint) -> list[FoundJob]:
    found = find_training_jobs(Source(source.name, training, source.locations, source.output), _checkpoint_files)
    evals = evals_by_run(source.output, source.name, [work_dir_of(job) for job in found])
    jobs = []
    for job in found:
        work_dir = work_dir_of(job)
        its_evals = evals.get(work_dir.run, [])
        versions = [f"{one.folder.address} {one.done_at}" for one in its_evals]
        subjects = partial(CheckpointSubjects, work_dir, its_evals, launch.every)
        jobs.append(replace(job, needs=(), results_used=versions, subject=subjects))
    return jobs


def _study_jobs(source: Source[LaunchSource]) -> list[FoundJob]:
    """A study's one job, which it has once it has drawn its first round."""
    folder = MixtureReport.job_folder(source.output, safe_name(source.name))
    report = load_derived(MixtureReport, folder, folder.stat(MixtureReport.file_name(source.name)))
    if report is None or not report.configs:
        return []
    configs = [(one.file, one.state, one.launch_failed) for one in report.configs]
    version = digest([[one.created_at for one in report.rounds], configs])
    return [FoundJob(None, [], results_used=[version], subject=lambda *_: ConfigSubjects(report, folder, source.name))]


def _by_job(listing: Mapping[str, Entry]) -> dict[str, dict[str, Entry]]:
    """Split the listing of a source's folder into those of its jobs' folders."""
    listings: dict[str, dict[str, Entry]] = defaultdict(dict)
    for path, entry in listing.items():
        folder = path.rpartition("/")[0].removesuffix(JOURNAL).rstrip("/")
        inner = path.removeprefix(f"{folder}/") if folder else path
        listings[folder][inner] = entry._replace(path=inner)
    return listings


def _requests(source: Source[LaunchSource], run: str | None, listing: Mapping[str, Entry]) -> str:
    """The part of a journal that its job does not write itself."""
    try:
        return str(sum(bool(one.asked_by) for one in LaunchJournal(source.output, source.name, run, listing).launches))
    except (UnavailableError, PermissionError) as error:  # the job meets it too, and holds up no other
        return str(error)


LAUNCHES = Pipeline(
    "launches",
    1,
    LOOKS_FOR,
    find,
    do,
    LaunchFinding,
    settles="none",  # each checkpoint settles by itself
    irrelevant=frozenset({"training", "runs_at"}),
    batch_size=5,
)
