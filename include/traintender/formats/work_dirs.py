"""Makes a job of each run that a source's files tell of."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from traintender.core.documents import digest
from traintender.core.errors import UnavailableError
from traintender.core.jobs import FoundJob, Source
from traintender.core.locations import InputFile, Locations
from traintender.core.names import safe_name
from traintender.core.receipts import RECEIPT, Receipt
from traintender.core.records import load_derived
from traintender.core.summaries import read_summaries
from traintender.domain.checkpoint_scores import evals_by_run
from traintender.domain.reports.trainings import TrainingReport
from traintender.domain.run_names import KnownLog, ListedRun, Register, RegisteredRun, Runs, assign_names
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import LogSettings, TrainingSettings
from traintender.formats.checkpoints import CHECKPOINT_FORMATS, find_checkpoints
from traintender.formats.discovery import FoundLog, FoundRun, find_runs, inner_path, innermost
from traintender.formats.logs import CONSOLE_FORMAT, LOG_FORMATS, claim_log
from traintender.formats.logs.base import GrowingLogFormat, RecognisedLogFormat
from traintender.formats.outside_logs import consoles_by_run, error_logs, what_path_matches
from traintender.formats.recognition import Recogniser

LOOKS_FOR = f"training logs ({', '.join(one.file_name for one in LOG_FORMATS)})"
_REGISTER = ".names"  # beside the folders of the source's runs, none of which starts with a dot


def _any_of(*groups: Iterable[str]) -> re.Pattern[str]:
    patterns = dict.fromkeys(pattern for group in groups for pattern in group)
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


# Paths in a work directory, besides its logs.
_FOR_PROGRESS = _any_of(*(one.config_files for one in LOG_FORMATS), *(one.progress_files for one in CHECKPOINT_FORMATS))
_FOR_ENDINGS = _any_of(*(one.ending_files for one in LOG_FORMATS))
_OF_CHECKPOINTS = _any_of(*(one.checkpoint_files for one in CHECKPOINT_FORMATS))
_FOR_PUBLISHING = _any_of(
    *([*one.config_files, *one.text_log_files] for one in LOG_FORMATS if not isinstance(one, RecognisedLogFormat)),
    *([*one.progress_files, *one.model_files] for one in CHECKPOINT_FORMATS),
)
_WANTED = _any_of(one.pattern for one in (_FOR_PROGRESS, _FOR_ENDINGS, _OF_CHECKPOINTS, _FOR_PUBLISHING))


@dataclass(frozen=True)
class JobFiles:
    """The files of a work directory that one pipeline's job depends on."""

    read: Sequence[InputFile]
    counted: Sequence[InputFile] = ()  # those of which only the name, size and time matter


def files_for_monitoring(work_dir: WorkDir) -> JobFiles:
    """The files that can change a run's report."""
    read, counted = [], []
    for path, file in work_dir.files.items():
        if _bears_on_progress(path, work_dir):
            read.append(file)
        elif _OF_CHECKPOINTS.fullmatch(path):
            counted.append(file)
    return JobFiles(read, counted)


def files_for_publishing(work_dir: WorkDir) -> JobFiles:
    """The files that can change what is published of a run.

    Logs that merely go with a run's own are left out, so that one that is still written to holds nothing up.
    """
    logs = own_logs(work_dir)
    return JobFiles([file for path, file in work_dir.files.items() if path in logs or _FOR_PUBLISHING.fullmatch(path)])


def own_logs(work_dir: WorkDir) -> set[str]:
    """The paths of the logs that a run's trainer writes with its checkpoints or, if it has none, of all its logs."""
    return {path for path in work_dir.logs if claim_log(path)} or set(work_dir.logs)


