"""In which hyperparameters some runs differ."""

from collections.abc import Sequence

from traintender.domain.runs import Hyperparameters

Value = bool | int | float | str | None  # None: the run does not state it


def differing_hyperparameters(runs: Sequence[Hyperparameters]) -> dict[str, list[Value]]:
    """Each hyperparameter that is not the same in all runs, with each run's value.

    Those that the runs contradict each other in come before those that some merely do not state.
    """
    differing: list[tuple[bool, str, list[Value]]] = []
    for name in {name for run in runs for name in run}:
        values = [run.get(name) for run in runs]
        # To Python, True is 1. That 1 is 1.0 is as it should be.
        distinct = {(isinstance(value, bool), value) for value in values}
        if len(distinct) > 1:
            differing.append((len(distinct - {(False, None)}) == 1, name, values))
    return {name: values for _, name, values in sorted(differing, key=lambda row: row[:2])}
