"""The `alerts` section of the fleet file."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from traintender.core.findings import RANK, Finding, Severity
from traintender.core.settings import Duration, Settings, Text

TIMER = timedelta(minutes=2)  # of the DAG `send_alerts`


def _moment(given: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(given))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("expected a date or a time, such as 2031-05-17 or 2031-05-17 18:00+02:00") from None


class Selection(Settings):
    """The filters that routes and silences share. A finding must fit every list that is given."""

    pipelines: tuple[Text, ...] = ()
    sources: tuple[Text, ...] = ()
    runs: tuple[Text, ...] = ()  # names or globs
    kinds: tuple[Text, ...] = ()

    def selects(self, finding: Finding) -> bool:
        named = ((self.pipelines, finding.pipeline), (self.sources, finding.source), (self.kinds, finding.kind))
        run = finding.run
        in_runs = run is not None and any(run == glob or fnmatchcase(run, glob) for glob in self.runs)
        return all(not names or name in names for names, name in named) and (in_runs or not self.runs)


class Route(Selection):
    """A destination for alerts, with the findings that it takes."""

    url: SecretStr  # `${NAME}` is still in it: only the process that sends needs the secret
    severity: Severity = "warning"  # and worse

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
    until: Annotated[datetime, BeforeValidator(_moment)]

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if not (self.id or self.pipelines or self.sources or self.runs or self.kinds):
            raise ValueError("say what to silence, with `id`, `pipelines`, `sources`, `runs` or `kinds`")
        return self

    def selects(self, finding: Finding) -> bool:
        return self.id in (None, finding.id) and super().selects(finding)


class AlertSettings(Settings):
    """Who is told of which findings, and how soon."""

    routes: dict[Text, Route] = Field(default_factory=dict)
    silences: tuple[Silence, ...] = ()
    # Longer than the minute between two scans of the trainings, so that stalls with one cause share a message.
    gather: Duration = timedelta(seconds=90)
    dead_after: Duration = timedelta(minutes=5)

    @field_validator("dead_after")
    @classmethod
    def _spans_two_beats(cls, span: timedelta) -> timedelta:
        if span < 2 * TIMER:
            raise ValueError(f"must be at least {2 * TIMER.seconds // 60}m, or a healthy watcher would count as dead")
        return span

    def silence_of(self, finding: Finding, now: datetime, stored: Iterable[Silence] = ()) -> Silence | None:
        """The longest-lasting silence that covers a finding now, of the fleet file's and the `stored` ones."""
        fitting = (one for one in (*self.silences, *stored) if now < one.until and one.selects(finding))
        return max(fitting, key=lambda silence: silence.until, default=None)
