"""When a training last advanced, how fast it goes, and when its silence starts to mean something."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median

import numpy as np

from traintender.core.input_tracker import InputTracker
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.log_entries import STEP_SECONDS
from traintender.domain.reports.trainings import TrainingReport
from traintender.domain.series import Series
from traintender.domain.training_settings import TrainingSettings
from traintender.trainings.endings import Endings
from traintender.trainings.loss_curve import WINDOW
from traintender.trainings.progress import TrainingProgress
from traintender.trainings.slowdown import Slowdown, slowdown

_WINDOW_SECONDS = 300
_SAVES_WINDOW = 2
_COPY_SECONDS = 5  # checkpoints that are closer in time than this have the times of a copy


@dataclass(frozen=True)
class Clock:
    """The times of a training."""

    position: str | None  # its last step, in a form that differs whenever it has advanced
    advanced_at: datetime
    seconds_per_iter: float | None
    save_interval: int | None  # in iterations
    slowdown: Slowdown | None
    stalls_at: datetime
    stops_at: datetime
    is_guess: bool  # the run logs only when it saves, and how often that is has yet to show

    def given(self, endings: Endings, settings: TrainingSettings) -> "Clock":
        """The clock with its waits begun anew by a launch's ending, or by the launch that followed one."""
        if endings.since is None:
            return self
        since = max(datetime.fromtimestamp(endings.since, UTC), self.advanced_at)
        stalls_at, stops_at = since + settings.stall_after, since + settings.give_up_after
        if endings.standing is None:
            stalls_at = max(stalls_at, self.stalls_at)
        elif not endings.standing.is_certain:  # it must not put off the stall that it would explain
            stalls_at = self.stalls_at
        return replace(self, stalls_at=stalls_at, stops_at=max(stops_at, self.stops_at))


@dataclass(frozen=True)
class _StepTimes:
    """The seconds that a step took, for some of a run's rows or saves."""

    rows: Sequence[int]  # which ones, counted from the first
    seconds: Sequence[float]
    window: int  # so many rows make a stretch whose speed means something

    @classmethod
    def of_saves(cls, seconds: Sequence[float]) -> "_StepTimes":
        return cls(range(len(seconds)), seconds, _SAVES_WINDOW)

    @property
    def recent(self) -> float | None:
        recent = [one for row, one in zip(self.rows, self.seconds, strict=True) if row > self.rows[-1] - self.window]
        return median(recent) if recent else None


def read_clock(
    progress: TrainingProgress,
    earlier: TrainingReport | None,
    settings: TrainingSettings,
    tracker: InputTracker,
    now: datetime,
) -> Clock:
    """Work out a training's times. They go by the step, because a hung training's log may still be written to."""
    latest, last = progress.latest, progress.last
    position = f"{latest.path}:{last.epoch}:{last.step}" if latest and last else None
    if earlier and (earlier.position == position or progress.is_looping):
        advanced_at = earlier.advanced_at
    else:
        logs = [latest.file] if latest else [progress.work_dir.files[path] for path in progress.work_dir.logs]
        advanced_at = min(datetime.fromtimestamp(max(map(tracker.modified_at, logs)), UTC), now)
    times = _logged_times(progress.history.sample(STEP_SECONDS))
    steps = [save.position for save in progress.saves if save.unit == "iter" and save.position]
    interval = steps[-1] - steps[-2] if len(steps) > 1 else None
    logs_at_saves = latest is not None and latest.format.is_written_at_saves
    if logs_at_saves:
        seconds = _seconds_between(progress.saves) or times.seconds
        if earlier and not seconds:  # only the latest checkpoint is kept, so go by what earlier passes saw
            seconds, interval = _observed(earlier, progress.reached, advanced_at)
        times = _StepTimes.of_saves(seconds)
    pace = times.recent
    wait = pace * interval if logs_at_saves and pace and interval else None
    patience = settings.stall_after + timedelta(seconds=min(wait or 0, settings.give_up_after.total_seconds()))
    return Clock(
        position=position,
        advanced_at=advanced_at,
        seconds_per_iter=pace,
        save_interval=interval,
        slowdown=slowdown(times.rows, times.seconds, times.window),
        stalls_at=advanced_at + patience,
        stops_at=advanced_at + settings.give_up_after + (patience - settings.stall_after),
        is_guess=logs_at_saves and wait is None and len(progress.saves) < 2,
    )


def _logged_times(logged: Series) -> _StepTimes:
    """The step times that a log has. The window spans minutes, since a fast training's speed swings by the second."""
    timed = Series(logged.points[logged.values > 0])
    gaps = np.diff(timed.steps) / np.diff(timed.indices)
    seconds, window = timed.values.tolist(), WINDOW
    if steps_per_row := gaps[gaps > 0].tolist():
        row_seconds = max(median(steps_per_row) * median(seconds), 1e-9)
        window = max(WINDOW, math.ceil(_WINDOW_SECONDS / row_seconds))
    return _StepTimes(timed.indices.tolist(), seconds, window)


def _seconds_between(saves: Sequence[Checkpoint]) -> list[float]:
    """The time for an iteration between each two saves, for a log that has no clock."""
    marks = [(save.position, save.saved_at) for save in saves if save.position and save.saved_at is not None]
    return [(end - start) / (to - at) for (at, start), (to, end) in pairwise(marks) if end - start > _COPY_SECONDS]


def _observed(earlier: TrainingReport, reached: int, advanced_at: datetime) -> tuple[list[float], int | None]:
    """The time for an iteration and the save interval, by how far the run has come since the earlier report."""
    steps, elapsed = reached - earlier.reached, (advanced_at - earlier.advanced_at).total_seconds()
    if earlier.reached and steps > 0 and elapsed > _COPY_SECONDS:
        return [elapsed / steps], steps
    return [earlier.seconds_per_iter] if earlier.seconds_per_iter else [], earlier.save_interval
