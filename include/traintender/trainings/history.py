"""What led to a run's present weights: of each launch, the part that no later one took back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from traintender.domain.log_entries import Validation
from traintender.domain.runs import Position, Unit
from traintender.domain.series import Series
from traintender.trainings.condensed_log import CondensedLog
from traintender.trainings.spans import EpochSpan
from traintender.trainings.timeline import Timeline


@dataclass(frozen=True)
class History:
    """The logs of a run's launches as one. A resume or restart replaces all from the position where it begins."""

    logs: Sequence[CondensedLog]  # oldest first
    unit: Unit
    trust: int = 0  # its format's place among the others; the lowest is the most trusted
    parallel: Sequence["History"] = ()  # by logs of other formats, which fill in what these lack

    @cached_property
    def timelines(self) -> list[Timeline]:
        """The parts that count, oldest first."""
        kept: list[Timeline] = []
        resumed_at: Position | None = None
        for log in reversed(self.logs):
            if log.first is None or log.last is None:
                continue
            if resumed_at is None or log.first.is_before(resumed_at, self.unit):
                is_cut = resumed_at is not None and not log.last.is_before(resumed_at, self.unit)
                kept.append(log.timeline.before(resumed_at, self.unit) if resumed_at and is_cut else log.timeline)
                resumed_at = log.first
        return kept[::-1]

    def series(self, name: str) -> Series:
        """All that is kept of a series."""
        return Series.joined(one.series[name] for one in self._having(name).timelines if name in one.series)

    def sample(self, name: str) -> Series:
        """The points of a series that statistics go by."""
        return Series.joined(one.series[name].sample() for one in self._having(name).timelines if name in one.series)

    def names(self) -> list[str]:
        """The names of the series that have a point."""
        timelines = (timeline for history in (self, *self.parallel) for timeline in history.timelines)
        return list(dict.fromkeys(name for one in timelines for name, series in one.series.items() if series))

    def sources(self) -> dict[str, str]:
        """What each series is logged as, where its format leaves a choice."""
        chosen = {
            name: [log.sources[name] for log in self._having(name).logs if name in log.sources] for name in self.names()
        }
        return {name: sources[-1] for name, sources in chosen.items() if sources}

    def metrics(self) -> dict[str, Series]:
        """Each validation metric as a series, apart from those of single classes."""
        pieces: dict[str, list[Series]] = {}
        for timeline in self._validated_furthest.timelines:
            for name, series in timeline.metrics().items():
                pieces.setdefault(name, []).append(series)
        return {name: series for name, its_pieces in pieces.items() if (series := Series.joined(its_pieces))}

    @property
    def last_validation(self) -> Validation | None:
        return self._validated_furthest._own_last_validation

    def validation_at(self, position: int) -> Validation | None:
        """The validation at a position in the run's unit, by the most trusted format that has any.

        Another may add an evaluation of the best model, which was loaded after the training, to the last step.
        """
        validating = [one for one in (self, *self.parallel) if one._own_last_validation]
        timelines = min(validating, key=lambda one: one.trust).timelines if validating else []
        return next(filter(None, (one.validation_at(position, self.unit) for one in reversed(timelines))), None)

    def _having(self, name: str) -> "History":
        """The first history that has a point of a series."""
        histories = (self, *self.parallel)
        return next((one for one in histories if any(timeline.series.get(name) for timeline in one.timelines)), self)

    @cached_property
    def _validated_furthest(self) -> "History":
        """The history with the latest validation. Of equals the most trusted counts, so metrics keep their names."""
        histories = sorted((self, *self.parallel), key=lambda one: one.trust)
        return max(histories, key=lambda one: last.position.step if (last := one._own_last_validation) else -1)

    @cached_property
    def _own_last_validation(self) -> Validation | None:
        return next(filter(None, (one.last_validation() for one in reversed(self.timelines))), None)

    @cached_property
    def epochs(self) -> dict[int, EpochSpan]:
        """The latest epochs' rows, by epoch."""
        spans: dict[int, EpochSpan] = {}
        for span in (span for timeline in self.timelines for span in timeline.epochs):
            begun = spans.get(span.epoch)
            spans[span.epoch] = begun._replace(last_step=span.last_step, rows=begun.rows + span.rows) if begun else span
        return spans
