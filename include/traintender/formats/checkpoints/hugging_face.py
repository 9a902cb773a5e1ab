"""The `checkpoint-<step>` folders of the Hugging Face Trainer, and the model at the top of its work directory."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise

from traintender.core.documents import parse_json
from traintender.core.limits import LARGEST_SNAPSHOT_LOG
from traintender.core.locations import InputFile
from traintender.domain.checkpoints import Checkpoint, CheckpointNotes, SavedModel, TrainersChoice
from traintender.domain.reports.trainings import FinishedTraining, LaunchReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import CheckpointFormat, NoModelError, Weights
from traintender.formats.checkpoints.hugging_face_files import MODEL_FILE, PART_OF_MODEL, SHARD, WEIGHTS
from traintender.formats.checkpoints.hugging_face_folders import model_at_top, model_in_checkpoint, why_no_model
from traintender.formats.checkpoints.naming import COPY_SECONDS
from traintender.formats.checkpoints.pickle_peek import values_in

TRAINER_STATE = "trainer_state.json"
_ARGUMENTS = "training_args.bin"


class HuggingFaceCheckpoints(CheckpointFormat):
    """Folders that `from_pretrained` loads: whole, sharded, or an adapter."""

    name = "hugging_face"
    checkpoint_files = (r"checkpoint-\d+/.+",)
    model_files = (
        re.escape(_ARGUMENTS),
        *checkpoint_files,
        MODEL_FILE,
        PART_OF_MODEL,
        r"[^/]+\.py",
        r"\d+_[A-Z]\w*/[^/]+",  # as sentence-transformers names its parts
    )

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        folders: dict[str, list[InputFile]] = defaultdict(list)
        for folder, inside in work_dir.folders.items():
            if folder.startswith("checkpoint-") and checkpoint_step(f"{folder}/") is not None:
                folders[folder.partition("/")[0]] += inside.values()
        found = []
        for name, files in folders.items():
            state = work_dir.files.get(f"{name}/{TRAINER_STATE}")
            saved_at = state.entry.modified if state else max(file.entry.modified for file in files)
            found.append(Checkpoint(name, "iter", checkpoint_step(f"{name}/"), files, saved_at))
        return sorted(found, key=lambda one: one.position or 0)

    def is_whole(self, checkpoint: Checkpoint) -> bool:
        """The Trainer writes its state last. A copy under way may still lack shards, which their names show."""
        sizes = {file.name: file.entry.size for file in checkpoint.files}
        shards: dict[tuple[str, int], int] = defaultdict(int)
        for shard in filter(None, map(SHARD.fullmatch, sizes)):
            shards[shard["stem"] + shard["suffix"], int(shard["count"])] += 1
        has_all_shards = all(found >= count for (_, count), found in shards.items())
        return bool(sizes.get(TRAINER_STATE)) and len(sizes) > 1 and has_all_shards

    def saved_by(self, work_dir: WorkDir, last_step: int) -> list[Checkpoint]:
        """Folders beyond the last step are those of an earlier training."""
        with_state = (one for one in self.found_in(work_dir) if f"{one.name}/{TRAINER_STATE}" in work_dir.files)
        return [one for one in with_state if 0 < (one.position or 0) <= last_step]

    def chosen_by_trainer(
        self, checkpoints: Sequence[Checkpoint], notes: Mapping[str, CheckpointNotes], logged_best: int | None
    ) -> list[TrainersChoice]:
        return [] if logged_best is None else [TrainersChoice(f"checkpoint-{logged_best}")]

    def may_be_saved_by(
        self, work_dir: WorkDir, checkpoint: Checkpoint, launch: LaunchReport, later: Sequence[LaunchReport]
    ) -> bool:
        """A checkpoint's own state holds the start of its training's history."""
        own, latest = work_dir.files.get(f"{checkpoint.name}/{TRAINER_STATE}"), work_dir.files[launch.log]
        if own is None or latest.name != TRAINER_STATE:
            return True
        start = _history_in(own)
        return _history_in(latest)[: len(start)] == start

    def final_model(
        self, work_dir: WorkDir, launch: LaunchReport, training: FinishedTraining, later: Sequence[LaunchReport]
    ) -> SavedModel:
        final = f"checkpoint-{training.reached}"
        own = {posixpath.dirname(path) for path in (launch.log, *launch.copies)}  # others may be an earlier training's
        if final in own and (model := model_in_checkpoint(work_dir, final)):
            return replace(model, results=training.results, unit="iter", position=training.reached)
        model = _own_model_at_top(work_dir, launch, final)
        holds_best = training.best_step not in (None, training.reached) and loads_best_at_end(work_dir)
        if holds_best:
            raise NoModelError(f"the model in {model.address} is the best and not the last, and there is no {final}")
        if holds_best is None:
            return model
        return replace(model, results=training.results, unit="iter", position=training.reached)

    def copy_of_best(self, work_dir: WorkDir, launch: LaunchReport, training: FinishedTraining) -> SavedModel | None:
        is_best = training.best_step == training.reached or loads_best_at_end(work_dir)
        if training.best_step is None or is_best is False:
            return None
        model = _own_model_at_top(work_dir, launch, f"checkpoint-{training.best_step}")
        return replace(model, unit="iter", position=training.best_step) if is_best else model

    def model_in(self, work_dir: WorkDir, checkpoint: Checkpoint) -> SavedModel:
        if (model := model_in_checkpoint(work_dir, checkpoint.name)) is None:
            raise NoModelError(
                f"{work_dir.address}/{checkpoint.name} holds no model{why_no_model(work_dir, checkpoint.name)}"
            )
        return replace(model, unit=checkpoint.unit, position=checkpoint.position)

    def load(self, model: SavedModel, settings: TrainingSettings, scratch: ExitStack) -> Weights:
        from traintender.formats.checkpoints.hugging_face_weights import read_model_folder

        return read_model_folder(model, settings, scratch)


def checkpoint_step(path: str) -> int | None:
    """The step of the checkpoint folder that a path in a work directory lies in."""
    found = re.match(r"checkpoint-(\d+)/", path)
    return int(found[1]) if found else None


def loads_best_at_end(work_dir: WorkDir) -> bool | None:
    """Whether the model at the top is the best and not the last. `save_model` leaves the arguments beside it."""
    arguments = work_dir.files.get(_ARGUMENTS)
    said = (
        value for key, value in pairwise(values_in(arguments) if arguments else ()) if key == "load_best_model_at_end"
    )
    return next((value for value in said if isinstance(value, bool)), None)


def _own_model_at_top(work_dir: WorkDir, launch: LaunchReport, instead_of: str) -> SavedModel:
    """The model that `save_model` wrote after a launch. Raises NoModelError if it may be an earlier training's."""
    # A state tells of the top folder only from there. An event file or a console log goes on to the training's end.
    logs = [path for path in (launch.log, *launch.copies) if checkpoint_step(path) is None]
    if not logs or (model := model_at_top(work_dir)) is None:
        why = why_no_model(work_dir, instead_of)
        raise NoModelError(f"neither {work_dir.address} nor its {instead_of} holds a model{why}")
    saved_at = max(file.entry.modified for name, file in model.files.items() if WEIGHTS.match(name))
    if saved_at < work_dir.files[logs[0]].entry.modified - max(0.9 * launch.seconds, COPY_SECONDS):
        raise NoModelError(f"the model in {model.address} is older than that training, and there is no {instead_of}")
    return model


def _history_in(state: InputFile) -> list[str]:
    """The rows of a state as text, in which NaN equals NaN."""
    document = parse_json(state.read(LARGEST_SNAPSHOT_LOG))
    rows = document.get("log_history") if isinstance(document, dict) else None
    return [json.dumps(row, sort_keys=True) for row in rows] if isinstance(rows, list) else []
