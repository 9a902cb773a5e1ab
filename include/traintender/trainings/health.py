"""Picks from a run's history the series that its health is judged by."""

from traintender.domain.log_entries import GRAD_NORM, LEARNING_RATE, LOSS
from traintender.domain.series import Series
from traintender.formats.logs.columns import words_of
from traintender.trainings.history import History
from traintender.trainings.troubles import Signal, Vitals


def vitals_of(history: History, *, is_complete: bool) -> Vitals:
    """The series of a history that show whether its training is healthy."""
    return Vitals(
        loss=Signal(history.sample(LOSS), history.series(LOSS)),
        grad_norm=Signal(history.sample(GRAD_NORM), history.series(GRAD_NORM)),
        learning_rate=history.sample(LEARNING_RATE),
        validation_loss=_validation_loss(history),
        is_complete=is_complete,
        keeps_best=_ends_at_its_best(history),
    )


def _ends_at_its_best(history: History) -> bool:
    """Whether the trainer chose the last step. No file says if it loaded an earlier choice for its final model."""
    log = history.logs[-1] if history.logs else None
    return log is not None and log.last is not None and log.best_step == log.last.in_unit(history.unit)


def _validation_loss(history: History) -> Series:
    """Of the validation metrics whose names say "loss", the one with the shortest name."""
    validation = history.last_validation
    names = [name for name in (validation.metrics if validation else ()) if LOSS in words_of(name)]
    return history.metrics().get(min(names, key=lambda name: (len(name), name)), Series()) if names else Series()
