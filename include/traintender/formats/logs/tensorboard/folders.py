"""Finds the work directory of an event file among the folders that trainers put theirs in."""

import posixpath
import re

from traintender.formats.logs.tensorboard.tags import Origin

LIGHTNING_VERSION = re.compile(r"version_\d+")
HPARAMS_FOLDER = re.compile(r"\d{10}\.\d+")  # `add_hparams` names it after the time

_DEFAULT_FOLDER = re.compile(r"(^|/)runs/[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_[^/]*\Z")  # a SummaryWriter's and a Trainer's
# Ultralytics calls a whole run `train`, and so may whoever keeps runs in `runs/`.
_RUN_CALLED_TRAIN = re.compile(r"(^|/)(runs|detect|segment|classify|pose|obb)/[^/]*\Z")
_SPLIT = re.compile(r"train(ing)?|val(id(ation)?)?|eval|test")
_FOLDER_OF_EVENTS = re.compile(
    r"((^|/)(logs?|tb|tensorboard|(tb|tf|tensorboard)[-_]?(logs?|dir)|summaries)(/\d{8}-\d{4})?(/rank_?\d+)?)+\Z"
)


def origin_of(path: str, loss: str | None = None) -> Origin:
    """What an event file's path says of its tags. `loss` is the tag that the user chose."""
    parent, folder = posixpath.split(posixpath.dirname(path))
    return Origin(folder, posixpath.basename(parent), _is_split(posixpath.dirname(path)), path.endswith(".v2"), loss)


def work_dir_of(path: str, head: bytes, tags: set[str], *, is_blank: bool) -> str | None:
    """The work directory, given the first bytes and their scalars' tags. None while they cannot tell it yet.

    A file is blank until it has more than its opening record.
    """
    folder, origin = posixpath.dirname(path), origin_of(path)
    if LIGHTNING_VERSION.fullmatch(origin.folder):
        return folder
    may_be_a_key = "_" in origin.folder and not _FOLDER_OF_EVENTS.search(folder)
    if is_blank and (may_be_a_key or origin.is_split or HPARAMS_FOLDER.fullmatch(origin.folder)):
        return None
    if len(tags) == 1 and origin.key_of(tag := min(tags)):
        folder = posixpath.dirname(posixpath.dirname(folder) if origin.parent == tag else folder)
    elif origin.is_split or HPARAMS_FOLDER.fullmatch(origin.folder):
        folder = posixpath.dirname(folder)
    elif _DEFAULT_FOLDER.search(folder) and tags and all(tag.startswith(("eval/", "test/")) for tag in tags):
        return _DEFAULT_FOLDER.sub("", folder) if _is_a_trainers(head) else None
    if _DEFAULT_FOLDER.search(folder) and _is_a_trainers(head):
        return _DEFAULT_FOLDER.sub("", folder)
    return _FOLDER_OF_EVENTS.sub("", folder)


def _is_split(folder: str) -> bool:
    return bool(_SPLIT.fullmatch(posixpath.basename(folder))) and not _RUN_CALLED_TRAIN.search(folder)


def _is_a_trainers(head: bytes) -> bool:
    """Whether a file begins as a Trainer's does: with its arguments, or with the speed of a last evaluation."""
    return bool(b"per_device_train_batch_size" in head or re.search(rb"(eval|test)/\w{0,99}steps_per_second", head))
