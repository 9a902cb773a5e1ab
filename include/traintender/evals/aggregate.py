"""From each checkpoint's scores to one curve per task and metric."""

from collections.abc import Mapping

from traintender.evals.harness import Scores


def curves(by_step: Mapping[int, Scores]) -> dict[str, dict[str, list[float | None]]]:
    """Every list has one value for each step in order, which is None where that step lacks the metric."""
    results: dict[str, dict[str, list[float | None]]] = {}
    for position, step in enumerate(sorted(by_step)):
        for task, metrics in by_step[step].items():
            for metric, value in metrics.items():
                lists = results.setdefault(task, {})
                if metric not in lists:
                    lists[metric] = [None] * len(by_step)
                lists[metric][position] = value
    return {task: results[task] for task in sorted(results)}
