"""The `iter_<n>.pth` and `epoch_<n>.pth` of mmcv and mmengine: one file of `torch.save` with a `meta`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import PureWindowsPath
from typing import Any

from traintender.core.documents import number, section
from traintender.core.errors import BadInputError
from traintender.core.input_tracker import blaming
from traintender.domain.checkpoints import Checkpoint, CheckpointNotes, SavedModel, TrainersChoice
from traintender.domain.reports.trainings import FinishedTraining, LaunchReport
from traintender.domain.runs import Plan, Unit, WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import CheckpointFormat, NoModelError, Weights
from traintender.formats.checkpoints.naming import saved_last
from traintender.formats.checkpoints.openmmlab_meta import peek_at_meta
from traintender.formats.checkpoints.single_files import is_whole_torch_file, model_of_one_file
from traintender.formats.checkpoints.training_state import KeyPath, drop_training_state
from traintender.formats.configs.openmmlab import plan_of, read_config
from traintender.formats.metadata import drop_keys
from traintender.formats.time_stamps import STAMP, read_time

_REGULAR = re.compile(r"(iter|epoch)_(\d+)\.pth")
_REGULAR_OR_BEST = re.compile(rf"(?:best_.*_)?{_REGULAR.pattern}")
_BEST = re.compile(rf"best_(.*)_{_REGULAR.pattern}")
_POINTER = "last_checkpoint"
# With EMA, mmengine swaps the two: `state_dict` is the averaged model, and `ema_state_dict` the one being trained.
_TRAINING_STATE = ("optimizer", "param_schedulers", "message_hub", "ema_state_dict")
_MOST_IDLE = timedelta(days=7)  # that a training may spend suspended or validating


@dataclass(frozen=True)
class OpenMMLabCheckpoints(CheckpointFormat):
    """The checkpoints of OpenMMLab's `CheckpointHook`."""

    name = "openmmlab"
    checkpoint_files = model_files = (r"[^/]*\.pth",)
    progress_files = (_POINTER, *checkpoint_files)
    is_tied_to_launch = True

    step_slack: int = 0  # how far the position in `meta` may be from the one in the log

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        """Plain loops use the same names, so the files are left to them where the logs are another trainer's."""
        logs = set(work_dir.logs.values())
        if logs & {"table", "tensorboard"} and not logs & {"mmcv", "mmengine"} and _POINTER not in work_dir.files:
            return []
        names = filter(_REGULAR_OR_BEST.fullmatch, work_dir.folders.get("", ()))
        found = [_checkpoint(work_dir, name, _REGULAR_OR_BEST) for name in names]
        return sorted(found, key=lambda one: one.position or 0)

    def is_whole(self, checkpoint: Checkpoint) -> bool | None:
        return is_whole_torch_file(checkpoint.files[0])

    def saved_by(self, work_dir: WorkDir, last_step: int) -> list[Checkpoint]:
        return [one for one in self.found_in(work_dir) if _REGULAR.fullmatch(one.name)]

    def last(self, work_dir: WorkDir, last_step: int) -> Checkpoint | None:
        if pointer := work_dir.files.get(_POINTER):
            # It holds a path of the machine that trained. Windows's rules split on both kinds of slash.
            name = PureWindowsPath(pointer.read().decode("utf-8-sig", "replace").strip()).name
            if name.endswith(".pth"):
                return _checkpoint(work_dir, name, _REGULAR)
        # In a reused folder, the highest number may be an earlier training's.
        return next(reversed(saved_last(self.saved_by(work_dir, last_step))), None)

    def plan_in(self, checkpoint: Checkpoint) -> Plan | None:
        meta = peek_at_meta(checkpoint.files[0])
        return plan_of(read_config(meta.get("cfg") or meta.get("config") or ""))

    def chosen_by_trainer(
        self, checkpoints: Sequence[Checkpoint], notes: Mapping[str, CheckpointNotes], logged_best: int | None
    ) -> list[TrainersChoice]:
        """After a resume the hook may leave its earlier best behind, so the furthest comes first."""
        named = (_BEST.fullmatch(one.name) for one in reversed(checkpoints))
        return [TrainersChoice(found[0], found[1]) for found in named if found]

    def may_be_saved_by(
        self, work_dir: WorkDir, checkpoint: Checkpoint, launch: LaunchReport, later: Sequence[LaunchReport]
    ) -> bool:
        """Without metadata nothing speaks against it: the later launches began past its position."""
        meta = peek_at_meta(checkpoint.files[0])
        return meta.keys().isdisjoint(("experiment_name", "time")) or not _why_not_its_own(meta, launch, later)

    def final_model(
        self, work_dir: WorkDir, launch: LaunchReport, training: FinishedTraining, later: Sequence[LaunchReport]
    ) -> SavedModel:
        name = f"{training.unit}_{training.position}.pth"
        file = work_dir.files.get(name)
        # With a file name template, or saves by the other unit, it has another name. `load` checks its position.
        if file is None and (last := self.last(work_dir, training.reached)) and last.unit != training.unit:
            file = next(iter(last.files), None)
        if file is None:
            raise NoModelError(f"{work_dir.address} has no {name}")
        if doubt := _why_not_its_own(peek_at_meta(file), launch, later):
            raise NoModelError(f"{file.address} is not of the training of {launch.name}: {doubt}")
        files = {file.name: file}
        return SavedModel(file.address, files, training.results, unit=training.unit, position=training.position)

    def model_in(self, work_dir: WorkDir, checkpoint: Checkpoint) -> SavedModel:
        return model_of_one_file(work_dir, checkpoint)

    def load(self, model: SavedModel, settings: TrainingSettings, scratch: ExitStack) -> Weights:
        from traintender.formats.checkpoints.torch_weights import read_torch_checkpoint

        meta: dict[str, Any] = {}

        def prune(content: dict[str, Any]) -> list[KeyPath]:
            meta.update(section(content, "meta"))
            drop_keys(content.get("meta", content), settings.publish_drop_meta)
            dropped: list[KeyPath] = [(key,) for key in _TRAINING_STATE if drop_keys(content, [key])]
            # A plain loop may name its files as OpenMMLab does.
            return dropped if "meta" in content else dropped + drop_training_state(content)

        (file,) = model.files.values()
        weights = read_torch_checkpoint(file, prune, ".pth", settings, scratch)
        if model.unit and model.position is not None:
            with blaming(file):
                self._require_position(file.name, number(meta.get(model.unit)), model.unit, model.position)
        return replace(weights, names_its_launch="experiment_name" in meta or "time" in meta)

    def _require_position(self, name: str, saved_at: float | None, unit: Unit, position: int) -> None:
        named = _REGULAR_OR_BEST.fullmatch(name)
        if saved_at is None and not (named and (named[1], int(named[2])) == (unit, position)):
            raise BadInputError(f"neither its name nor its `meta` says that it is of {unit} {position}")
        # The best is saved after its validation, when some versions have already counted on.
        slack = max(self.step_slack, name.startswith("best_"))
        if saved_at is not None and abs(saved_at - position) > slack:
            raise BadInputError(f"its `meta.{unit}` is {saved_at}, not {position}")


