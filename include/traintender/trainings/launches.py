"""A run's launches, as its report lists them."""

import posixpath
from dataclasses import replace
from datetime import UTC, datetime

from traintender.core.input_tracker import InputTracker
from traintender.domain.causes import Cause
from traintender.domain.log_entries import LATEST_TIME
from traintender.domain.reports.trainings import FinishedTraining, LaunchReport
from traintender.domain.runs import Metrics
from traintender.domain.training_settings import TrainingSettings
from traintender.trainings.cache import RunCache
from traintender.trainings.endings import Endings
from traintender.trainings.merging import MergedLogs
from traintender.trainings.progress import TrainingProgress, assess
from traintender.trainings.spans import LaunchSpan


def describe_launches(
    logs: MergedLogs, latest: TrainingProgress, endings: Endings, settings: TrainingSettings, cache: RunCache
) -> list[LaunchReport]:
    """Describe each log's launches as if it were the last, since a folder can hold one training after another."""
    causes = {
        (failure.log.path, failure.span): failure.cause
        for failure in reversed(endings.failures)
        if failure.log and failure.is_certain
    }
    # A job's `.err` is no launch besides its `.out`.
    jobs_with_steps = {_without_ending(one.path) for one in logs.leading if one.format.tells_endings and one.log.last}
    launches = []
    for count, one in enumerate(logs.leading, 1):
        progress = latest
        if one.log.last and one is not latest.latest:
            earlier = replace(logs, leading=logs.leading[:count], parallel=[], every=[])
            progress = assess(latest.work_dir, earlier, settings.planned, InputTracker(), cache)
        if one.log.last is None and _without_ending(one.path) in jobs_with_steps:
            continue
        spans = one.log.launches or ([] if one.format.tells_endings else [LaunchSpan()])
        last_with_steps = next((span for span in reversed(spans) if span.last), None)
        # A trainer also returns early when it is told that its job is about to be ended.
        stopped_early = progress is latest and not endings.standing and (progress.has_ended or endings.has_ended)
        for number, span in enumerate(spans):
            is_timed = span.start_time is not None and span.last_time is not None
            launches.append(
                LaunchReport(
                    name=one.name,
                    log=one.path,
                    copies=list(one.copies),
                    format=one.format.name,
                    began_at=_moment(span.start_time) or one.began_at,
                    last_step_at=_moment(span.last_time),
                    seconds=(span.last_time or 0) - (span.start_time or 0) if is_timed else one.log.duration,
                    first=span.first.in_unit(progress.unit) if span.first else None,
                    last=span.last.in_unit(progress.unit) if span.last else None,
                    has_ended=span.has_ended,
                    cause=causes.get((one.path, number)) or _own_cause(span, one.path),
                    finished=_finished(progress, stopped_early) if span is last_with_steps else None,
                )
            )
    return launches


def _without_ending(path: str) -> str:
    return posixpath.splitext(path)[0]


def _own_cause(span: LaunchSpan, path: str) -> Cause | None:
    return span.cause.model_copy(update={"file": path}) if span.cause and span.is_cause_certain else None


def _moment(time: float | None) -> datetime | None:
    return datetime.fromtimestamp(time, UTC) if time is not None and 0 <= time < LATEST_TIME else None


def _finished(progress: TrainingProgress, stopped_early: bool) -> FinishedTraining | None:
    if progress.latest is None or not (progress.is_complete or stopped_early) or progress.divergence:
        return None
    memories = (one.log.memory for one in reversed(progress.logs))
    memory = next((one for one in memories if one is not None), None)
    results: Metrics = {} if memory is None else {"memory": memory}
    # Only a validation of the final weights describes the model, and only the trainer's own log vouches for that.
    own = replace(progress, parallel=())
    if (validation := own.history.last_validation) and own.validated_at == own.reached:
        results |= validation.metrics
    return FinishedTraining(
        unit=progress.unit,
        planned=progress.planned,
        reached=progress.reached,
        results=results,
        best_step=progress.logged_best.step if progress.logged_best else None,
    )
