"""The `step-<n>` folders of torchtitan."""

from contextlib import ExitStack
from dataclasses import replace

from traintender.domain.checkpoints import Checkpoint, SavedModel
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import CheckpointFormat, Weights
from traintender.formats.checkpoints.dcp import DistributedCheckpoints
from traintender.formats.checkpoints.naming import ANY_PLACE, checkpoint_of, in_order, position_in
from traintender.formats.checkpoints.sharded import DCP_METADATA, DCP_SHARD, folders_of_weights, has_file, has_shards
from traintender.formats.checkpoints.training_state import files_left_out, is_training_file

_FOLDER = rf"{ANY_PLACE}step-\d{{1,15}}"


class TorchtitanCheckpoints(CheckpointFormat):
    """Folders of DCP's shards or, for a last save in Hugging Face's layout, of safetensors."""

    name = "torchtitan"
    checkpoint_files = model_files = (rf"{_FOLDER}/.+",)

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        folders = folders_of_weights(work_dir, _FOLDER)
        found = (checkpoint_of(name, position_in(name), files) for name, files in folders.items())
        return in_order(one for one in found if has_shards(one, DCP_SHARD) or has_shards(one, ".safetensors"))

    def is_whole(self, checkpoint: Checkpoint) -> bool:
        return has_file(checkpoint, DCP_METADATA) or has_file(checkpoint, "model.safetensors.index.json")

    def model_in(self, work_dir: WorkDir, checkpoint: Checkpoint) -> SavedModel:
        present = work_dir.files_below(checkpoint.name)
        if any(name.endswith(".safetensors") and "/" not in name for name in present):
            # `sharded/` holds each rank's part of the same weights.
            files = {name: file for name, file in present.items() if "/" not in name and not is_training_file(name)}
            files = {name: file for name, file in files.items() if not name.endswith(DCP_SHARD)}
            address, left_out = f"{work_dir.address}/{checkpoint.name}", files_left_out(present, files)
            return SavedModel(address, files, {}, (), left_out, checkpoint.unit, checkpoint.position)
        # Other trainers name their folders alike, and save the model apart from the optimizer.
        inner = replace(checkpoint, name=f"{checkpoint.name}/model")
        return DistributedCheckpoints().model_in(work_dir, inner if f"model/{DCP_METADATA}" in present else checkpoint)

    def load(self, model: SavedModel, settings: TrainingSettings, scratch: ExitStack) -> Weights:
        if DCP_METADATA in model.files:
            return DistributedCheckpoints().load(model, settings, scratch)
        from traintender.formats.checkpoints.hugging_face_weights import read_model_folder

        return read_model_folder(model, settings, scratch, needs_config=False)  # torchtitan writes none
