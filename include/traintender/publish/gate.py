"""What a checkpoint must pass before it is published."""

from collections.abc import Iterable
from contextlib import ExitStack

from traintender.core.errors import BadInputError, missing_extra, suggest
from traintender.core.findings import FindingDraft
from traintender.core.locations import InputFile
from traintender.domain.checkpoints import SavedModel
from traintender.domain.finding_kinds import PublishFinding
from traintender.domain.metrics import direction_by_name
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import Weights
from traintender.publish.candidate import Candidate


def admit(candidate: Candidate, settings: TrainingSettings, scratch: ExitStack) -> Weights:
    """The candidate's weights. Raises BadInputError if its metrics or its files are not good enough."""
    _require_metrics(candidate.model, settings)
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
    """Raise if a file has changed, since what is uploaded of it may then differ from what was checked."""
    if file := first_changed(files):
        raise InterruptedError(f"{file.address} changed while it was being read")


def doubts_about_gates(settings: TrainingSettings) -> list[FindingDraft]:
    """Warn of each minimum on a metric that is better when lower. With a maximum too, it is a range on purpose."""
    return [
        FindingDraft(
            PublishFinding.GATE_REVERSED,
            f"`publish_minimum` has `{metric}`, where lower is better, so it refuses the good models and passes the "
            "bad ones; use `publish_maximum`",
            subject=metric,
        )
        for metric in settings.publish_minimum
        if _is_lower_better(metric, settings) and metric not in settings.publish_maximum
    ]


def _is_lower_better(metric: str, settings: TrainingSettings) -> bool:
    if metric in settings.best_by:
        return settings.best_by[metric] == "min"
    directions = (direction_by_name(name) for name in (metric.rpartition("/")[2], metric))
    return next((one for one in directions if one is not None), None) is False


def _require_metrics(model: SavedModel, settings: TrainingSettings) -> None:
    for metric in (*settings.publish_minimum, *settings.publish_maximum):
        if metric not in model.results:
            others = suggest(metric, model.results.keys() - {"memory"})
            raise BadInputError(f"{model.address}: it has no `{metric}`; {others}")
        value = model.results[metric]
        least, most = settings.publish_minimum.get(metric), settings.publish_maximum.get(metric)
        said = f"{model.address}: its {metric} is {'not a number' if value is None else f'{value:g}'}"
        if least is not None and (value is None or value < least):
            raise BadInputError(f"{said}, under the minimum of {least:g}")
        if most is not None and (value is None or value > most):
            raise BadInputError(f"{said}, over the maximum of {most:g}")
