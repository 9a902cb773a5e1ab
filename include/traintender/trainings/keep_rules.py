"""Which of a run's checkpoints must stay, and why, by its report. Wherever there is doubt, a checkpoint stays."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from traintender.domain.reports.trainings import BestCheckpoint, CheckpointReport, TrainingReport
from traintender.domain.runs import Metrics
from traintender.domain.training_settings import KeepSettings, Ranking, TrainingSettings

Kept = tuple[str, str]  # a checkpoint's name, and why it stays

_SET_APART = re.compile(r"(?<![a-z])(best|last|latest|final|release)(?![a-z])", re.I)
_LOWER_IS_BETTER = re.compile(r"loss|perplexity|error|(?<![a-z])(ppl|nll|bpb|wer|cer|fid|mae|r?mse)(?![a-z])", re.I)
_COPY = timedelta(minutes=1)  # the times of a copied folder's files lie so close together, in any order
_EVALS_TAKE = timedelta(days=1)


@dataclass(frozen=True)
class RunStanding:
    """All that is known of a run when its checkpoints are judged."""

    report: TrainingReport
    trainers_best: BestCheckpoint | None  # also where `best_by` ranks another first: the trainer may load it again
    troubles: Sequence[str]  # the messages of its findings, which may name a checkpoint to go back to
    awaited: Collection[str]  # the checkpoints that wait for a launch or for its result
    scores: Mapping[int, Metrics] | None  # of its evals, by step; None if it has no evals
    scored_at: Mapping[int, float]  # when each step's latest result was written


def reasons_to_keep(run: RunStanding, settings: TrainingSettings, keep: KeepSettings, now: datetime) -> dict[str, str]:
    """The first reason for each checkpoint that must stay, by its name."""
    reasons: dict[str, str] = {}
    for name, reason in (
        *_whole_run(run.report, settings.ranking),
        *_by_itself(run.report.checkpoints, keep),
        *_newest(run.report, keep.last),
        *_best(run, settings.ranking, keep.best),
        *_named_in_findings(run),
        *_awaited(run, settings),
        *_not_yet_evaluated(run, settings, now),
    ):
        reasons.setdefault(name, reason)
    return reasons


def _whole_run(report: TrainingReport, ranking: Ranking | None) -> Iterator[Kept]:
    if report.state == "diverged":
        reason = "its run has diverged, and may have to resume from an early checkpoint"
    elif ranking and not (report.best and report.best.name):
        reason = f"no checkpoint has `{ranking.metric}`, so the best is not known"
    else:
        return
    yield from ((one.name, reason) for one in report.checkpoints)


def _by_itself(checkpoints: Sequence[CheckpointReport], keep: KeepSettings) -> Iterator[Kept]:
    for one in checkpoints:
        if one.whole is False:
            yield one.name, "it is not whole, and may still be being written"
        elif one.position is None:
            yield one.name, "its name gives no step"
        elif word := _SET_APART.search(one.name):
            yield one.name, f"its name says `{word[0]}`"
        elif keep.every and one.position % keep.every == 0:
            yield one.name, f"it is at a multiple of {keep.every:,}"


def _series(checkpoints: Sequence[CheckpointReport]) -> list[list[CheckpointReport]]:
    """The checkpoints whose names differ only in numbers, each series in order. Weights and optimiser may be two."""
    series = defaultdict(list)
    for one in sorted(checkpoints, key=lambda one: (one.position or 0, one.name)):
        if one.position is not None and one.whole is not False:
            folder, name = posixpath.split(one.name)
            series[one.format, folder, re.sub(r"[\d.]+", "", name)].append(one)
    return list(series.values())


def _newest(report: TrainingReport, count: int) -> Iterator[Kept]:
    for series in _series(report.checkpoints):
        # In a reused folder or after a rollback, the highest steps are not the latest saves.
        top = series[-1].saved_at
        later = [one for one in series if top and one.saved_at and one.saved_at > top + _COPY]
        for group in (series, later, sorted(later, key=lambda one: one.saved_at or 0)):
            for one in (*group[-count:], *[one for one in group if one.whole][-count:]):
                yield one.name, "it is among the newest"
        if report.state != "finished":
            passed = [one for one in series if one.unit == report.unit and (one.position or 0) <= report.reached + 1]
            yield from ((one.name, "its run would resume from it") for one in passed[-1:])
    if report.last_checkpoint:
        yield report.last_checkpoint.name, "its trainer saved it last"


def _best(run: RunStanding, ranking: Ranking | None, count: int) -> Iterator[Kept]:
    checkpoints = run.report.checkpoints
    for best in filter(None, (run.report.best, run.trainers_best)):
        for one in checkpoints:  # a copy of it, or its optimiser, has the same position
            if one.name == best.name or (best.position is not None and one.position_in(best.unit) == best.position):
                yield one.name, "it is the best"
    for by in [ranking] if ranking else _likely_rankings(checkpoints, run.trainers_best):
        values = _values(checkpoints, by.metric)
        leading = sorted(set(values.values()), reverse=by.best == "max")
        ranked = sorted(values, key=lambda position: (leading.index(values[position]), position))[:count]
        yield from (
            (one.name, f"it is among the best by `{by.metric}`") for one in checkpoints if one.position in ranked
        )


def _values(checkpoints: Sequence[CheckpointReport], metric: str) -> Mapping[int, float]:
    return {
        one.position: value
        for one in checkpoints
        if one.position is not None and one.whole is not False and (value := one.metrics.get(metric)) is not None
    }


def _likely_rankings(checkpoints: Sequence[CheckpointReport], chosen: BestCheckpoint | None) -> list[Ranking]:
    """Without `best_by`: the trainer's own metric or, where it has none, every metric that its checkpoints have."""
    if chosen and chosen.metric and chosen.value is not None:
        values = [chosen.value, *_values(checkpoints, chosen.metric).values()]
        if chosen.value in (min(values), max(values)):
            return [Ranking(chosen.metric, "min" if chosen.value == min(values) else "max")]
    metrics = sorted({metric for one in checkpoints for metric in one.metrics})
    return [Ranking(metric, "min" if _LOWER_IS_BETTER.search(metric) else "max") for metric in metrics]


