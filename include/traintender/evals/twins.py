"""Runs with identical results, which usually means that one model was evaluated under two names."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence

from traintender.core.findings import Concern
from traintender.core.jobs import Done
from traintender.core.names import counted
from traintender.evals.records import Curves


def signatures(curves: Curves, least_values: int) -> dict[str, str]:
    """By step, a digest of its scores, and of as many earlier steps as it takes to rule out a coincidence."""
    columns = {
        (task, metric): values
        for task, metrics in curves.results.items()
        for metric, values in sorted(metrics.items())
        if "_stderr" not in metric
    }
    # Without names or gaps, so that a task which only one of the runs gains later changes nothing.
    rows = [
        [value for value in row if value is not None] if None in row else row
        for row in zip(*columns.values(), strict=True)
    ]
    signed = {}
    for position, step in enumerate(curves.steps):
        if curves.steps[0] == 0 and rows[position] == rows[0]:
            continue  # runs from one seed share their untrained model
        values: list[float] = []
        for earlier in range(position, -1, -1):
            values += rows[earlier]
            if len(set(values)) >= least_values:
                signed[str(step)] = hashlib.sha256(array("d", values)).hexdigest()[:12]
                break
    return signed


def find_twins(runs: Sequence[Done]) -> Iterator[tuple[Done, Concern]]:
    owners: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        for signature in set(run.receipt.facts.values()):
            owners[signature].append(run.label)
    for run in runs:
        shared = {
            int(step): owners[signature] for step, signature in run.receipt.facts.items() if len(owners[signature]) > 1
        }
        if shared:
            first, still = min(shared), max(shared) == max(map(int, run.receipt.facts))  # a fork shares only its past
            other = next(label for label in shared[first] if label != run.label)
            message = (
                f"results are identical to another run's at {counted(len(shared), 'step')}, "
                f"first to those of {other} at step {first:,}; check which model was evaluated"
            )
            yield run, Concern("eval_identical", "warning" if still else "info", message, step=first)
