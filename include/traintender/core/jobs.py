"""What a pipeline is: a way to find jobs, and a way to do one."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Generic, Literal, TypeVar

from traintender.core.documents import digest, encode_json
from traintender.core.errors import BadInputError
from traintender.core.findings import Concern, Finding
from traintender.core.names import safe_name, safe_path
from traintender.core.places import Input, Places
from traintender.core.receipts import Fingerprint, LeftOut
from traintender.core.settings import Settings
from traintender.core.storage.store import Store

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Found:
    """A job as a pipeline finds it in a listing."""

    run: str | None
    files: Sequence[Input]
    needs: Sequence[Input] = ()  # files that the settings name, such as a tokenizer; the job never goes on without them
    destination: Store | None = None  # where the job publishes, besides its own folder


@dataclass(frozen=True)
class Result:
    headline: str
    concerns: Sequence[Concern] = ()
    outcome: Literal["done", "waiting"] = "done"
    due_at: datetime | None = None  # when to do the job again although nothing changed
    published: Sequence[str] = ()


@dataclass(frozen=True)
class Pipeline(Generic[S]):
    name: str
    format_version: int
    looks_for: str  # for the message about a source that holds none
    find: Callable[[S, Places], Iterable[Found]]  # must stay cheap: no file is opened, nothing heavy imported
    do: Callable[["Work[S]"], Result]
    # Which of a job's files must have settled. With "most", a steady stream of new files cannot hold the job back.
    settles: Literal["none", "most", "all"] = "most"
    irrelevant: frozenset[str] = frozenset({"path"})  # settings that do not affect a job's result
    batch_size: int = 50  # jobs per Airflow task


@dataclass(frozen=True)
class Section(Generic[S]):
    """A pipeline, with what one fleet file says about it."""

    pipeline: Pipeline[S]
    sources: Mapping[str, S]
    places: Places
    output: Store
    settle: timedelta

    @property
    def folder(self) -> Store:
        return self.output.at(self.pipeline.name)


@dataclass(frozen=True)
class Request:
    """What one pass was asked to do."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # a retry of the pass has the same
    sources: frozenset[str] = frozenset()  # empty: all
    runs: frozenset[str] = frozenset()
    force: bool = False
    new_round: bool = False

    def covers(self, finding: Finding) -> bool:
        in_runs = not self.runs or finding.run is None or finding.run in self.runs
        return in_runs and (not self.sources or finding.source in self.sources)


@dataclass(frozen=True)
class Job(Generic[S]):
    section: Section[S]
    source: str
    found: Found
    unsettled: Sequence[Input] = ()

    @property
    def run(self) -> str | None:
        return self.found.run

    @property
    def name(self) -> str:
        """Unique in the pipeline, and the path of the job's folder in it."""
        return safe_name(self.source) + (f"/{safe_path(self.run)}" if self.run else "")

    @property
    def folder(self) -> Store:
        return self.section.folder.at(self.name)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        pipeline = self.section.pipeline
        settings = self.section.sources[self.source].model_dump(exclude=set(pipeline.irrelevant))
        files = [(file.path, file.entry.version, file.match.step) for file in (*self.found.files, *self.found.needs)]
        return Fingerprint(settings=digest([pipeline.format_version, settings]), files=digest(files))


class Work(Generic[S]):
    """A job in progress: its inputs, and a record of what it wrote and left out."""

    def __init__(self, job: Job[S], request: Request, now: datetime, intact: Mapping[str, str]) -> None:
        self.job = job
        self.request = request
        self.now = now
        self.settings = job.section.sources[job.source]
        self.files = job.found.files
        self.outputs: dict[str, str] = {}
        self.left_out = [LeftOut(path=file.path, reason="still being written") for file in job.unsettled]
        self._intact = intact

    def write(self, path: str, data: bytes) -> None:
        self.outputs[path] = self.job.folder.write(path, data)

    def write_report(self, path: str, report: Mapping[str, object]) -> None:
        self.write(path, encode_json({"format_version": self.job.section.pipeline.format_version, **report}))

    def keep(self, path: str) -> bool:
        """Carry an output over from the last receipt, if it is still as that describes it."""
        if path in self._intact:
            self.outputs[path] = self._intact[path]
        return path in self._intact

    def leave_out(self, file: Input, reason: str, *, unreadable: bool = False) -> None:
        self.left_out.append(LeftOut(path=file.path, reason=reason, unreadable=unreadable))

    @contextmanager
    def reading(self, file: Input) -> Iterator[None]:
        """Note a file as unreadable and go on, if the block finds fault with it."""
        try:
            yield
        except BadInputError as error:
            self.leave_out(file, str(error), unreadable=True)

    def nothing_usable(self) -> BadInputError:
        """The error for a job that has no result to write."""
        message = f"found no usable {self.job.section.pipeline.looks_for} in {self.files[0].store.address}"
        if self.left_out:
            first = max(self.left_out, key=lambda item: item.unreadable)
            message += f" ({first.path}: {first.reason})"
        return BadInputError(message)


@contextmanager
def blaming(file: Input) -> Iterator[None]:
    """Put the file's address in front of what the block finds wrong with it."""
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"{file.address}: {error}") from error


def by_run(files: Iterable[Input], needs: Sequence[Input] = ()) -> list[Found]:
    """One job for each value of `{run}`, or one in all where the path has none."""
    runs: dict[str | None, list[Input]] = defaultdict(list)
    for file in files:
        runs[file.match.run].append(file)
    return [Found(run, members, needs) for run, members in runs.items()]