def _named_in_findings(run: RunStanding) -> Iterator[Kept]:
    for one in run.report.checkpoints:
        if any(re.search(rf"(?<!\S){re.escape(one.name)}(?!\w)", message) for message in run.troubles):
            yield one.name, "a finding names it as the last before its run's trouble"


def _awaited(run: RunStanding, settings: TrainingSettings) -> Iterator[Kept]:
    ends = [launch.finished for launch in run.report.launches if launch.finished] if settings.publish_to else []
    for one in run.report.checkpoints:
        if one.name in run.awaited:
            yield one.name, "it waits for `on_checkpoint`, or for its result"
        if any(one.position_in(end.unit) in (end.position, end.reached, end.reached + 1) for end in ends):
            yield one.name, "a training ended with it, and its source publishes"


def _not_yet_evaluated(run: RunStanding, settings: TrainingSettings, now: datetime) -> Iterator[Kept]:
    if run.scores is None:
        return
    metrics, last_step = set[str]().union(*run.scores.values()), max(run.scores, default=0)
    lately = (now - _EVALS_TAKE).timestamp()
    for one in run.report.checkpoints:
        saved_at = one.saved_at.timestamp() if one.saved_at else 0
        steps = {one.position or 0, one.position_in("iter") or 0} - {0}
        scored = {step: run.scored_at.get(step, saved_at) for step in steps & run.scores.keys()}
        if any(at > lately and run.scores[step].keys() < metrics for step, at in scored.items()):
            yield one.name, "some of its evals may yet come"
        # A result that is older than the checkpoint is of the weights that a resume overwrote.
        if any(at >= saved_at for at in scored.values()):
            continue
        # Evals end in any order. Only `on_checkpoint` knows which checkpoints are passed over on purpose.
        if (not settings.on_checkpoint and saved_at > lately) or max(steps, default=0) > last_step:
            yield one.name, "its evals may yet come"
