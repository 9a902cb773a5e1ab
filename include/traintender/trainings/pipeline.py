"""One job for each training."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from traintender.core.changes import RunState
from traintender.core.input_tracker import InputTracker
from traintender.core.jobs import FoundJob, Pipeline, Result, ReviewedJob, Source, Work
from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary
from traintender.domain.finding_kinds import TrainingFinding
from traintender.domain.reports.trainings import TrainingFacts, TrainingReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import LOOKS_FOR, files_for_monitoring, find_training_jobs, work_dir_of
from traintender.trainings.disks import watch_disks
from traintender.trainings.eval_lag import find_lagging_evals
from traintender.trainings.linked_results import linked_results


def find(source: Source[TrainingSettings]) -> list[FoundJob]:
    """One job for each run of a source, with the files that can change its report."""
    return find_training_jobs(source, files_for_monitoring)


def do(work: Work[TrainingSettings]) -> Result:
    """Do one run's job. The import is late because every scan loads this module."""
    from traintender.trainings.monitoring import monitor

    return monitor(work)


def describe(runs: Sequence[ReviewedJob]) -> Iterator[TrainingFacts]:
    """Each run's facts, with the evals and responses that belong to it."""
    for run, results in zip(runs, linked_results(runs), strict=True):
        facts = TrainingFacts.model_validate(run.receipt.facts)
        address = work_dir_of(run.job.found).address
        yield facts.model_copy(update={"address": address, "linked": [one.link for one in results] or None})


def state_of(job: JobSummary) -> RunState | None:
    """A run's state for the history. One whose job failed has none, and so keeps its last."""
    facts = TrainingFacts.model_validate(job.facts)
    if facts.state is None:
        return None
    message = f"{job.headline}: {facts.cause.replace('_', ' ')}" if facts.cause else job.headline
    return RunState(job.source, job.run, facts.state, message, facts.model_dump(include={"cause", "reached", "unit"}))


def fresh_report(
    work_dir: WorkDir, settings: TrainingSettings, tracker: InputTracker, now: datetime, job_folder: Store | None = None
) -> TrainingReport:
    """A run's report for a reader that cannot wait for its job. It is not stored.

    Given the folder of that job, this shares its cache, so neither parses what the other has.
    """
    from traintender.trainings.cache import RunCache
    from traintender.trainings.report import examine

    cache = RunCache.load(job_folder) if job_folder else RunCache()
    report = examine(work_dir, settings, tracker, now, cache=cache).report
    if job_folder:
        cache.store(job_folder)
    return report


TRAININGS = Pipeline(
    "trainings",
    1,
    LOOKS_FOR,
    find,
    do,
    TrainingFinding,
    describe=describe,
    state_of=state_of,
    compare=find_lagging_evals,
    compare_kinds=(TrainingFinding.EVALS_LAGGING,),
    measure=watch_disks,
    measure_kinds=(TrainingFinding.DISK_FILLING,),
    revision=1,
    settles="none",
    irrelevant=frozenset(TrainingSettings.model_fields)
    - {"stall_after", "give_up_after", "planned", "accelerators", "log", "best_by"},
    light=True,
)
