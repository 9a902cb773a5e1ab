"""What a training's checkpoints scored in the evals that belong to it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary, read_summaries
from traintender.domain.links import LocatedRun, link_results
from traintender.domain.metrics import is_stderr
from traintender.domain.reports.base import read_report
from traintender.domain.reports.evals import EvalReport
from traintender.domain.reports.trainings import TrainingFacts, TrainingReport
from traintender.domain.runs import LinkedEvals, Metrics, WorkDir


def evals_by_run(output: Store, source: str, work_dirs: Sequence[WorkDir] | None) -> dict[str, list[LinkedEvals]]:
    """The evals that belong to each of a source's runs, by its name.

    Other sources' runs count as last reviewed. So do its own for a caller that has not listed it, and gives None.
    """
    summaries = read_summaries(output, [EvalReport.pipeline, TrainingReport.pipeline])
    if EvalReport.pipeline not in summaries:
        return {}
    located = [LocatedRun.of(source, one) for one in work_dirs or ()]
    reviewed = summaries[TrainingReport.pipeline].jobs if TrainingReport.pipeline in summaries else []
    for job in reviewed:
        if work_dirs is None or job.source != source:
            address = TrainingFacts.model_validate(job.facts).address
            located.append(LocatedRun(job.source, job.title, job.title, address or job.label))
    linked = defaultdict(list)
    for job, training, _ in link_results(located, summaries[EvalReport.pipeline].jobs):
        if training.source == source:
            linked[training.name].append(_as_linked(output, job))
    return dict(linked)


def scores_by_step(evals: Iterable[LinkedEvals]) -> dict[int, Metrics]:
    """Each evaluated step's scores as `task/metric`, without standard errors.

    Where two jobs give one task different scores, as zero-shot and five-shot evals do, the score is None.
    """
    scores: dict[int, Metrics] = defaultdict(dict)
    for one in evals:
        if (report := read_report(EvalReport, one.folder, one.title)) is None:
            continue
        for task, metrics in report.results.items():
            for metric in filterfalse(is_stderr, metrics):
                name = f"{task}/{metric}"
                for step, score in zip(report.checkpoints, metrics[metric], strict=True):
                    if score is not None:
                        scores[step][name] = score if scores[step].get(name, score) == score else None
    return dict(scores)


def _as_linked(output: Store, job: JobSummary) -> LinkedEvals:
    return LinkedEvals(EvalReport.job_folder(output, job.folder), job.title, job.done_at)
