"""Reads the files of one DLIO run."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from traintender.core.documents import digest, number, parse_json, section, whole_number
from traintender.core.errors import BadInputError, OtherKindError
from traintender.core.yaml_documents import parse_yaml

# Where the data lay, and whether the same command made it first, say nothing of the workload. Repeats differ in them.
_INCIDENTAL = frozenset({"data_folder", "checkpoint_folder", "storage_root", "folder", "log_file", "generate_data"})

Direction = Literal["save", "load"]
DIRECTIONS: tuple[Direction, ...] = ("save", "load")


@dataclass(frozen=True)
class TrainingSpeed:
    """How fast a training workload was fed, by epoch and over the whole run. AU is accelerator utilisation."""

    au_by_epoch: list[float | None]
    samples_per_second_by_epoch: list[float | None]
    au_percent: float
    samples_per_second: float
    mib_per_second: float  # DLIO's key says MB, and holds MiB


class Transfer(NamedTuple):
    """How long saving or loading a checkpoint took, and how fast it went."""

    seconds: float
    gib_per_second: float  # DLIO's key says GB, and holds GiB


@dataclass(frozen=True)
class DlioSummary:
    """What DLIO's `summary.json` says of a run, or of one of its hosts."""

    accelerators: int | None
    hosts: int | None  # versions that do not record it wrote a summary on each host
    hostname: str | None
    start: datetime | None  # local time
    end: datetime | None
    files: int | None
    may_be_cached: bool
    met_threshold: bool | None  # DLIO's own verdict on accelerator utilisation
    training: TrainingSpeed | None
    transfers: dict[Direction, Transfer]  # of rank 0 alone
    checkpoint_gib: float | None


@dataclass(frozen=True)
class RankStats:
    """One rank's times, from its `per_epoch_stats.json`."""

    epoch_seconds: list[float | None]
    transfers: dict[tuple[Direction, str, str], Transfer]  # by direction, epoch and checkpoint


@dataclass(frozen=True)
class DlioConfig:
    """The workload that a run's `config.yaml` describes."""

    identity: str  # equal for repeats of one workload
    workload: str | None
    batch_size: int | None
    read_threads: int | None
    au_threshold_percent: float | None
    only_generates_data: bool


def read_summary(data: bytes) -> DlioSummary:
    """Read a `summary.json`. Raises OtherKindError for another program's."""
    document = parse_json(data)
    if not isinstance(document, dict) or not isinstance(document.get("metric"), dict):
        raise OtherKindError("not a summary of DLIO")
    metric, caching = document["metric"], document.get("potential_caching")
    transfers = {
        direction: Transfer(seconds, speed)
        for direction in DIRECTIONS
        if (seconds := number(metric.get(f"{direction}_checkpoint_duration_mean_seconds"))) is not None
        and (speed := number(metric.get(f"{direction}_checkpoint_io_mean_GB_per_second"))) is not None
    }
    return DlioSummary(
        accelerators=whole_number(document.get("num_accelerators")),
        hosts=whole_number(document.get("num_hosts")),
        hostname=str(document["hostname"]) if "hostname" in document else None,
        start=_time(document, "start"),
        end=_time(document, "end"),
        files=whole_number(document.get("num_files_train")),
        may_be_cached=any(
            flag is True or number(flag) for flag in (caching if isinstance(caching, list) else [caching])
        ),
        met_threshold={"success": True, "fail": False}.get(str(metric.get("train_au_meet_expectation"))),
        training=_training(metric) if any(key.startswith("train_") for key in metric) else None,
        transfers=transfers,
        checkpoint_gib=number(metric.get("checkpoint_size_GB")),
    )


def _training(metric: dict[str, Any]) -> TrainingSpeed:
    def mean(key: str) -> float:
        if (found := number(metric.get(key))) is None:
            raise BadInputError(f"`metric.{key}` is missing or not a finite number")
        return found

    def by_epoch(key: str) -> list[float | None]:
        if not isinstance(metric.get(key), list) or not metric[key]:
            raise BadInputError(f"`metric.{key}` must list one value for each epoch")
        return [number(value) for value in metric[key]]

    return TrainingSpeed(
        au_by_epoch=by_epoch("train_au_percentage"),
        samples_per_second_by_epoch=by_epoch("train_throughput_samples_per_second"),
        au_percent=mean("train_au_mean_percentage"),
        samples_per_second=mean("train_throughput_mean_samples_per_second"),
        mib_per_second=mean("train_io_mean_MB_per_second"),
    )


def read_rank_stats(data: bytes) -> RankStats:
    """Read one rank's `per_epoch_stats.json`."""
    document = parse_json(data)
    if not isinstance(document, dict):
        raise BadInputError("expected an entry for each epoch")
    epochs = sorted((key for key in document if key.isdecimal()), key=int)
    transfers = {}
    for epoch in epochs:
        for name in (phases := section(document, epoch)):
            seconds, speed = (number(section(phases, name).get(key)) for key in ("duration", "throughput"))
            for direction in DIRECTIONS:
                if name.startswith(f"{direction}_ckpt") and seconds is not None and speed is not None:
                    transfers[direction, epoch, name] = Transfer(seconds, speed)
    return RankStats([number(section(document, epoch).get("duration")) for epoch in epochs], transfers)


def read_config(data: bytes) -> DlioConfig:
    """Read a `config.yaml`. Raises OtherKindError for another program's."""
    workload = section(parse_yaml(data), "workload")
    if not workload:
        raise OtherKindError("not a configuration of DLIO")
    name = section(workload, "model").get("name", workload.get("model"))
    threshold = number(section(workload, "metric").get("au"))
    reader = section(workload, "reader")
    steps = {step for step, on in section(workload, "workflow").items() if str(on).lower() == "true"}
    return DlioConfig(
        only_generates_data="generate_data" in steps and "train" not in steps,
        identity=digest(_normalised(workload)),
        workload=name if isinstance(name, str) else None,
        batch_size=whole_number(reader.get("batch_size")),
        read_threads=whole_number(reader.get("read_threads")),
        au_threshold_percent=None if threshold is None else round(threshold * 100, 10),
    )


def _normalised(value: Any) -> Any:
    """A configuration without its incidental keys, and with one spelling for each value."""
    if isinstance(value, dict):
        return {str(key): _normalised(item) for key, item in value.items() if key not in _INCIDENTAL}
    return str(value).lower() if number(value) is None else number(value)


def _time(document: dict[str, Any], key: str) -> datetime | None:
    try:
        return datetime.fromisoformat(document[key]).replace(tzinfo=None) if document.get(key) else None
    except (TypeError, ValueError) as error:
        raise BadInputError(f"`{key}` must be an ISO time: {error}") from error
