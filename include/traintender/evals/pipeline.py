"""One job for each run's evals."""

from collections.abc import Iterator, Sequence

from traintender.core.findings import Concern
from traintender.core.jobs import Done, Found, Pipeline, Result, Work, by_run
from traintender.core.names import safe_name
from traintender.core.places import Places
from traintender.evals.aggregate import FORMAT_VERSION, aggregate
from traintender.evals.readers.formats import SUFFIXES
from traintender.evals.reference import find_laggards
from traintender.evals.settings import EvalSettings
from traintender.evals.twins import find_twins, signatures


def find(settings: EvalSettings, places: Places) -> list[Found]:
    return by_run(file for file in places.files(settings.path) if file.path.lower().endswith(SUFFIXES))


def do(work: Work[EvalSettings]) -> Result:
    made = aggregate(work.files, work.settings, work)
    for ending, data in made.files.items():
        work.write(safe_name(work.job.run or work.job.source) + ending, data)
    return Result(
        made.headline, made.concerns, facts=signatures(made.curves, work.settings.thresholds.identical_values)
    )


def compare(runs: Sequence[Done]) -> Iterator[tuple[Done, Concern]]:
    yield from find_twins(runs)
    yield from find_laggards(runs)


EVALS = Pipeline(
    "evals",
    FORMAT_VERSION,
    "eval results (*.json, *.csv)",
    find,
    do,
    compare=compare,
    light=True,
    irrelevant=frozenset({"path", "reference"}),
)
