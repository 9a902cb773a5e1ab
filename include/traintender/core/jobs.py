"""What a pipeline is: a way to find jobs, and a way to do one."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from traintender.core.changes import RunState
from traintender.core.documents import digest
from traintender.core.errors import ArchivedError
from traintender.core.findings import Finding, FindingDraft, FindingKind
from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile, Locations
from traintender.core.names import job_name, joined
from traintender.core.receipts import Facts, Fingerprint, Outcome, Receipt
from traintender.core.settings import Settings
from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary, read_summary

S = TypeVar("S", bound=Settings)
SourceFindings = Iterable[tuple[str, FindingDraft]]  # each with the name of its source

PASS_SECONDS = 120  # a pass may be recorded this long after its listing, so times this close prove no clock wrong
# Neither a change of permissions nor a restore alters a fingerprint, so only trying again shows it.
_DENIED_RETRY, _ARCHIVED_RETRY = timedelta(minutes=10), timedelta(hours=6)


@dataclass(frozen=True)
class Source(Generic[S]):
    """One named entry of the fleet file, with the means to list its files."""

    name: str
    settings: S
    locations: Locations
    output: Store  # the fleet's
    section: Mapping[str, S] = field(default_factory=dict)  # the settings of all the pipeline's sources, by name


@dataclass(frozen=True)
class FoundJob:
    """A job as a pipeline finds it in a listing."""

    run: str | None
    files: Sequence[InputFile]
    needs: Sequence[InputFile] = ()  # files that the settings name, such as a tokenizer, and that it cannot do without
    counted: Sequence[InputFile] = ()  # files that it never opens, and takes only the name, size and time of
    results_used: Sequence[str] = ()  # the versions of other jobs' results that it reads; a change makes it pending
    destination: Store | None = None  # where the job publishes, besides its own folder
    subject: object = None  # what else `find` has learnt of the job, for the pipeline's own use
    claim_name: Callable[[], None] | None = None  # makes `run` the job's for good, before it writes anything


@dataclass(frozen=True)
class Result:
    """What a pipeline says of a job that it has done."""

    headline: str
    findings: Sequence[FindingDraft] = ()
    outcome: Outcome = "done"
    due_at: datetime | None = None  # when to do the job again although nothing changed
    published: Mapping[str, str | None] = field(default_factory=dict)
    facts: Facts | None = None


@dataclass(frozen=True)
class Pipeline(Generic[S]):
    """All that the engine knows of a pipeline."""

    name: str
    format_version: int
    looks_for: str  # for the message about a source that holds none
    find: Callable[[Source[S]], Iterable[FoundJob]]  # must stay cheap: it parses no input, and imports nothing heavy
    do: Callable[["Work[S]"], Result]
    kinds: type[FindingKind]  # the kinds of finding that are its own
    # Gives the facts that the summary holds of each job, where those are not simply the receipt's.
    describe: Callable[[Sequence["ReviewedJob"]], Iterable[Facts]] | None = None
    # Says what state a job's run is in, if it can tell, so that the history has each change.
    state_of: Callable[[JobSummary], RunState | None] | None = None
    # Finds what no single job can see.
    compare: Callable[[Sequence["ReviewedJob"]], Iterable[tuple["ReviewedJob", FindingDraft]]] | None = None
    compare_kinds: Sequence[FindingKind] = ()
    # Mends what a source's jobs share, before each review, and says what it could not mend.
    tidy: Callable[[Source[S]], Iterable[FindingDraft]] | None = None
    tidy_kinds: Sequence[FindingKind] = ()
    # Measures what changes although no input does, at each review, and gives each finding with its source.
    # A watcher takes the stored findings for current, so a changing figure wakes nothing.
    measure: Callable[["Section[S]", Sequence["ReviewedJob"], datetime], SourceFindings] | None = None
    measure_kinds: Sequence[FindingKind] = ()
    refusal_kind: FindingKind | None = None  # says that a job failed because it found its input unfit
    # Raised by a release whose jobs work out something new, so that each is done once more.
    revision: int = 0
    # Which of a job's files must have settled. With "most", a steady stream of new files cannot hold the job back.
    settles: Literal["none", "most", "all"] = "most"
    irrelevant: frozenset[str] = frozenset({"path"})  # settings that do not affect a job's result
    light: bool = False  # a job needs one core and little memory, so `traintender run` may do several at once
    batch_size: int = 50  # jobs per Airflow task


@dataclass(frozen=True)
class Section(Generic[S]):
    """A pipeline, with what one fleet file says about it."""

    pipeline: Pipeline[S]
    sources: Mapping[str, S]
    locations: Locations
    output: Store
    settle: timedelta

    @property
    def folder(self) -> Store:
        return self.output.at(self.pipeline.name)

    def source(self, name: str) -> Source[S]:
        """One of its sources. Each call gives fresh `locations`, which remember the gaps in their own listings."""
        return Source(name, self.sources[name], replace(self.locations), self.output, self.sources)

    @property
    def uses_s3(self) -> bool:
        settings = (value for source in self.sources.values() for _, value in source)
        return any(str(value).startswith("s3://") for value in (self.output.address, *settings))


@dataclass(frozen=True)
class Request:
    """What one pass was asked to do."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # a retry of the pass has the same
    sources: frozenset[str] = frozenset()  # empty: all
    runs: frozenset[str] = frozenset()
    force: bool = False
    new_round: bool = False

    @property
    def redoes(self) -> bool:
        """Whether it also asks for jobs that are up to date."""
        return self.force or self.new_round

    def covers(self, finding: Finding) -> bool:
        in_runs = not self.runs or finding.run is None or finding.run in self.runs
        return in_runs and (not self.sources or finding.source in self.sources)


