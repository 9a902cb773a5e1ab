"""Turns what a log's rows hold into positions, series' values and validation metrics."""

import math
from collections.abc import Mapping, Sequence
from itertools import repeat
from types import NoneType
from typing import Any

from traintender.core.documents import number
from traintender.domain.log_entries import LARGEST_POSITION, position_of
from traintender.domain.runs import Metrics


def positions_in(rows: Sequence[dict[str, Any]], key: str) -> list[int | None]:
    """Each row's step or epoch under a key."""
    values: list[Any] = list(map(dict.get, rows, repeat(key)))
    types = set(map(type, values))
    if types == {NoneType} or (types == {int} and 0 <= min(values) <= max(values) <= LARGEST_POSITION):
        return values
    return list(map(position_of, values))


def value_of(value: object) -> float | None:
    """A logged value as a number. None stays None, and whatever else is no finite number is NaN."""
    finite = number(value)
    return math.nan if finite is None and value is not None else finite


def values_in(rows: Sequence[dict[str, Any]], key: str) -> list[float | None]:
    """Each row's value under a key, which may be infinite."""
    values: list[Any] = list(map(dict.get, rows, repeat(key)))
    return values if set(map(type, values)) <= {float, NoneType} else list(map(value_of, values))


def metrics_in(values: Mapping[str, object]) -> Metrics:
    """The values that are numbers, with None for those that are not finite."""
    numbers = {name: number(value) for name, value in values.items()}
    metrics = {name: value for name, value in numbers.items() if value is not None or isinstance(values[name], float)}
    # COCO-style evaluations write -1 for a metric that has no objects to go by.
    return metrics | {name: None for name, value in metrics.items() if value == -1 and ("AP" in name or "AR" in name)}


def column_of(rows: Sequence[Mapping[str, float | None]], series: str) -> list[float | None]:
    """A series as `Points` has it, from rows that a parser held back. Those are stored as JSON, with None for NaN."""
    return [(math.nan if row[series] is None else row[series]) if series in row else None for row in rows]
