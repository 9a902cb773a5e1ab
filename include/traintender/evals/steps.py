"""Reads a run's files, and places each result at its step."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from traintender.core.errors import BadInputError
from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile
from traintender.evals import naming
from traintender.evals.readers.formats import read_result_file
from traintender.evals.results import CheckpointResults


@dataclass(frozen=True)
class ResultsAtStep:
    """One file's results for one checkpoint, with the step and the run that they were found to belong to."""

    file: InputFile
    checkpoint: CheckpointResults
    step: int
    model: str | None  # the same for all of a run's checkpoints
    prefix: str  # what the path says of the run, where the content cannot tell runs apart
    path_pattern: str  # the path without its step and time
    written: float


def read_at_steps(files: Iterable[InputFile], default_step: int | None, tracker: InputTracker) -> list[ResultsAtStep]:
    """Read each file and find the steps of its results. A file that cannot be read or placed is left out."""
    measured = []
    for file in files:
        with tracker.reading(file):
            checkpoints = read_result_file(file)
            measured += [_at_step(file, one, default_step) for one in checkpoints]
            for remark in checkpoints[0].passed_over:
                tracker.note(f"{file.path}: passed over {remark}")
    return measured


def _at_step(file: InputFile, checkpoint: CheckpointResults, default_step: int | None) -> ResultsAtStep:
    path = posixpath.splitext(file.path)[0]
    if checkpoint.model and checkpoint.written and naming.is_inspect_name(file.name):
        path = posixpath.join(posixpath.dirname(path), "log")  # or its random id would pass for another run's name
    stem = posixpath.basename(path)
    written = checkpoint.written or naming.time_in(stem) or 0.0
    if checkpoint.kind != "raw":
        assert checkpoint.step is not None
        prefix = naming.without_time(stem).removesuffix("_agg").strip("-_")
        return ResultsAtStep(file, checkpoint, checkpoint.step, checkpoint.model, prefix, prefix, written)
    folders = path.split("/")[-2::-1] if "/" in path else []
    step = file.match.step if file.match.step is not None else _step(file, stem, folders, checkpoint.step, default_step)
    model = naming.without_step(checkpoint.model, step) if checkpoint.model else None
    # A file that records its model may be named freely. A folder's name counts always, since fine-tunes that are
    # told apart by it often record one model name.
    names = folders if model else [stem, *folders]
    prefix = next((found for name in names if (found := naming.prefix_before(name, step)) is not None), "")
    return ResultsAtStep(
        file, checkpoint, step, model, naming.without_step(prefix, step), naming.without_step(path, step), written
    )


def _step(file: InputFile, stem: str, folders: list[str], recorded: int | None, default_step: int | None) -> int:
    """The step of a raw result whose path has no `{step}`. Raises BadInputError if there is none, or several."""
    own = [folder for folder in folders if folder != file.match.run]  # a run may be called `exp_2`
    named = {mark.step for name in (stem, *own) for mark in naming.named_steps(name)}
    in_name = {mark.step for mark in [naming.trailing_step(stem)] if mark}
    in_folder = {mark.step for mark in map(naming.trailing_step, own) if mark}
    if recorded is not None and (recorded in named | in_name | in_folder or not named | in_name):
        return recorded
    # A number that is called a step outweighs what the file records, which may be its base model's step.
    options = named | in_name if named else in_name | in_folder | ({recorded} if recorded is not None else set())
    if len(options) > 1:
        listed = " or ".join(map(str, sorted(options)))
        raise BadInputError(f"its step may be {listed}; mark it with {{step}} in `path`")
    around = (
        mark
        for name in _enclosing_folders(file)
        for mark in (*naming.named_steps(name)[::-1], naming.trailing_step(name))
    )
    step = options.pop() if options else next((mark.step for mark in around if mark), default_step)
    if step is None:
        raise BadInputError(
            "its step is in neither its path nor its content; mark the step with {step} in `path`, "
            "as in evals/*-{step}.json, or give such files one with the setting `step`"
        )
    return step


def _enclosing_folders(file: InputFile) -> list[str]:
    """The folders around a file that may name its step, nearest first.

    They are those from the source's own on down, and lighteval's output folder above `results/`.
    """
    above = file.address.split("/")[-2::-1]
    reach = file.path.count("/") + 1
    if "results" in above[:3]:
        reach = max(reach, above.index("results") + 2)
    return above[:reach]
