"""The evals and responses that belong to each training."""

from collections.abc import Sequence
from dataclasses import dataclass

from traintender.core.jobs import ReviewedJob
from traintender.core.summaries import JobSummary, read_summaries
from traintender.domain.links import Link, LocatedRun, link_results
from traintender.formats.work_dirs import work_dir_of

_PIPELINES = ("evals", "responses")


@dataclass(frozen=True)
class LinkedResult:
    """A job that belongs to a training, as its own pipeline's summary lists it."""

    link: Link
    job: JobSummary


def linked_results(runs: Sequence[ReviewedJob]) -> list[list[LinkedResult]]:
    """What belongs to each of these trainings, in their order."""
    located = [LocatedRun.of(run.job.source, work_dir_of(run.job.found)) for run in runs]
    results: dict[LocatedRun, list[LinkedResult]] = {training: [] for training in located}
    for pipeline, summary in read_summaries(runs[0].job.section.output, _PIPELINES).items() if runs else ():
        for job, training, rule in link_results(located, summary.jobs):
            link = Link(pipeline=pipeline, source=job.source, run=job.run, rule=rule)
            results[training].append(LinkedResult(link, job))
    return [results[training] for training in located]
