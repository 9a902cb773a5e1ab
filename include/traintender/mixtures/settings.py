"""A `mixtures` entry of the fleet file."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from traintender.core.settings import Location, Period, Settings, Text
from traintender.domain.launch_settings import OnConfig
from traintender.mixtures.trainer import trainer_block

Share = Annotated[float, Field(ge=0, le=1)]

SCORE = re.compile(r"accuracy|exact_match|bleu|rouge|pass@|(^|[^a-z])(acc|f1)($|[^a-z])", re.I)


class RecordedSettings(Settings):
    """The sampling settings that each config records, under the same names."""

    seed: NonNegativeInt = 42
    temperature: float = Field(default=0.5, ge=0, le=10)
    min_strength: float = Field(default=0.1, ge=1e-6)
    max_strength: float = Field(default=5.0, gt=0, le=1e9)
    minimum: float = Field(default=2e-4, ge=1e-9, le=0.5)
    sample_multiplier: int = Field(default=100, ge=1, le=1000)
    maximum_usage: PositiveFloat = 15.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_strength > self.max_strength:
            raise ValueError("`min_strength` must not exceed `max_strength`")
        if abs(self.grid * self.minimum - 1) > 1e-9:
            raise ValueError("weights are multiples of `minimum`, so it must divide 1, as 0.0002 does")
        return self

    @property
    def grid(self) -> int:
        """How many steps of `minimum` make up 1."""
        return round(1 / self.minimum)


class SamplingSettings(RecordedSettings):
    """The settings that drawing one round of configs needs."""

    prior: Location | None = None
    count: int = Field(default=512, ge=1, le=10_000)
    strength_levels: int = Field(default=15, ge=2, le=1000)
    min_distance: Share = 0.002
    floors: dict[Text, Share] = Field(default_factory=dict)
    caps: dict[Text, Share] = Field(default_factory=dict)
    trainer: dict[Text, JsonValue] = Field(default_factory=lambda: trainer_block({}))

    @field_validator("trainer")
    @classmethod
    def _whole_block(cls, changes: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := changes.keys() & {"train", "valid", "prediction", *RecordedSettings.model_fields}:
            raise ValueError(f"`{min(taken)}` is a key of every config, and cannot be set under `trainer`")
        return trainer_block(changes)

    @property
    def config_keys(self) -> dict[str, JsonValue]:
        """What a config holds besides `train` and `valid`."""
        return self.model_dump(include=set(RecordedSettings.model_fields)) | self.trainer


class MixtureSettings(SamplingSettings):
    """The settings of one mixture study: how it draws, which results it learns from, and when it goes on."""

    template: Location | None = None
    every: Period | None = None
    enough: float = Field(default=0.8, gt=0, le=1)
    max_rounds: PositiveInt | None = None
    explore: Share = 0.25
    weights: Location | None = None
    losses: Location | None = None
    where: dict[Text, Annotated[list[str], Field(min_length=1)]] = Field(default_factory=dict)  # values, by column
    evals: Text | None = None
    trainings: Text | None = None
    step: NonNegativeInt | None = None
    target: dict[Text, float] = Field(default_factory=dict)
    goal: Literal["minimize", "maximize"] = "minimize"
    candidates: Location | None = None
    min_runs: int = Field(default=16, ge=10)
    min_spearman: Share = 0.6
    on_config: OnConfig | None = None

    @field_validator("target", mode="before")
    @classmethod
    def _by_metric(cls, given: object) -> object:
        names = [given] if isinstance(given, str) else given
        return dict.fromkeys(map(str, names), 1.0) if isinstance(names, list) else given

    @field_validator("target")
    @classmethod
    def _as_shares(cls, target: dict[str, float]) -> dict[str, float]:
        if not (total := sum(map(abs, target.values()))):
            raise ValueError("expected a metric, a list of them, or `metric: weight` lines with a weight other than 0")
        return {metric: weight / total for metric, weight in target.items() if weight}

    @field_validator("where", mode="before")
    @classmethod
    def _as_lists(cls, given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError("expected `column: value` lines, such as `model_size: 100M`")
        return {column: value if isinstance(value, list) else [value] for column, value in given.items()}

    @field_validator("goal", mode="before")
    @classmethod
    def _either_spelling(cls, given: object) -> object:
        return given.replace("mise", "mize") if isinstance(given, str) else given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.weights and not self.losses:
            raise ValueError("`weights` needs `losses`, the table of those runs' results")
        if self.where and not self.losses:
            raise ValueError("`where` chooses rows of tables, so it needs `losses`")
        if self.evals and self.trainings:
            raise ValueError("set either `evals` or `trainings`: with both, each proxy run would count twice")
        if self.learns and not self.target:
            raise ValueError("`target` is required with results: name the metric to improve")
        if (self.target or self.candidates) and not self.learns:
            raise ValueError(
                "`target` and `candidates` need results to learn from: set `losses`, `evals` or `trainings`"
            )
        scores = [metric for metric, weight in self.target.items() if weight > 0 and SCORE.search(metric)]
        if scores and "goal" not in self.model_fields_set:
            raise ValueError(f"`{scores[0]}` looks like a score, and would be minimised: set `goal: maximize`")
        return self

    @property
    def learns(self) -> bool:
        """Whether the study names results to learn from."""
        return bool(self.losses or self.evals or self.trainings)

    @property
    def sign(self) -> int:
        """The factor that turns the target into a cost, which is better the lower it is."""
        return 1 if self.goal == "minimize" else -1

    @property
    def guided(self) -> int:
        """How many of a round's mixtures a fit chooses."""
        return self.count - round(self.count * self.explore)
