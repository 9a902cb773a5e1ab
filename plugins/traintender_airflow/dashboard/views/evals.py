"""Eval curves: one chart for each task, with the runs overlaid."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from traintender.core.names import counted
from traintender.domain.metrics import is_stderr
from traintender.domain.reports.evals import EvalReport, stderr_of
from traintender_airflow.dashboard.panels import (
    GREY,
    RED,
    Chart,
    Panel,
    QueryControl,
    ReportedJob,
    Trace,
    View,
    band,
    label,
    line,
    plot,
)

_MOST_TASKS = 24
_LARGE_SUITE = 5
_DASHES = ("solid", "dash", "dot", "dashdot")
_FLAGS = {"eval_drop": "drop", "eval_decline": "decline", "eval_jump": "jump"}


def panels(runs: Sequence[ReportedJob[EvalReport]], query: Mapping[str, str]) -> Iterator[Panel]:
    """The panel of the chosen runs' curves, with the flagged tasks first."""
    without_tokens = [run.name for run in runs if all(count is None for count in run.report.tokens)]
    has_tokens = len(without_tokens) < len(runs)
    by_tokens = has_tokens and query.get("x") == "tokens"
    metrics = {metric for run in runs for by_metric in run.report.results.values() for metric in by_metric}
    wanted = query.get("metric", "")
    tasks = {task: metric for task in _tasks(runs, query.get("task", "")) if (metric := _metric(runs, task, wanted))}
    charts = [
        Chart(task, plot(_traces(runs, task, metric, by_tokens), "Tokens" if by_tokens else "Step", metric))
        for task, metric in list(tasks.items())[: None if query.get("all") else _MOST_TASKS]
    ]
    note = "Bands are one standard error. Red rings mark flagged checkpoints, and grey ones those that recovered."
    if without_tokens:
        note += (
            f" {', '.join(without_tokens)} cannot be drawn by tokens: no file states them, and the source lacks"
            " batch_size and sequence_length."
        )
    if unlike := [task for task in tasks if len(_shots(runs, task)) > 1]:
        note += f" The runs differ in the number of shots on {counted(len(unlike), 'task')}, as the legends say."
    controls = [
        QueryControl("task", "Filter tasks"),
        QueryControl(
            "metric", "Metric", {"": "Main metric"} | {one: one for one in sorted(metrics) if not is_stderr(one)}
        ),
        QueryControl("x", "Axis", {"": "By step"} | ({"tokens": "By tokens"} if has_tokens else {})),
    ]
    if len(tasks) > _MOST_TASKS:
        controls.append(QueryControl("all", "Tasks", {"": f"{_MOST_TASKS} of {len(tasks)} tasks", "1": "All tasks"}))
    yield Panel("Curves", note if tasks else "No task fits the filter and the metric.", controls, charts=charts)


def _tasks(runs: Sequence[ReportedJob[EvalReport]], containing: str) -> list[str]:
    anomalies = [anomaly for run in runs for anomaly in run.report.findings]
    flagged = [task for one in sorted(anomalies, key=lambda one: one.recovered_at is not None) for task in one.tasks]
    # Dozens of one suite's subjects must not push the tasks that stand alone off the page.
    suites = {task: re.split(r"[-_:]", task)[0] for run in runs for task in run.report.results}
    sizes = Counter(suites.values())
    others = sorted(suites, key=lambda task: (sizes[suites[task]] > _LARGE_SUITE, task))
    return [task for task in dict.fromkeys(flagged + others) if containing.casefold() in task.casefold()]


def _metric(runs: Sequence[ReportedJob[EvalReport]], task: str, wanted: str) -> str | None:
    known = [metric for run in runs for metric in run.report.results.get(task, ()) if not is_stderr(metric)]
    if wanted:
        return wanted if wanted in known else None
    watched = [run.report.watched[task].metric for run in runs if task in run.report.watched]
    return next(iter(watched + known), None)


def _shots(runs: Sequence[ReportedJob[EvalReport]], task: str) -> list[int | None]:
    """The numbers of shots with which the runs were scored on a task, fewest first. None stands for an unknown one."""
    numbers = {run.report.shots.get(task) for run in runs if task in run.report.results}
    return sorted(numbers, key=lambda shots: (shots is None, shots))


def _curve(
    run: ReportedJob[EvalReport], task: str, x: Sequence[float], y: Sequence[float], all_shots: Sequence[int | None]
) -> Trace:
    """A run's curve. Scores with different numbers of shots do not compare, so their names and dashes tell."""
    curve, shots = line(run.name, x, y, run.colour), run.report.shots.get(task)
    if len(all_shots) > 1:
        curve["name"] += " (shots unknown)" if shots is None else f" ({shots}-shot)"
        curve["line"]["dash"] = _DASHES[all_shots.index(shots) % len(_DASHES)]
    return curve


def _traces(runs: Sequence[ReportedJob[EvalReport]], task: str, metric: str, by_tokens: bool) -> list[Trace]:
    bands, lines, rings = [], [], []
    for run in runs:
        results, steps = run.report.results.get(task, {}), run.report.checkpoints
        positions = run.report.tokens if by_tokens else steps
        blank = [None] * len(steps)
        rows = zip(steps, positions, results.get(metric, blank), results.get(stderr_of(metric), blank), strict=True)
        points = {step: (x, y, error) for step, x, y, error in rows if x is not None and y is not None}
        if not points:
            continue
        xs, ys, errors = zip(*points.values(), strict=True)
        lines.append(_curve(run, task, xs, ys, _shots(runs, task)))
        if any(errors):
            bands.append(band(run.name, xs, ys, [error or 0 for error in errors], run.colour))
        for anomaly in run.report.findings:
            if task in anomaly.tasks and anomaly.step in points:
                x, y, _ = points[anomaly.step]
                colour = RED if anomaly.recovered_at is None else GREY
                marker = {"symbol": "circle-open", "size": 14, "color": colour, "line": {"width": 2.5}}
                name = label(f"{_FLAGS[anomaly.kind]} in {run.name}")
                ring = {"name": name, "x": [x], "y": [y], "mode": "markers", "marker": marker}
                rings.append(ring | {"legendgroup": label(run.name), "showlegend": False})
    return bands + lines + rings


VIEW = View(EvalReport, panels)
