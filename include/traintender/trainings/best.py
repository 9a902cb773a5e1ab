"""Finds a training's best checkpoint: by the setting `best_by`, or else by the trainer's own choice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from traintender.core.errors import BadInputError
from traintender.domain.checkpoints import TrainersChoice
from traintender.domain.reports.trainings import BestCheckpoint, LaunchReport
from traintender.domain.runs import Metrics
from traintender.domain.training_settings import Ranking
from traintender.trainings.cache import RunCache
from traintender.trainings.inventory import Stock
from traintender.trainings.progress import TrainingProgress


def find_best(
    progress: TrainingProgress,
    stock: Sequence[Stock],
    launches: Sequence[LaunchReport],
    ranking: Ranking | None,
    cache: RunCache,
) -> BestCheckpoint | None:
    """The best of the checkpoints that belong to the folder's present training."""
    if progress.latest is None:
        return None
    by_name = {one.report.name: one for one in stock}
    for best in _ranked(progress, stock, ranking) if ranking else _chosen(progress, stock):
        if best.name is None or _is_its_own(by_name[best.name], progress, launches, cache):
            return best
    return None


def _ranked(progress: TrainingProgress, stock: Sequence[Stock], ranking: Ranking) -> Iterator[BestCheckpoint]:
    """The checkpoints that have the metric, the best first. Of equals, the earliest step wins, in its newest file."""
    sign = 1 if ranking.best == "min" else -1
    own_format = progress.latest.format.checkpoint_format if progress.latest else None
    scored = [
        (sign * value, one.report.position_in(progress.unit) or 0, -(one.checkpoint.saved_at or 0), number)
        for number, one in enumerate(stock)
        if (value := one.report.metrics.get(ranking.metric)) is not None
        and one.report.whole is not False
        and one.format.holds_a_model(one.checkpoint)
        and (own_format is None or one.format.name == own_format.name)
    ]
    for *_, number in sorted(scored):
        saved = stock[number].report
        yield BestCheckpoint(
            name=saved.name,
            unit=progress.unit,
            position=saved.position_in(progress.unit),
            chosen_by="best_by",
            metric=ranking.metric,
            value=saved.metrics[ranking.metric],
            metrics=saved.metrics,
        )


def _chosen(progress: TrainingProgress, stock: Sequence[Stock]) -> Iterator[BestCheckpoint]:
    """What the trainer chose. If it kept a best for each of several metrics, the metric that it logs first leads."""
    assert progress.latest is not None
    best_step, best_value = (said.step, said.value) if (said := progress.logged_best) else (None, None)
    checkpoint_format = progress.latest.format.checkpoints_in(progress.work_dir)
    if checkpoint_format is None:
        return
    own = {one.report.name: one for one in stock if one.format.name == checkpoint_format.name}
    notes = {name: one.notes for name, one in own.items() if one.notes}
    choices = checkpoint_format.chosen_by_trainer([one.checkpoint for one in own.values()], notes, best_step)
    validation = progress.history.last_validation if choices else None
    logged = list(validation.metrics) if validation else []
    named = [(choice, _as_logged(choice, logged)) for choice in choices]
    for choice, named_metric in sorted(named, key=lambda one: [*logged, one[1]].index(one[1])):
        saved = own[choice.name].report if choice.name in own else None
        position = saved.position_in(progress.unit) if saved else None
        metrics = saved.metrics if saved else {}
        if position is None and best_step is not None:
            position, metrics = best_step, progress.metrics_at(best_step)
        metric = named_metric or _metric_valued(best_value, metrics)
        yield BestCheckpoint(
            name=saved.name if saved else None,
            unit=progress.unit,
            position=position,
            chosen_by="trainer",
            metric=metric,
            value=metrics.get(metric or ""),
            metrics=metrics,
        )


def _as_logged(choice: TrainersChoice, logged: Sequence[str]) -> str | None:
    """The logged name of a choice's metric. In a file's name, it has `_` for each `/`."""
    return next((name for name in logged if choice.metric in (name, name.replace("/", "_"))), choice.metric)


def _metric_valued(value: float | None, metrics: Metrics) -> str | None:
    """The one metric that has this value, for a trainer that notes its best score but not what it is."""
    names = [name for name, its_value in metrics.items() if value is not None and its_value == value]
    return names[0] if len(names) == 1 else None


def _is_its_own(one: Stock, progress: TrainingProgress, launches: Sequence[LaunchReport], cache: RunCache) -> bool:
    """Whether nothing shows that an earlier training left a checkpoint in the folder."""
    if (position := one.report.position_in(progress.unit)) is None:
        return True
    if position > progress.reached + progress.counts_from_zero and (progress.is_complete or progress.has_ended):
        return False
    # Of the launches that came past it, the last overwrote what the others saved.
    stepped = [launch for launch in launches if launch.first is not None]
    count = next((n for n in range(len(stepped), 0, -1) if (stepped[n - 1].first or 0) <= position), len(stepped))
    if not count:
        return True
    launch, later = stepped[count - 1], stepped[count:]
    placed = replace(one.checkpoint, unit=progress.unit, position=position)
    check = partial(one.format.may_be_saved_by, progress.work_dir, placed, launch, later)
    try:
        return cache.is_own(one.checkpoint.files, [other.name for other in (launch, *later)], check)
    except (OSError, BadInputError):  # it was rotated away just now, or is being written
        return one.report.whole is True