@dataclass(frozen=True)
class Job(Generic[S]):
    """One piece of work: a run's evals, a training or a mixture study."""

    section: Section[S]
    source: str
    found: FoundJob
    unsettled: Sequence[InputFile] = ()

    @property
    def run(self) -> str | None:
        return self.found.run

    @property
    def title(self) -> str:
        """The run's name or, for a source that is one run, the source's."""
        return self.run or self.source

    @cached_property
    def name(self) -> str:
        """The job's name, which is unique in the pipeline and is the path of the job's folder there."""
        return job_name(self.source, self.run)

    @property
    def folder(self) -> Store:
        return self.section.folder.at(self.name)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        pipeline = self.section.pipeline
        settings = self.section.sources[self.source].model_dump(exclude=set(pipeline.irrelevant))
        every_file = (*self.found.files, *self.found.needs, *self.found.counted)
        files = [(file.path, file.entry.version, file.match.step) for file in every_file]
        method = [pipeline.format_version, settings, *([pipeline.revision] if pipeline.revision else [])]
        return Fingerprint(settings=digest(method), files=digest([*files, *self.found.results_used]))


@dataclass(frozen=True)
class ReviewedJob:
    """A job with its latest receipt, as the review sees it."""

    job: Job[Any]
    receipt: Receipt

    @property
    def label(self) -> str:
        return joined(self.job.source, self.job.run)


class Work(InputTracker, Generic[S]):
    """A job in progress: its inputs, and a record of what it wrote and left out."""

    def __init__(
        self, job: Job[S], request: Request, now: datetime, earlier: Receipt | None, intact: Mapping[str, str]
    ) -> None:
        super().__init__()
        self.job = job
        self.request = request
        self.now = now
        self.settings = job.section.sources[job.source]
        self.files = job.found.files
        self.outputs: dict[str, str] = {}
        self.earlier = earlier
        self.retry_after: timedelta | None = None  # for a file that may yet become readable
        self._intact = intact
        for file in job.unsettled:
            self.leave_out(file, "still being written")

    def write(self, path: str, data: bytes) -> None:
        self.outputs[path] = self.job.folder.write(path, data)

    @contextmanager
    def reading(self, file: InputFile) -> Iterator[None]:
        """Leave a file out and go on, also if it is archived or may not be read.

        A denial is mostly a slip, so it never takes a file's data out of the outputs.
        """
        try:
            with super().reading(file):
                yield
        except PermissionError as error:
            is_archived = isinstance(error, ArchivedError)
            was_used = self.earlier is not None and file.path in self.earlier.inputs
            if error.filename != file.address or (was_used and not is_archived):
                raise
            wait = _ARCHIVED_RETRY if is_archived else _DENIED_RETRY
            self.retry_after = min(wait, self.retry_after or wait)
            reason = "it is archived, and must be restored to be read" if is_archived else "permission denied"
            self.leave_out(file, reason, unreadable=True)

    def modified_at(self, file: InputFile) -> float:
        """When a file was last written, by our clock: one that changed since the pass before is no older than that.

        If it claims to be, its server's clock is behind and says nothing, so the file is dated by this sight of it.
        """
        modified, now, earlier = file.entry.modified, self.now.timestamp(), self.earlier
        if earlier is None or file.entry.changed <= earlier.newest_input:
            return modified
        if any(item.path == file.path for item in earlier.left_out):  # it may only have become readable
            return modified
        before = earlier.done_at.timestamp()
        # A pass that finds a job up to date leaves no trace but its review, which is read only where it can matter.
        section = self.job.section
        if before - PASS_SECONDS <= modified < now - PASS_SECONDS and (
            summary := read_summary(section.output, section.pipeline.name)
        ):
            before = max(before, summary.reviewed_at.timestamp())
        return now if modified < before - PASS_SECONDS else max(modified, before)

    def keep(self, path: str) -> bool:
        """Carry an output over from the last receipt, if it is still as that describes it."""
        if path in self._intact:
            self.outputs[path] = self._intact[path]
        return path in self._intact


def without_strays(files: Iterable[InputFile], whole_runs: tuple[str, ...] = ()) -> list[InputFile]:
    """Leave out the files that lie beside the runs' folders, but not those with an ending that marks a whole run."""
    every = list(files)
    if all(file.is_named_as_run for file in every):
        return every
    return [file for file in every if not file.is_named_as_run or file.name.lower().endswith(whole_runs)]


def by_run(files: Iterable[InputFile], needs: Sequence[InputFile] = ()) -> list[FoundJob]:
    """One job for each value of `{run}`, or one in all where the path has none."""
    runs: dict[str | None, list[InputFile]] = defaultdict(list)
    for file in files:
        runs[file.match.run].append(file)
    return [FoundJob(run, members, needs) for run, members in runs.items()]
