"""Response lengths: their course by step, their spread by topic, and the histograms that the job drew."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from traintender.domain.reports.responses import OVERALL_HISTOGRAM, LengthSpread, LengthStatistics, ResponseReport
from traintender_airflow.dashboard.panels import (
    COLOURS,
    RED,
    Chart,
    Panel,
    PanelTable,
    QueryControl,
    ReportedJob,
    Value,
    View,
    by_category,
    data_link,
    figure,
    label,
    line,
    plot,
)

_MOST_TOPICS = 60


def panels(runs: Sequence[ReportedJob[ResponseReport]], query: Mapping[str, str]) -> Iterator[Panel]:
    """The panels of each run: its lengths by step where it has steps, its lengths by topic, and its histograms."""
    for run in runs:
        if run.report.by_step:
            yield _steps_panel(run.job.label, run.report.by_step)
        overall, every = run.report.overall, run.report.by_topic
        largest = sorted(every, key=lambda topic: -every[topic].count)[:_MOST_TOPICS]
        topics = {topic: every[topic] for topic in sorted(largest, key=lambda topic: -every[topic].median)}
        groups = [("All responses", overall), *topics.items()]
        by_k = [(f"First {k} of each prompt", group) for k, group in run.report.by_k.items()]
        note = "Lengths are in tokens. Boxes span the middle half, and whiskers the 5th to the 95th percentile."
        if len(every) > len(topics):
            note += f" Showing the {len(topics)} largest of {len(every):,} topics."
        if run.report.reasoning_withheld:
            note += (
                f" The reasoning of {run.report.reasoning_withheld:,} of the responses is withheld, and not counted."
            )
        parts = [
            (name, one)
            for name, one in (("Their reasoning", overall.reasoning), ("Their answers", overall.answer))
            if one
        ]
        chart = Chart("Length by topic", _boxes(groups, run.colour), is_wide=True)
        yield Panel(f"Lengths in {run.job.label}", note, table=_table([groups[0], *parts, *by_k]), charts=[chart])
        if every:
            longest_first = sorted(every.items(), key=lambda pair: -pair[1].median)
            rows = longest_first if query.get("all") else list(topics.items())
            choices = {"": f"{len(topics)} of {len(every):,} topics", "1": "All topics"}
            controls = [QueryControl("all", "Topics", choices)] if len(every) > len(topics) else []
            yield Panel(f"Topics of {run.job.label}", controls=controls, table=_table(rows, "Topic"))
        paths = {"all responses": OVERALL_HISTOGRAM} | {
            f"the topic {name}": one.histogram for name, one in topics.items()
        }
        pictures = {
            # The address changes with the picture, or a page that refreshes itself would keep the old one.
            f"Lengths of {name}": f"{data_link('responses', run.job, path)}&v={run.job.done_at.timestamp():.0f}"
            for name, path in paths.items()
            if path
        }
        yield Panel("Histograms", pictures=pictures)


def _boxes(groups: Sequence[tuple[str, LengthSpread]], colour: str) -> dict[str, Any]:
    rows, spreads = list(range(len(groups))), [spread for _, spread in groups]
    boxes = {
        "type": "box",
        "orientation": "h",
        "y": rows,
        "lowerfence": [one.p5 for one in spreads],
        "q1": [one.p25 for one in spreads],
        "median": [one.median for one in spreads],
        "q3": [one.p75 for one in spreads],
        "upperfence": [one.p95 for one in spreads],
        "line": {"color": colour, "width": 1.5},
        "hoverinfo": "skip",  # Plotly would call the whiskers' ends "min" and "max"
    }
    hover_areas = {
        "type": "bar",
        "orientation": "h",
        "y": rows,
        "x": [one.p95 for one in spreads],
        "marker": {"opacity": 0},
        "hovertext": [_in_words(name, spread) for name, spread in groups],
        "hoverinfo": "text",
    }
    return plot([boxes, hover_areas], "Length in tokens", "", **by_category([name for name, _ in groups]))


def _in_words(name: str, spread: LengthSpread) -> str:
    lengths = {
        "5th percentile": spread.p5,
        "25th percentile": spread.p25,
        "Median": spread.median,
        "75th percentile": spread.p75,
        "95th percentile": spread.p95,
        "Longest": spread.max,
    }
    return "<br>".join([label(name), *(f"{words}: {figure(length)}" for words, length in lengths.items())])


def _steps_panel(run: str, by_step: Mapping[int, LengthStatistics]) -> Panel:
    steps, groups = list(by_step), list(by_step.values())
    curves: dict[str, list[float | None]] = {
        "Mean": [one.mean for one in groups],
        "95th percentile": [one.p95 for one in groups],
        "Mean of reasoning": [one.reasoning.mean if one.reasoning else None for one in groups],
        "Mean of answers": [one.answer.mean if one.answer else None for one in groups],
    }
    traces = [
        line(name, steps, y, colour) for (name, y), colour in zip(curves.items(), COLOURS, strict=False) if any(y)
    ]
    charts = [Chart("Length by step", plot(traces, "Step", "Tokens", showlegend=True))]
    shares = [_percent_at_cap(one) for one in groups]
    if any(share is not None for share in shares):
        charts.append(Chart("Share at the cap by step", plot([line("At the cap", steps, shares, RED)], "Step", "%")))
    return Panel(f"Checkpoints of {run}", charts=charts)


def _percent_at_cap(group: LengthSpread) -> float | None:
    return 100 * group.cap_share if isinstance(group, LengthStatistics) and group.cap_share is not None else None


def _table(groups: Sequence[tuple[str, LengthSpread]], heading: str = "Samples") -> PanelTable:
    rows: list[list[Value]] = [
        [
            name,
            one.count,
            one.mean,
            one.median,
            one.p95,
            one.max,
            _percent_at_cap(one),
        ]
        for name, one in groups
    ]
    return PanelTable([heading, "Responses", "Mean", "Median", "95th percentile", "Longest", "At the cap, %"], rows)


VIEW = View(ResponseReport, panels)
