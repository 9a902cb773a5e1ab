"""Tells from a Lightning checkpoint whether `EarlyStopping` ended the training, which Lightning logs nowhere."""

import re
from collections.abc import Sequence
from itertools import pairwise

from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints.pickle_peek import values_in

_EARLY_STOPPING = re.compile(r"EarlyStopping\w*\{('monitor': '[^']+', 'mode': '\w{3}')")


def has_stopped_early(work_dir: WorkDir, validated_at: Sequence[int]) -> bool:
    """Whether the patience ran out, by the newest checkpoint and the logged steps of the latest validations."""
    saved = [file for path, file in work_dir.files.items() if path.endswith(".ckpt")]
    if not saved or not validated_at:
        return False
    try:
        values = list(values_in(max(saved, key=lambda one: one.entry.modified)))
    except (FileNotFoundError, PermissionError):  # Lightning deletes a checkpoint once it has saved the next
        return False
    texts = [value for value in values if isinstance(value, str)]
    if (callback := next(filter(None, map(_EARLY_STOPPING.search, texts)), None)) is None:
        return False
    step, state = _number_after("global_step", values), values[values.index(callback.string) :]
    waited, patience, stopped_epoch = (_number_after(key, state) for key in ("wait_count", "patience", "stopped_epoch"))
    if step is None or waited is None or patience is None:
        return False
    since = sum(one >= step for one in validated_at)  # Lightning logs its first step as 0
    if not since:
        return bool(stopped_epoch) or 0 < patience <= waited
    # Where the same metric decides what is saved, none of the later validations can have been an improvement.
    saves_by_it = any("ModelCheckpoint{" + callback[1] in text for text in texts)
    return saves_by_it and waited + since == max(patience, 1)


def _number_after(key: str, values: Sequence[object]) -> int | None:
    """The whole number under the first such key."""
    found = next((value for name, value in pairwise(values) if name == key), None)
    return found if isinstance(found, int) else None
