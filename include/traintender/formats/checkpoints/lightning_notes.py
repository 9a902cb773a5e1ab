"""What a Lightning checkpoint says of its step and of the best checkpoint so far, read without torch."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PureWindowsPath

from traintender.core.locations import InputFile
from traintender.domain.checkpoints import Checkpoint, CheckpointNotes, TrainersChoice
from traintender.formats.checkpoints.naming import saved_last
from traintender.formats.checkpoints.pickle_peek import values_in

_MONITORING = re.compile(r"\w*Checkpoint\w*\{'monitor': '([^']+)'")
_COUNTERS = {"step", "epoch", "global_step"}  # monitored to keep the latest few, and not to choose a best


def read_notes(file: InputFile) -> CheckpointNotes:
    """The notes in one file. Of several callbacks that monitor a metric the first counts, as it does for Lightning."""
    counts: dict[object, int] = {}
    monitored = metric = best = None
    for key, value in pairwise(values_in(file)):
        if key in ("global_step", "_batches_that_stepped") and isinstance(value, int):
            counts.setdefault(key, value)
        elif isinstance(key, str) and (callback := _MONITORING.match(key)):
            monitored = None if callback[1] in _COUNTERS else callback[1]
        elif key == "best_model_path":
            if monitored and best is None and isinstance(value, str) and value:
                metric, best = monitored, PureWindowsPath(value).name  # Windows's rules split on both kinds of slash
            monitored = None
    step = _step_as_logged(counts.get("global_step"), counts.get("_batches_that_stepped"))
    return CheckpointNotes(step=step, best=best, metric=metric)


def _step_as_logged(optimizer_steps: int | None, batches: int | None) -> int | None:
    """Logs count batches, each of which may step several optimizers. A save within an epoch lacks its own batch."""
    if not optimizer_steps or batches is None:
        return optimizer_steps
    return next((step for step in (batches + 1, batches) if step and optimizer_steps % step == 0), batches)


def chosen_among(checkpoints: Sequence[Checkpoint], notes: Mapping[str, CheckpointNotes]) -> list[TrainersChoice]:
    """The best by the word of the checkpoint that was saved last."""
    recent = saved_last([one for one in checkpoints if one.name in notes and notes[one.name].best])
    if not recent:
        return []
    # Another callback may save at the same step, before the best is noted.
    last = max(
        recent, key=lambda one: (notes[one.name].step or 0, posixpath.basename(one.name) == notes[one.name].best)
    )
    said = notes[last.name]
    beside = posixpath.join(posixpath.dirname(last.name), str(said.best))
    namesakes = [one.name for one in checkpoints if posixpath.basename(one.name) == said.best]
    return [TrainersChoice(namesakes[0] if len(namesakes) == 1 else beside, said.metric)]
