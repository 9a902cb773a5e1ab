"""The table of runs. It reads the summaries, and the reports of the runs that are ticked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from urllib.parse import urlencode

from traintender.core.errors import UsageError
from traintender.domain.reports.trainings import TrainingReport
from traintender.overview.comparison import Value, differing_hyperparameters
from traintender.overview.gathering import read_job_report
from traintender.overview.table import ALL_STATES, FIGURES, RunRow, parse_bounds, run_rows, sort_rows
from traintender_airflow.addresses import MOST_JOBS, page
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.rendering import render

_COLUMNS = {
    "run": "Run",
    "state": "State",
    "progress": "Progress",
    "loss": "Loss",
    "best": "Best metric",
    "goodput": "Goodput",
}
_MOST_ROWS = 100  # until the user asks for all
_MOST_TICKED = 20


@dataclass
class _Comparison:
    """The ticked runs that state hyperparameters, and those in which they differ."""

    runs: list[RunRow] = field(default_factory=list)
    differing: dict[str, list[Value]] = field(default_factory=dict)
    alike: int = 0
    notes: list[str] = field(default_factory=list)


def runs_page(context: PageContext, wanted: Sequence[str], query: Mapping[str, str]) -> str:
    """Render the table, with the trainings whose folders are `wanted` ticked."""
    every = run_rows(context.fleet_status)
    fitting, mistakes = _filtered(every, query)
    sort = query.get("sort", "") if query.get("sort", "").removeprefix("-") in _COLUMNS else "state"
    rows = sort_rows(fitting, sort.removeprefix("-"), descending=sort.startswith("-"))
    rows = rows[: None if query.get("all") else _MOST_ROWS]
    ticked = [row for row in every if row.folder in wanted][:_MOST_TICKED]
    folders, shown = [row.folder or "" for row in ticked], {row.place for row in rows}

    def address(**changed: object) -> str:
        keys = {**query, "job": folders, **changed}
        return f"{page('runs')}?{urlencode({key: one for key, one in keys.items() if one}, doseq=True)}"

    return render(
        "runs.html",
        context,
        "runs",
        query=query,
        columns=_COLUMNS,
        sort=sort,
        address=address,
        total=len(every),
        fitting=len(fitting),
        mistakes=mistakes,
        states=Counter(row.state for row in every),
        all_states=ALL_STATES,
        sources=sorted({row.place.source for row in every}),
        rows=rows,
        ticked=folders,
        ticked_elsewhere=[row for row in ticked if row.place not in shown],
        most_ticked=_MOST_TICKED,
        curves=page("trainings", folders) if len(folders) <= MOST_JOBS else None,
        comparison=_compare(context, ticked),
    )


def _filtered(rows: list[RunRow], query: Mapping[str, str]) -> tuple[list[RunRow], list[str]]:
    """The rows that fit the query, and what is wrong with the bounds that were ignored."""
    words, mistakes = query.get("q", "").casefold().split(), []
    rows = [
        row
        for row in rows
        if query.get("state", "") in ("", row.state)
        and query.get("source", "") in ("", row.place.source)
        and all(word in f"{row.place.label} {row.facts.best_metric or ''}".casefold() for word in words)
    ]
    for column in FIGURES:
        if text := query.get(column, "").strip():
            try:
                fits = parse_bounds(text)
            except UsageError as error:
                mistakes.append(f"{_COLUMNS[column]} is not filtered: {error}.")
            else:
                rows = [row for row in rows if (value := row.figure(column)) is not None and fits(value)]
    return rows, mistakes


def _compare(context: PageContext, ticked: Sequence[RunRow]) -> _Comparison:
    comparison = _Comparison()
    if context.fleet is None or len(ticked) < 2:
        return comparison
    output, jobs = context.fleet.output, {job.folder: job for job in context.fleet_status.jobs("trainings")}

    def read(row: RunRow) -> TrainingReport | None:
        return read_job_report(TrainingReport, output, jobs[row.folder or ""], comparison.notes)

    with ThreadPoolExecutor(MOST_JOBS) as pool:
        stated = [report.hyperparameters if report else {} for report in pool.map(read, ticked)]
    comparison.runs = [row for row, own in zip(ticked, stated, strict=True) if own]
    comparison.differing = differing_hyperparameters([own for own in stated if own])
    comparison.alike = len({name for own in stated for name in own}) - len(comparison.differing)
    if silent := [row.place.title for row, own in zip(ticked, stated, strict=True) if not own]:
        comparison.notes.append(f"No hyperparameter is known of {', '.join(silent)}.")
    return comparison
