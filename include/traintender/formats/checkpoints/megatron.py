"""The `iter_<n>` folders of Megatron-LM."""

import posixpath
import re

from traintender.domain.checkpoints import Checkpoint
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints.base import CheckpointFormat
from traintender.formats.checkpoints.naming import ANY_PLACE, NUMBER, checkpoint_of, in_order, position_in
from traintender.formats.checkpoints.sharded import (
    DCP_METADATA,
    DCP_SHARD,
    folders_of_weights,
    has_file,
    has_shards,
    marker_text,
)

_FOLDER = rf"{ANY_PLACE}iter_\d{{7,15}}"
_MARKER = "latest_checkpointed_iteration.txt"


class MegatronCheckpoints(CheckpointFormat):
    """Folders with a file for each rank or with DCP's shards, beside a marker that names the latest one."""

    name = "megatron"
    checkpoint_files = (rf"{_FOLDER}/.+", ANY_PLACE + re.escape(_MARKER))
    how_to_export = (
        "its tensors are laid out for Megatron's parallelism, so export the model with Megatron's "
        "`tools/checkpoint/convert.py` or Megatron Bridge"
    )

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        return in_order(
            checkpoint_of(
                name, position_in(name), files, work_dir.files.get(posixpath.join(posixpath.dirname(name), _MARKER))
            )
            for name, files in folders_of_weights(work_dir, _FOLDER).items()
        )

    def is_whole(self, checkpoint: Checkpoint) -> bool | None:
        """The marker is written after the save, and not atomically. It may also say `release`."""
        if has_shards(checkpoint, DCP_SHARD) and not has_file(checkpoint, DCP_METADATA):
            return False
        if any(not file.entry.size and file.path.endswith(".pt") for file in checkpoint.files):
            return False
        if (latest := marker_text(checkpoint)) is None:
            return False
        return (checkpoint.position or 0) <= int(latest) if re.fullmatch(NUMBER, latest) else None
