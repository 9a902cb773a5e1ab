"""The fleet file: gathers the pipelines and their settings."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from traintender.alerts.filter_check import Origin, check_filters, date_filter_findings, finding_origins
from traintender.alerts.fleet_status import FleetStatus, read_fleet_status
from traintender.alerts.health import ALERTS, HEARTBEATS
from traintender.alerts.settings import AlertSettings
from traintender.core.environment import fill_in
from traintender.core.errors import BadInputError, UsageError, suggest
from traintender.core.events import EVENTS
from traintender.core.findings import Finding
from traintender.core.jobs import Pipeline, Request, Section
from traintender.core.locations import Locations
from traintender.core.scan import Scan, scan_section
from traintender.core.settings import Duration, Location, Settings, Text, UnknownKeyError
from traintender.core.storage.bucket import default_client
from traintender.core.storage.store import Store
from traintender.core.summaries import SUMMARIES, read_summaries
from traintender.core.yaml_documents import parse_yaml
from traintender.domain.links import NO_TRAINING
from traintender.domain.reports.publish import read_published
from traintender.domain.training_settings import TrainingSettings
from traintender.evals.pipeline import EVALS
from traintender.evals.settings import EvalSettings
from traintender.io_benchmarks.pipeline import IO_BENCHMARKS
from traintender.io_benchmarks.settings import BenchmarkSettings
from traintender.launches.pipeline import LAUNCHES
from traintender.launches.settings import LaunchSource
from traintender.mixtures.pipeline import MIXTURES
from traintender.mixtures.settings import MixtureSettings
from traintender.publish.pipeline import publish_pipeline
from traintender.responses.pipeline import RESPONSES
from traintender.responses.settings import ResponseSettings
from traintender.trainings.pipeline import TRAININGS, fresh_report

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

STATE_FOLDER = Path(".traintender")  # in the working directory

# In place of pydantic's messages, which speak of Python's types.
_WORDING = {
    "missing": "required, but not given",
    "tuple_type": "expected a list in square brackets",
    "list_type": "expected a list in square brackets",
    "dict_type": "expected `key: value` lines, or {key: value}",
    "int_parsing": "expected a whole number in plain digits, such as 10000",
    "bool_parsing": "expected true or false",
}

# In the order of a pass: each pipeline comes after those whose results it reads.
PIPELINES: dict[str, Pipeline[Any]] = {
    pipeline.name: pipeline
    for pipeline in (EVALS, IO_BENCHMARKS, RESPONSES, TRAININGS, publish_pipeline(fresh_report), MIXTURES, LAUNCHES)
}


class FleetFile(Settings):
    """The fleet file: where output goes, each pipeline's sources, and whom to alert."""

    output: Location | None = None
    settle: Duration = timedelta(seconds=30)
    aws_conn_id: Text | None = None
    evals: dict[Text, EvalSettings] = Field(default_factory=dict)
    io_benchmarks: dict[Text, BenchmarkSettings] = Field(default_factory=dict)
    responses: dict[Text, ResponseSettings] = Field(default_factory=dict)
    trainings: dict[Text, TrainingSettings] = Field(default_factory=dict)
    mixtures: dict[Text, MixtureSettings] = Field(default_factory=dict)
    alerts: AlertSettings = Field(default_factory=AlertSettings)

    @model_validator(mode="after")
    def _routes_lead_somewhere(self) -> Self:
        """Refuse a route's unknown pipeline or source. Other mistakes in a filter are findings, and stop no work."""
        known = {
            "pipelines": set(self.origins),
            "sources": {source for pipeline in PIPELINES for source in getattr(self, pipeline)},
        }
        for name, route in self.alerts.routes.items():
            for key, names in known.items():
                for wrong in sorted(set(getattr(route, key)) - names):
                    raise UnknownKeyError(
                        f"alerts.routes.{name}.{key}", f"none is named `{wrong}`; {suggest(wrong, names)}"
                    )
        return self

    @model_validator(mode="after")
    def _results_are_of_a_source(self) -> Self:
        known = {*self.trainings, NO_TRAINING}
        for section in ("evals", "responses"):
            for name, source in getattr(self, section).items():
                if source.of is not None and source.of not in known:
                    message = f"no trainings source is named `{source.of}`; {suggest(source.of, known)}"
                    raise UnknownKeyError(f"{section}.{name}.of", message)
        for name, study in self.mixtures.items():
            if (wanted := study.trainings) is not None and wanted not in self.trainings:
                message = f"no trainings source is named `{wanted}`; {suggest(wanted, self.trainings)}"
                raise UnknownKeyError(f"mixtures.{name}.trainings", message)
        return self

    @model_validator(mode="after")
    def _launches_can_be_told_apart(self) -> Self:
        for name, study in self.mixtures.items():
            if study.on_config and name in self.trainings and self.trainings[name].on_checkpoint:
                message = "a trainings source of this name launches a command too; rename one of them"
                raise UnknownKeyError(f"mixtures.{name}.on_config", message)
        return self

    @property
    def launches(self) -> dict[str, LaunchSource]:
        """The sources of the pipeline `launches`, which has no section of its own."""
        trainings, studies = self.trainings.items(), self.mixtures.items()
        return {
            **{name: LaunchSource.of_trainings(one, one.on_checkpoint) for name, one in trainings if one.on_checkpoint},
            **{name: LaunchSource.of_study(one.on_config, learns=one.learns) for name, one in studies if one.on_config},
        }

    @property
    def publish(self) -> dict[str, TrainingSettings]:
        """The sources of the pipeline `publish`, which has no section of its own."""
        return {name: source for name, source in self.trainings.items() if source.publish_to}

    @property
    def origins(self) -> dict[str, Origin]:
        """Everywhere that a finding of this fleet can come from."""
        return finding_origins([(one, getattr(self, name)) for name, one in PIPELINES.items()], self.alerts.routes)


