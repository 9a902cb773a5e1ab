"""The `metrics.json` that OLMES writes for one checkpoint."""

from collections import Counter, defaultdict
from typing import Any

from traintender.core.documents import number, section, whole_number
from traintender.core.errors import BadInputError
from traintender.domain.metrics import direction_by_name
from traintender.evals.naming import last_step
from traintender.evals.readers.recorded import model_name, revision_with_step, sample_limit
from traintender.evals.results import CheckpointResults, Metrics

_PRIMARY = "primary_score"
_USUAL_REGIME = "::olmes"


def read_olmes(document: dict[str, Any]) -> list[CheckpointResults]:
    """Read the parsed file, into one record for each limit on samples that its tasks have."""
    rows = document.get("tasks", document.get("metrics"))  # the second in early versions
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise BadInputError("`tasks` must list each task with its metrics")
    aliases = [_alias(position, row) for position, row in enumerate(rows)]
    if repeated := [alias for alias, count in Counter(aliases).items() if count > 1]:
        raise BadInputError(f"several tasks are called `{repeated[0]}`; give each an alias of its own")
    by_limit: dict[float | None, dict[str, dict[str, Any]]] = defaultdict(dict)
    for alias, row in zip(aliases, rows, strict=True):
        limit, short = sample_limit(section(row, "task_config"), "limit"), alias.removesuffix(_USUAL_REGIME)
        by_limit[limit][alias if short in aliases else short] = row
    config = section(document, "model_config")
    model = model_name(config.get("model_path") or config.get("model"), revision_with_step(config.get("revision")))
    return [_checkpoint(tasks, limit, model) for limit, tasks in by_limit.items()]


def _alias(position: int, row: dict[str, Any]) -> str:
    config = section(row, "task_config")
    alias = row.get("alias") or section(config, "metadata").get("alias") or row.get("task") or config.get("task_name")
    if not isinstance(alias, str):
        raise BadInputError(f"`tasks[{position}]` has no `alias`")
    return alias


def _checkpoint(tasks: dict[str, dict[str, Any]], limit: float | None, model: str) -> CheckpointResults:
    configs = {task: section(row, "task_config") for task, row in tasks.items()}
    scores = {task: metrics for task, row in tasks.items() if (metrics := _metrics(row))}
    return CheckpointResults(
        scores,
        step=last_step(model),
        model=model or None,
        limit=limit,
        shots={task: n for task, config in configs.items() if (n := whole_number(config.get("num_shots"))) is not None},
        not_finite=frozenset(task for task, metrics in scores.items() if metrics.get(_PRIMARY, 0) is None),
        # An average over tasks lists them in its metadata.
        groups=frozenset(task for task, config in configs.items() if "tasks" in section(config, "metadata")),
        higher_is_better={
            task: {_PRIMARY: direction_by_name(str(config.get("primary_metric"))) is not False}
            for task, config in configs.items()
        },
    )


def _metrics(row: dict[str, Any]) -> Metrics:
    """A task's numbers. The primary score comes first, so that it is the one that is watched."""
    given = section(row, "metrics") or row  # early versions have the metrics beside the task's name
    names = [name for name, value in given.items() if type(value) is float or number(value) is not None]
    names.sort(key=lambda name: name != _PRIMARY)
    return {name: number(given[name]) for name in names if name != "num_instances"}
