"""A `trainings` entry of the fleet file, which the pipelines `trainings` and `publish` both read."""

import re
from datetime import timedelta
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, NonNegativeInt, PositiveInt, model_validator

from traintender.core.settings import Location, PathPattern, Period, Settings, Text
from traintender.domain.launch_settings import OnCheckpoint


def _regular_expression(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


Patterns = Annotated[tuple[Annotated[Text, AfterValidator(_regular_expression)], ...], BeforeValidator(_as_list)]


class Ranking(NamedTuple):
    """The metric by which checkpoints and models are compared, and which end of it is good."""

    metric: str  # a validation metric, or an eval's `task/metric`
    best: Literal["min", "max"]

    def beats(self, value: float, other: float) -> bool:
        """Whether a value is better than another. An equal one is not."""
        return value < other if self.best == "min" else value > other


class LogSettings(Settings):
    """How to read a log that no built-in format knows, or what to take from one that it does."""

    file: Text | None = None  # a glob for its path in the work directory
    step: Text | None = None  # a column or key; for a pattern, a group
    loss: Text | None = None  # a column, key or tag; for a pattern, a group
    pattern: Patterns = ()  # for text: one regular expression, or one for each kind of line

    @model_validator(mode="after")
    def _has_its_groups(self) -> Self:
        groups = {group for pattern in self.pattern for group in re.compile(pattern).groupindex}
        for group in filter(None, (self.step or "step", self.loss)) if self.pattern else ():
            if group not in groups:
                raise ValueError(f"`pattern` has no group `{group}`; mark it as in (?P<{group}>[0-9.]+)")
        return self


class KeepSettings(Settings):
    """Which of a run's checkpoints `traintender prunable` does not list."""

    last: PositiveInt = 1
    best: NonNegativeInt = 1  # with 0, a best that `best_by` or the trainer names still stays
    every: PositiveInt | None = None  # in the unit of the checkpoints' names


def alias_name(name: str) -> str:
    """Return a name that can be an alias's, which is also that of its file. Raises ValueError for any other."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,63}", name) or name.endswith(".manifest"):
        raise ValueError("an alias is a name such as `production`: up to 64 small letters, digits, `.`, `_` and `-`")
    return name


class PromoteSettings(Settings):
    """Which alias goes to a new version that beats its holder on `best_by`, and whether a person must agree."""

    alias: Annotated[Text, AfterValidator(alias_name)]
    approval: bool = False


class TrainingSettings(Settings):
    """Where a source's trainings are, when their silence counts, and what is published of them."""

    path: PathPattern
    stall_after: Period = timedelta(minutes=30)
    give_up_after: Period = timedelta(days=3)
    planned: PositiveInt | None = None  # for runs whose files do not say, in their own unit
    console: PathPattern | None = None  # console logs that lie outside the work directory
    accelerators: PositiveInt | None = None  # for runs whose files do not say
    log: LogSettings | None = None
    best_by: dict[Text, Literal["min", "max"]] = Field(default_factory=dict)  # one metric; read it as `ranking`
    on_checkpoint: OnCheckpoint | None = None
    keep: KeepSettings | None = None
    configs: Location | None = None
    publish_to: Location | None = None
    publish_only: tuple[Text, ...] = ()  # parts of run names
    publish_all_files: bool = False  # also the text log and the resolved config
    publish_minimum: dict[Text, float] = Field(default_factory=dict)  # by metric
    publish_maximum: dict[Text, FiniteFloat] = Field(default_factory=dict)
    publish_checkpoint: Literal["best", "final"] | None = None  # None: the best where there is one
    publish_from: Text | None = None  # a glob for the checkpoints that may be published, by their paths or names
    publish_as: Literal["safetensors"] | None = None  # None: as it was saved
    publish_allow_infinite: tuple[Text, ...] = ()  # globs for the names of buffers that are rightly infinite
    publish_drop_meta: tuple[Text, ...] = ()
    promote: PromoteSettings | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.configs and self.configs.startswith("s3://"):
            raise ValueError("`configs` must be a local folder")
        if self.give_up_after < self.stall_after:
            raise ValueError("`give_up_after` must not be shorter than `stall_after`")
        if self.promote and not (self.publish_to and self.best_by):
            raise ValueError("`promote` needs `publish_to`, and `best_by` to compare versions, as in {eval_loss: min}")
        if len(self.best_by) > 1:
            raise ValueError("`best_by` takes one metric, as in {eval_loss: min}")
        for metric in self.publish_minimum.keys() & self.publish_maximum.keys():
            if self.publish_minimum[metric] > self.publish_maximum[metric]:
                raise ValueError(f"`publish_minimum` of `{metric}` is above its `publish_maximum`")
        return self

    @property
    def may_go_by_evals(self) -> bool:
        """Whether `best_by` or a gate has a name of the form `task/metric`, as some validation metrics do too."""
        return any("/" in metric for metric in (*self.best_by, *self.publish_minimum, *self.publish_maximum))

    @property
    def ranking(self) -> Ranking | None:
        """What `best_by` says, if it is set."""
        return next((Ranking(*item) for item in self.best_by.items()), None)