@dataclass(frozen=True)
class Fleet:
    """A valid fleet file, with the means to reach its sources and its output location."""

    file: FleetFile
    locations: Locations
    output: Store
    text: bytes = field(repr=False)  # the file as it was read
    edited_at: datetime

    def status(self, now: datetime, further: Sequence[Finding] = ()) -> FleetStatus:
        """Read the fleet's status. `further` are findings that only the caller knows, such as a broken fleet file."""
        in_use = [name for name in PIPELINES if getattr(self.file, name)]
        status = read_fleet_status(self.output, in_use, self.file.alerts, now, [*further, *self.filter_findings(now)])
        return replace(status, published=read_published(self.output, self.file.publish))

    def filter_findings(self, now: datetime) -> list[Finding]:
        """The findings about what can never match in routes and silences."""
        names_runs = any(silence.runs and now < silence.until for silence in self.file.alerts.silences)
        summaries = read_summaries(self.output, PIPELINES) if names_runs else {}
        jobs = {name: summary.jobs for name, summary in summaries.items()}
        drafts = check_filters(self.file.alerts, self.file.origins, jobs, now)
        return date_filter_findings(self.output, drafts, self.edited_at)

    def section(self, pipeline: str) -> Section[Any]:
        """A pipeline with its sources and settings in this fleet."""
        if pipeline not in PIPELINES:
            raise UsageError(f"no pipeline is named `{pipeline}`; {suggest(pipeline, PIPELINES)}")
        return Section(PIPELINES[pipeline], getattr(self.file, pipeline), self.locations, self.output, self.file.settle)

    def scan(self, pipelines: Iterable[str], request: Request) -> list[Scan]:
        """Scan some pipelines, and refuse a request for a source or run that none of them has."""
        sections = self._sections(pipelines, request)
        scans = [scan_section(section, request) for section in sections]
        runs = {status.job.run for scan in scans for status in scan.statuses}
        if not request.runs <= runs and not any(scan.unlisted for scan in scans):
            whole = (scan_section(section, Request(sources=request.sources)) for section in sections)
            _require("run", request.runs, {one.job.run for scan in whole for one in scan.statuses if one.job.run})
        return scans

    def scan_in_turn(self, pipelines: Sequence[str], request: Request) -> Iterator[Scan]:
        """Scan each pipeline only when the caller has dealt with the one before, so that it sees what that one wrote.

        A request that `scan` refuses is refused before the first. If it names runs, that takes a further listing.
        """
        if request.runs:
            self.scan(pipelines, request)
        return (scan_section(section, request) for section in self._sections(pipelines, request))

    def _sections(self, pipelines: Iterable[str], request: Request) -> list[Section[Any]]:
        named = {name: self.section(name) for name in pipelines}
        _require("source", request.sources, {source for section in named.values() for source in section.sources})
        return [named[name] for name in PIPELINES if name in named]


