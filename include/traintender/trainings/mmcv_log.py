"""Reads a `*.log.json` of mmcv 1.x: a header, then one row for each logged iteration and each validation."""

import ast
import re
from dataclasses import dataclass
from typing import Any, Literal

from traintender.core.documents import number, parse_json
from traintender.core.errors import BadInputError

Unit = Literal["iter", "epoch"]
Metrics = dict[str, float | None]

_BOOKKEEPING = frozenset({"mode", "epoch", "iter", "lr", "momentum", "memory", "time", "data_time", "grad_norm"})
# Early mmsegmentation versions put the validation's metrics into the training row of the same iteration.
_SEGMENTATION_METRIC = re.compile(r"aAcc|m(IoU|Acc|Dice|Fscore|Precision|Recall)|(IoU|Acc|Dice|Fscore)\..+")


@dataclass(frozen=True)
class Plan:
    unit: Unit
    length: int
    log_interval: int | None = None
    validation_interval: int | None = None


@dataclass(frozen=True)
class Row:
    """One logged iteration, with the validation that followed it."""

    epoch: int
    iter: int
    loss: float | None  # None: not finite
    memory: float | None
    metrics: Metrics | None = None


@dataclass(frozen=True)
class Log:
    name: str
    plan: Plan | None
    rows: list[Row]
    damaged_lines: list[int]


def read_log(name: str, data: bytes) -> Log:
    plan, rows, damaged, sound = None, list[Row](), [], 0
    for position, line in enumerate(data.splitlines(keepends=True), 1):
        if not line.strip():
            continue
        try:
            entry = parse_json(line)
            if not isinstance(entry, dict):
                raise BadInputError("not an object")
            if "mode" in entry:
                _add(entry, rows)
            elif isinstance(entry.get("config"), str):
                plan = parse_plan(entry["config"])
            sound += 1
        except BadInputError:
            if line.endswith((b"\n", b"\r")):  # a last line without its newline is still being written
                damaged.append(position)
    if damaged and not sound:
        raise BadInputError("not an mmcv log: no line is a JSON object")
    return Log(name, plan, rows, damaged)


def _add(entry: dict[str, Any], rows: list[Row]) -> None:
    values = {key: value for key, value in entry.items() if key not in _BOOKKEEPING}
    if entry["mode"] == "train" and "loss" in entry:
        iteration = number(entry.get("iter"))
        if iteration is None:
            raise BadInputError("no `iter`")
        metrics = {key: number(value) for key, value in values.items() if _SEGMENTATION_METRIC.fullmatch(key)}
        epoch, loss, memory = (number(entry.get(key)) for key in ("epoch", "loss", "memory"))
        rows.append(Row(int(epoch or 0), int(iteration), loss, memory, metrics or None))
    elif rows:
        # A validation row's own `iter` is the length of the validation loader. It measures the row before it.
        last = rows[-1]
        metrics = {key: number(value) for key, value in values.items() if _is_numeric(value)}
        # COCO-style evaluations write -1 for a metric that has no objects to go by.
        metrics |= {key: None for key, value in metrics.items() if value == -1 and re.search("AP|AR", key)}
        rows[-1] = Row(last.epoch, last.iter, last.loss, last.memory, (last.metrics or {}) | metrics)


def _is_numeric(value: object) -> bool:
    return isinstance(value, float) or number(value) is not None


def parse_plan(config: str) -> Plan | None:
    """The schedule in a config's text. The text is parsed, never executed."""
    values: dict[str, int] = {}
    # Statement by statement, since a dumped config may hold an object's repr, which is not Python.
    for statement in re.findall(r"^(?:runner|evaluation|log_config|total_\w+) *=.*(?:\n[ \t)}\]].*)*", config, re.M):
        try:
            node = ast.parse(statement).body[0]
        except (SyntaxError, ValueError):
            continue
        if isinstance(node, ast.Assign):
            name = ast.unparse(node.targets[0])
            keywords = node.value.keywords if isinstance(node.value, ast.Call) else []
            for key, value in [(name, node.value), *((f"{name}.{word.arg}", word.value) for word in keywords)]:
                if isinstance(value, ast.Constant) and type(value.value) is int and value.value > 0:
                    values[key] = value.value
    schedules: dict[str, Unit] = {
        "runner.max_iters": "iter",
        "runner.max_epochs": "epoch",
        "total_iters": "iter",
        "total_epochs": "epoch",
    }
    for key, unit in schedules.items():
        if key in values:
            return Plan(unit, values[key], values.get("log_config.interval"), values.get("evaluation.interval"))
    return None
