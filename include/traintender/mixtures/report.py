"""A study's `report.json`, and its headline."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from traintender.core.names import counted
from traintender.domain.reports.mixtures import (
    BestRun,
    ConfigOverview,
    FitOverview,
    HeldOutPredictions,
    LawFit,
    LeftOutRun,
    MetricLaw,
    MixturePrediction,
    MixtureReport,
    RoundOverview,
    RunsOverview,
)
from traintender.mixtures.bounds import Bounds
from traintender.mixtures.config_files import config_file, config_suffix
from traintender.mixtures.model import ModelFit
from traintender.mixtures.prior import Prior
from traintender.mixtures.progress import RoundProgress
from traintender.mixtures.proxy_runs import ProxyRun
from traintender.mixtures.recommendation import Prediction, Recommendation
from traintender.mixtures.results import StudyResults
from traintender.mixtures.rounds import round_folder
from traintender.mixtures.settings import MixtureSettings
from traintender.mixtures.user_template import UserTemplate


@dataclass(frozen=True)
class StudyAnalysis:
    """All that is known of a study before a round is drawn."""

    settings: MixtureSettings
    prior: Prior
    bounds: Bounds
    results: StudyResults
    fit: ModelFit | None  # None: the study names no results
    best: Recommendation | None
    template: UserTemplate | None  # None: configs are in RegMix's keys

    @property
    def best_file(self) -> str:
        """The name of the recommended mixture's config."""
        return f"best{config_suffix(self.template.source if self.template else None)}"


def headline(study: StudyAnalysis, rounds: Sequence[RoundProgress]) -> str:
    """One line on a study's rounds, results and fit."""
    text = f"{counted(sum(len(one.round.mixtures) for one in rounds), 'config')} in {counted(len(rounds), 'round')}"
    if study.fit:
        text += f"; {counted(len(study.results.having('used')), 'result')}"
    if study.fit and study.fit.quality and study.fit.quality.spearman is not None:
        text += f", rank correlation {study.fit.quality.spearman:.3f}"
    if study.best:
        text += (
            f"; best mixture predicted at {study.best.prediction.value:.4g} +/- {study.best.prediction.uncertainty:.2g}"
        )
    return text


def compile_report(study: StudyAnalysis, rounds: Sequence[RoundProgress], suffixes: Mapping[int, str]) -> MixtureReport:
    """Put all that is known of a study into its report. `suffixes` are those of each round's files, by its number."""
    settings, prior, bounds, best = study.settings, study.prior, study.bounds, study.best

    def by_domain(steps: Sequence[int]) -> dict[str, float]:
        return {domain: count / bounds.grid for domain, count in zip(prior.domains, steps, strict=True)}

    never_began = {run.name for run in study.results.having("failed") if run.launch_failed}
    for_prior = best.predict(np.array([prior.shares]))[0] if best else None
    return MixtureReport(
        target=settings.target or None,
        goal=settings.goal,
        rounds=[_round(one, settings) for one in rounds],
        configs=[
            ConfigOverview(
                name=f"n{number}",
                round=one.round.number,
                file=config_file(one.round, number, suffixes[one.round.number]),
                state=one.states.get(number, "waiting"),
                launch_failed=f"n{number}" in never_began,
            )
            for one in rounds
            for number in one.round.numbers
        ],
        runs=_runs(study.results, settings),
        fit=_fit(study.fit, prior.domains, settings) if study.fit else None,
        floors=by_domain(bounds.floors.tolist()),
        caps=by_domain(bounds.caps.tolist()),
        prior=_mixture(dict(zip(prior.domains, prior.shares, strict=True)), for_prior),
        best=_mixture(by_domain(best.steps.tolist()), best.prediction) if best else None,
        best_file=study.best_file if best else None,
        effects=best.effects if best else None,
    )


def _mixture(weights: dict[str, float], prediction: Prediction | None) -> MixturePrediction:
    if prediction is None:
        return MixturePrediction(weights=weights)
    return MixturePrediction(weights=weights, predicted=prediction.value, uncertainty=prediction.uncertainty)


def _round(progress: RoundProgress, settings: MixtureSettings) -> RoundOverview:
    one = progress.round
    return RoundOverview(
        number=one.number,
        first=one.first,
        created_at=one.created_at,
        cause=one.cause,
        guided=one.guided,
        folder=round_folder(one.number),
        count=len(one.mixtures),
        results_in=progress.results_in,
        failed=progress.failed,
        best=_best_run(progress.finished, settings),
    )


def _runs(results: StudyResults, settings: MixtureSettings) -> RunsOverview:
    states = Counter(run.state for run in results.runs)
    return RunsOverview(
        used=states["used"],
        failed=states["failed"],
        unfinished=states["unfinished"],
        unmatched=states["unmatched"],
        best=_best_run(results.having("used"), settings),
        step=results.step,
        sources=results.sources,
        left_out=[
            LeftOutRun(name=run.name, state=run.state, reason=run.reason) for run in results.runs if run.state != "used"
        ],
    )


def _fit(fit: ModelFit, domains: Sequence[str], settings: MixtureSettings) -> FitOverview:
    """Describe a fit in the target's own units, where the model works on costs."""
    laws = {}
    for (metric, share), law in zip(settings.target.items(), fit.laws, strict=False):
        factor = share * settings.sign  # from the metric to its cost
        slopes = dict(zip(domains, (law.slopes - np.log(abs(factor))).tolist(), strict=True))
        laws[metric] = MetricLaw(limit=law.limit / factor, sign=1 if factor > 0 else -1, slopes=slopes)
    by_law = fit.law_quality
    return FitOverview(
        state=fit.state,
        message=fit.message,
        mixtures=fit.mixtures,
        spearman=fit.quality.spearman if fit.quality else None,
        rmse=fit.quality.rmse if fit.quality else None,
        law=LawFit(spearman=by_law.spearman, rmse=by_law.rmse, metrics=laws) if by_law else None,
        held_out=HeldOutPredictions(
            actual=[actual * settings.sign for actual, _ in fit.held_out],
            predicted=[predicted * settings.sign for _, predicted in fit.held_out],
        ),
    )


def _best_run(runs: Sequence[ProxyRun], settings: MixtureSettings) -> BestRun | None:
    if not runs:
        return None
    values = np.array([run.values for run in runs]) @ list(settings.target.values())
    best = int(np.argmin(values * settings.sign))
    return BestRun(name=runs[best].name, value=float(values[best]))
