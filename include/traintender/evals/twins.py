"""Runs with identical results, which usually means that one model was evaluated under two names."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from pydantic import model_validator

from traintender.core.findings import FindingDraft
from traintender.core.jobs import ReviewedJob
from traintender.core.names import counted
from traintender.domain.finding_kinds import EvalFinding
from traintender.domain.metrics import is_stderr
from traintender.domain.reports.evals import EvalFacts, EvalReport, EvalTimes


class TwinFacts(EvalFacts, EvalTimes):
    """What a run's receipt keeps: its facts, and the signatures by which its twins are found."""

    signatures: dict[int, str]

    @model_validator(mode="before")
    @classmethod
    def _from_bare_signatures(cls, given: dict[str, object]) -> dict[str, object]:
        """Read the facts of earlier releases, which were the signatures alone."""
        return given if "signatures" in given else {"signatures": given}


def signatures(report: EvalReport, least_values: int) -> dict[int, str]:
    """A digest for each step of its scores, and of as many earlier ones as it takes to rule out a coincidence."""
    columns = {
        (task, metric): values
        for task, metrics in report.results.items()
        for metric, values in sorted(metrics.items())
        if not is_stderr(metric)
    }
    # Without names or gaps, so that a task which only one of the runs gains later changes nothing.
    rows = [
        [value for value in row if value is not None] if None in row else row
        for row in zip(*columns.values(), strict=True)
    ]
    # The latest row comes first, so that a row and those before it are one slice.
    values = memoryview(array("d", list(chain.from_iterable(reversed(rows)))))
    signed, start = {}, len(values)
    ends: dict[float, int] = {}  # the latest distinct values, each with the end of the row that last had it
    for step, row in zip(report.checkpoints, rows, strict=False):
        start, end = start - len(row), start
        fresh = dict.fromkeys(row, end)
        older = ((value, its_end) for value, its_end in ends.items() if value not in fresh)
        ends = dict(islice(chain(fresh.items(), older), least_values))
        is_untrained = report.checkpoints[0] == 0 and row == rows[0]  # runs from one seed share that model
        if len(ends) == least_values and not is_untrained:
            signed[step] = hashlib.sha256(values[start : max(ends.values())]).hexdigest()[:12]
    return signed


def find_twins(runs: Sequence[ReviewedJob]) -> Iterator[tuple[ReviewedJob, FindingDraft]]:
    """Find the runs that share a checkpoint's scores with another run."""
    signed = [TwinFacts.model_validate(run.receipt.facts).signatures for run in runs]
    owners: dict[str, list[str]] = defaultdict(list)
    for run, by_step in zip(runs, signed, strict=True):
        for signature in set(by_step.values()):
            owners[signature].append(run.label)
    for run, by_step in zip(runs, signed, strict=True):
        shared = {step: owners[signature] for step, signature in by_step.items() if len(owners[signature]) > 1}
        if shared:
            first, still = min(shared), max(shared) == max(by_step)  # a fork shares only its past
            other = next(label for label in shared[first] if label != run.label)
            message = (
                f"results are identical to another run's at {counted(len(shared), 'step')}, "
                f"first to those of {other} at step {first:,}; check which model was evaluated"
            )
            yield run, FindingDraft(EvalFinding.EVAL_IDENTICAL, message, step=first, milder=None if still else "info")
