"""Keeps a training's published model as its current one after the checkpoint that it was made from is deleted.

Without this, clearing a disk would publish the second best, or the last, as a newer version.
"""

from traintender.core.names import safe_path
from traintender.core.storage.store import Store
from traintender.domain.checkpoint_scores import scores_by_step
from traintender.domain.reports.trainings import LaunchReport, TrainingReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.publish.attachments import CONFIG_ENDING
from traintender.publish.candidate import Candidate, wants_best
from traintender.publish.catalogue import Manifest, versions_in


def standing_version(
    destination: Store,
    candidate: Candidate | None,
    launch: LaunchReport,
    work_dir: WorkDir,
    report: TrainingReport,
    settings: TrainingSettings,
) -> tuple[str, Manifest] | None:
    """The newest of a run's versions that what is left of this launch's checkpoints does not replace, with its path."""

    wanted = (report.best and report.best.position) if wants_best(report, settings) else report.reached

    def stands(version: Manifest) -> bool:
        is_of_launch = version.model_time == launch.name
        if version.config != work_dir.run or not (is_of_launch or _has_its_scores(version, work_dir, report)):
            return False
        is_gone = not any(
            f"{version.checkpoint}/".startswith(f"{work_dir.address}/{one.name}/") for one in report.checkpoints
        )
        if candidate is None:
            is_wanted = wanted is not None and version.step == wanted
            return is_wanted or (is_gone and (is_of_launch or version.chosen_by == "best_by"))
        if version.step == candidate.step or not is_gone:
            return False
        if candidate.chosen_by == "best_by" and (ranking := settings.ranking):
            own, rival = version.results.get(ranking.metric), candidate.model.results[ranking.metric]
            return own is not None and rival is not None and not ranking.beats(rival, own)
        return is_of_launch and version.chosen_by == "trainer" and settings.publish_checkpoint != "final"

    folders = [work_dir.run, *(config.path.removesuffix(CONFIG_ENDING) for config in work_dir.configs)]
    versions = [item for folder in folders for item in versions_in(destination, safe_path(folder)).items()]
    newest_first = sorted(versions, key=lambda item: item[1].published_at, reverse=True)
    return next(((path, version) for path, version in newest_first if stands(version)), None)


def _has_its_scores(version: Manifest, work_dir: WorkDir, report: TrainingReport) -> bool:
    """Whether the run's present history holds a version's scores, as it does after a resume and not a retraining."""
    curves = report.curves.metrics
    if validated := [name for name, value in version.results.items() if name in curves and value is not None]:
        return all(version.results[name] in curves[name].y for name in validated)
    scores = scores_by_step(work_dir.evals).get(version.step, {}) if version.step else {}
    evaluated = scores.keys() & version.results.keys()
    return bool(evaluated) and all(scores[name] == version.results[name] for name in evaluated)
