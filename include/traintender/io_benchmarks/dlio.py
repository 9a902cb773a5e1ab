"""Reads the files of one DLIO run."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from traintender.core.documents import digest, number, parse_json, parse_yaml, section, whole_number
from traintender.core.errors import BadInputError

# Where the data lay says nothing about the workload, and repeats often differ in it.
_PLACES = frozenset({"data_folder", "checkpoint_folder", "storage_root", "folder", "log_file"})


@dataclass(frozen=True)
class Summary:
    accelerators: int | None
    seconds: float | None
    au_by_epoch: list[float]
    samples_per_second_by_epoch: list[float]
    au_percent: float
    samples_per_second: float
    mib_per_second: float  # DLIO's key says MB, and holds MiB
    files: int | None


@dataclass(frozen=True)
class Config:
    identity: str  # equal for repeats of one workload
    workload: str | None
    batch_size: int | None
    read_threads: int | None
    au_threshold_percent: float | None


def read_summary(data: bytes) -> Summary | None:
    """None for a summary of anything but a training benchmark."""
    document = parse_json(data)
    metric = section(document, "metric")
    if not any(key.startswith("train_") for key in metric):
        return None

    def required(key: str, value: object) -> float:
        if (found := number(value)) is None:
            raise BadInputError(f"`metric.{key}` is missing or not a finite number")
        return found

    def mean(key: str) -> float:
        return required(key, metric.get(key))

    def by_epoch(key: str) -> list[float]:
        if not isinstance(metric.get(key), list) or not metric[key]:
            raise BadInputError(f"`metric.{key}` must list one value for each epoch")
        return [required(key, value) for value in metric[key]]

    return Summary(
        accelerators=whole_number(document.get("num_accelerators")),
        seconds=_elapsed(document),
        au_by_epoch=by_epoch("train_au_percentage"),
        samples_per_second_by_epoch=by_epoch("train_throughput_samples_per_second"),
        au_percent=mean("train_au_mean_percentage"),
        samples_per_second=mean("train_throughput_mean_samples_per_second"),
        mib_per_second=mean("train_io_mean_MB_per_second"),
        files=whole_number(document.get("num_files_train")),
    )


def read_epoch_seconds(data: bytes) -> list[float]:
    document = parse_json(data)
    if not isinstance(document, dict) or not document:
        raise BadInputError("expected an entry for each epoch")
    seconds = []
    for epoch in range(1, len(document) + 1):
        if (duration := number(section(document, str(epoch)).get("duration"))) is None:
            raise BadInputError(f"epoch {epoch} has no `duration`")
        seconds.append(duration)
    return seconds


def read_config(data: bytes) -> Config:
    workload = section(parse_yaml(data), "workload")
    if not workload:
        raise BadInputError("it has no `workload` section")
    name = section(workload, "model").get("name", workload.get("model"))
    threshold = number(section(workload, "metric").get("au"))
    reader = section(workload, "reader")
    return Config(
        identity=digest(_normalised(workload)),
        workload=name if isinstance(name, str) else None,
        batch_size=whole_number(reader.get("batch_size")),
        read_threads=whole_number(reader.get("read_threads")),
        au_threshold_percent=None if threshold is None else round(threshold * 100, 10),
    )


def _normalised(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _normalised(item) for key, item in value.items() if key not in _PLACES}
    return value if number(value) is None else number(value)


def _elapsed(document: dict[str, Any]) -> float | None:
    if not (document.get("start") and document.get("end")):
        return None
    try:
        return (datetime.fromisoformat(document["end"]) - datetime.fromisoformat(document["start"])).total_seconds()
    except (TypeError, ValueError) as error:
        raise BadInputError(f"`start` and `end` must be ISO times: {error}") from error
