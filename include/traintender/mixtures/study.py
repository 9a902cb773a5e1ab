"""One turn of a study's loop: read the results, learn from them, and draw a round if one is due."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from traintender.core.errors import BadInputError
from traintender.core.findings import EngineFinding, FindingDraft
from traintender.core.input_tracker import blaming
from traintender.core.jobs import Result, Work
from traintender.domain.reports.base import read_report
from traintender.domain.reports.mixtures import MixtureReport, RoundCause, RoundOverview
from traintender.mixtures.bounds import bounds_of
from traintender.mixtures.config_files import write_configs
from traintender.mixtures.inputs import failed_launches, study_file
from traintender.mixtures.prior import load_prior
from traintender.mixtures.progress import RoundProgress, cause_for_another, due_at, progress_of, runs_that_never_began
from traintender.mixtures.proxy_runs import config_number
from traintender.mixtures.readers.tables import read_mixtures
from traintender.mixtures.recommendation import fit_and_recommend, fit_findings
from traintender.mixtures.report import StudyAnalysis, compile_report, headline
from traintender.mixtures.results import StudyResults, read_study_results
from traintender.mixtures.rounds import Round, all_weights, load_rounds, round_file
from traintender.mixtures.sampling import ChosenMixtures, MixtureSampler
from traintender.mixtures.search import choose_guided
from traintender.mixtures.settings import MixtureSettings
from traintender.mixtures.user_template import load_template

_PREDICTIONS = "predictions.csv"


def advance_study(work: Work[MixtureSettings]) -> Result:
    """Learn from a study's results, draw a round if one is due, and write the report."""
    rounds = load_rounds(work)
    write_configs(work, rounds)  # first, so that they are restored even if the results cannot be read
    work.keep(MixtureReport.file_name(work.job.title))  # so that deleting it wakes a job that has failed
    last_report = read_report(MixtureReport, work.job.folder, work.job.title)
    study = _analyse(work, rounds, last_report)
    findings = study.results.findings + (
        fit_findings(study.fit, study.results.having("unfinished")) if study.fit else []
    )
    findings += _recommend(work, study, last_report)
    progress = progress_of(rounds, study.results.runs, study.prior.domains)
    judged = _rounds_already_judged(work, last_report)
    while cause := cause_for_another(progress, judged, work.settings, work.request, work.now):
        try:
            drawn = _draw(work, study, rounds, cause)
        except BadInputError:
            _write_configs_and_report(work, study, progress)
            raise
        with suppress(FileExistsError):  # a concurrent pass drew this round first; decide again
            work.job.folder.write(round_file(drawn.number), drawn.encode(), if_absent=True)
        rounds = load_rounds(work)
        progress = progress_of(rounds, study.results.runs, study.prior.domains)
    _write_configs_and_report(work, study, progress)
    return Result(headline(study, progress), findings, due_at=due_at(progress, work.settings))


def _rounds_already_judged(work: Work[MixtureSettings], last_report: MixtureReport | None) -> list[RoundOverview]:
    """The rounds as the last report has them, if they called for no further one under today's settings."""
    receipt = work.earlier
    stands = receipt and receipt.outcome == "done" and receipt.fingerprint.settings == work.job.fingerprint.settings
    return last_report.rounds if last_report and stands else []


def _analyse(work: Work[MixtureSettings], rounds: Sequence[Round], last_report: MixtureReport | None) -> StudyAnalysis:
    settings, prior = work.settings, load_prior(study_file(work, "prior"))
    bounds = bounds_of(prior, settings)
    file = study_file(work, "template")
    template = load_template(file, prior.domains, settings.grid) if file else None
    results = read_study_results(work, prior.domains, all_weights(rounds, prior.domains))
    results.runs += runs_that_never_began(failed_launches(work), rounds, results.runs, prior.domains)
    if last_report:
        _require_earlier_results(work, results, last_report)
    fit, best = fit_and_recommend(results.having("used"), prior, bounds, settings) if settings.learns else (None, None)
    return StudyAnalysis(settings, prior, bounds, results, fit, best, template)


