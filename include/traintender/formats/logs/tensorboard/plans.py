"""The hyperparameters that an event file states in its texts, and the planned length that follows from them."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field

from traintender.core.documents import number
from traintender.domain.log_entries import LARGEST_POSITION, position_of
from traintender.domain.runs import Hyperparameters, Plan

_LENGTHS = ("train_iters", "max_steps", "max_iters", "max_train_steps", "total_steps", "num_training_steps")
_WANTED = {*_LENGTHS, "num_train_epochs", "train_samples", "global_batch_size", "world_size"}
_WANTED |= {"tensorboard_log_interval", "rampup_batch_size"}
_LONGEST_TEXT = 200_000
_TABLE_ROW = re.compile(r"^\| *([A-Za-z_][\w.]*) *\|([^|\n]*)\|$", re.MULTILINE)


def stated_in(tag: str, text: str) -> dict[str, object]:
    """The settings in a text: a JSON object, a table of two columns, or one value under its name."""
    name = tag.removesuffix("/text_summary")
    if len(text) > _LONGEST_TEXT:
        return {}
    value = _value_of(text)
    if isinstance(value, dict):
        return {name: value} if name == "model_config" else value
    if rows := _TABLE_ROW.findall(text):
        return {key: _value_of(cell.strip()) for key, cell in rows[1:]}  # the first is the heading
    return {name: value} if name.isidentifier() and "\n" not in text else {}


def _value_of(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    return text


@dataclass
class Schedule:
    """What a file has said of its training's length."""

    stated: Hyperparameters = field(default_factory=dict)
    epoch_at: tuple[int, float] | None = None  # a Trainer's latest step, and the epochs that it had done by then

    def add(self, stated: Hyperparameters) -> None:
        self.stated |= {name: value for name, value in stated.items() if name in _WANTED}

    def count(self, name: str) -> int | None:
        """A setting, if it is a positive whole number."""
        return position_of(self.stated.get(name)) or None

    def plan(self, reached: int, *, has_ended: bool) -> Plan | None:
        stated = next(filter(None, map(self.count, _LENGTHS)), None)
        length = stated or self._from_samples() or self._from_epochs(has_ended=has_ended)
        if not length or length < reached:  # then the setting meant something else, such as the steps of an episode
            return None
        interval = self.count("tensorboard_log_interval")
        return Plan(unit="iter", length=length, log_interval=interval, validates_at_end=False)

    def _from_samples(self) -> int | None:
        samples, batch = self.count("train_samples"), self.count("global_batch_size")
        return samples // batch if samples and batch and "rampup_batch_size" not in self.stated else None

    def _from_epochs(self, *, has_ended: bool) -> int | None:
        epochs = number(self.stated.get("num_train_epochs"))
        if not epochs or not 0 < epochs < LARGEST_POSITION or self.epoch_at is None:
            return None
        step, epoch = self.epoch_at
        if epoch >= epochs:
            return step
        # Older Trainers round the epoch to two decimals. An epoch's last step may be short, but still counts.
        is_rounded = math.isclose(epoch, round(epoch, 2), rel_tol=1e-7)
        per_epoch = round(step / epoch) if is_rounded else math.ceil(step / epoch * (1 - 1e-7))
        length = math.ceil(epochs * per_epoch)
        # Older Trainers drop that short step, and so end a little before their last epoch does.
        if has_ended and epoch > epochs - 1 and epoch % 1 and length - step <= math.ceil(epochs):
            return step
        return min(max(length, step + (not has_ended)), LARGEST_POSITION)
