"""The pipeline `evals`, which has one job for each run."""

from collections.abc import Iterator, Sequence

from traintender.core.findings import FindingDraft
from traintender.core.jobs import FoundJob, Pipeline, Result, ReviewedJob, Source, Work, by_run, without_strays
from traintender.domain.finding_kinds import EvalFinding
from traintender.domain.reports.evals import LAST_STEPS, EvalFacts
from traintender.evals.aggregate import aggregate
from traintender.evals.readers.formats import SUFFIXES
from traintender.evals.readers.recorded import model_path
from traintender.evals.reference import find_runs_behind
from traintender.evals.settings import EvalSettings
from traintender.evals.twins import TwinFacts, find_twins, signatures


def find(source: Source[EvalSettings]) -> list[FoundJob]:
    """Find one job for each run that has result files."""
    files = (file for file in source.locations.files(source.settings.path) if file.path.lower().endswith(SUFFIXES))
    return by_run(without_strays(files, whole_runs=(".csv", "_agg.json")))


def do(work: Work[EvalSettings]) -> Result:
    """Aggregate a run's results, and write them as JSON and CSV."""
    made = aggregate(work.files, work.settings, work)
    for name, data in made.files(work.job.title).items():
        work.write(name, data)
    facts = TwinFacts(
        signatures=signatures(made.report, work.settings.thresholds.identical_values),
        written_at=made.written_at,
        last_steps=made.report.checkpoints[-LAST_STEPS:],
        model=model_path(made.last_model) if made.last_model else None,
    )
    return Result(made.headline, made.findings, facts=facts)


def describe(runs: Sequence[ReviewedJob]) -> Iterator[EvalFacts]:
    """Each run's facts, with where it lies and whose it is said to be, and without its many signatures."""
    for run in runs:
        yield EvalFacts.model_validate(run.receipt.facts).placed(run.job)


def compare(runs: Sequence[ReviewedJob]) -> Iterator[tuple[ReviewedJob, FindingDraft]]:
    """Find the runs that are identical to another, or behind their reference."""
    yield from find_twins(runs)
    yield from find_runs_behind(runs)


EVALS = Pipeline(
    "evals",
    1,
    "eval results (*.json, *.csv, *.eval)",
    find,
    do,
    EvalFinding,
    describe=describe,
    compare=compare,
    compare_kinds=(EvalFinding.EVAL_IDENTICAL, EvalFinding.EVAL_BEHIND, EvalFinding.REFERENCE_UNUSABLE),
    light=True,
    irrelevant=frozenset({"path", "reference", "of"}),
    revision=2,
)
