"""What the pipeline `mixtures` says of a study."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from traintender.core.documents import Record
from traintender.domain.reports.base import Report

RoundCause = Literal["start", "request", "results", "period"]
ProxyRunState = Literal["used", "failed", "unfinished", "unmatched"]
ConfigState = Literal["waiting", "done", "failed"]
FitState = Literal["good", "poor", "too_few"]


class BestRun(Record):
    """The proxy run with the best value of the target."""

    name: str
    value: float


class RoundOverview(Record):
    """One round of configs, and how far its proxy runs have got."""

    number: int
    first: int  # the number of its first config
    created_at: datetime
    cause: RoundCause
    guided: int
    folder: str
    count: int
    results_in: int  # configs with a result
    failed: int  # configs with none, whose run failed
    best: BestRun | None


class ConfigOverview(Record):
    """One config, and what has become of its proxy run."""

    name: str  # such as `n17`; it stands for the same weights for good
    round: int
    file: str  # its path in the study's folder; the file is written before the report that names it
    state: ConfigState  # `waiting` until a result or a failure is in, and always in a study that names no results
    launch_failed: bool = False  # it is `failed` only because its launch brought no run


class LeftOutRun(Record):
    """A proxy run that the study does not learn from, and why."""

    name: str
    state: ProxyRunState
    reason: str


class RunsOverview(Record):
    """How many proxy runs are in each state, and where they came from."""

    used: int
    failed: int
    unfinished: int
    unmatched: int
    best: BestRun | None
    step: int | None  # at which evals or validations are compared
    sources: dict[str, int]  # how many runs each table or folder of reports has, by its address
    left_out: list[LeftOutRun]


class MetricLaw(Record):
    """One metric's mixing law: metric = limit + sign * exp(slopes . weights)."""

    limit: float
    sign: Literal[1, -1]
    slopes: dict[str, float]  # by domain


class LawFit(Record):
    """The mixing law of each metric, and how well they together predict runs that were held out."""

    spearman: float | None
    rmse: float
    metrics: dict[str, MetricLaw]


class HeldOutPredictions(Record):
    """Each mixture's result, and what cross-validation predicted for it."""

    actual: list[float]
    predicted: list[float]


class FitOverview(Record):
    """How well the study's model predicts the results of proxy runs."""

    state: FitState
    message: str
    mixtures: int
    spearman: float | None
    rmse: float | None
    law: LawFit | None
    held_out: HeldOutPredictions


class MixturePrediction(Record):
    """A mixture with the target's predicted value, which is None while no fit can be trusted."""

    weights: dict[str, float]  # by domain
    predicted: float | None = None
    uncertainty: float | None = None


class MixtureReport(Report):
    """A study's `report.json`. docs/mixtures.md explains each key."""

    pipeline = "mixtures"

    target: dict[str, float] | None
    goal: Literal["minimize", "maximize"]
    rounds: list[RoundOverview]
    configs: list[ConfigOverview] = Field(default_factory=list)
    runs: RunsOverview
    fit: FitOverview | None  # None: the study names no results
    floors: dict[str, float]
    caps: dict[str, float]
    prior: MixturePrediction
    best: MixturePrediction | None
    best_file: str | None = None  # the config of `best`, in the study's folder
    effects: dict[str, float] | None
