"""Which files a study reads. Finding them opens none of them, except the journal of its launches."""

import errno
import posixpath
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

from traintender.core.errors import UnavailableError
from traintender.core.jobs import FoundJob, Source, Work
from traintender.core.locations import InputFile, Locations
from traintender.core.names import safe_name
from traintender.core.patterns import Match
from traintender.core.receipts import RECEIPT, Receipt
from traintender.core.records import load_derived
from traintender.core.scan import SOURCE_KINDS
from traintender.core.storage.store import Entry, Store
from traintender.core.summaries import PipelineSummary, read_summary
from traintender.domain.launch_journal import read_command_launches
from traintender.domain.reports.base import Report
from traintender.domain.reports.evals import EvalReport
from traintender.domain.reports.launches import CommandLaunch, latest_by_name
from traintender.domain.reports.trainings import UNDER_WAY, TrainingFacts, TrainingReport, TrainingState
from traintender.mixtures.settings import MixtureSettings

FileSetting = Literal["prior", "template", "weights", "losses", "candidates"]


@dataclass(frozen=True, slots=True)
class StudyFile(InputFile):
    """A file that one of a study's settings names."""

    setting: FileSetting


@dataclass(frozen=True, slots=True)
class TrainingUnderWay(InputFile):
    """The report of a training that has not ended. It is never opened, and its state stands for its version."""

    state: TrainingState


def study_files(settings: MixtureSettings, locations: Locations) -> list[StudyFile]:
    """Find the files that a study's settings name. Results need not exist: they come after the first round."""
    files = []
    for setting in get_args(FileSetting):
        path = getattr(settings, setting)
        if path and (file := locations.file(path)):
            files.append(StudyFile(file.store, file.entry, file.match, setting))
        elif path and setting in ("prior", "template"):
            raise FileNotFoundError(errno.ENOENT, "No such file", locations.store(path).address)
    return files


def study_file(work: Work[MixtureSettings], setting: FileSetting) -> InputFile | None:
    """The file that a setting names, if the scan found it."""
    return next((one for one in work.job.found.needs if isinstance(one, StudyFile) and one.setting == setting), None)


def results_folder(pipeline: str, source: str, output: Store) -> Store:
    """Where a pipeline writes the jobs of one of its sources."""
    return output.at(f"{pipeline}/{safe_name(source)}")


def study_job(study: Source[MixtureSettings]) -> FoundJob:
    """A study's one job, with the reports and the files that it reads, and its launches that failed."""
    failed = _failed_launches(study) if study.settings.on_config and study.settings.learns else []
    return replace(_job_with_files(study), results_used=[f"launch {one.number}" for one in failed], subject=failed)


def failed_launches(work: Work[MixtureSettings]) -> list[CommandLaunch]:
    """The launches of a study's configs that the scan found failed or overdue."""
    return cast("list[CommandLaunch]", work.job.found.subject)


def _failed_launches(study: Source[MixtureSettings]) -> list[CommandLaunch]:
    try:
        launches = read_command_launches(study.output, study.name, None)
    except (UnavailableError, PermissionError):  # the job of `launches` reports that, and the study can still learn
        return []
    return [one for one in latest_by_name(launches).values() if one.state in ("failed", "overdue")]


def _job_with_files(study: Source[MixtureSettings]) -> FoundJob:
    """A job with the files that a study reads.

    A training's report changes with each step. So the job depends only on the state of one that is under way.
    """
    settings, needs = study.settings, study_files(study.settings, study.locations)
    if settings.evals:
        return FoundJob(None, _reports(study, EvalReport, settings.evals, read_summary(study.output, "evals")), needs)
    if not settings.trainings:
        return FoundJob(None, [], needs)
    summary = read_summary(study.output, "trainings")
    states = {
        job.run: TrainingFacts.model_validate(job.facts).state
        for job in (summary.jobs if summary else ())
        if job.source == settings.trainings
    }
    ended, under_way = [], []
    for file in _reports(study, TrainingReport, settings.trainings, summary):
        if (state := states.get(file.match.run)) in UNDER_WAY:
            under_way.append(TrainingUnderWay(file.store, Entry(file.path, 0, state, 0, 0), file.match, state))
        else:
            ended.append(file)
    return FoundJob(None, ended, needs, counted=under_way)


def _reports(
    study: Source[MixtureSettings], kind: type[Report], source: str, summary: PipelineSummary | None
) -> list[InputFile]:
    """Find the report of each run that a source has. Each file's `match.run` is that run.

    A deleted run's report stays in the output, so its pipeline's summary says which runs there are. While it cannot
    tell, the study also keeps the runs that it had.
    """
    store = results_folder(kind.pipeline, source, study.output)
    stored = [
        InputFile(store, entry, Match(run, None, ""))
        for path, entry in store.index().items()
        if (run := posixpath.dirname(path)) and path == f"{run}/{kind.file_name(run)}"
    ]
    runs, is_complete = _listed_runs(source, summary)
    kept = set() if is_complete else _earlier_paths(study)
    return [file for file in stored if kept is None or file.path in kept or file.match.run in runs]


def _listed_runs(source: str, summary: PipelineSummary | None) -> tuple[set[str], bool]:
    """The runs of a source in its pipeline's summary, and whether those are known to be all."""
    if summary is None:
        return set(), False
    findings = [finding for finding in summary.findings if finding.source == source]
    # A job that has lost its receipt and cannot finish is in the summary by its finding alone.
    runs = {job.run for job in summary.jobs if job.source == source and job.run}
    runs |= {finding.run for finding in findings if finding.run}
    listing_failed = any(finding.kind == kind.key for finding in findings for kind in SOURCE_KINDS)
    return runs, bool(runs) and not listing_failed


def _earlier_paths(study: Source[MixtureSettings]) -> set[str] | None:
    """The reports that the study had when it was last done. None if no receipt tells, so that any may be one."""
    folder = study.output.at(f"mixtures/{safe_name(study.name)}")
    receipt = load_derived(Receipt, folder, folder.stat(RECEIPT))
    if receipt is None or receipt.outcome != "done":
        return None
    return {*receipt.inputs, *(item.path for item in receipt.left_out)}
