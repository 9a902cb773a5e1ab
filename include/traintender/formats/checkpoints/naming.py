"""Where checkpoints lie, and what their names and times say."""

import re
from collections.abc import Iterable, Sequence

from traintender.core.locations import InputFile
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.runs import Unit

ANY_PLACE = r"(?:[^/]+/){0,3}"  # the top of a work directory, or up to three folders below it
NUMBER = r"(\d{1,15})(?!\d)"
COPY_SECONDS = 60  # the times of a copied folder's files lie so close together, in any order

UnitAndPosition = tuple[Unit | None, int | None]


def position_in(name: str) -> UnitAndPosition:
    """The step or else the epoch in a path such as `global_step200` or `ckpt/epoch_3`."""
    if steps := re.findall(rf"(?<![a-z])(?:step|iter|iteration)[-_=]?{NUMBER}", name):
        return "iter", int(steps[-1])
    if epochs := re.findall(rf"(?<![a-z])epoch[-_=]?{NUMBER}", name):
        return "epoch", int(epochs[-1])
    return None, None


def checkpoint_of(
    name: str, at: UnitAndPosition, files: Sequence[InputFile], marker: InputFile | None = None
) -> Checkpoint:
    saved_at = max(file.entry.modified for file in files)
    return Checkpoint(name or ".", *at, files, saved_at, [marker] if marker else [])


def in_order(checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
    return sorted(checkpoints, key=lambda one: (one.position or 0, one.name))


def saved_last(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """The newest checkpoint, with those that are too close in time to be told from it, in their given order."""
    latest = max((one.saved_at or 0 for one in checkpoints), default=0)
    return [one for one in checkpoints if (one.saved_at or 0) > latest - COPY_SECONDS]
