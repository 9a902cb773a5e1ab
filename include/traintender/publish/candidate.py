"""Picks the model to publish from a work directory, by what the run's report says of its launches and its best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from traintender.core.errors import BadInputError, suggest
from traintender.domain.checkpoint_scores import scores_by_step
from traintender.domain.checkpoints import SavedModel
from traintender.domain.reports.publish import ChosenBy
from traintender.domain.reports.trainings import BestCheckpoint, FinishedTraining, LaunchReport, TrainingReport
from traintender.domain.runs import Unit, WorkDir
from traintender.domain.training_settings import Ranking, TrainingSettings
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.checkpoints.base import CheckpointFormat, NoModelError
from traintender.formats.logs import log_format_named
from traintender.publish.final_checkpoint import final_model_among
from traintender.publish.siblings import model_among_siblings

_UNKNOWN_STEP = "the model that the training left; no file says of which step it is"


@dataclass(frozen=True)
class Candidate:
    """A finished training's model, which has yet to pass the gate."""

    launch: LaunchReport
    training: FinishedTraining
    format: CheckpointFormat
    model: SavedModel
    chosen_by: ChosenBy
    reason: str

    @property
    def step(self) -> int | None:
        """Where its weights were saved, in the training's unit, if that is known."""
        return self.model.position if self.model.unit == self.training.unit else None


@dataclass(frozen=True)
class CandidateSearch:
    """What a work directory has to offer."""

    candidate: Candidate | None  # it may be of an earlier training in that folder
    # Given only where the latest training has finished: its model is missing, or there is none that can be published.
    why_latest_has_none: NoModelError | BadInputError | None


def wants_best(report: TrainingReport, settings: TrainingSettings) -> bool:
    """Whether the best checkpoint is to be published, and not the final one."""
    if settings.publish_checkpoint:
        return settings.publish_checkpoint == "best"
    return settings.ranking is not None or report.best is not None


def find_candidate(work_dir: WorkDir, report: TrainingReport, settings: TrainingSettings) -> CandidateSearch:
    """Find the model of the latest finished training that has one."""
    launches = [launch for launch in report.launches if launch.last is not None]
    why_latest_has_none: NoModelError | BadInputError | None = None
    for count, launch in reversed(list(enumerate(launches, 1))):
        if launch.finished is None:
            continue
        later = launches[count:]
        if later and _may_have_a_best(work_dir, report, settings):
            break  # the report knows the best of the latest training only
        try:
            if wants_best(report, settings):
                candidate = _best(work_dir, report, launch, launch.finished, settings)
            else:
                candidate = _final(work_dir, report, launch, launch.finished, later)
        except (NoModelError, BadInputError) as error:
            why_latest_has_none = why_latest_has_none if later else error
        else:
            return CandidateSearch(candidate, why_latest_has_none)
    return CandidateSearch(None, why_latest_has_none)


def _may_have_a_best(work_dir: WorkDir, report: TrainingReport, settings: TrainingSettings) -> bool:
    if settings.publish_checkpoint or wants_best(report, settings):
        return wants_best(report, settings)
    return any(its_format.chosen_by_trainer([one], {}, None) for its_format, one in find_checkpoints(work_dir))


def _best(
    work_dir: WorkDir,
    report: TrainingReport,
    launch: LaunchReport,
    training: FinishedTraining,
    settings: TrainingSettings,
) -> Candidate:
    if (best := report.best) is None:
        raise _without_a_best(work_dir, report, settings)
    reason = _why_best(best, report, settings)
    for checkpoint_format, checkpoint in find_checkpoints(work_dir):
        if checkpoint.name == best.name:
            _require_publishable(checkpoint_format, work_dir)
            model = model_among_siblings(checkpoint_format, work_dir, checkpoint)
            break
    else:
        checkpoint_format = _format_of(work_dir, launch)
        if (copy := checkpoint_format.copy_of_best(work_dir, launch, training)) is None:
            at = f" (of {_at(best.unit, best.position)})" if best.position else ""
            raise NoModelError(
                f"the best checkpoint{at} is not in {work_dir.address}; "
                "to publish the last one instead, set `publish_checkpoint: final`"
            )
        model = copy
        if model.position is None:
            return Candidate(launch, training, checkpoint_format, model, "final", _UNKNOWN_STEP)
    memory = {name: value for name, value in training.results.items() if name == "memory"}
    model = replace(model, results=memory | best.metrics)
    if best.position is not None:
        model = replace(model, unit=best.unit, position=best.position)
    return Candidate(launch, training, checkpoint_format, _with_scores(model, work_dir), best.chosen_by, reason)


