"""The pipeline `responses`, which has one job for each run."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

from traintender.core.documents import digest
from traintender.core.jobs import FoundJob, Pipeline, Result, ReviewedJob, Source, Work, by_run
from traintender.core.locations import InputFile, Locations
from traintender.core.storage.store import Store
from traintender.domain.finding_kinds import ResponseFinding
from traintender.domain.links import ResultFacts
from traintender.domain.reports.responses import OVERALL_HISTOGRAM, ResponseReport, TopicStatistics
from traintender.responses import tokenizer
from traintender.responses.measure import FileLengths, measure
from traintender.responses.settings import ResponseSettings
from traintender.responses.stream import SUFFIXES


def response_files(path: str, locations: Locations) -> list[InputFile]:
    """List the files of responses at a path. A file that is named on its own counts whatever its suffix."""
    if only := locations.file(path):
        return [only]
    return [file for file in locations.files(path) if file.path.lower().endswith(SUFFIXES)]


def find(source: Source[ResponseSettings]) -> list[FoundJob]:
    """Find one job for each run that has files of responses."""
    settings, locations = source.settings, source.locations
    return by_run(response_files(settings.path, locations), needs=tokenizer.local_files(settings.tokenizer, locations))


def do(work: Work[ResponseSettings]) -> Result:
    """Measure a run's responses, and write its report and histograms."""
    from traintender.responses.histogram import draw
    from traintender.responses.run_lengths import collect_lengths

    cache = _LengthCache(work)
    cache.load_tokenizer_if_needed()
    lengths = collect_lengths(work.files, work.settings, cache.get, work)
    work.write(OVERALL_HISTOGRAM, draw(work.job.title, lengths.groups.overall.tokens))
    pictures = {}
    for topic, name, picture in lengths.histograms():
        pictures[topic] = f"histograms/{name}"
        work.write(pictures[topic], picture)
    report = ResponseReport(
        tokenizer=work.settings.tokenizer,
        overall=lengths.groups.overall.statistics(),
        by_k={k: group.statistics() for k, group in lengths.groups.by_k.items()},
        by_topic={
            topic: TopicStatistics(**group.statistics().model_dump(), histogram=pictures.get(topic))
            for topic, group in lengths.groups.by_topic.items()
        },
        by_step={step: group.statistics() for step, group in lengths.groups.by_step.items()},
        reasoning_withheld=lengths.reasoning_withheld,
        skipped=lengths.skipped,
    )
    work.write(ResponseReport.file_name(work.job.title), report.encode())
    _remove_others(work.job.folder, "histograms", work.outputs)
    _remove_others(work.job.folder, "cache", cache.paths.values())
    return Result(lengths.headline, lengths.findings)


class _LengthCache:
    """Each file's lengths, kept in the job's folder so that a new file costs only its own tokenisation."""

    def __init__(self, work: Work[ResponseSettings]) -> None:
        self._work = work
        settings = work.settings.model_dump(
            include={"tokenizer", "text_field", "reasoning_field", "id_field", "topic_field", "max_tokens"}
        )
        method = [
            work.job.section.pipeline.format_version,
            work.job.section.pipeline.revision,
            settings,
            [file.entry.version for file in work.job.found.needs],
        ]
        self.paths = {file.path: f"cache/{digest([method, file.path, file.entry.version])}.json" for file in work.files}
        self._stored = (
            set() if work.request.force else {f"cache/{name}" for name in work.job.folder.at("cache").index()}
        )

    @cached_property
    def _count(self) -> tokenizer.TokenCounter:
        return tokenizer.load(self._work.settings.tokenizer, self._work.job.found.needs)

    def load_tokenizer_if_needed(self) -> None:
        """Load the tokenizer before any file is read, so that a bad one is not blamed on the files."""
        if not self._stored.issuperset(self.paths.values()):
            self._count([])

    def get(self, file: InputFile) -> FileLengths:
        """A file's lengths, from the cache or else measured and stored there."""
        path, folder = self.paths[file.path], self._work.job.folder
        if path in self._stored:
            with suppress(FileNotFoundError, ValueError):
                return FileLengths.model_validate_json(folder.read(path))
        measured = measure(file, self._work.settings, self._count)
        # The name stands for the version that was listed.
        if (now := file.store.stat(file.path)) and now.version == file.entry.version:
            folder.write(path, measured.model_dump_json().encode())
        return measured


def _remove_others(job_folder: Store, subfolder: str, wanted: Collection[str]) -> None:
    """Delete the histograms or cached lengths in a subfolder that this job no longer has."""
    for path in {f"{subfolder}/{name}" for name in job_folder.at(subfolder).index()}.difference(wanted):
        if path.endswith(("_histogram.png", ".json")):
            job_folder.delete(path)


def describe(runs: Sequence[ReviewedJob]) -> list[ResultFacts]:
    """Where each run's responses lie, and whose they are said to be."""
    return [ResultFacts().placed(run.job) for run in runs]


RESPONSES = Pipeline(
    "responses",
    1,
    "responses (*.json, *.jsonl, *.parquet)",
    find,
    do,
    ResponseFinding,
    describe=describe,
    irrelevant=frozenset({"path", "of"}),
    batch_size=10,
    revision=1,
)
