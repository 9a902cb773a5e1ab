"""A study's rounds, how well its results are predicted, and the best mixture against the prior."""

from collections.abc import Iterator, Mapping, Sequence

from traintender.domain.reports.mixtures import FitOverview, MixtureReport
from traintender_airflow.dashboard.panels import (
    COLOURS,
    GREY,
    Card,
    Cell,
    Chart,
    Panel,
    PanelTable,
    ReportedJob,
    Trace,
    Value,
    View,
    by_category,
    data_link,
    figure,
    plot,
)

_FITS = {"good": Cell("good", "good"), "poor": Cell("poor", "critical"), "too_few": Cell("too few results", "quiet")}
_CAUSES = {"start": "the study began", "request": "a request", "results": "results came in", "period": "its period"}


def panels(studies: Sequence[ReportedJob[MixtureReport]], query: Mapping[str, str]) -> Iterator[Panel]:
    """Three panels for each study: its best mixture, its fit and its rounds."""
    for study in studies:
        yield _mixture(study)
        yield _fit(study.report.fit)
        yield _rounds(study)


def _mixture(study: ReportedJob[MixtureReport]) -> Panel:
    prior, best = study.report.prior, study.report.best
    domains = sorted(prior.weights, key=lambda domain: -(best or prior).weights[domain])
    bars = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": [mixture.weights[domain] for domain in domains],
            "y": list(range(len(domains))),
            "marker": {"color": colour},
            "hoverinfo": "x+name",
        }
        for name, mixture, colour in (("Best", best, COLOURS[0]), ("Prior", prior, GREY))
        if mixture
    ]
    axis = {"tickformat": ".0%", "hoverformat": ".2%"}
    weights = plot(bars, "Weight", "", xaxis=axis, showlegend=bool(best), **by_category(domains))
    title = f"Best mixture of {study.job.label}"
    if not best:
        note = "No mixture is recommended until the results of proxy runs can be predicted."
        return Panel(title, note, charts=[Chart("The prior", weights, is_wide=True)])
    card = Card(
        {
            "Goal": f"{study.report.goal} {', '.join(study.report.target or ())}",
            "Predicted for the best": f"{figure(best.predicted)} \N{PLUS-MINUS SIGN} {best.uncertainty:.2g}",
            "Predicted for the prior": f"{figure(prior.predicted)} \N{PLUS-MINUS SIGN} {prior.uncertainty:.2g}",
        }
    )
    chart = Chart("Weights against the prior", weights, is_wide=True)
    return Panel(title, cards=[card], charts=[chart])


def _fit(fit: FitOverview | None) -> Panel:
    if fit is None:
        return Panel("Fit", "This study names no results. Name them and a target in the fleet file.")
    card = Card(
        {
            "Fit": _FITS[fit.state],
            "Mixtures": fit.mixtures,
            "Rank correlation": fit.spearman,
            "RMS error": fit.rmse,
        }
    )
    actual, predicted = fit.held_out.actual, fit.held_out.predicted
    note = f"{fit.message[:1].upper()}{fit.message[1:]}."
    if not actual:
        return Panel("Fit", note, cards=[card])
    ends = [min(actual), max(actual)]
    traces: list[Trace] = [
        {"x": ends, "y": ends, "mode": "lines", "line": {"color": GREY, "dash": "dot"}, "hoverinfo": "skip"},
        {"x": actual, "y": predicted, "mode": "markers", "marker": {"color": COLOURS[0], "opacity": 0.8}, "name": ""},
    ]
    chart = Chart("Each run, predicted from the others", plot(traces, "Measured", "Predicted", height=320))
    return Panel("Fit", note, cards=[card], charts=[chart])


def _rounds(study: ReportedJob[MixtureReport]) -> Panel:
    rows: list[list[Value]] = [
        [
            Cell(f"Round {one.number}", href=data_link("mixtures", study.job, f"{one.folder}/round.json")),
            Cell("Configs (zip)", href=data_link("mixtures", study.job, f"{one.folder}.zip")),
            one.created_at,
            _CAUSES[one.cause],
            one.count,
            one.guided,
            one.results_in,
            one.failed,
            *((one.best.name, one.best.value) if one.best else (None, None)),
        ]
        for one in reversed(study.report.rounds)
    ]
    columns = [
        "Round",
        "Download",
        "Drawn",
        "Cause",
        "Configs",
        "Guided",
        "Results",
        "Failed",
        "Best run",
        "Its result",
    ]
    return Panel("Rounds", table=PanelTable(columns, rows))


VIEW = View(MixtureReport, panels)
