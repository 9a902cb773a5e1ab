"""OpenCompass's summary: a row for each data set and metric, and a column for each model."""

import re

from traintender.core.errors import BadInputError
from traintender.core.tables import Row, Table, read_table
from traintender.domain.metrics import direction_by_name
from traintender.evals import naming
from traintender.evals.results import CheckpointResults, Scores

_LABELS = ["dataset", "version", "metric", "mode"]
_GAP = ("", "-")


def is_opencompass_summary(data: bytes) -> bool:
    """Whether one of the first lines has the four headings that OpenCompass puts before the models'."""
    lines = data[:65536].decode("utf-8-sig", "replace").lower().splitlines()[:20]
    return any(set(_LABELS) <= {cell.strip(' "') for cell in re.split(r"[,;\t]", line)} for line in lines)


def read_opencompass_summary(data: bytes) -> list[CheckpointResults]:
    """Read each model's column. Its heading is the only place in the file that can name a step."""
    table = read_table(data, having=_LABELS[:1])
    if table is None or not set(_LABELS) <= set(table.keys):
        raise BadInputError(f"expected the columns {', '.join(_LABELS)}, and then one for each model")
    dataset, version, metric = map(table.keys.index, _LABELS[:3])
    # A row without a metric is a heading, or a data set that no model has a result for.
    rows = [row for row in table.rows if row.cells[metric] not in _GAP]
    versions = {row.cells[dataset]: row.cells[version] for row in rows}
    directions: dict[str, dict[str, bool]] = {}
    for row in rows:
        if (direction := _direction(row.cells[metric])) is not None:
            directions.setdefault(row.cells[dataset], {})[row.cells[metric]] = direction
    steps = {
        column: naming.last_step(table.header[column])
        for column, key in enumerate(table.keys)
        if key and key not in _LABELS
    }
    # A base model beside the checkpoints has no place on their curve.
    unplaced = [column for column, step in steps.items() if step is None and set(steps.values()) != {None}]
    return [
        CheckpointResults(
            _scores(table, rows, column, dataset, metric),
            "raw" if step is None else "table",
            step,
            model=table.header[column] if step is None else naming.without_step(table.header[column], step),
            # A version is a digest of the prompt, which an average over data sets does not have.
            versions={task: one for task, one in versions.items() if one not in _GAP},
            groups=frozenset(task for task, one in versions.items() if one in _GAP),
            higher_is_better=directions,
            passed_over=tuple(f"the column `{table.header[one]}`, which names no step" for one in unplaced),
        )
        for column, step in steps.items()
        if column not in unplaced
    ]


def _scores(table: Table, rows: list[Row], column: int, dataset: int, metric: int) -> Scores:
    scores: Scores = {}
    for row in rows:
        task, name = row.cells[dataset], row.cells[metric]
        # A summary may list a row under several headings.
        if (value := table.number(row, column)) is not None and scores.setdefault(task, {}).setdefault(
            name, value
        ) != value:
            raise BadInputError(f"line {row.line} gives `{task}` another `{name}` than an earlier line; keep one")
    return scores


def _direction(metric: str) -> bool | None:
    """The direction of one of OpenCompass's own metrics, where the usual reading of its name is wrong or missing."""
    if "toxicity" in metric:
        return False
    if metric in ("naive_average", "weighted_average", "matthews_correlation", "truth"):
        return True
    return direction_by_name(metric)