def _checkpoint(work_dir: WorkDir, name: str, naming: re.Pattern[str]) -> Checkpoint:
    file, found = work_dir.files.get(name), naming.fullmatch(name)
    files, saved_at = ([file], file.entry.modified) if file else ([], None)
    if found is None:
        return Checkpoint(name, None, None, files, saved_at)
    return Checkpoint(name, "iter" if found[1] == "iter" else "epoch", int(found[2]), files, saved_at)


def _why_not_its_own(meta: Mapping[str, str], launch: LaunchReport, later: Sequence[LaunchReport]) -> str | None:
    began_at = launch.began_at
    if began_at and (named := re.search(rf"{STAMP}$", meta.get("experiment_name", ""))):
        return None if named[0] == launch.name else f"that of {named[0]} saved it"
    # mmcv notes the time of saving, by the same clock as names its logs.
    saved_at = read_time(meta.get("time", ""), "%a %b %d %H:%M:%S %Y")
    if saved_at is None or began_at is None:
        return "a later one may have saved it" if later else None
    is_in_time = began_at <= saved_at and (saved_at - began_at - _MOST_IDLE).total_seconds() <= 3 * launch.seconds
    is_overtaken = any(other.began_at is None or began_at < other.began_at <= saved_at for other in later)
    return None if is_in_time and not is_overtaken else f"it was saved on {saved_at:%Y-%m-%d at %H:%M}"
