"""What a scalar's tag means, which depends on the trainer that wrote it."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from traintender.domain.log_entries import LOSS
from traintender.formats.logs.columns import choose_loss, choose_series, is_validation, words_of

_LONGEST_TAG = 200
_NOTHING = "(?!)"


@dataclass(frozen=True, eq=False)
class Writer:
    """A trainer that writes event files. Each pattern is a regular expression for whole tags."""

    name: str
    telling: str = _NOTHING  # only this trainer writes these
    loss: str = _NOTHING  # preferred to any other loss
    ignored: str = _NOTHING
    has_one_axis: bool = False  # it logs everything at the training's step, and each metric once


PLAIN = Writer("tensorboard")
LIGHTNING = Writer("lightning", telling="hp_metric", ignored=r"hp_metric|(val|test).*_step(/.*)?")
HUGGING_FACE = Writer(
    "hugging_face",
    telling=r"(eval|test)/(.*_)?steps_per_second",
    loss="train/loss",
    ignored=r"(eval|test)/(.*_)?(runtime|per_second|time)|train/(train_.*|total_flos)",
    has_one_axis=True,
)
MEGATRON = Writer("megatron", telling="(.*/)?lm loss( validation)?", loss="(.*/)?lm loss", has_one_axis=True)
TORCHTITAN = Writer(
    "torchtitan",
    telling="loss_metrics/global_avg_loss",
    loss="loss_metrics/global_avg_loss",
    ignored="validation_metrics/(throughput|memory).*",
    has_one_axis=True,
)
KERAS = Writer(
    "keras",
    telling="epoch_.+|batch_(loss|accuracy|steps_per_second)",
    loss="epoch_loss",
    ignored="(?!epoch_).*",
    has_one_axis=True,
)
WRITERS = {one.name: one for one in (PLAIN, LIGHTNING, HUGGING_FACE, MEGATRON, TORCHTITAN, KERAS)}


class Role(Enum):
    """What is done with a scalar."""

    IGNORED = auto()
    TRAINING = auto()
    VALIDATION = auto()
    EPOCH = auto()  # it says which epoch a step is in
    RUNTIME = auto()  # the trainer logs it when it returns
    CLOSING = auto()  # likewise


class Origin(NamedTuple):
    """What the place of a file and the source's settings say of its tags."""

    folder: str = ""  # the name of the one that it lies in
    parent: str = ""  # the name of the one above that
    is_split: bool = False  # the folder is one of a run's `train` and `validation`
    is_tensorflow: bool = False
    loss: str | None = None  # the tag that the user chose

    @property
    def is_validation(self) -> bool:
        return self.is_split and is_validation(self.folder)

    def key_of(self, tag: str) -> str | None:
        """The key that `add_scalars` was given with this tag, if it made the file's folder for the two."""
        prefix = f"{tag.replace('/', '_')}_"
        if self.folder.startswith(prefix):
            return self.folder.removeprefix(prefix)
        return self.folder if self.parent == tag else None  # as tensorboardX lays it out


class Meaning(NamedTuple):
    """What a tag stands for."""

    name: str
    role: Role
    series: str | None = None  # the known series that a training scalar may be
    writer: Writer | None = None  # the one that it gives away


_TRAINER_ROLES = {"train/train_runtime": Role.RUNTIME, "train/train_loss": Role.CLOSING}


@lru_cache(4096)
def meaning_of(tag: bytes, writer: Writer, origin: Origin) -> Meaning:
    """What a tag stands for in a file of this writer and origin."""
    name = tag[:_LONGEST_TAG].decode(errors="replace")
    if writer is PLAIN and (told := _writer_told_by(name, origin)):
        return meaning_of(tag, told, origin)._replace(writer=told)
    if key := origin.key_of(name):
        name = f"{name}/{key}"
    if name == origin.loss and not origin.is_validation:
        return Meaning(name, Role.TRAINING, LOSS)
    if writer is HUGGING_FACE and name in _TRAINER_ROLES:
        return Meaning(name, _TRAINER_ROLES[name])
    if name in ("epoch", "train/epoch"):
        return Meaning(name, Role.EPOCH)
    if "vs" in words_of(name) or re.fullmatch(writer.ignored, name):  # "vs" repeats a scalar on another axis
        return Meaning(name, Role.IGNORED)
    if origin.is_validation or is_validation(name):
        return Meaning(name, Role.VALIDATION)
    series = next(iter(choose_series([name])), None)
    if series == LOSS and origin.loss:
        series = None
    # Each key of `add_scalars` has a file of its own, and only that of the loss stands for the training.
    return Meaning(name, Role.IGNORED if key and series != LOSS else Role.TRAINING, series)


def is_better_loss(name: str, than: str, writer: Writer) -> bool:
    """Whether one tag is likelier than another to be the training loss."""
    preferred = [one for one in (than, name) if re.fullmatch(writer.loss, one)]
    return choose_loss(preferred or [than, name]) == name


def metric_name(tag: str, writer: Writer) -> str | None:
    """The name of a validation's scalar, as the trainer's other logs give it. None if it is no metric."""
    if re.fullmatch(writer.ignored, tag):
        return None
    if writer is HUGGING_FACE:
        return tag.replace("/", "_", 1)
    return tag.replace("epoch_", "val_", 1) if writer is KERAS else tag


def _writer_told_by(tag: str, origin: Origin) -> Writer | None:
    # Anyone may call a scalar `epoch_loss`, so Keras's tags count only where Keras puts its files.
    possible = (one for one in WRITERS.values() if one is not KERAS or (origin.is_tensorflow and origin.is_split))
    return next((one for one in possible if re.fullmatch(one.telling, tag)), None)