def _final(
    work_dir: WorkDir,
    report: TrainingReport,
    launch: LaunchReport,
    training: FinishedTraining,
    later: Sequence[LaunchReport],
) -> Candidate:
    checkpoint_format = _format_of(work_dir, launch)
    _require_publishable(checkpoint_format, work_dir)
    model = checkpoint_format.final_model(work_dir, launch, training, later)
    if model is None:
        if later:
            raise NoModelError(f"a later launch may have written the checkpoints in {work_dir.address}")
        model = final_model_among(checkpoint_format, work_dir, report, launch, training)
    reason = f"the final checkpoint, of {_at(training.unit, model.position)}" if model.position else _UNKNOWN_STEP
    if model.position and training.planned and training.reached < training.planned:
        reason += ", where the run stopped early"
    return Candidate(launch, training, checkpoint_format, _with_scores(model, work_dir), "final", reason)


def _format_of(work_dir: WorkDir, launch: LaunchReport) -> CheckpointFormat:
    if checkpoint_format := log_format_named(launch.format).checkpoints_in(work_dir):
        return checkpoint_format
    raise NoModelError(f"{work_dir.address} holds no checkpoint of a known format")


def _require_publishable(checkpoint_format: CheckpointFormat, work_dir: WorkDir) -> None:
    if checkpoint_format.how_to_export:
        raise BadInputError(str(checkpoint_format.unpublishable(work_dir.address)))


def _with_scores(model: SavedModel, work_dir: WorkDir) -> SavedModel:
    scores = scores_by_step(work_dir.evals).get(model.position, {}) if model.position else {}
    return replace(model, results=model.results | {name: scores[name] for name in scores if name not in model.results})


def _without_a_best(work_dir: WorkDir, report: TrainingReport, settings: TrainingSettings) -> Exception:
    if not report.checkpoints:
        return NoModelError(f"{work_dir.address} holds no checkpoint to choose the best from")
    if settings.ranking is None:
        return BadInputError(
            f"{work_dir.address}: its trainer chose no best checkpoint; "
            "name a metric in `best_by`, or take out `publish_checkpoint: best`"
        )
    metric = settings.ranking.metric
    known = {name for checkpoint in report.checkpoints for name in checkpoint.metrics}
    if metric in known:
        advice = "it is not finite there, or two evals give different scores under that name"
    elif metric in report.curves.metrics:
        advice = "no checkpoint is known to be of a step that was validated"
    else:
        advice = suggest(metric, known | report.curves.metrics.keys())
    return BadInputError(f"{work_dir.address}: no checkpoint of this training has `{metric}` for `best_by`; {advice}")


def _why_best(best: BestCheckpoint, report: TrainingReport, settings: TrainingSettings) -> str:
    at = f", at {_at(best.unit, best.position)}" if best.position else ""
    if settings.ranking:
        end = "lowest" if settings.ranking.best == "min" else "highest"
        lost = _better_but_lost(best, report, settings.ranking)
        remark = "" if lost is None else f"; the run reached {lost:g}, but no checkpoint of that is left"
        return f"the checkpoint with the {end} {best.metric} ({best.value:g}){at}{remark}"
    value = "" if best.value is None else f" ({best.value:g})"
    return f"the trainer's own best{f' by {best.metric}{value}' if best.metric else ''}{at}"


def _better_but_lost(best: BestCheckpoint, report: TrainingReport, ranking: Ranking) -> float | None:
    """The run's best validation, if it beats that of every checkpoint."""
    curve = report.curves.metrics.get(ranking.metric)
    values = [value for value in (curve.y if curve else ()) if value is not None]
    top = (min if ranking.best == "min" else max)(values, default=None)
    return top if top is not None and best.value is not None and ranking.beats(top, best.value) else None


def _at(unit: Unit, position: int) -> str:
    return f"{'step' if unit == 'iter' else 'epoch'} {position:,}"
