"""The folders that `torch.distributed.checkpoint.save` writes, under any name."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from traintender.domain.checkpoints import Checkpoint, CheckpointNotes, SavedModel, TrainersChoice
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import CheckpointFormat, NoModelError, Weights
from traintender.formats.checkpoints.hugging_face_files import TOKENIZER_FILE
from traintender.formats.checkpoints.naming import (
    ANY_PLACE,
    checkpoint_of,
    furthest_first,
    in_order,
    is_named_best,
    position_in,
)
from traintender.formats.checkpoints.sharded import DCP_METADATA, DCP_SHARD, has_file
from traintender.formats.checkpoints.training_state import files_left_out, is_training_file

_PUBLISHED = re.compile(rf"\.metadata|[^/]*\.distcp|README\.md|(generation_)?config\.json|{TOKENIZER_FILE}")


class DistributedCheckpoints(CheckpointFormat):
    """Shards, and the `.metadata` that is renamed into place once they are all written."""

    name = "torch_dcp"
    checkpoint_files = model_files = (rf"{ANY_PLACE}(?:\.metadata|[^/]*\.distcp)",)
    may_be_a_part = True

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        found = []
        for folder, files in work_dir.folders.items():
            if shards := [file for name, file in files.items() if name.endswith(DCP_SHARD)]:
                metadata = [files[DCP_METADATA]] if DCP_METADATA in files else []
                found.append(checkpoint_of(folder, position_in(folder), [*metadata, *shards]))
        return in_order(found)

    def is_whole(self, checkpoint: Checkpoint) -> bool:
        return has_file(checkpoint, DCP_METADATA)

    def holds_a_model(self, checkpoint: Checkpoint) -> bool:
        return not is_training_file(posixpath.basename(checkpoint.name).lstrip("."))

    def chosen_by_trainer(
        self, checkpoints: Sequence[Checkpoint], notes: Mapping[str, CheckpointNotes], logged_best: int | None
    ) -> list[TrainersChoice]:
        """The folders that are named the best, or lie in one that is."""
        named = [one for one in checkpoints if is_named_best(one.name) and self.holds_a_model(one)]
        return [TrainersChoice(one.name) for one in furthest_first(named)]

    def model_in(self, work_dir: WorkDir, checkpoint: Checkpoint) -> SavedModel:
        """The shards, and a config or a tokenizer beside them. The folder may be any, so nothing else is taken."""
        folder = "" if checkpoint.name == "." else checkpoint.name
        present, address = work_dir.files_below(folder), f"{work_dir.address}/{folder}".rstrip("/")
        if DCP_METADATA not in present:
            raise NoModelError(f"{address} has no {DCP_METADATA}, so it was not written to its end")
        files = {name: file for name, file in present.items() if _PUBLISHED.fullmatch(name)}
        return SavedModel(address, files, {}, (), files_left_out(present, files), checkpoint.unit, checkpoint.position)

    def load(self, model: SavedModel, settings: TrainingSettings, scratch: ExitStack) -> Weights:
        from traintender.formats.checkpoints.dcp_weights import consolidate

        return consolidate(model, settings, scratch)
