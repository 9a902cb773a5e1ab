"""One job for each run's evals."""

from collections import defaultdict
from typing import Self

from pydantic import PositiveInt, model_validator

from traintender.core.findings import Concern
from traintender.core.jobs import Found, Pipeline, Result, Work, by_run
from traintender.core.names import counted, safe_name
from traintender.core.places import Input, Places
from traintender.core.settings import PathPattern, Settings
from traintender.evals.aggregate import curves
from traintender.evals.harness import NotResultsError, Scores, read_scores, series_of, step_of
from traintender.evals.tokens import RampUp, consumed_samples


class EvalSettings(Settings):
    path: PathPattern
    batch_size: PositiveInt | None = None
    sequence_length: PositiveInt | None = None
    rampup: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.batch_size and not self.sequence_length:
            raise ValueError("`batch_size` needs `sequence_length` to give tokens")
        if self.rampup:
            start, increment, _ = self.rampup
            if not self.batch_size:
                raise ValueError("`rampup` needs `batch_size`, the size at which it ends")
            if start > self.batch_size or (self.batch_size - start) % increment:
                raise ValueError("`rampup` is [start, increment, samples]; whole increments must lead to `batch_size`")
        return self

    def tokens(self, step: int) -> int | None:
        if not (self.batch_size and self.sequence_length):
            return None
        rampup = RampUp(*self.rampup) if self.rampup else None
        return consumed_samples(step, self.batch_size, rampup) * self.sequence_length


def find(settings: EvalSettings, places: Places) -> list[Found]:
    return by_run(file for file in places.files(settings.path) if file.name.lower().endswith(".json"))


def do(work: Work[EvalSettings]) -> Result:
    by_step: dict[int, Scores] = defaultdict(dict)
    origins: dict[tuple[int, str], Input] = {}
    series: dict[str, set[str]] = defaultdict(set)
    # Last path first, and the first to give a task keeps it: time stamps in names make the last path the newest.
    for file in reversed(work.files):
        with work.reading(file):
            try:
                scores = read_scores(file.read())
            except NotResultsError as error:
                work.leave_out(file, str(error))
                continue
            step = step_of(file)
            for task in scores:
                series[task].add(series_of(file, step))
            taken = [task for task in scores if origins.setdefault((step, task), file) is not file]
            by_step[step] |= {task: metrics for task, metrics in scores.items() if task not in taken}
            if taken:
                winner = origins[step, taken[0]].path
                work.leave_out(file, f"{counted(len(taken), 'task')} of step {step} taken from {winner} instead")
    if not by_step:
        raise work.nothing_usable()

    steps = sorted(by_step)
    results = curves(by_step)
    work.write_report(
        f"{safe_name(work.job.run or work.job.source)}_agg.json",
        {"tokens": [work.settings.tokens(step) for step in steps], "checkpoints": steps, "results": results},
    )
    headline = f"{counted(len(steps), 'checkpoint')} up to step {steps[-1]:,}, {counted(len(results), 'task')}"
    return Result(headline, _mixed(series))


def _mixed(series: dict[str, set[str]]) -> list[Concern]:
    names = sorted({name for names in series.values() if len(names) > 1 for name in names})
    if not names:
        return []
    message = (
        f"one curve blends files named {', '.join(f'`{name}...`' for name in names[:4])}; "
        "if these are different runs, tell them apart with {run} in `path`"
    )
    return [Concern("mixed_runs", "warning", message)]


EVALS = Pipeline("evals", 1, "eval results (*.json)", find, do)
