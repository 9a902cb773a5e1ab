"""Lightning's `epoch=<e>-step=<s>.ckpt` and `last.ckpt`."""

from collections.abc import Mapping, Sequence

from traintender.domain.checkpoints import Checkpoint, CheckpointNotes, TrainersChoice
from traintender.formats.checkpoints.lightning_notes import chosen_among, read_notes
from traintender.formats.checkpoints.naming import ANY_PLACE, UnitAndPosition, position_in
from traintender.formats.checkpoints.single_files import TorchDictionaryCheckpoints


class LightningCheckpoints(TorchDictionaryCheckpoints):
    """The files of `ModelCheckpoint`. A sharded strategy writes a folder, which is DeepSpeed's or DCP's."""

    name = "lightning"
    folder_pattern, name_pattern = ANY_PLACE, r"[^/]*\.ckpt"
    checkpoint_files = model_files = (folder_pattern + name_pattern,)
    has_notes = True

    def position_of(self, name: str) -> UnitAndPosition:
        unit, position = position_in(name)
        return unit, position + 1 if unit == "epoch" and position is not None else position

    def notes_in(self, checkpoint: Checkpoint) -> CheckpointNotes:
        return read_notes(checkpoint.files[0])

    def chosen_by_trainer(
        self, checkpoints: Sequence[Checkpoint], notes: Mapping[str, CheckpointNotes], logged_best: int | None
    ) -> list[TrainersChoice]:
        """With `save_weights_only` a checkpoint notes no best, and only its name can tell."""
        return chosen_among(checkpoints, notes) or super().chosen_by_trainer(checkpoints, notes, logged_best)
