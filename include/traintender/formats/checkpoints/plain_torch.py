"""Any other file of `torch.save` in a usual place, such as those of timm, Detectron2 and DeiT."""

import re

from traintender.domain.checkpoints import Checkpoint
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints.naming import NUMBER, UnitAndPosition, position_in
from traintender.formats.checkpoints.openmmlab import OpenMMLabCheckpoints
from traintender.formats.checkpoints.single_files import TorchDictionaryCheckpoints


class PlainTorchCheckpoints(TorchDictionaryCheckpoints):
    """Files at the top of a work directory or in a folder that is named for them. Elsewhere they may be data."""

    name = "torch"
    folder_pattern = r"(?:(?:checkpoints?|ckpts?|weights|(?:saved_)?models?|snapshots?|saves?)/)?"
    name_pattern = r"[^/]*\.(?:pt|pth|pth\.tar)"
    checkpoint_files = model_files = (folder_pattern + name_pattern,)
    may_be_a_part = True

    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        """mmcv's `latest.pth` is a link to one of its other files."""
        link = "latest.pth" if OpenMMLabCheckpoints().find(work_dir) else None
        return [one for one in super().find(work_dir) if one.name != link]

    def position_of(self, name: str) -> UnitAndPosition:
        if found := re.fullmatch(r"model_(\d{7})\.pth", name):  # Detectron2 counts from 0
            return "iter", int(found[1]) + 1
        if found := re.fullmatch(rf"checkpoint-{NUMBER}\.pth\.tar", name):  # and so does timm
            return "epoch", int(found[1]) + 1
        return position_in(name)
