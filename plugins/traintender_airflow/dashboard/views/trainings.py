"""Loss and validation curves, with the runs overlaid."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from traintender.domain.log_entries import LOSS
from traintender.domain.reports.trainings import TrainingReport
from traintender.overview.timeline import SERIES_TITLES, UNIT_TITLES
from traintender_airflow.dashboard.panels import (
    Chart,
    Panel,
    PanelTable,
    QueryControl,
    ReportedJob,
    Value,
    View,
    line,
    plot,
)

_MOST_METRICS = 12
# Metrics that are a share of something, which one trainer logs from 0 to 1 and another in percent.
_SHARE = re.compile(
    r"(?<![a-z])[am]?(iou|acc|accuracy|dice|fscore|f1|precision|recall|ap|top-?[15])(?![a-z])(?!.*loss)", re.IGNORECASE
)


def panels(runs: Sequence[ReportedJob[TrainingReport]], query: Mapping[str, str]) -> Iterator[Panel]:
    """The panels of the chosen runs' curves, their latest figures and their goodput."""
    losses, validations, others, hidden = [], [], [], 0
    scale = {"type": "log", "minorloglabels": "complete"} if query.get("scale") == "log" else {}
    for unit, axis in UNIT_TITLES.items():  # iterations and epochs cannot share an axis
        alike = [run for run in runs if run.report.unit == unit]
        traces = [
            line(run.name, loss.x, loss.y, run.colour, joins_gaps=False)
            for run in alike
            if (loss := run.report.curves.loss).x
        ]
        if traces:
            losses.append(Chart("Training loss", plot(traces, axis, "Loss", height=320, yaxis=scale), is_wide=True))
        for name in dict.fromkeys(name for run in alike for name in run.report.curves.series):
            traces = [
                line(run.name, curve.x, curve.y, run.colour, joins_gaps=False)
                for run in alike
                if (curve := run.report.curves.series.get(name))
            ]
            others.append(Chart(SERIES_TITLES.get(name, name), plot(traces, axis, "")))
        metrics = dict.fromkeys(metric for run in alike for metric in run.report.curves.metrics)
        hidden += max(len(metrics) - _MOST_METRICS, 0)
        for metric in list(metrics)[: None if query.get("all") else _MOST_METRICS]:
            validations.append(_validation(alike, metric, axis))
    note = "A gap in the loss is a NaN or infinite value." if losses else "No loss has been logged yet."
    controls = [QueryControl("scale", "Scale", {"": "Linear loss", "log": "Logarithmic loss"})]
    if hidden:
        controls.append(QueryControl("all", "Metrics", {"": f"First {_MOST_METRICS} metrics", "1": "All metrics"}))
    yield Panel("Curves", note, controls, charts=losses + validations + others)

    rows: list[list[Value]] = []
    for run in runs:
        report, last = run.report, run.report.last_checkpoint
        saved = (last.name, last.saved_at) if last else (None, None)
        rows.append([run.name, report.loss, report.seconds_per_iter, report.advanced_at, *saved])
    columns = ["Run", "Loss", "Seconds per iteration", "Last advanced", "Last checkpoint", "Saved"]
    yield Panel("Latest figures", _sources_of_losses(runs), table=PanelTable(columns, rows))
    yield _goodput(runs)


def _validation(runs: Sequence[ReportedJob[TrainingReport]], metric: str, axis: str) -> Chart:
    """The chart of one metric. Where some runs log it in percent, it is drawn so for all."""
    curves = [(run, curve) for run in runs if (curve := run.report.curves.metrics.get(metric))]
    # Runs whose logs have one format count alike, so a run at 0.5% is not taken for one at 50%.
    in_percent = [run.report.formats for run, curve in curves if any(1 < (y or 0) <= 100 for y in curve.y)]
    if not (in_percent and _SHARE.search(metric)):
        return Chart(metric, plot([line(run.name, curve.x, curve.y, run.colour) for run, curve in curves], axis, ""))
    traces = []
    for run, curve in curves:
        if run.report.formats in in_percent or any((y or 0) > 1 for y in curve.y):
            traces.append(line(run.name, curve.x, curve.y, run.colour))
        else:
            scaled = line(run.name, curve.x, [None if y is None else round(100 * y, 8) for y in curve.y], run.colour)
            traces.append(scaled | {"name": f"{scaled['name']} (\N{MULTIPLICATION SIGN} 100)"})
    return Chart(metric, plot(traces, axis, "%"))


def _sources_of_losses(runs: Sequence[ReportedJob[TrainingReport]]) -> str:
    """Say which column or tag was taken for each run's loss, and which runs have none."""
    logged_as = _names_by(runs, lambda report: report.logged_as.get(LOSS))
    notes = [f"The loss of {names} is logged as {column}." for column, names in logged_as.items()]
    if without := [run.name for run in runs if run.report.log and not run.report.curves.loss.x]:
        notes.append(f"No loss is logged by {', '.join(without)}, so only the step is followed.")
    return " ".join(notes)


def _names_by(
    runs: Sequence[ReportedJob[TrainingReport]], remark: Callable[[TrainingReport], str | None]
) -> dict[str, str]:
    """For each remark, the names of the runs that it is true of, so that a note makes it once."""
    remarks = [(text, run.name) for run in runs if (text := remark(run.report))]
    return {text: ", ".join(name for own, name in remarks if own == text) for text, _ in remarks}


def _goodput(runs: Sequence[ReportedJob[TrainingReport]]) -> Panel:
    rows: list[list[Value]] = []
    for run in runs:
        goodput = run.report.goodput
        if goodput.share is not None:
            seconds = (
                goodput.wall_seconds,
                goodput.stall_seconds,
                goodput.between_launches_seconds,
                goodput.redone_seconds,
            )
            hours = [(one or 0) / 3600 for one in seconds]
            rows.append(
                [run.name, 100 * goodput.share, len(run.report.launches), *hours, goodput.lost_accelerator_hours]
            )
    reasons = _names_by(runs, lambda report: report.goodput.note)
    unknown = [f"Unknown for {names}: {reason}." for reason, names in reasons.items()]
    columns = ["Run", "Goodput, %", "Launches", "Wall time, h", "Stalls, h", "Between launches, h", "Redone, h"]
    table = PanelTable([*columns, "Accelerator-hours lost"], rows) if rows else None
    return Panel("Goodput", " ".join(["The share of wall time in steps that were kept.", *unknown]), table=table)


VIEW = View(TrainingReport, panels)
