"""Whether a training's losses and gradients show that it is dead or ailing, and since when. See docs/alarms.md."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from traintender.domain.runs import Position
from traintender.domain.series import Series
from traintender.trainings.loss_curve import (
    WINDOW,
    Values,
    after_opening_climb,
    best_level,
    median,
    noise_of,
    warm_up_rows,
)

_NAN_ROWS = 3  # mixed precision overflows now and then, and recovers
_END_ROWS = 3  # that show where a loss started, and where a complete run's ended
_ZERO_ROWS, _CLEAR_OF_ZERO = 5, 0.01
_LOSS_SCALE_STEPS = 50  # by which mixed precision has found its scale
_SPIKE_SHARE, _SPIKE_DEVIATIONS, _SPIKE_OF_DESCENT = 0.15, 4, 0.05
_LEAST_STEADY_LOSS = 0.5  # the losses of reinforcement learning lie below it, and go where they like
_LEAST_UNTRAINED_LOSS = 2.0  # guessing among ten classes costs 2.3
_FLAT_ROWS, _FLAT_STEPS, _FLAT_SHARE = 30, 100, 0.01


class Trouble(NamedTuple):
    """What is wrong with a training, and where it began."""

    description: str
    began: Position  # the first row that is known to show it
    sound_until: int  # a step up to which nothing shows it


@dataclass(frozen=True)
class Signal:
    """One logged series, as `History` gives it."""

    sample: Series = field(default_factory=Series)  # for statistics
    kept: Series = field(default_factory=Series)  # with its extremes, for where a trouble began


@dataclass(frozen=True)
class Vitals:
    """What a training's health is judged by."""

    loss: Signal
    grad_norm: Signal
    learning_rate: Series
    validation_loss: Series
    is_complete: bool = False  # no later row can show that it recovers
    keeps_best: bool = False  # the last weights, which are the ones to be published, are those that the trainer chose

    @cached_property
    def finite(self) -> Series:
        return Series(self.loss.sample.points[~np.isnan(self.loss.sample.values)])

    @cached_property
    def warm_up(self) -> int:
        return warm_up_rows(self.finite, self.learning_rate)

    @cached_property
    def losses(self) -> Values:
        """The finite losses, without a climb during the warm-up."""
        return after_opening_climb(self.finite.values, self.warm_up, is_complete=self.is_complete)


def divergence(vitals: Vitals) -> Trouble | None:
    """What shows that a training is dead, if it is. Of several signs, the earliest counts."""
    rules = (_nan_loss, _zero_loss, _nan_gradients, _explosion, _relapse, _validation_explosion)
    with np.errstate(all="ignore"):  # a diverged loss may be near the largest float
        return min(filter(None, (rule(vitals) for rule in rules)), key=lambda one: one.began, default=None)


def spike(vitals: Vitals) -> Trouble | None:
    """A loss, or else a validation loss, that has stayed far above the level that it had reached."""
    with np.errstate(all="ignore"):
        return _training_spike(vitals) or _validation_spike(vitals)


def standstill(vitals: Vitals) -> Trouble | None:
    """A loss that has been an untrained model's since the first step."""
    losses, steps = vitals.finite.values, vitals.finite.steps
    if len(losses) < _FLAT_ROWS or steps[-1] < _FLAT_STEPS or steps[0] > 2 * (steps[1] - steps[0]):
        return None
    if vitals.warm_up == len(losses) and not vitals.is_complete:
        return None
    first, last = median(losses[:WINDOW]), median(losses[-WINDOW:])
    bound = _FLAT_SHARE * first
    # An untrained model does equally badly on every batch. One that is tuned further, and gains little, does not.
    if first < _LEAST_UNTRAINED_LOSS or max(losses[0] - last, abs(first - last)) > bound or noise_of(losses) > bound:
        return None
    return Trouble(f"the loss began at {losses[0]:.4g} and is still {losses[-1]:.4g}", _position(vitals.finite, 0), 0)


def _nan_loss(vitals: Vitals) -> Trouble | None:
    if _trailing(np.isnan(vitals.loss.sample.values)) < (1 if vitals.is_complete else _NAN_ROWS):
        return None
    return _since("the loss is NaN or infinite", vitals.loss.kept, np.isnan(vitals.loss.kept.values))


def _zero_loss(vitals: Vitals) -> Trouble | None:
    """A loss that fell off a cliff to exactly 0, which is how some trainers log NaN. DPO's gets there by degrees."""
    losses = vitals.finite.values
    zeros = _trailing(losses == 0)
    before = losses[: len(losses) - zeros][-WINDOW:]
    if zeros < (_END_ROWS if vitals.is_complete else _ZERO_ROWS) or len(before) < 2 or before.min() <= 0:
        return None
    if losses.min() < 0 or losses[0] < _CLEAR_OF_ZERO:  # as in reinforcement learning, where 0 is an ordinary loss
        return None
    # The last row before the zeros may average over some of them.
    if before[-2] < max(_CLEAR_OF_ZERO, median(before) / 4):
        return None
    norms = vitals.grad_norm.sample.values[-_NAN_ROWS:]
    if len(set(norms[norms > 0])) == _NAN_ROWS:  # gradients still flow
        return None
    # A short or blurred edge could be a quick descent, so it takes a high loss and a gradient norm that is stuck.
    is_sharp = len(before) >= _END_ROWS and before[-1] >= _CLEAR_OF_ZERO
    if not is_sharp and (before[-2] < _LEAST_STEADY_LOSS or len(np.unique(norms)) != 1):
        return None
    kept = vitals.loss.kept
    return _since(f"the loss fell from {before[-1]:.4g} to exactly 0", kept, np.nan_to_num(kept.values) == 0)


