"""The `weights/` folder of Ultralytics."""

from traintender.formats.checkpoints.naming import UnitAndPosition, position_in
from traintender.formats.checkpoints.single_files import SingleFileCheckpoints


class UltralyticsCheckpoints(SingleFileCheckpoints):
    """`last.pt` and `best.pt`, which are overwritten in place, and `epoch<n>.pt`, which counts from 0."""

    name = "ultralytics"
    folder_pattern, name_pattern = "weights/", r"(?:last|best|epoch\d+)\.pt"
    checkpoint_files = (folder_pattern + name_pattern,)
    how_to_export = "they are pickled models, which only their code can load, so export one with `yolo export`"

    def position_of(self, name: str) -> UnitAndPosition:
        unit, position = position_in(name)
        return unit, None if position is None else position + 1
