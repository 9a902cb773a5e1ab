"""Decides which training a run's evals or responses belong to."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from traintender.core.documents import Record
from traintender.core.jobs import Job
from traintender.core.names import with_parents
from traintender.core.receipts import Facts
from traintender.core.summaries import JobSummary
from traintender.domain.runs import WorkDir

NO_TRAINING = "none"  # as the setting `of`

LinkRule = Literal["of", "work_dir", "model", "beside", "name"]


class ResultFacts(Facts):
    """What a pipeline's summary says of a job whose results may belong to a training."""

    of: str | None = None  # its source's setting
    address: str | None = None  # of the folder that holds all of its files
    model: str | None = None  # the path of the checkpoint that its latest results record

    def placed(self, job: Job[Any]) -> Self:
        """These facts with `of` and `address` as they are now, since a job is not done again for a change in them."""
        files, address = [*job.found.files, *job.unsettled], None
        if files:
            ends = [posixpath.dirname(end(file.path for file in files)) for end in (min, max)]
            address = files[0].store.address_of(posixpath.commonpath(ends)).rstrip("/")
        return self.model_copy(update={"of": job.section.sources[job.source].of, "address": address})


class Link(Record):
    """A job of another pipeline that belongs to a training, and the rule that decided so."""

    pipeline: str
    source: str
    run: str | None = None  # a summary leaves out what is None
    rule: LinkRule


@dataclass(frozen=True)
class LocatedRun:
    """A training, as far as linking needs to know it."""

    source: str
    name: str
    name_by_place: str
    address: str  # of its work directory

    @classmethod
    def of(cls, source: str, work_dir: WorkDir) -> Self:
        return cls(source, work_dir.run, work_dir.name_by_place, work_dir.address)


def link_results(
    trainings: Sequence[LocatedRun], jobs: Sequence[JobSummary]
) -> Iterator[tuple[JobSummary, LocatedRun, LinkRule]]:
    """The jobs of one pipeline that belong to a training, each with that training and the rule that decided."""
    described = [(job, ResultFacts.model_validate(job.facts)) for job in jobs]
    jobs_in = Counter((job.source, folder) for job, facts in described for folder in with_parents(facts.address or ""))
    finders: dict[str | None, _Finder] = {}
    for job, facts in described:
        if facts.of == NO_TRAINING:
            continue
        if facts.of not in finders:
            finders[facts.of] = _Finder([one for one in trainings if facts.of in (None, one.source)], jobs_in)
        if found := finders[facts.of].find(job, facts):
            yield job, *found


class _Finder:
    """Finds the one training that a rule leads to. A rule that leads to several decides nothing."""

    def __init__(self, trainings: Sequence[LocatedRun], jobs_in: Counter[tuple[str, str]]) -> None:
        self._trainings = trainings
        self._jobs_in = jobs_in  # how many of a source's jobs lie in a folder
        # A run that took the folder of one that was moved away also takes the results of that name.
        self._by_name = _grouped(trainings, lambda one: [one.name]) | _grouped(
            trainings, lambda one: [one.name_by_place]
        )
        self._by_last_name = _grouped(trainings, lambda one: [posixpath.basename(one.name)])
        self._at = _grouped(trainings, lambda one: [one.address])
        self._below = _grouped(trainings, lambda one: with_parents(one.address))
        self._by_ending = _grouped(trainings, lambda one: _endings(one.address))

    def find(self, job: JobSummary, facts: ResultFacts) -> tuple[LocatedRun, LinkRule] | None:
        rules: list[tuple[LinkRule, Sequence[LocatedRun]]] = [
            ("work_dir", self._holding(facts.address)),
            ("model", self._having_saved(facts.model)),
            ("beside", self._beside(job, facts.address)),
            ("name", self._by_name.get(job.title, [])),
        ]
        if facts.of:  # the setting vouches for the source, so a weaker sign will do for the run
            rules += [("of", self._by_last_name.get(job.title, [])), ("of", self._trainings if not job.run else [])]
        for rule, found in rules:
            if len(found) == 1:
                return found[0], "of" if facts.of else rule
            if found and rule in ("work_dir", "model"):  # two sources watch one work directory
                return min(found, key=lambda one: one.source), "of" if facts.of else rule
        return None

    def _holding(self, address: str | None) -> Sequence[LocatedRun]:
        """The trainings of the innermost work directory that holds an address."""
        return next((self._at[folder] for folder in with_parents(address or "") if folder in self._at), [])

    def _having_saved(self, model: str | None) -> Sequence[LocatedRun]:
        """The trainings whose work directory holds a model's path.

        A relative path counts if it leads into a work directory. One that ends there may be a hub's model id.
        """
        if model is None or model.startswith(("/", "s3://")):
            return self._holding(model)
        found = next((self._by_ending[folder] for folder in with_parents(model)[1:] if folder in self._by_ending), [])
        return found if len({one.address for one in found}) == 1 else []

    def _beside(self, job: JobSummary, address: str | None) -> Sequence[LocatedRun]:
        """The training that shares a run's own folder with a job, as `a/train` does with `a/evals`."""
        folder = next((folder for folder in with_parents(address or "") if folder in self._below), None)
        if folder is None or len(self._below[folder]) > 1 or self._jobs_in[job.source, folder] > 1:
            return []
        (training,) = self._below[folder]
        # A folder that neither is named after is merely where both sources lie.
        return [training] if posixpath.basename(folder) in (job.title, *training.name.split("/")) else []


def _grouped(
    trainings: Sequence[LocatedRun], keys: Callable[[LocatedRun], Sequence[str]]
) -> dict[str, list[LocatedRun]]:
    groups = defaultdict(list)
    for training in trainings:
        for key in keys(training):
            groups[key].append(training)
    return dict(groups)


def _endings(address: str) -> list[str]:
    """The relative paths that may lead to an address."""
    names = address.split("/")
    return ["/".join(names[count:]) for count in range(1, len(names))]
