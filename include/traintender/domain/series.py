"""A logged series of any length, held in about a thousand of its own points."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import CoreSchema, core_schema

from traintender.domain.runs import Position, Unit

# `index` counts all the points that were logged, so it shows where some were left out.
_POINT = np.dtype([("index", "<i8"), ("epoch", "<i8"), ("step", "<i8"), ("value", "<f8")])

MOST_POINTS = 1000  # a series is kept whole up to this length, and no curve is drawn with more
_MOST_STRETCHES = 256
_FIRST = 20
_RECENT = 64


@dataclass(frozen=True, eq=False)
class Series:
    """The points of one series that are worth keeping, in their order. A value that is not finite is NaN.

    A long series is cut into at most 256 stretches of equal length. It keeps:

    - the lowest and the highest point of each stretch, so that no spike is lost, and its first NaN;
    - a sample that was not chosen by its values, for statistics: the first 20 points, the first of each stretch, and
      the last 64 of all points, of every second, of every fourth and so on.

    Whatever is kept of a series was also kept while it was shorter. The result therefore does not depend on how the
    points were divided among the calls of `extended`.
    """

    points: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _POINT))

    def __len__(self) -> int:
        return len(self.points)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series) and self.points.tobytes() == other.points.tobytes()

    def __hash__(self) -> int:
        return hash(self.points.tobytes())

    @property
    def indices(self) -> NDArray[np.int64]:
        return self.points["index"]

    @property
    def epochs(self) -> NDArray[np.int64]:
        return self.points["epoch"]

    @property
    def steps(self) -> NDArray[np.int64]:
        return self.points["step"]

    @property
    def values(self) -> NDArray[np.float64]:
        return self.points["value"]

    @property
    def logged(self) -> int:
        """How many points it stands for."""
        return int(self.indices[-1]) + 1 if len(self) else 0

    @classmethod
    def joined(cls, pieces: Iterable["Series"]) -> "Series":
        """One piece after another, with all the points that they hold."""
        arrays, logged = [np.empty(0, _POINT)], 0
        for piece in pieces:
            arrays.append(piece.points.copy())
            arrays[-1]["index"] += logged
            logged += piece.logged
        return cls(np.concatenate(arrays, dtype=_POINT))

    def extended(self, epochs: Sequence[int], steps: Sequence[int], values: Sequence[float]) -> "Series":
        """The series after these points were logged too."""
        if not values:
            return self
        added = np.empty(len(values), _POINT)
        added["index"] = np.arange(self.logged, self.logged + len(values))
        added["epoch"], added["step"], added["value"] = epochs, steps, values
        added["value"][~np.isfinite(added["value"])] = np.nan
        longer = Series(np.concatenate([self.points, added], dtype=_POINT))
        if longer.logged <= MOST_POINTS:
            return longer
        return Series(longer.points[longer._is_in_sample() | longer._is_extreme()])

    def before(self, position: Position, unit: Unit) -> "Series":
        """What a resume at this position leaves of the series."""
        is_before = self.steps < position.step
        if unit == "epoch":
            is_before = (self.epochs < position.epoch) | ((self.epochs == position.epoch) & is_before)
        return Series(self.points[is_before])

    def sample(self) -> "Series":
        """The points that were not chosen by their values, and so show what is typical."""
        return self if self.logged <= MOST_POINTS else Series(self.points[self._is_in_sample()])

    def outline(self) -> "Series":
        """At most `MOST_POINTS` points to draw, with both ends and every spike."""
        if self.logged <= MOST_POINTS:
            return self
        is_drawn = self._is_extreme()
        is_drawn[:_FIRST] = is_drawn[-_RECENT:] = True
        return Series(self.points[is_drawn])

    def _stretch_length(self) -> int:
        """The points in a stretch: a power of two, so that each is made of whole stretches of the shorter series."""
        return 1 << ((self.logged - 1) // _MOST_STRETCHES).bit_length()

    def _is_in_sample(self) -> NDArray[np.bool_]:
        indices = self.indices
        spacing = indices & -indices  # the largest power of two that divides the index
        is_recent = self.logged - indices <= _RECENT * spacing
        return (indices < _FIRST) | (spacing >= self._stretch_length()) | is_recent

    def _is_extreme(self) -> NDArray[np.bool_]:
        """Which points are the lowest, the highest or the first NaN of their stretch. Of equals, the first counts."""
        stretches = self.indices // self._stretch_length()
        is_first = np.diff(stretches, prepend=-1) > 0
        starts, stretch_of = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        nan_on_top = np.where(np.isnan(self.values), np.inf, self.values)
        is_extreme = np.zeros(len(self), bool)
        choices: list[tuple[np.ufunc, NDArray[np.float64]]] = [(np.minimum, nan_on_top), (np.maximum, nan_on_top)]
        if np.isnan(self.values).any():
            choices.append((np.fmax, self.values))
        for choose, ranked in choices:
            hits = np.flatnonzero(ranked == choose.reduceat(ranked, starts)[stretch_of])
            is_extreme[hits[np.diff(stretch_of[hits], prepend=-1) > 0]] = True
        return is_extreme

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        """Store a series as its bytes in Base64, which load a hundred times faster than its numbers would."""

        def load(given: object) -> "Series":
            return given if isinstance(given, Series) else cls(np.frombuffer(base64.b64decode(str(given)), _POINT))

        def store(series: "Series") -> str:
            return base64.b64encode(series.points.tobytes()).decode()

        serialization = core_schema.plain_serializer_function_ser_schema(store)
        return core_schema.no_info_plain_validator_function(load, serialization=serialization)