def _nan_gradients(vitals: Vitals) -> Trouble | None:
    sample, kept = vitals.grad_norm.sample, vitals.grad_norm.kept
    if _trailing(np.isnan(sample.values)) < WINDOW or sample.steps.max() < _LOSS_SCALE_STEPS:
        return None
    return _since("the gradients are NaN or infinite", kept, np.isnan(kept.values))


def _explosion(vitals: Vitals) -> Trouble | None:
    """A loss that is far above where it started."""
    losses = vitals.losses
    rows = _END_ROWS if vitals.is_complete else WINDOW
    if len(losses) < 2 * rows:
        return None
    earlier, start = losses[:-rows], losses[:_END_ROWS].max()
    limit = start + max(abs(start), 1, _SPIKE_DEVIATIONS * noise_of(earlier[:WINDOW]))
    if losses[-rows:].min() <= limit:
        return None
    description = f"the loss has grown to {losses[-1]:.4g}, far above where it started"
    return _risen(description, vitals.loss.sample, min(start, best_level(earlier).loss), limit)


def _relapse(vitals: Vitals) -> Trouble | None:
    """A loss that fell, and has given most of that back."""
    losses = vitals.losses
    rows = _END_ROWS if vitals.is_complete else min(max(len(losses) // 5, _END_ROWS), 2 * WINDOW)
    if len(losses) < (2 * _END_ROWS if vitals.is_complete else WINDOW):
        return None
    best, start, present = best_level(losses[:-rows]), losses[:_END_ROWS].max(), median(losses[-rows:])
    descent = start - best.loss
    has_learned = best.loss > 0 and descent > max(start / 4, _LEAST_STEADY_LOSS / 2)
    limit = min(start - descent / 5, max(2 * best.loss, start - descent / 2))
    floor = best.loss + max(_SPIKE_DEVIATIONS * best.noise, descent / 3)
    if not has_learned or present < limit or losses[-rows:].min() <= floor:
        return None
    description = f"the loss had fallen from {start:.4g} to {best.loss:.4g}, and is back at {losses[-1]:.4g}"
    return _risen(description, vitals.loss.sample, best.loss, present)


def _training_spike(vitals: Vitals) -> Trouble | None:
    losses = vitals.losses
    if len(losses) < 3 * WINDOW:
        return None
    best, recent = best_level(losses[:-WINDOW]), losses[-WINDOW:]
    descent = losses[:WINDOW].max() - best.loss
    margin = max(_SPIKE_SHARE * abs(best.loss), _SPIKE_DEVIATIONS * best.noise, _SPIKE_OF_DESCENT * descent)
    # The log of a resumed run need not show the descent.
    has_level = best.loss > _LEAST_STEADY_LOSS or (best.loss > 0 and descent > max(best.loss / 10, _CLEAR_OF_ZERO))
    if not has_level or recent.min() <= best.loss + margin:
        return None
    description = f"the loss rose from {best.loss:.4g} to {median(recent):.4g} and has not come back"
    return _risen(description, vitals.loss.sample, best.loss, best.loss + margin)


def _validation_explosion(vitals: Vitals) -> Trouble | None:
    """A validation loss that has grown far beyond what overfitting does."""
    return None if vitals.keeps_best else _validation_rise(vitals, 3, 1 if vitals.is_complete else 2)


def _validation_spike(vitals: Vitals) -> Trouble | None:
    series = vitals.validation_loss
    is_nan = np.isnan(series.values)
    # One that was never finite tells of its data, and not of the weights.
    if not is_nan.all() and _trailing(is_nan) >= (1 if vitals.is_complete else 2):
        return _since("the validation loss is NaN or infinite", series, is_nan)
    return _validation_rise(vitals, 3, 1) or _validation_rise(vitals, 1, 2)


def _validation_rise(vitals: Vitals, times: int, rows: int) -> Trouble | None:
    """The trouble if the last `rows` validation losses all exceed the best by `times` itself, or `times` at least."""
    series = vitals.validation_loss
    earlier = series.values[:-rows]
    if not (earlier > 0).any():
        return None
    best = earlier[earlier > 0].min()
    limit = best + times * max(best, 1)
    if not (series.values[-rows:] > limit).all():
        return None
    return _risen(f"the validation loss rose from {best:.4g} to {series.values[-1]:.4g}", series, best, limit)


def _trailing(is_bad: NDArray[np.bool_]) -> int:
    """How many values at the end are bad."""
    return len(is_bad) if is_bad.all() else int(is_bad[::-1].argmin())


def _position(series: Series, at: int) -> Position:
    return Position(int(series.epochs[at]), int(series.steps[at]))


def _since(description: str, series: Series, is_bad: NDArray[np.bool_]) -> Trouble:
    """The trouble of NaN or 0 at a series' end. A series keeps the first of equal extremes, so the row is exact."""
    first = len(series) - max(_trailing(is_bad), 1)
    if first == 0:
        return Trouble(description, _position(series, 0), int(series.steps[0]) - 1)
    steps, rows = (int(column[first] - column[first - 1]) for column in (series.steps, series.indices))
    return Trouble(description, _position(series, first), int(series.steps[first]) - max(steps // rows, 1))


def _risen(description: str, series: Series, level: float, height: float) -> Trouble:
    """The trouble of a series that ends high, which began where it last left its level for halfway to a height."""
    first = max(len(series) - max(_trailing(~(series.values <= level / 2 + height / 2)), 1), 1)
    return Trouble(description, _position(series, first), int(series.steps[first - 1]))
