"""The folders of DeepSpeed's `save_checkpoint`: `global_step<n>`, or a tag of the user's."""

import posixpath

from traintender.domain.checkpoints import Checkpoint
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints.base import CheckpointFormat
from traintender.formats.checkpoints.naming import ANY_PLACE, checkpoint_of, in_order, position_in
from traintender.formats.checkpoints.sharded import has_shards, marker_text

_MODEL, _OPTIMIZER = "model_states.pt", "optim_states.pt"
_MARKER = "latest"


class DeepSpeedCheckpoints(CheckpointFormat):
    """Folders with each rank's states, perhaps beside a marker that names the latest one."""

    name = "deepspeed"
    checkpoint_files = (rf"{ANY_PLACE}(?:{_MARKER}|[^/]*(?:model|optim)_states\.pt)",)
    how_to_export = "gather the weights with the `zero_to_fp32.py` that DeepSpeed saved beside them"

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        found = []
        for folder, files in work_dir.folders.items():
            if shards := [file for name, file in files.items() if name.endswith((_MODEL, _OPTIMIZER))]:
                marker = work_dir.files.get(posixpath.join(posixpath.dirname(folder), _MARKER))
                found.append(checkpoint_of(folder, position_in(folder), shards, marker))
        return in_order(found)

    def is_whole(self, checkpoint: Checkpoint) -> bool | None:
        """The marker is written after the save. It is optional, so nothing follows from its absence."""
        if not has_shards(checkpoint, _MODEL) or not all(file.entry.size for file in checkpoint.files):
            return False
        if not (latest := marker_text(checkpoint)):
            return None
        if latest == posixpath.basename(checkpoint.name):
            return True
        unit, position = position_in(latest)
        if position is not None and checkpoint.position is not None and unit == checkpoint.unit:
            return checkpoint.position <= position
        return (checkpoint.saved_at or 0) <= checkpoint.markers[0].entry.modified
