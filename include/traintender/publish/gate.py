"""What a checkpoint must pass before it is published."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack

from traintender.core.errors import BadInputError, missing_extra, suggest
from traintender.core.locations import InputFile
from traintender.domain.checkpoints import SavedModel
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import Weights
from traintender.publish.candidate import Candidate


def admit(candidate: Candidate, settings: TrainingSettings, scratch: ExitStack) -> Weights:
    """The candidate's weights. Raises BadInputError if its metrics or its files are not good enough."""
    _require_metrics(candidate.model, settings.publish_minimum)
    try:
        return candidate.format.load(candidate.model, settings, scratch)
    except ModuleNotFoundError as error:
        raise missing_extra("torch", "publishing") from error


def first_changed(files: Iterable[InputFile]) -> InputFile | None:
    """The first of these files that was changed or deleted since it was listed."""
    for file in files:
        now = file.store.stat(file.path)
        if now is None or now.version != file.entry.version:
            return file
    return None


def require_unchanged(files: Iterable[InputFile]) -> None:
    """Raise if a file has changed. Mapped memory follows its file, so the checked weights may have changed with it."""
    if file := first_changed(files):
        raise InterruptedError(f"{file.address} changed while it was being read")


def _require_metrics(model: SavedModel, minimum: Mapping[str, float]) -> None:
    for metric, least in minimum.items():
        if metric not in model.results:
            others = suggest(metric, model.results.keys() - {"memory"})
            raise BadInputError(f"{model.address}: its final validation has no `{metric}`; {others}")
        if (value := model.results[metric]) is None or value < least:
            shown = "not a number" if value is None else f"{value:g}"
            raise BadInputError(f"{model.address}: its {metric} is {shown}, under the minimum of {least:g}")
