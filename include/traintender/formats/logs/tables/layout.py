"""Says which of a table's columns holds what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from traintender.domain.log_entries import LOSS, STEP_SECONDS
from traintender.formats.logs.columns import choose_series, is_validation
from traintender.formats.logs.tables.presets import TIME_NAMES, Preset, column_named

Sources = dict[str, list[str]]  # by series, the columns that add up to it


@dataclass(frozen=True)
class Layout:
    """The meaning of a table's columns."""

    sources: Sources
    metrics: frozenset[str]
    ignored: frozenset[str]
    epoch: str | None
    time: str | None
    elapsed: str | None


def layout_of(
    columns: Sequence[str], preset: Preset, loss_setting: str | None, earlier: Mapping[str, list[str]]
) -> Layout:
    """What a table's columns hold. A series stays with the columns that it had `earlier` while the table has them."""
    ignored = matching(preset.ignored, columns)
    metrics = {*filter(is_validation, columns), *matching(preset.validation, columns)}
    sources = {series: [name] for series, name in choose_series(set(columns) - metrics).items()}
    if parts := matching(preset.loss_parts, columns):
        sources[LOSS] = parts
    if preset.step_seconds in columns:
        sources[STEP_SECONDS] = [str(preset.step_seconds)]
    if loss_setting:
        sources.pop(LOSS, None)
        sources |= {LOSS: [name]} if (name := column_named([loss_setting], columns)) else {}
    sources |= {series: names for series, names in earlier.items() if set(names) <= set(columns)}
    return Layout(
        sources,
        frozenset(metrics.difference(ignored)),
        frozenset(ignored),
        epoch=column_named(["epoch"], columns),
        time=column_named(TIME_NAMES, columns),
        elapsed=column_named([preset.elapsed], columns) if preset.elapsed else None,
    )


def matching(pattern: str | None, names: Sequence[str]) -> list[str]:
    """The names that a preset's pattern fits. Without a pattern, there are none."""
    return [name for name in names if re.fullmatch(pattern, name, re.I)] if pattern else []
