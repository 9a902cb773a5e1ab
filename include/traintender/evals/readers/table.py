"""A wide CSV export, as from Weights & Biases: a row for each step, and a column for each metric."""

import re

from traintender.core.errors import BadInputError
from traintender.core.tables import Table, read_table
from traintender.evals.records import Checkpoint, NotResultsError, Scores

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
_TOKENS = re.compile(r"(.*/)?(total_|consumed_|num_input_)?tokens(_seen)?")
_RUN = ("run", "run_name", "model", "model_name", "experiment")
_BOOKKEEPING = re.compile(
    r"(^|[/_])(lr|epochs?|runtime|timestamp|time|date|seed|grad_norm|per_second)$|learning_rate|batch_size|flops"
    r"|^(train|trainer|throughput|optim|system)/|__(min|max)$|^(_|unnamed|index$|$)"
)
# Matches a known metric alone, or joined to its task.
_METRIC = re.compile(
    r"(?:(.+?)[_ ])??((?:acc_norm|len_norm|soft_log|exact_match|accuracy|perplexity|acc|bpb|soft|loss|ppl|f1|em)"
    r"(?:_stderr)?)",
    re.I,
)


def read_wide_table(data: bytes) -> list[Checkpoint]:
    table = read_table(data, having=_STEP)
    if table is None:
        raise NotResultsError("it has no column of steps, such as `step` or `_step`")
    step_column = next(table.keys.index(key) for key in _STEP if key in table.keys)
    tokens_column = next((column for column, key in enumerate(table.keys) if _TOKENS.fullmatch(key)), None)
    for column, key in enumerate(table.keys):
        if key in _RUN and len({row.cells[column] for row in table.rows}) > 1:
            raise BadInputError(f"its column `{table.header[column]}` names several runs; export a file for each")
    names = _metric_columns(table)
    by_step: dict[int, Scores] = {}
    tokens: dict[int, int] = {}
    for row in table.rows:
        step = table.count(row, step_column)
        if step is None:
            raise BadInputError(f"line {row.line}: `{table.header[step_column]}` is empty")
        if tokens_column is not None and (count := table.count(row, tokens_column)) is not None:
            tokens[step] = count
        # Loggers spread one step over several rows, and most rows hold no eval at all.
        for column, (task, metric) in names.items():
            if (value := table.number(row, column)) is not None:
                by_step.setdefault(step, {}).setdefault(task, {})[metric] = value
    # A column named after its task alone is taken for an accuracy if it stays between 0 and 1.
    directions = {
        task: {metric: True}
        for column, (task, metric) in names.items()
        if metric == "value" and all(0 <= (table.number(row, column) or 0) <= 1 for row in table.rows)
    }
    return [
        Checkpoint(scores, "table", step, tokens.get(step), higher_is_better=directions)
        for step, scores in by_step.items()
    ]


def _metric_columns(table: Table) -> dict[int, tuple[str, str]]:
    columns = [
        column
        for column, key in enumerate(table.keys)
        if key not in (*_STEP, *_RUN)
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