def find_training_jobs(source: Source[TrainingSettings], files_for: Callable[[WorkDir], JobFiles]) -> list[FoundJob]:
    """One job for each run of a fleet's source, under the name that the source's register gives it."""
    outputs = TrainingReport.job_folder(source.output, safe_name(source.name))
    recogniser = Recogniser(source.settings.log, outputs)
    files, runs = _list(source.settings, source.locations, recogniser)
    listed = [_as_listed(run) for run in runs]
    register = Register(outputs.at(_REGISTER), partial(_runs_in_receipts, source))
    names = register.names(listed) if listed else {}

    @cache
    def claim_all() -> dict[str, str]:
        recogniser.store()
        return register.claim(listed)

    def claim(folder: str) -> None:
        if (name := claim_all()[folder]) != names[folder]:
            raise UnavailableError(f"another pass has just named this run `{name}`; the next pass takes it up")

    _add_outside_consoles(runs, names, source.settings, source.locations)
    work_dirs = _work_dirs(runs, names, files, _configs(source.settings, source.locations))
    if source.settings.may_go_by_evals:
        evals = evals_by_run(source.output, source.name, work_dirs)
        work_dirs = [replace(work_dir, evals=evals.get(work_dir.run, ())) for work_dir in work_dirs]
    jobs = []
    for run, work_dir in zip(runs, work_dirs, strict=True):
        wanted = files_for(work_dir)
        jobs.append(
            FoundJob(
                work_dir.run,
                wanted.read,
                work_dir.configs,
                counted=wanted.counted,
                results_used=_eval_versions(work_dir),
                claim_name=partial(claim, run.folder),
                subject=work_dir,
            )
        )
    return jobs


def find_work_dirs(settings: TrainingSettings, locations: Locations) -> list[WorkDir]:
    """The runs under a path, for a command that has no fleet and so no register of names."""
    files, runs = _list(settings, locations, Recogniser(settings.log))
    return _work_dirs(runs, assign_names({}, list(map(_as_listed, runs))), files, _configs(settings, locations))


def work_dirs_among(files: Sequence[InputFile], log: LogSettings | None = None) -> list[WorkDir]:
    """The runs that these files tell of, named as in a new fleet."""
    runs = find_runs(files, log, Recogniser(log))
    return _work_dirs(runs, assign_names({}, list(map(_as_listed, runs))), files, {})


def work_dir_of(found: FoundJob) -> WorkDir:
    """The work directory of a job that `find_training_jobs` found."""
    assert isinstance(found.subject, WorkDir)
    return found.subject


def progress_digest(work_dir: WorkDir, settings: TrainingSettings) -> str:
    """A digest of all that decides how far a run has come, and which of its checkpoints is the best."""
    files = [file for path, file in work_dir.files.items() if _bears_on_progress(path, work_dir)]
    versions = [(file.path, file.entry.version) for file in (*files, *work_dir.configs)]
    saved = [(one.name, one.size, one.saved_at) for _, one in find_checkpoints(work_dir)]
    log = settings.log and settings.log.model_dump()
    return digest([settings.planned, log, settings.best_by, versions, saved, _eval_versions(work_dir)])


def _eval_versions(work_dir: WorkDir) -> list[str]:
    return [f"{one.title} {one.done_at.isoformat()}" for one in work_dir.evals]


def _bears_on_progress(path: str, work_dir: WorkDir) -> bool:
    return path in work_dir.logs or bool(_FOR_PROGRESS.fullmatch(path) or _FOR_ENDINGS.fullmatch(path))


def _list(
    settings: TrainingSettings, locations: Locations, recogniser: Recogniser
) -> tuple[list[InputFile], list[FoundRun]]:
    files = locations.files(settings.path)
    matches = what_path_matches(settings.path, files)
    files += error_logs(settings.path, locations)
    return files, find_runs(files, settings.log, recogniser, matches)


def _add_outside_consoles(
    runs: Sequence[FoundRun], names: Mapping[str, str], settings: TrainingSettings, locations: Locations
) -> None:
    if settings.console is None or not runs:
        return
    has_settings = settings.log is not None and settings.log.file is None
    with suppress(FileNotFoundError):  # no job has written one yet
        by_run = consoles_by_run(settings.console, list(names.values()), locations)
        for run in runs:
            known = {log.file.address for log in (*run.logs.values(), *run.console_logs.values())}
            for file in by_run.get(names[run.folder], ()):
                if file.address not in known:
                    run.console_logs[file.address] = FoundLog(file, CONSOLE_FORMAT, has_settings)


