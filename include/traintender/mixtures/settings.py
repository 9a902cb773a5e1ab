"""A `mixtures` entry of the fleet file."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from traintender.core.settings import Location, Period, Settings


class Sampling(Settings):
    """Each config records these, under the same names."""

    seed: NonNegativeInt = 42
    temperature: PositiveFloat = Field(default=0.5, le=10)
    min_strength: PositiveFloat = 0.1
    max_strength: PositiveFloat = 5.0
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


class MixtureSettings(Sampling):
    prior: Location | None = None
    count: int = Field(default=512, ge=1, le=10_000)
    every: Period | None = None
