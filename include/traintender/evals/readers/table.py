"""A wide CSV export, as from Weights & Biases: a row for each step, and a column for each metric."""

import re

from traintender.core import limits
from traintender.core.errors import BadInputError, OtherKindError
from traintender.core.tables import Row, Table, read_table
from traintender.domain.metrics import direction_by_name
from traintender.evals.results import CheckpointResults, Scores

# In order of preference: W&B's own `_step` counts calls to the logger, where a trainer logs its step too.
_STEP = (
    "train/global_step",
    "trainer/global_step",
    "global_step",
    "step",
    "steps",
    "iteration",
    "iter",
    "checkpoint",
    "_step",
)
_TOKENS = re.compile(r"(.*/)?((total|consumed)_tokens|(num_input_)?tokens_seen)|tokens")
_SHOTS = ("num_fewshot", "fewshot", "shots", "n_shot")
_RUN = ("run", "run_name", "model", "model_name", "experiment")
_BOOKKEEPING = re.compile(
    r"(^|[/_])(lr|epochs?|runtime|timestamp|time|date|seed|grad_norm|per_second)$|learning_rate|batch_size|flops"
    r"|(^|/)tokens(_\(.*|$)"
    r"|^(train|trainer|throughput|optim|system)/|__(min|max)$|^(_|unnamed|index$|$)"
)
# Matches a known metric alone, or joined to its task.
_METRIC = re.compile(
    r"(?:(.+?)[_ ])??((?:acc_norm|len_norm|soft_log|exact_match|accuracy|perplexity|acc|bpb|soft|loss|ppl|f1|em)"
    r"(?:_stderr)?)",
    re.I,
)


def read_wide_table(data: bytes) -> list[CheckpointResults]:
    """Read a table into one record for each step that has a score."""
    table = read_table(data, having=_STEP)
    if table is None:
        raise OtherKindError("it has no column of steps, such as `step` or `_step`")
    step_column = next(table.keys.index(key) for key in _STEP if key in table.keys)
    tokens_column = next((column for column, key in enumerate(table.keys) if _TOKENS.fullmatch(key)), None)
    for column, key in enumerate(table.keys):
        if key in _RUN and len({row.cells[column] for row in table.rows}) > 1:
            raise BadInputError(f"its column `{table.header[column]}` names several runs; export a file for each")
    names = _metric_columns(table)
    _require_within_limits(table, list(names), step_column)
    labels = [
        column
        for column, key in enumerate(table.keys)
        if key in _SHOTS or not (table.holds_numbers(column) or _BOOKKEEPING.search(key))
    ]
    by_step: dict[int, Scores] = {}
    origins: dict[int, dict[int, Row]] = {}  # by step and column
    tokens: dict[int, int] = {}
    for row in table.rows:
        # Loggers spread one step over several rows, and most rows hold no eval at all.
        values = {
            column: value for column in names if row.cells[column] and (value := table.number(row, column)) is not None
        }
        step = table.count(row, step_column)
        if step is None and values:
            raise BadInputError(f"line {row.line}: `{table.header[step_column]}` is empty")
        if step is None:
            continue
        if tokens_column is not None and (count := table.count(row, tokens_column)) is not None:
            tokens[step] = count
        for column, value in values.items():
            # A resumed run logs a step again, and the later row counts. Rows with other labels are other things.
            if labels:
                _require_same_labels(table, origins.setdefault(step, {}).setdefault(column, row), row, labels)
            by_step.setdefault(step, {}).setdefault(names[column][0], {})[names[column][1]] = value
    directions = {
        task: {metric: direction}
        for column, (task, metric) in names.items()
        if metric == "value" and (direction := _direction(table, column)) is not None
    }
    return [
        CheckpointResults(scores, "table", step, tokens.get(step), higher_is_better=directions)
        for step, scores in by_step.items()
    ]


def _require_within_limits(table: Table, metrics: list[int], step_column: int) -> None:
    steps = len({row.cells[step_column] for row in table.rows if any(row.cells[column] for column in metrics)})
    limits.require_few_enough(steps, limits.MOST_TABLE_STEPS, "steps with scores")
    limits.require_few_enough(steps * len(metrics), limits.MOST_CURVE_POINTS, "steps times metrics")


def _require_same_labels(table: Table, first: Row, again: Row, labels: list[int]) -> None:
    for column in labels if first is not again else ():
        if first.cells[column] != again.cells[column]:
            raise BadInputError(
                f"lines {first.line} and {again.line} have one step but differ in `{table.header[column]}`; "
                "export one run, with a row for each step and a column for each task"
            )


def _direction(table: Table, column: int) -> bool | None:
    """The direction of a column named after its task alone. One that stays between 0 and 1 is taken for an accuracy."""
    if (by_name := direction_by_name(table.keys[column])) is not None or table.keys[column] == "value":
        return by_name
    return all(0 <= (table.number(row, column) or 0) <= 1 for row in table.rows) or None


def _metric_columns(table: Table) -> dict[int, tuple[str, str]]:
    keys = set(table.keys)
    columns = [
        column
        for column, key in enumerate(table.keys)
        if key not in (*_STEP, *_RUN, *_SHOTS)
        and f"eval_{key}" not in keys  # Hugging Face logs the training's `loss` beside `eval_loss`
        and not _TOKENS.fullmatch(key)
        and not _BOOKKEEPING.search(key)
        and table.holds_numbers(column)
    ]
    names: dict[tuple[str, str], int] = {}
    for column in columns:
        name = _task_and_metric(table.header[column])
        if names.setdefault(name, column) != column:
            raise BadInputError(
                f"the columns `{table.header[names[name]]}` and `{table.header[column]}` are one metric"
            )
    return {column: name for name, column in names.items()}


def _task_and_metric(heading: str) -> tuple[str, str]:
    group, _, last = re.sub(r"^eval/(?=.*/)", "", heading, flags=re.I).rpartition("/")
    if group and not re.fullmatch(r"eval|downstream\w*", group, re.I):  # OLMo has `downstream_bpb/piqa_val_bpb`
        return group, last
    if known := _METRIC.fullmatch(last):
        return known[1] or group or "eval", known[2]
    return last.removesuffix("_stderr"), "value_stderr" if last.endswith("_stderr") else "value"
