"""Lightning's `epoch=<e>-step=<s>.ckpt` and `last.ckpt`."""

from traintender.formats.checkpoints.naming import ANY_PLACE, UnitAndPosition, position_in
from traintender.formats.checkpoints.single_files import TorchDictionaryCheckpoints


class LightningCheckpoints(TorchDictionaryCheckpoints):
    """The files of `ModelCheckpoint`. A sharded strategy writes a folder, which is DeepSpeed's or DCP's."""

    name = "lightning"
    folder_pattern, name_pattern = ANY_PLACE, r"[^/]*\.ckpt"
    checkpoint_files = model_files = (folder_pattern + name_pattern,)

    def position_of(self, name: str) -> UnitAndPosition:
        unit, position = position_in(name)
        return unit, position + 1 if unit == "epoch" and position is not None else position