def _require_earlier_results(work: Work[MixtureSettings], results: StudyResults, last_report: MixtureReport) -> None:
    """Refuse to go on where a source of results had runs and now has none.

    A table on a mount that has gone must not wipe out the recommendation, or let a round go unguided.
    """
    for address, count in results.sources.items():
        if last_report.runs.sources.get(address) and not count:
            raise BadInputError(
                f"{address} had proxy runs, and is now missing or empty: restore it, "
                f"or delete {work.job.folder.address_of(MixtureReport.file_name(work.job.title))} to go on without them"
            )


def _recommend(
    work: Work[MixtureSettings], study: StudyAnalysis, last_report: MixtureReport | None
) -> list[FindingDraft]:
    """Write what the fit supports, and take back what it no longer does."""
    findings, path, best = [], work.settings.candidates, study.best
    if study.fit and best:
        config = study.template.render(best.steps.tolist(), "best") if study.template else best.config(study.fit)
        work.write(study.best_file, config)
    if file := study_file(work, "candidates"):
        try:
            with blaming(file):
                candidates = read_mixtures(file.read(), study.prior.domains)
            if best:
                work.write(_PREDICTIONS, best.table(candidates))
        except BadInputError as error:
            findings.append(FindingDraft(EngineFinding.UNREADABLE_FILE, str(error), "candidates"))
    elif path:
        address = work.job.section.locations.store(path).address
        findings.append(FindingDraft(EngineFinding.UNREADABLE_FILE, f"{address} does not exist", "candidates"))
    for name in {"best.yaml", study.best_file, last_report and last_report.best_file}:
        if name and name not in work.outputs:
            work.job.folder.delete(name)
    if not best or not path:
        work.job.folder.delete(_PREDICTIONS)
    return findings


def _draw(work: Work[MixtureSettings], study: StudyAnalysis, earlier: Sequence[Round], cause: RoundCause) -> Round:
    settings, prior = study.settings, study.prior
    configs = all_weights(earlier, prior.domains)
    _require_unused_names(study.results, range(len(configs) + 1, len(configs) + settings.count + 1))
    taken = np.vstack([configs, *(run.weights for run in study.results.runs if run.weights is not None)])
    sampler, selection = (
        MixtureSampler(prior, settings, len(earlier) + 1),
        ChosenMixtures(study.bounds, settings, taken),
    )
    if study.best:
        choose_guided(study.best.model, sampler, selection, study.best.steps, settings.guided)
    guided = len(selection.chosen)
    sampler.fill(selection)
    return Round(
        number=len(earlier) + 1,
        first=len(configs) + 1,
        created_at=work.now,
        pass_id=work.request.id,
        cause=cause,
        guided=guided,
        domains=prior.domains,
        valid=prior.valid,
        keys=settings.config_keys,
        grid=settings.grid,
        mixtures=selection.chosen,
    )


def _require_unused_names(results: StudyResults, numbers: range) -> None:
    """Refuse to give a new config the name of a run that exists.

    A run that is older than its config trained on another mixture, and would be learnt from as this one.
    """
    for run in results.runs:
        if run.lacks_config and config_number(run.name) in numbers:
            raise BadInputError(
                f"the results already hold a run `{run.name}`, a name that this study is about to give to a new "
                "mixture: rename or remove runs from elsewhere, or list their mixtures in a `weights` table"
            )


def _write_configs_and_report(
    work: Work[MixtureSettings], study: StudyAnalysis, progress: Sequence[RoundProgress]
) -> None:
    """A round follows the user's template until it has a result. From then on, its configs say what was trained."""
    domains, template = set(study.prior.domains), study.template.source if study.template else None
    following = {one.round.number for one in progress if not one.results_in and set(one.round.domains) == domains}
    suffixes = write_configs(work, [one.round for one in progress], template, following)
    work.write(MixtureReport.file_name(work.job.title), compile_report(study, progress, suffixes).encode())
