"""The `alerts` section of the fleet file."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainValidator, SecretStr, WithJsonSchema, field_validator, model_validator

from traintender.alerts.time_of_day import PATTERN, TimeOfDay
from traintender.core.findings import RANK, Finding, Severity
from traintender.core.settings import Duration, Settings, Text, parse_duration, parse_moment

TIMER = timedelta(minutes=2)  # of the DAG `send_alerts`


def _until(given: object) -> datetime:
    try:
        span = parse_duration(given)
    except ValueError:
        return parse_moment(given)
    raise ValueError(
        f"`{given}` is a length of time, which would start anew at each reading of this file; write when the silence "
        f"ends, such as `{datetime.now(UTC) + span:%Y-%m-%d %H:%M}` (UTC), or use `traintender silence --for {given}`"
    )


class Selection(Settings):
    """The filters that routes and silences share. A finding must fit every list that is given."""

    pipelines: tuple[Text, ...] = ()
    sources: tuple[Text, ...] = ()
    runs: tuple[Text, ...] = ()  # names or globs
    kinds: tuple[Text, ...] = ()

    def selects(self, finding: Finding) -> bool:
        is_of_kind = not self.kinds or finding.kind in self.kinds
        return is_of_kind and self.covers(finding.pipeline, finding.source, finding.run)

    def covers(self, pipeline: str, source: str, run: str | None) -> bool:
        """Whether a place fits `pipelines`, `sources` and `runs`."""
        named = ((self.pipelines, pipeline), (self.sources, source))
        in_runs = run is not None and any(is_named(run, glob) for glob in self.runs)
        return all(not names or name in names for names, name in named) and (in_runs or not self.runs)


def is_named(run: str, glob: str) -> bool:
    """Whether an entry of `runs` fits a run, as its name or as a glob."""
    return run == glob or fnmatchcase(run, glob)


class Route(Selection):
    """A destination for alerts, with the findings that it takes."""

    url: SecretStr  # `${NAME}` is still in it: only the process that sends needs the secret
    severity: Severity = "warning"  # and worse
    daily_summary: (
        Annotated[TimeOfDay, PlainValidator(TimeOfDay.parse), WithJsonSchema({"type": "string", "pattern": PATTERN})]
        | None
    ) = None

    @field_validator("url")
    @classmethod
    def _has_a_scheme(cls, url: SecretStr) -> SecretStr:
        if not re.match(r"\w+://|\$\{\w+\}", url.get_secret_value()):
            raise ValueError("expected an Apprise URL, such as slack://..., or ${NAME} of a variable that holds one")
        return url

    def selects(self, finding: Finding) -> bool:
        return RANK[finding.severity] <= RANK[self.severity] and super().selects(finding)


class Silence(Selection):
    """A reason not to announce some findings until a given time."""

    id: Text | None = None
    reason: Text
    until: Annotated[datetime, BeforeValidator(_until)]

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if not (self.id or self.pipelines or self.sources or self.runs or self.kinds):
            raise ValueError("say what to silence, with `id`, `pipelines`, `sources`, `runs` or `kinds`")
        return self

    def selects(self, finding: Finding) -> bool:
        return self.id in (None, finding.id) and super().selects(finding)

    @property
    def scope(self) -> str:
        """What it covers, in words."""
        named = {"finding": [self.id] if self.id else (), "kind": self.kinds, "run": self.runs}
        named |= {"source": self.sources, "pipeline": self.pipelines}
        return ", ".join(f"{noun} {' or '.join(names)}" for noun, names in named.items() if names)


class AlertSettings(Settings):
    """Who is told of which findings, and how soon."""

    routes: dict[Text, Route] = Field(default_factory=dict)
    silences: tuple[Silence, ...] = ()
    # Longer than the minute between two scans of the trainings, so that stalls with one cause share a message.
    gather: Duration = timedelta(seconds=90)
    dead_after: Duration = timedelta(minutes=5)
    base_url: Text | None = None  # of Airflow's UI, for the links in messages

    @field_validator("base_url")
    @classmethod
    def _names_a_host(cls, url: str) -> str:
        if not re.fullmatch(r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d+)?(/[^\s?#]*)?", url):
            raise ValueError("expected the address of Airflow's UI, such as https://airflow.example.org")
        return url

    @field_validator("dead_after")
    @classmethod
    def _spans_two_beats(cls, span: timedelta) -> timedelta:
        if span < 2 * TIMER:
            raise ValueError(f"must be at least {2 * TIMER.seconds // 60}m, or a healthy watcher would count as dead")
        return span


def silence_of(finding: Finding, silences: Iterable[Silence], now: datetime) -> Silence | None:
    """The longest-lasting of the silences that cover a finding now."""
    fitting = (one for one in silences if now < one.until and one.selects(finding))
    return max(fitting, key=lambda silence: silence.until, default=None)
