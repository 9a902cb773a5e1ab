"""What the pipeline `evals` says of a run."""

from typing import Literal, Self

from pydantic import Field, model_validator

from traintender.core.documents import Record
from traintender.core.names import safe_name
from traintender.core.receipts import Facts
from traintender.domain.links import ResultFacts
from traintender.domain.reports.base import Report

Score = float | int | None  # a whole number stays one; None where there is no finite value
LAST_STEPS = 4
AnomalyKind = Literal["eval_drop", "eval_decline", "eval_jump"]


class WatchedTask(Record):
    """The one metric by which a task is checked, and how much its latest scores scatter."""

    metric: str
    higher_is_better: bool
    noise: float | None


class ScoreAnomaly(Record):
    """A drop, a decline or an implausible jump of a run's scores, which may have passed."""

    kind: AnomalyKind
    step: int
    recovered_at: int | None
    tasks: list[str]  # the worst first
    message: str


class EvalReport(Report):
    """A run's aggregate, in which each list of tokens or scores has one value for each checkpoint.

    docs/evals.md explains each key.
    """

    pipeline = "evals"

    tokens: list[int | None]
    checkpoints: list[int] = Field(min_length=1)  # their steps, in order
    results: dict[str, dict[str, list[Score]]]  # by task, then by metric
    model: str | None
    shots: dict[str, int]
    groups: list[str]
    watched: dict[str, WatchedTask]
    findings: list[ScoreAnomaly]

    @classmethod
    def file_name(cls, title: str) -> str:
        return f"{safe_name(title)}_agg.json"

    @classmethod
    def csv_name(cls, title: str) -> str:
        """The name of the table that holds the same scores, beside the report."""
        return cls.file_name(title).removesuffix(".json") + ".csv"

    def encode(self) -> bytes:
        """The report as JSON. An aggregate is nearly all floats, which pydantic writes many times faster."""
        return self.model_dump_json(indent=2).encode() + b"\n"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        lengths = {len(scores) for metrics in self.results.values() for scores in metrics.values()}
        if lengths | {len(self.tokens)} != {len(self.checkpoints)}:
            raise ValueError("`tokens` and each metric must list one value for each checkpoint")
        if any(watch.metric not in self.results.get(task, ()) for task, watch in self.watched.items()):
            raise ValueError("`watched` names a metric that `results` lacks")
        return self


class EvalFacts(ResultFacts):
    """What an overview of the fleet knows of a run's evals."""

    last_steps: list[int] | None = None  # of its latest checkpoints, `LAST_STEPS` at most


class EvalTimes(Facts):
    """When each step's latest result file was written, in seconds since 1970. Only the receipt has these facts."""

    written_at: dict[int, float] = Field(default_factory=dict)


def stderr_of(metric: str) -> str:
    """The name under which a metric's standard error is listed."""
    name, comma, filtered = metric.partition(",")
    return f"{name}_stderr{comma}{filtered}"