def _require(noun: str, names: frozenset[str], known: set[str]) -> None:
    if unknown := names - known:
        raise UsageError(f"no {noun} is named `{min(unknown)}`; {suggest(min(unknown), known)}")


def load_fleet(
    path: Path,
    output: str | None = None,
    connect: "Callable[[str | None], S3Client] | None" = None,
    *,
    text: bytes | None = None,
) -> Fleet:
    """Read and validate a fleet file. `connect` makes an S3 client from the file's `aws_conn_id`.

    `text` stands in for the file's content.
    """
    try:
        edited_at = datetime.fromtimestamp(path.stat().st_mtime, UTC) if text is None else datetime.now(UTC)
        text = path.read_bytes() if text is None else text
        document = _expand(parse_yaml(text), ())
        if output and isinstance(document, dict | None):
            document = {**(document or {}), "output": output if "://" in output else _absolute(output)}
        file = FleetFile.model_validate(document)
    except OSError as error:
        raise UsageError(f"cannot read the fleet file {path}: {error.strerror}") from error
    except BadInputError as error:
        raise UsageError(f"{path}: {error}") from None
    except ValidationError as error:
        # Not chained: pydantic's own text quotes the values, which may be secrets.
        raise UsageError("\n".join(f"{path}: {_explain(item)}" for item in error.errors())) from None
    target = file.output or _absolute(STATE_FOLDER / "output")
    written = (target, *(source.publish_to for source in file.trainings.values() if source.publish_to))
    client = functools.cache(functools.partial(connect, file.aws_conn_id) if connect else default_client)
    reserved = tuple(f"{target.rstrip('/')}/{folder}" for folder in (*PIPELINES, SUMMARIES, HEARTBEATS, ALERTS, EVENTS))
    locations = Locations(path.absolute().parent, client, written, reserved)
    return Fleet(file, locations, locations.store(target), text, edited_at)


def _absolute(path: str | Path) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _expand(value: Any, keys: tuple[str, ...]) -> Any:
    """Replace `${NAME}` in values. This follows parsing, so a variable's content is never read as YAML."""
    if keys[:2] == ("alerts", "routes") and keys[3:] == ("url",):
        return value  # filled in when sending, so that no other process needs the secret
    if len(keys) > 20:
        raise BadInputError(f"{keys[0]}: nested too deeply")
    if isinstance(value, Mapping):
        return {key: _expand(item, (*keys, str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, (*keys, str(index))) for index, item in enumerate(value)]
    return fill_in(value, _key_path(keys)) if isinstance(value, str) else value


def _explain(error: ErrorDetails) -> str:
    keys, message = list(error["loc"]), _WORDING.get(error["type"], error["msg"].removeprefix("Value error, "))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        keys.append(cause.key)
    return f"{_key_path(keys)}: {message}" if keys else message


def _key_path(keys: Iterable[object]) -> str:
    """Join keys with dots. A route's URL that stands where a key should is still a secret, and is left out."""
    return ".".join("(a URL)" if "://" in str(key) else str(key) for key in keys)
