"""The series, validations and epochs that a log has along its steps."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from pydantic import BaseModel, Field

from traintender.domain.log_entries import Validation
from traintender.domain.runs import Position, Unit
from traintender.domain.series import Series
from traintender.trainings.spans import EpochSpan

_MOST_METRICS = 500


class Timeline(BaseModel):
    """What was logged along a launch's steps, and so what a resume from an earlier step takes back."""

    series: dict[str, Series] = Field(default_factory=dict)
    validations: list[Validation] = Field(default_factory=list)  # the latest ones, whole
    older_metrics: dict[str, Series] = Field(default_factory=dict)  # the validations before those, by metric
    epochs: list[EpochSpan] = Field(default_factory=list)  # the latest ones

    def before(self, position: Position, unit: Unit) -> "Timeline":
        """What a resume at this position leaves of it."""
        return Timeline(
            series={name: series.before(position, unit) for name, series in self.series.items()},
            validations=[one for one in self.validations if one.position.is_before(position, unit)],
            older_metrics={name: series.before(position, unit) for name, series in self.older_metrics.items()},
            epochs=[
                span.before(position.step) if unit == "iter" or span.epoch == position.epoch else span
                for span in self.epochs
                if Position(span.epoch, span.first_step).is_before(position, unit)
            ],
        )

    @property
    def has_validated(self) -> bool:
        return bool(self.validations) or any(self.older_metrics.values())

    def metrics(self) -> dict[str, Series]:
        """Each validation metric as a series, apart from those of single classes."""
        latest: dict[str, WaitingPoints] = defaultdict(WaitingPoints)
        for validation in self.validations:
            add_metrics(validation, latest)
        return extended_series(self.older_metrics, latest)

    def last_validation(self) -> Validation | None:
        if self.validations:
            return self.validations[-1]
        ends = [Position(int(one.epochs[-1]), int(one.steps[-1])) for one in self.older_metrics.values() if one]
        return self._older_validation(max(ends).step, "iter", max(ends).epoch) if ends else None

    def validation_at(self, at: int, unit: Unit) -> Validation | None:
        """The last validation with metrics at this position in the run's unit."""
        whole = (one for one in reversed(self.validations) if one.position.in_unit(unit) == at)
        return next((one for one in whole if one.all_metrics), None) or self._older_validation(at, unit)

    def _older_validation(self, at: int, unit: Unit, epoch: int | None = None) -> Validation | None:
        position, metrics = None, {}
        for name, series in self.older_metrics.items():
            is_there = (series.epochs if unit == "epoch" else series.steps) == at
            for _, its_epoch, step, value in series.points[is_there].tolist():
                if epoch in (None, its_epoch):
                    position, metrics[name] = Position(its_epoch, step), None if math.isnan(value) else value
        return Validation(position=position, metrics=metrics) if position else None


@dataclass
class WaitingPoints:
    """Points that wait to join a series, since adding many at once costs little more than adding one."""

    epochs: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)

    def add(self, epochs: Sequence[int], steps: Sequence[int], values: Sequence[float | None]) -> None:
        if None in values:
            if values.count(None) == len(values):
                return
            epochs = [epoch for epoch, value in zip(epochs, values, strict=True) if value is not None]
            steps = [step for step, value in zip(steps, values, strict=True) if value is not None]
            values = [value for value in values if value is not None]
        self.epochs += epochs
        self.steps += steps
        self.values += cast("Sequence[float]", values)

    def drop_last_at(self, position: Position) -> None:
        if self.steps and (self.epochs[-1], self.steps[-1]) == position:
            del self.epochs[-1], self.steps[-1], self.values[-1]


def add_metrics(validation: Validation, columns: dict[str, WaitingPoints]) -> None:
    """Add each of a validation's metrics to the points that wait under its name."""
    epoch, step = validation.position
    for name, value in validation.metrics.items():
        columns[name].add([epoch], [step], [math.nan if value is None else value])


def extended_series(series: Mapping[str, Series], waiting: Mapping[str, WaitingPoints]) -> dict[str, Series]:
    """The series with the waiting points added. Names beyond the limit are left out."""
    names = list(dict.fromkeys([*series, *waiting]))[:_MOST_METRICS]
    extended = {name: series.get(name) or Series() for name in names}
    for name in extended.keys() & waiting.keys():
        extended[name] = extended[name].extended(waiting[name].epochs, waiting[name].steps, waiting[name].values)
    return extended
