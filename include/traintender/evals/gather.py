"""Reads a run's files, and places each result at its step."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from traintender.core.errors import BadInputError
from traintender.core.ledger import Ledger
from traintender.core.places import Input
from traintender.evals import naming
from traintender.evals.naming import Marked
from traintender.evals.readers.formats import read_checkpoints
from traintender.evals.records import Checkpoint, NotResultsError


@dataclass(frozen=True)
class Placed:
    file: Input
    checkpoint: Checkpoint
    step: int
    model: str | None  # the same for all of a run's checkpoints
    series: str  # what the path says of the run, where the content cannot tell runs apart
    written: float


def gather(files: Iterable[Input], default_step: int | None, ledger: Ledger) -> list[Placed]:
    placed = []
    for file in files:
        with ledger.reading(file):
            try:
                placed += [_place(file, one, default_step) for one in read_checkpoints(file.name, file.read())]
            except NotResultsError as error:
                ledger.leave_out(file, str(error))
    return placed


def _place(file: Input, checkpoint: Checkpoint, default_step: int | None) -> Placed:
    stem = posixpath.splitext(file.name)[0]
    written = checkpoint.written or naming.time_in(stem) or 0.0
    if checkpoint.kind != "raw":
        assert checkpoint.step is not None
        return Placed(file, checkpoint, checkpoint.step, checkpoint.model, stem.removesuffix("_agg"), written)
    step, series = _step(file, stem, checkpoint, default_step)
    model = naming.model_of_run(checkpoint.model, step) if checkpoint.model else None
    return Placed(file, checkpoint, step, model, series, written)


def _step(file: Input, stem: str, checkpoint: Checkpoint, default_step: int | None) -> Marked:
    # A file that records its model may be named freely. A folder's name counts always, since fine-tunes that are
    # told apart by it often record one model name.
    if file.match.step is not None:
        return Marked(file.match.step, "" if checkpoint.model else naming.series_before(stem, file.match.step))
    folders = _folders(file)
    in_folder = next(filter(None, map(naming.named_step, folders)), None)
    named, trailing = naming.named_step(stem), naming.trailing_step(stem)
    if trailing and (rival := named or in_folder) and rival.step != trailing.step:
        if checkpoint.step not in (rival.step, trailing.step):
            raise BadInputError(f"its step may be {rival.step} or {trailing.step}; mark it with {{step}} in `path`")
        named, trailing = (None, trailing) if checkpoint.step == trailing.step else (named, None)
    if marked := named or trailing:
        return Marked(marked.step, "" if checkpoint.model else marked.series)
    if in_folder:
        return in_folder
    if checkpoint.step is not None:
        return Marked(checkpoint.step, "")
    for folder in folders:
        if marked := naming.trailing_step(folder):
            return marked
    if default_step is None:
        raise BadInputError(
            "its step is in neither its path nor its content; mark the step with {step} in `path`, "
            "as in evals/*-{step}.json, or give such files one with the setting `step`"
        )
    return Marked(default_step, "")


def _folders(file: Input) -> list[str]:
    """Nearest first: the folders from the source's own on down, and lighteval's output folder above `results/`."""
    above = file.address.split("/")[-2::-1]
    reach = file.path.count("/") + 1
    if "results" in above[:3]:
        reach = max(reach, above.index("results") + 2)
    return above[:reach]
