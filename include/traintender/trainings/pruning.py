"""Finds the checkpoints that `keep` lets go, from the files as they are now. It deletes and stores nothing."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from traintender.core.documents import Record
from traintender.core.errors import BadInputError
from traintender.core.input_tracker import InputTracker
from traintender.core.jobs import Job, Section
from traintender.core.names import joined, with_parents
from traintender.core.storage.store import Store
from traintender.domain.checkpoint_scores import evals_by_run, scores_by_step
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.launch_results import awaited_checkpoints, result_times
from traintender.domain.runs import LinkedEvals, WorkDir
from traintender.domain.training_settings import KeepSettings, TrainingSettings
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.logs import log_format_named
from traintender.formats.logs.base import SnapshotLogFormat
from traintender.formats.work_dirs import work_dir_of
from traintender.trainings.cache import RunCache
from traintender.trainings.checkpoint_paths import Surroundings, link_targets, real_address
from traintender.trainings.keep_rules import RunStanding, reasons_to_keep
from traintender.trainings.report import Examination, examine
from traintender.trainings.symptoms import symptom_findings


class JudgedCheckpoint(Record):
    """A checkpoint, with either the paths to delete or the reason why it stays."""

    source: str
    run: str | None
    name: str
    address: str
    size: int  # of `paths` or, if it stays, of all its files
    paths: list[str]
    reason: str | None

    def kept(self, reason: str) -> "JudgedCheckpoint":
        return self.model_copy(update={"paths": [], "reason": reason})


@dataclass
class Pruning:
    """The checkpoints of the sources that have `keep`, and what could not be judged."""

    checkpoints: list[JudgedCheckpoint] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Run:
    """A run as a fresh listing shows it."""

    job: Job[TrainingSettings]
    work_dir: WorkDir
    checkpoints: Sequence[Checkpoint]
    evals: Sequence[LinkedEvals]

    @property
    def settings(self) -> TrainingSettings:
        return self.job.section.sources[self.job.source]

    @property
    def store(self) -> Store:
        """The work directory under the path that its files were listed by, even if that passes through links."""
        listed = next(file.store for one in self.checkpoints for file in one.files)
        return listed.at(f"{self.work_dir.address}/".removeprefix(listed.address_of("")).rstrip("/"))

    def address_of(self, checkpoint: Checkpoint) -> str:
        return real_address(f"{self.work_dir.address}/{checkpoint.name}")


def find_prunable(section: Section[TrainingSettings], other_inputs: Collection[str], now: datetime) -> Pruning:
    """Judge each checkpoint. `other_inputs` are the addresses of the files that other pipelines read."""
    pruning, runs = Pruning(), list[_Run]()
    for source in section.sources:
        try:
            runs += _runs(section, source)
        except (OSError, BadInputError) as error:
            pruning.problems.append(f"{source}: {error}")
    inputs = {real_address(address) for address in (*other_inputs, *_logs(runs))}
    for run in runs:
        try:
            if run.settings.keep and run.checkpoints:
                pruning.checkpoints += _judge(run, run.settings.keep, inputs, now)
        except (OSError, BadInputError) as error:
            pruning.problems.append(f"{joined(run.job.source, run.job.run)}: {error}")
    pruning.checkpoints = list(_without_shared(pruning.checkpoints, runs))
    return pruning


def _runs(section: Section[TrainingSettings], source: str) -> list[_Run]:
    jobs = [Job(section, source, found) for found in section.pipeline.find(section.source(source))]
    work_dirs = [work_dir_of(job.found) for job in jobs]
    evals = evals_by_run(section.output, source, work_dirs)
    return [
        _Run(job, one, [saved for _, saved in find_checkpoints(one)], evals.get(one.run, ()))
        for job, one in zip(jobs, work_dirs, strict=True)
    ]


def _logs(runs: Sequence[_Run]) -> Iterator[str]:
    """The logs that are no part of a checkpoint, as a Trainer's state is."""
    for run in runs:
        for path, log_format in run.work_dir.logs.items():
            if not isinstance(log_format_named(log_format), SnapshotLogFormat):
                yield run.work_dir.files[path].address


def _judge(run: _Run, keep: KeepSettings, inputs: Collection[str], now: datetime) -> list[JudgedCheckpoint]:
    section, standing = run.job.section, _standing(run, now)
    reasons = reasons_to_keep(standing, run.settings, keep, now)
    around = Surroundings.of(run.store, run.checkpoints)
    whole = {one.name: one.whole for one in standing.report.checkpoints}
    judged = []
    for one in run.checkpoints:
        # Where no file says that a save is complete, only a long silence does.
        quiet = section.settle if whole[one.name] else max(section.settle, run.settings.stall_after)
        reason = reasons.get(one.name) or around.why_it_stays(one, (now - quiet).timestamp())
        paths = {} if reason else around.paths(one, inputs)
        judged.append(
            JudgedCheckpoint(
                source=run.job.source,
                run=run.job.run,
                name=one.name,
                address=run.address_of(one),
                size=sum(paths.values()) if paths else one.size,
                paths=sorted(paths),
                reason=reason or (None if paths else "all of its files are links, or are read as results"),
            )
        )
    return judged


def _standing(run: _Run, now: datetime) -> RunStanding:
    job, settings, cache = run.job, run.settings, RunCache.load(run.job.folder)

    def fresh(settings: TrainingSettings) -> Examination:
        tracker = InputTracker()
        examined = examine(run.work_dir, settings, tracker, now, cache=cache)
        if unread := next((item for item in tracker.left_out if item.unreadable), None):
            raise BadInputError(f"its checkpoints stay while {unread.path} cannot be read: {unread.reason}")
        return examined

    examined = fresh(settings)
    report, troubles = examined.report, [one.message for one in symptom_findings(examined)]
    by_trainer = fresh(settings.model_copy(update={"best_by": {}})).report if settings.best_by else report
    awaited = awaited_checkpoints(
        job.section.output, job.source, job.run, settings, report.checkpoints, now, also_troubled=True
    )
    scores = scores_by_step(run.evals) if run.evals else None
    return RunStanding(report, by_trainer.best, troubles, awaited, scores, result_times(run.evals))


def _without_shared(judged: Sequence[JudgedCheckpoint], runs: Sequence[_Run]) -> Iterator[JudgedCheckpoint]:
    """Keep what a link leads into, and what another run or source has too and does not let go. List the rest once."""
    going = {(one.source, one.run, one.name) for one in judged if one.paths}
    needed: dict[str, str] = {}
    for run in runs if going else ():
        label = joined(run.job.source, run.job.run)
        if not run.work_dir.address.startswith("s3://"):
            for link, target in link_targets(run.work_dir.address, run.checkpoints):
                holders = set(with_parents(target)) - set(with_parents(link))  # a link within one goes with it
                needed |= dict.fromkeys(holders, f"the link {link} leads to it")
        for one in run.checkpoints:
            if (run.job.source, run.job.run, one.name) not in going:
                for address in with_parents(run.address_of(one)):
                    needed.setdefault(address, f"{label} keeps it as {one.name}")
    listed: set[str] = set()
    for checkpoint in judged:
        if not checkpoint.paths:
            yield checkpoint
        elif reason := needed.get(checkpoint.address):
            yield checkpoint.kept(reason)
        elif checkpoint.address not in listed:
            listed.add(checkpoint.address)
            yield checkpoint
