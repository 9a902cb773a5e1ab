"""Where checkpoints lie, and what their names and times say."""

import re
from collections.abc import Iterable, Sequence

from traintender.core.locations import InputFile
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.runs import Unit

ANY_PLACE = r"(?:[^/]+/){0,3}"  # the top of a work directory, or up to three folders below it
NUMBER = r"(\d{1,15})(?!\d)"
COPY_SECONDS = 60  # the times of a copied folder's files lie so close together, in any order

_STEP, _EPOCH = rf"(?<![a-z])(?:step|iter|iteration)[-_=]?{NUMBER}", rf"(?<![a-z])epoch[-_=]?{NUMBER}"
# A number after these words counts models or their parts, and not saves.
_NO_PART = "".join(f"(?<!{word}[-_])" for word in ("rank", "shard", "part", "fold", "seed"))
_LAST_NUMBER = re.compile(rf"(?:^|(?<=[-_/])|(?<=checkpoint)|(?<=ckpt)|(?<=model)){_NO_PART}{NUMBER}\Z")
_ORDINARY_WORD = re.compile(
    r"best|last|latest|final|models?|checkpoints?|ckpts?|weights|saved|saves?|snapshots?|global|step|iter|epoch"
)

UnitAndPosition = tuple[Unit | None, int | None]


def position_in(name: str) -> UnitAndPosition:
    """The step or else the epoch in a path such as `global_step200` or `ckpt/epoch_3`."""
    if steps := re.findall(_STEP, name):
        return "iter", int(steps[-1])
    if epochs := re.findall(_EPOCH, name):
        return "epoch", int(epochs[-1])
    return None, None


def number_of(checkpoint: Checkpoint) -> int | None:
    """A checkpoint's position or else the number that ends its name, as in `ckpt_20.pt`, whatever that counts."""
    if checkpoint.position is not None:
        return checkpoint.position
    found = _LAST_NUMBER.search(_stem(checkpoint.name))
    return int(found[1]) if found else None


def is_named_best(name: str) -> bool:
    """Whether a name has the word `best`."""
    return bool(re.search(r"(?<![a-z])best(?![a-z])", name, re.IGNORECASE))


def telling_words(name: str) -> list[str]:
    """The words of a path that say which model it holds, such as `encoder` or `rank1`, and not which save it is."""
    stem = re.sub(rf"{_STEP}|{_EPOCH}|\d+\.\d+", " ", _LAST_NUMBER.sub(" ", _stem(name)))
    return [word for word in re.findall(r"[^\W_]+", stem) if not _ORDINARY_WORD.fullmatch(word)]


def _stem(name: str) -> str:
    return re.sub(r"\.(?:pt|pth|pth\.tar|ckpt)\Z", "", name.lower())


def checkpoint_of(
    name: str, at: UnitAndPosition, files: Sequence[InputFile], marker: InputFile | None = None
) -> Checkpoint:
    saved_at = max(file.entry.modified for file in files)
    return Checkpoint(name or ".", *at, files, saved_at, [marker] if marker else [])


def in_order(checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
    return sorted(checkpoints, key=lambda one: (one.position or 0, one.name))


def furthest_first(checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
    """Checkpoints by falling position and, where that is equal or unknown, the newest first."""
    return sorted(checkpoints, key=lambda one: (one.position or 0, one.saved_at or 0), reverse=True)


def saved_last(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """The newest checkpoint, with those that are too close in time to be told from it, in their given order."""
    latest = max((one.saved_at or 0 for one in checkpoints), default=0)
    return [one for one in checkpoints if (one.saved_at or 0) > latest - COPY_SECONDS]