def _work_dirs(
    runs: Sequence[FoundRun],
    names: Mapping[str, str],
    files: Iterable[InputFile],
    configs: Mapping[str, Sequence[InputFile]],
) -> list[WorkDir]:
    """Each file belongs to the innermost work directory that it lies in."""
    members: dict[str, dict[str, InputFile]] = {run.folder: {} for run in runs if not run.is_single}
    others: dict[str, dict[str, InputFile]] = {folder: {} for folder in members}
    for file in files:
        if (folder := innermost(file.path, members)) is not None:
            path = inner_path(file.path, folder)
            (members if _WANTED.fullmatch(path) else others)[folder][path] = file
    work_dirs = []
    for run in runs:
        name, logs = names[run.folder], run.logs | run.console_logs
        its_files = members.get(run.folder, {}) | {path: log.file for path, log in logs.items()}
        # The config has the run's name, or else the one that it would have had if that had been free.
        own, wanted = (configs.get(f"{posixpath.basename(one)}.py", ()) for one in (name, _wanted_name(run)))
        work_dirs.append(
            WorkDir(
                run=name,
                name_by_place=name if name == run.folder else _wanted_name(run),
                address=next(iter(run.logs.values())).file.store.address_of(run.folder).rstrip("/"),
                files=dict(sorted(its_files.items())),
                logs={path: log.format.name for path, log in sorted(logs.items())},
                logs_with_settings=frozenset(path for path, log in logs.items() if log.has_settings),
                configs=own or wanted,
                other_files=others.get(run.folder, {}),
            )
        )
    return work_dirs


def _as_listed(run: FoundRun) -> ListedRun:
    logs = _naming_logs(run)
    growing = frozenset(path for path, log in logs.items() if isinstance(log.format, GrowingLogFormat))
    return ListedRun(run.folder, _wanted_name(run), {path: log.file for path, log in logs.items()}, growing)


def _naming_logs(run: FoundRun) -> dict[str, FoundLog]:
    """The logs that a run is named and known by: those that their paths give away, if it has any."""
    return {path: log for path, log in run.logs.items() if not isinstance(log.format, RecognisedLogFormat)} or run.logs


def _wanted_name(run: FoundRun) -> str:
    """The folder's path or, with `{run}`, that value in place of the part that the pattern matched."""
    if run.is_single:
        return posixpath.basename(run.folder)
    logs = _naming_logs(run)
    inner, log = max(logs), logs[max(logs)].file
    if log.match.run and f"/{log.match.inner}".endswith(f"/{inner}"):
        return posixpath.join(log.match.run, log.match.inner.removesuffix(inner)).rstrip("/")
    if log.match.run and log.match.run not in inner.split("/"):  # the pattern goes on past the work directory
        return log.match.run
    return run.folder or posixpath.basename(log.store.address)


def _configs(settings: TrainingSettings, locations: Locations) -> dict[str, list[InputFile]]:
    """The files in `configs`, by name."""
    configs: dict[str, list[InputFile]] = {}
    with suppress(FileNotFoundError):  # runs are still monitored, and publishing reports each missing config
        for file in locations.files(settings.configs) if settings.configs else []:
            configs.setdefault(file.name, []).append(file)
    return configs


def _runs_in_receipts(source: Source[TrainingSettings]) -> Runs:
    """The names that a source's runs were last reviewed under, for a fleet that has no register yet."""
    runs: Runs = {}
    folders = set()
    # Where the two disagree, the name that models were published under matters more.
    for pipeline, summary in read_summaries(source.output, ["publish", "trainings"]).items():
        outputs = source.output.at(pipeline)
        for job in summary.jobs:
            if job.source != source.name or job.run is None or job.run in runs:
                continue
            receipt = load_derived(Receipt, outputs, outputs.stat(f"{job.folder}/{RECEIPT}"))
            paths = [*receipt.inputs, *(item.path for item in receipt.left_out)] if receipt else []
            logs = [(claimed.folder, path) for path in paths if (claimed := claim_log(path))]
            if logs and logs[-1][0] not in folders:
                folder, path = logs[-1]
                runs[job.run] = RegisteredRun(
                    folder=folder, wanted_name=None, log=KnownLog(path=inner_path(path, folder))
                )
                folders.add(folder)
    return runs
