"""What the logs of mmcv and of mmengine have in common."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from traintender.core.documents import decode, number
from traintender.core.locations import InputFile
from traintender.domain.log_entries import (
    GRAD_NORM,
    LEARNING_RATE,
    LOSS,
    STEP_SECONDS,
    LogEntry,
    MemoryUsed,
    Points,
    Validation,
)
from traintender.domain.runs import Hyperparameters, Plan, Position, WorkDir
from traintender.formats.configs.openmmlab import plan_in_file, read_config, resolved, stated_in
from traintender.formats.logs.base import GrowingLogFormat
from traintender.formats.logs.json_lines import JsonObject
from traintender.formats.logs.values import metrics_in, values_in
from traintender.formats.time_stamps import STAMP, stamp_in

_BOOKKEEPING = frozenset(
    {"mode", "epoch", "iter", "step", "lr", "momentum", "memory", "time", "data_time", "grad_norm"}
)
_SERIES = {LOSS: "loss", STEP_SECONDS: "time", LEARNING_RATE: "lr", GRAD_NORM: "grad_norm"}
PER_CLASS = re.compile(r"(IoU|Acc|Dice|Fscore|Precision|Recall)\.")  # as in `IoU.sky`


class OpenMMLabLog(GrowingLogFormat):
    """A log with a line for each logged iteration and each validation, beside a config in Python."""

    config_files = (r"[^/]*\.py", rf"({STAMP}/)?vis_data/config\.py")
    text_log_files = (r"[^/]*\.log", rf"{STAMP}/{STAMP}\.log")
    uses_configs = ends_on_validation = True

    def began_at(self, path: str) -> datetime | None:
        return stamp_in(path)

    def dumped_configs(self, work_dir: WorkDir, path: str) -> list[InputFile]:
        own = _own_config(work_dir, path)
        return ([own] if own else []) + sorted(_configs_at_top(work_dir), key=lambda file: -file.entry.modified)

    def plan_in_config(self, config: InputFile) -> Plan | None:
        return plan_in_file(config)

    def hyperparameters_in(self, config: InputFile) -> Hyperparameters:
        return stated_in(read_config(decode(config.read())))

    def is_repeated_in(self, path: str) -> bool:
        return re.fullmatch(rf"{STAMP}\.log", path) is not None

    def plan_in_name(self, run: str) -> Plan | None:
        """The length in a name of mmsegmentation's, such as `fcn_512x1024_80k_cityscapes` or `fcn_4xb2-80k_ade20k`."""
        found = re.search(r"(?:^|[_-])([1-9][0-9]*)k(?:$|[_-])", posixpath.basename(run))
        return Plan(unit="iter", length=int(found[1]) * 1000) if found else None

    def published_ending(self) -> str:
        return ".log.json"

    def text_log(self, work_dir: WorkDir, launch_name: str) -> InputFile | None:
        return work_dir.files.get(f"{launch_name}.log") or work_dir.files.get(f"{launch_name}/{launch_name}.log")

    def published_config(self, work_dir: WorkDir, path: str) -> bytes | None:
        if len(work_dir.configs) == 1:
            return resolved(work_dir.configs[0])
        at_top = _configs_at_top(work_dir)
        dumped = _own_config(work_dir, path) or (at_top[0] if len(at_top) == 1 else None)
        return dumped.read() if dumped else None


def _own_config(work_dir: WorkDir, path: str) -> InputFile | None:
    return work_dir.files.get(f"{posixpath.dirname(path)}/config.py")


def _configs_at_top(work_dir: WorkDir) -> list[InputFile]:
    """The configs that any of the run's launches may have written."""
    return [file for path, file in work_dir.files.items() if path.endswith(".py") and "/" not in path]


def training_entries(rows: Sequence[JsonObject], epochs: Sequence[int], steps: Sequence[int]) -> Iterator[LogEntry]:
    """What training rows say besides their positions."""
    yield Points(epochs, steps, {series: values_in(rows, key) for series, key in _SERIES.items()})
    memories = (number(row["memory"]) for row in reversed(rows) if "memory" in row)
    if (memory := next((one for one in memories if one is not None), None)) is not None:
        yield MemoryUsed(memory)


def validation_of(position: Position, row: Mapping[str, object]) -> Validation:
    """The metrics in a row, with those of single classes set apart."""
    metrics = metrics_in({name: value for name, value in row.items() if name not in _BOOKKEEPING})
    per_class = {name: value for name, value in metrics.items() if PER_CLASS.match(name)}
    overall = {name: value for name, value in metrics.items() if name not in per_class}
    return Validation(position=position, metrics=overall, per_class=per_class)
