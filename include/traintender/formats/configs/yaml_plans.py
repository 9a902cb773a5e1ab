"""The planned length in the YAML configs of Ultralytics, timm, Detectron2 and Lightning's command line."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from traintender.core.documents import number, section
from traintender.core.locations import InputFile
from traintender.domain.log_entries import position_of
from traintender.domain.runs import Plan
from traintender.formats.configs.yaml_config import read_yaml_config

Config = Mapping[str, Any]


def plan_in_yaml(config: InputFile) -> Plan | None:
    """The plan that a config states. Each trainer's is known by its keys, since a mere `epochs` may mean anything."""
    values = read_yaml_config(config)
    return _ultralytics(values) or _timm(values) or _detectron2(values) or _lightning(values)


def _count(value: object) -> int | None:
    return position_of(value) or None


def _ultralytics(config: Config) -> Plan | None:
    """Ultralytics's plan. `patience: 0` turns the early stop off, and `time` ends a run after so many hours."""
    if "imgsz" not in config or not (epochs := _count(config.get("epochs"))):
        return None
    patience = _count(config.get("patience"))
    return Plan(
        unit="epoch", length=epochs, validates_at_end=False, patience=patience, may_stop_early=bool(config.get("time"))
    )


def _timm(config: Config) -> Plan | None:
    """timm's plan. Only the schedules that go in cycles are followed by a cooldown."""
    if "cooldown_epochs" not in config or not (epochs := _count(config.get("epochs"))):
        return None
    if config.get("sched", "cosine") in ("cosine", "tanh", "poly"):
        cycles, growth = _count(config.get("lr_cycle_limit")) or 1, number(config.get("lr_cycle_mul")) or 1
        with suppress(OverflowError):
            epochs = epochs * cycles if growth == 1 else int(epochs * (float(growth) ** cycles - 1) / (growth - 1))
        epochs += _count(config["cooldown_epochs"]) or 0
        epochs += (_count(config.get("warmup_epochs")) or 0) if config.get("warmup_prefix") else 0
    return Plan(unit="epoch", length=epochs, validates_at_end=False) if _count(epochs) else None


def _detectron2(config: Config) -> Plan | None:
    length = _count(section(config, "SOLVER").get("MAX_ITER") or section(config, "train").get("max_iter"))
    return Plan(unit="iter", length=length, validates_at_end=False) if length else None


def _lightning(config: Config) -> Plan | None:
    trainer = section(config, "trainer")
    if not (length := _count(trainer.get("max_steps"))):
        return None
    interval = _count(trainer.get("log_every_n_steps")) or 50
    return Plan(unit="iter", length=length, log_interval=interval, validates_at_end=False)
