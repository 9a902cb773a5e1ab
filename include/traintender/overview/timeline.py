"""A run's curves and marks along one axis, which its page draws and `traintender show` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from traintender.domain.finding_kinds import details_of
from traintender.domain.log_entries import GRAD_NORM, LEARNING_RATE, THROUGHPUT, TOKENS
from traintender.domain.metrics import is_stderr
from traintender.domain.reports.evals import EvalReport, stderr_of
from traintender.domain.reports.responses import ResponseReport
from traintender.domain.reports.trainings import Curve, TrainingReport
from traintender.domain.runs import Unit
from traintender.overview.gathering import RunOverview
from traintender.overview.history import resolved_findings
from traintender.overview.runs import RESULTS

Group = Literal["loss", "training", "validation", "evals", "responses"]

UNIT_TITLES: dict[Unit, str] = {"iter": "Iteration", "epoch": "Epoch"}
# In the order in which they are shown. Whatever else is logged with the loss comes after them.
SERIES_TITLES = {GRAD_NORM: "Gradient norm", THROUGHPUT: "Throughput", LEARNING_RATE: "Learning rate", TOKENS: "Tokens"}
_MOST_OF_A_GROUP = 3


@dataclass(frozen=True)
class Track:
    """One curve of a run. None in `y` is a value that is not finite."""

    group: Group
    title: str
    x: Sequence[float]
    y: Sequence[float | None]
    errors: Sequence[float] | None = None  # one standard error of each value


@dataclass(frozen=True)
class Mark:
    """Something that happened at one position of a run."""

    kind: Literal["launch", "checkpoint", "finding"]
    x: float
    text: str
    style: str = ""  # a finding's severity or `resolved`; `best` or `partial` for a checkpoint


@dataclass(frozen=True)
class Timeline:
    """The tracks and marks of a run that are counted in one unit."""

    unit: Unit
    tracks: Sequence[Track]
    marks: Sequence[Mark]

    def first_tracks(self) -> list[Track]:
        """The few most telling tracks of each group."""
        groups: dict[Group, list[Track]] = {}
        for track in self.tracks:
            groups.setdefault(track.group, []).append(track)
        return [track for group in groups.values() for track in group[:_MOST_OF_A_GROUP]]


def timelines(overview: RunOverview) -> list[Timeline]:
    """A run's timeline. One that counts in epochs has a second for its evals and responses, which count in steps."""
    training = overview.training
    unit = training.unit if training else "iter"
    tracks: dict[Unit, list[Track]] = {unit: list(_training_tracks(training)) if training else []}
    for label, evals in overview.evals.items():
        tracks.setdefault("iter", []).extend(_eval_tracks(evals, f" in {label}" if len(overview.evals) > 1 else ""))
    for label, responses in overview.responses.items():
        suffix = f" in {label}" if len(overview.responses) > 1 else ""
        tracks.setdefault("iter", []).extend(_response_tracks(responses, suffix))
    marks = list(_marks(overview, unit))
    return [
        Timeline(own, drawn, [mark for its, mark in marks if its == own])
        for own, every in tracks.items()
        if (drawn := [track for track in every if track.x])
    ]


def _training_tracks(report: TrainingReport) -> Iterator[Track]:
    def track(group: Group, title: str, curve: Curve) -> Track:
        return Track(group, title, curve.x, curve.y)

    curves, deciding = report.curves, report.best.metric if report.best else None
    yield track("loss", "Loss", curves.loss)
    for name in dict.fromkeys([*SERIES_TITLES, *curves.series]):
        if name in curves.series:
            yield track("training", SERIES_TITLES.get(name, name), curves.series[name])
    for name in sorted(curves.metrics, key=lambda name: name != deciding):
        yield track("validation", f"Validation: {name}", curves.metrics[name])


def _eval_tracks(report: EvalReport, suffix: str) -> Iterator[Track]:
    """Each task by the metric that it is watched by, and the flagged tasks first."""
    anomalies = sorted(report.findings, key=lambda one: one.recovered_at is not None)
    flagged = [task for one in anomalies for task in one.tasks]
    for task in dict.fromkeys([*flagged, *report.groups, *report.results]):
        by_metric = report.results.get(task, {})
        plain = (name for name in by_metric if not is_stderr(name))
        if (metric := report.watched[task].metric if task in report.watched else next(plain, None)) is None:
            continue
        scores, errors = by_metric[metric], by_metric.get(stderr_of(metric), [None] * len(report.checkpoints))
        scored = [index for index, score in enumerate(scores) if score is not None]
        shots = f", {report.shots[task]}-shot" if report.shots.get(task) else ""
        yield Track(
            "evals",
            f"Eval: {task}/{metric}{shots}{suffix}",
            [report.checkpoints[index] for index in scored],
            [scores[index] for index in scored],
            [errors[index] or 0 for index in scored] if any(errors) else None,
        )


def _response_tracks(report: ResponseReport, suffix: str) -> Iterator[Track]:
    steps = sorted(report.by_step)
    groups = [report.by_step[step] for step in steps]
    yield Track("responses", f"Response length: mean{suffix}", steps, [one.mean for one in groups])
    yield Track("responses", f"Response length: 95th percentile{suffix}", steps, [one.p95 for one in groups])


def _marks(overview: RunOverview, unit: Unit) -> Iterator[tuple[Unit | None, Mark]]:
    """Each mark, with the unit of its position."""
    if training := overview.training:
        for number, launch in enumerate(training.launches, 1):
            if launch.first is not None:
                ending = f", which ended in: {launch.cause.kind.replace('_', ' ')}" if launch.cause else ""
                yield unit, Mark("launch", launch.first, f"Launch {number}{ending}")
        for one in training.checkpoints:
            if one.position is not None:
                is_best = training.best is not None and training.best.name == one.name
                style = "best" if is_best else "partial" if one.whole is False else ""
                text = f"Checkpoint {one.name}" + {"best": ", the best", "partial": ", not whole", "": ""}[style]
                yield one.unit, Mark("checkpoint", one.position, text, style)
    for finding, is_open in [
        *((one, True) for one in overview.findings),
        *((one, False) for one in resolved_findings(overview.events)),
    ]:
        if finding.step is not None:
            text = details_of(finding.kind).title + ("" if is_open else ", resolved")
            mark = Mark("finding", finding.step, text, finding.severity if is_open else "resolved")
            yield "iter" if finding.pipeline in RESULTS else unit, mark
