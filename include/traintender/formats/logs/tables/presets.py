"""What is peculiar to the tables of each trainer. A new one is a `Preset`, and a line in `PRESETS`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from traintender.formats.logs.columns import choose_loss, words_of

Scores = Mapping[str, float]


@dataclass(frozen=True)
class Preset:
    """One trainer's table. Its names of columns are in lower case, and its patterns ignore case."""

    name: str
    fits: Callable[[str, Collection[str]], bool]  # whether a path and columns, both in lower case, are its own
    file_name: str = ""  # the names of the files that are worth opening, as a regular expression
    step: str = ""
    counts_from_zero: bool = False  # if not, its first row tells
    has_one_row_per_step: bool = False  # so a step that comes again is a restart, and no second half of a row
    loss_parts: str | None = None  # the columns that add up to the loss
    validation: str | None = None  # columns that are validation metrics although their names do not say so
    per_class: str | None = None
    ignored: str | None = None
    closing: str | None = None  # metrics of the last step's weights, which are logged under another step
    step_seconds: str | None = None
    elapsed: str | None = None  # the time since the launch began
    length: str | None = None  # the planned number of steps
    # How it ranks its validations, given its columns and the metrics. Several values where its versions differ.
    fitness: Callable[[Collection[str], Scores], Sequence[float]] | None = None


def _is_lightning(path: str, columns: Collection[str]) -> bool:
    if "step" not in columns or not re.search(r"(^|/)metrics[^/]*\.csv$", path):
        return False
    return bool(re.search(r"(^|/)version_\d+/[^/]+$", path) or ("epoch" in columns and choose_loss(columns)))


def _is_ultralytics(path: str, columns: Collection[str]) -> bool:
    return any(name in columns for name in ("lr/pg0", "x/lr0", "lr/0")) and choose_loss(columns) is not None


def _ultralytics_fitness(columns: Collection[str], scores: Scores) -> list[float]:
    """The fitness by each rule that the table's version may have.

    Version 8.3 added the column `time`, and later stopped giving mAP50 a tenth of the weight.
    """

    def total(pattern: str) -> float:
        return sum(value for name, value in scores.items() if re.fullmatch(pattern, name, re.I))

    strict = total(r"metrics/(map50-95(\(.\))?|map_0\.5:0\.95(\(.\))?|accuracy_top[15])")
    blended = 0.9 * strict + 0.1 * total(r"metrics/map(50|_0\.5)(\(.\))?")
    return [blended, strict] if "time" in columns else [blended]


PRESETS = [
    Preset(
        "lightning",
        _is_lightning,
        file_name=r"metrics.*\.csv",
        step="step",
        counts_from_zero=True,
        ignored=r"(.*[/_])?(val|valid|validation|test)[/_].*_step(/.*)?",  # these count validation batches as steps
        closing=r"(.*[/_])?test([/_].*)?",
    ),
    Preset(
        "ultralytics",
        _is_ultralytics,
        file_name=r".*results.*\.csv",
        step="epoch",
        has_one_row_per_step=True,
        loss_parts=r"train/.*loss",
        validation=r"metrics/.*",
        elapsed="time",
        fitness=_ultralytics_fitness,
    ),
    Preset(
        "timm",
        lambda path, columns: (
            bool(re.search(r"summary[^/]*\.csv$", path)) and list(columns)[:2] == ["epoch", "train_loss"]
        ),
        file_name=r".*summary.*\.csv",
        step="epoch",
        counts_from_zero=True,
        has_one_row_per_step=True,
    ),
    Preset(
        "detectron2",
        lambda path, columns: path.endswith(".json") and "total_loss" in columns,
        file_name=r"metrics\.json",
        step="iteration",
        counts_from_zero=True,
        validation=r"(.*/)?(bbox|segm|keypoints|sem_seg|panoptic_seg|box_proposals)/.*",
        per_class=r".*/(AP|IoU|ACC|BoundaryIoU|min\(IoU, B-Iou\))-.*",
        closing=r".*",
        step_seconds="time",
    ),
    Preset(
        "deit",
        lambda path, columns: path.endswith(".txt") and {"train_loss", "train_lr"} <= set(columns),
        file_name=r".*log.*\.txt",
        step="epoch",
        counts_from_zero=True,
        has_one_row_per_step=True,
    ),
    Preset(
        "llama_factory",
        lambda path, columns: {"total_steps", "loss"} <= set(columns),
        file_name=r"trainer_log.*\.jsonl",
        step="current_steps",
        validation="predict_loss",
        closing=r".*",
        elapsed="elapsed_time",
        length="total_steps",
    ),
]
ANY_TABLE = Preset("table", lambda path, columns: True)

_STEP_NAMES = ("global step", "trainer global step", "step", "steps", "train step", "iteration", "iter", "it", "epoch")
TIME_NAMES = ("timestamp", "wall time", "walltime", "datetime", "time", "date")


def preset_named(name: str) -> Preset:
    """The preset that a parser has stored the name of."""
    return next(preset for preset in (*PRESETS, ANY_TABLE) if preset.name == name)


def column_named(wanted: Sequence[str], columns: Collection[str]) -> str | None:
    """The column with the first of these names that one has, exactly or apart from case and punctuation."""
    by_words = {tuple(words_of(column)): column for column in columns}
    found = (name if name in columns else by_words.get(tuple(words_of(name)) or (name,)) for name in wanted)
    return next(filter(None, found), None)


def choose_preset(path: str, columns: Collection[str], step: str | None) -> tuple[Preset, str] | None:
    """The preset and the step's column of a table with these columns, or None if none of them is a step."""
    lowered = [column.lower() for column in columns]
    named = column_named([step] if step else _STEP_NAMES, columns)
    for preset in PRESETS:
        own = column_named([preset.step], columns) if preset.step in lowered else None
        if own and (not step or own == named) and preset.fits(path.lower(), lowered):
            return preset, own
    return (ANY_TABLE, named) if named else None
