"""The Hugging Face Trainer's `trainer_state.json`, which holds a training's whole history up to one save."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

from traintender.core.documents import number, parse_json, section, whole_number
from traintender.core.errors import BadInputError
from traintender.core.limits import LARGEST_SNAPSHOT_LOG
from traintender.core.locations import InputFile
from traintender.domain.log_entries import (
    GRAD_NORM,
    LEARNING_RATE,
    LOSS,
    STEP_SECONDS,
    TOKENS,
    BestStep,
    Ended,
    LogEntry,
    Planned,
    Points,
    Runtime,
    Stated,
    Validation,
    position_of,
)
from traintender.domain.runs import Hyperparameters, Metrics, Plan, Position, WorkDir
from traintender.formats.checkpoints.hugging_face import TRAINER_STATE, HuggingFaceCheckpoints, checkpoint_step
from traintender.formats.checkpoints.hugging_face_files import WEIGHTS
from traintender.formats.logs.base import LogOutline, Reading, Snapshot, SnapshotLogFormat
from traintender.formats.logs.values import metrics_in, value_of, values_in
from traintender.formats.metadata import json_without
from traintender.formats.secrets import hyperparameters_of

_NOT_A_METRIC = re.compile(r".*_(runtime|per_second|time)|epoch|step|num_input_tokens_seen|total_flos")
_SERIES = {LEARNING_RATE: "learning_rate", GRAD_NORM: "grad_norm", TOKENS: "num_input_tokens_seen"}
_STATED = ("max_steps", "num_train_epochs", "train_batch_size", "logging_steps", "eval_steps", "save_steps")
_BEING_SAVED = re.compile(r"(^|/)tmp-checkpoint-\d+/[^/]*\Z")  # the Trainer renames that folder when it is whole


class TrainerStateLog(SnapshotLogFormat):
    """The state that a Trainer writes into each checkpoint, and on request to the top of its work directory."""

    name = "trainer_state"
    file_name = TRAINER_STATE
    path_pattern = r"(?:checkpoint-\d+/)?trainer_state\.json"
    checkpoint_format = HuggingFaceCheckpoints()
    is_written_at_saves = True
    ending_files = (WEIGHTS.pattern,)

    def work_dir_of(self, path: str) -> str | None:
        folder = super().work_dir_of(path)
        return None if folder is None or _BEING_SAVED.search(path) else folder

    def read_latest(self, files: Mapping[str, InputFile], reading: Reading) -> Snapshot | None:
        """The furthest state of the training that saved last. Times alone would not do: a copy shuffles them."""
        furthest_first = sorted(files, key=lambda path: (path != TRAINER_STATE, -(checkpoint_step(path) or 0)))
        newest_first = sorted(furthest_first, key=lambda path: -files[path].entry.modified)

        @cache
        def read(path: str) -> _TrainerState | None:
            with reading(files[path]):
                return _read_state(files[path])
            return None

        for tried, newest_path in enumerate(newest_first, 1):
            if (newest := read(newest_path)) is None:
                continue
            for path in furthest_first:
                may_be_further = (checkpoint_step(path) or newest.reached) >= newest.reached
                is_rival = may_be_further and path not in newest_first[:tried]
                if is_rival and (rival := read(path)) and rival.continues(newest):
                    return _snapshot(path, rival, files)
            return _snapshot(newest_path, newest, files)
        return None

    def has_ended_by_files(self, work_dir: WorkDir, path: str, log: LogOutline) -> bool:
        """Whether the model was saved after a state whose last step is its best.

        A Trainer that keeps only its best checkpoint leaves no state for its last step, but then saves its model.
        """
        saved_at = [file.entry.modified for name, file in work_dir.files.items() if WEIGHTS.match(name)]
        return log.best_step == log.last_step and max(saved_at, default=0) > work_dir.files[path].entry.modified

    def copy_for_publishing(self, log: IO[bytes], target: IO[bytes], drop_meta: Sequence[str]) -> None:
        target.write(json_without(log.read(), drop_meta))


@dataclass(frozen=True)
class _TrainerState:
    """What one file says."""

    reached: int
    planned: int | None
    losses: dict[int, float | None]  # by step
    rows: dict[int, dict[str, Any]]  # those that hold the losses
    stated: Hyperparameters
    validations: dict[int, Metrics]
    closing_row: dict[str, Any]  # the averages that the Trainer logs when it returns
    has_ended: bool
    best: BestStep | None

    def continues(self, earlier: "_TrainerState") -> bool:
        """Whether the two states are of one training, and this one is at least as far."""
        own, others = (
            [f"{step} {loss}" for step, loss in sorted(state.losses.items()) if loss is not None]
            for state in (self, earlier)
        )
        return self.planned == earlier.planned and self.reached >= earlier.reached and own[: len(others)] == others

    def entries(self) -> Iterator[LogEntry]:
        steps = sorted({*self.losses, *self.validations, *([self.reached] if self.reached else [])})
        rate = number(self.closing_row.get("train_steps_per_second"))
        start = 0
        for end, step in enumerate(steps, 1):
            if step in self.validations or end == len(steps):
                stretch = steps[start:end]
                seconds = [1 / rate if rate and one == self.reached else None for one in stretch]
                values = {LOSS: [self.losses.get(one) for one in stretch], STEP_SECONDS: seconds}
                rows = [self.rows.get(one, {}) for one in stretch]
                values |= {series: values_in(rows, key) for series, key in _SERIES.items()}
                yield Points([0] * len(stretch), stretch, values)
                start = end
            if step in self.validations:
                yield Validation(position=Position(0, step), metrics=self.validations[step])
        yield Stated(self.stated)
        if self.planned:
            # The Trainer validates before it saves, so a state never lacks a validation that was due.
            yield Planned(Plan(unit="iter", length=self.planned, validates_at_end=False))
        if self.best:
            yield self.best
        if runtime := number(self.closing_row.get("train_runtime")):
            yield Runtime(runtime)
        if self.has_ended:
            yield Ended()


def _snapshot(path: str, state: _TrainerState, files: Mapping[str, InputFile]) -> Snapshot:
    copies = []
    for other_path in {TRAINER_STATE, f"checkpoint-{state.reached}/{TRAINER_STATE}"} & files.keys() - {path}:
        with suppress(BadInputError, PermissionError):
            other = _read_state(files[other_path])
            if state.continues(other) and other.continues(state):
                copies.append(other_path)
    return Snapshot(path, state.entries(), sorted(copies))


def _read_state(file: InputFile) -> _TrainerState:
    state = parse_json(file.read(LARGEST_SNAPSHOT_LOG))
    reached = position_of(state.get("global_step")) if isinstance(state, dict) else None
    if reached is None or not isinstance(state.get("log_history"), list):
        raise BadInputError("not a Trainer's state: it has no `global_step` or no `log_history`")
    best = re.search(r"checkpoint-(\d+)[/\\]?$", str(state.get("best_model_checkpoint")))
    best_step = int(best[1]) if best else None
    losses, validations, closing_row = dict[int, float | None](), dict[int, Metrics](), dict[str, Any]()
    rows: dict[int, dict[str, Any]] = {}
    for row in state["log_history"]:
        step = whole_number(row.get("step")) if isinstance(row, dict) else None
        if step is None or step > reached:
            continue
        if "loss" in row:
            losses[step], rows[step] = _loss(row), row
            validations.pop(step, None)
            closing_row = {}  # that of an earlier launch, which this one continues
        elif "train_loss" in row:
            closing_row = row
        elif parts := [key for key in row if key.startswith("loss/")]:
            # PPO logs only the parts of its loss. The first by name is the policy's.
            if not rows:
                losses[step] = value_of(row[min(parts)])
        # An evaluation after the training is logged at the last step, even if the best model was loaded for it.
        elif (metrics := _metrics(row)) and not (closing_row and best_step not in (None, step)):
            validations[step] = metrics | validations.get(step, {})
    control = section(section(section(state, "stateful_callbacks"), "TrainerControl"), "args")
    has_ended = closing_row.get("step") == reached or control.get("should_training_stop") is True
    planned = whole_number(state.get("max_steps")) or None
    stated = hyperparameters_of({key: state.get(key) for key in _STATED})
    chosen = None if best_step is None else BestStep(best_step, number(state.get("best_metric")))
    return _TrainerState(reached, planned, losses, rows, stated, validations, closing_row, has_ended, chosen)


def _metrics(row: dict[str, Any]) -> Metrics:
    return metrics_in({key: value for key, value in row.items() if not _NOT_A_METRIC.fullmatch(key)})


def _loss(row: dict[str, Any]) -> float | None:
    """The row's loss. By default the Trainer leaves NaN out of its averages, so a run that is all NaN logs 0."""
    loss = value_of(row["loss"])
    norm = value_of(row.get("grad_norm")) if loss == 0 else None
    return math.nan if norm is not None and math.isnan(norm) else loss
