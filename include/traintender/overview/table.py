"""The runs side by side, filtered and sorted. This goes by the summaries alone."""

import math
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from traintender.alerts.fleet_status import STATES, FleetStatus
from traintender.core.errors import UsageError
from traintender.core.findings import Finding
from traintender.domain.reports.trainings import TrainingFacts
from traintender.overview.runs import Place, list_runs

NO_TRAINING = "no training"  # as the state of a run that has only evals or responses
ALL_STATES = (*STATES, NO_TRAINING)  # worst first

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *%?"
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}


@dataclass(frozen=True)
class RunRow:
    """One run in the table. A figure that is not known is None."""

    place: Place
    folder: str | None  # of its training's job
    state: str
    facts: TrainingFacts
    findings: list[Finding]  # the open ones that are not silenced, worst first

    def figure(self, column: str) -> float | None:
        """The value in one of `FIGURES`. Shares are in per cent."""
        return FIGURES[column](self.facts)


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 9)  # 100 * 0.29 is a little under 29


FIGURES: dict[str, Callable[[TrainingFacts], float | None]] = {
    "progress": lambda facts: _percent(facts.progress),
    "loss": lambda facts: facts.loss,
    "best": lambda facts: facts.best_value,
    "goodput": lambda facts: _percent(facts.goodput.share) if facts.goodput else None,
}


def run_rows(fleet_status: FleetStatus) -> list[RunRow]:
    """A row for each run, worst first."""
    runs = list_runs(fleet_status)
    findings: dict[Place, list[Finding]] = {run.lead: [] for run in runs}
    leads = {place: run.lead for run in runs for place in run.places}
    for one in fleet_status.unsilenced_findings:
        if lead := leads.get(Place(one.pipeline, one.source, one.run)):
            findings[lead].append(one)
    jobs = {Place("trainings", job.source, job.run): job for job in fleet_status.jobs("trainings")}
    return [
        RunRow(
            run.lead, jobs[run.lead].folder, run.facts.state or jobs[run.lead].outcome, run.facts, findings[run.lead]
        )
        if run.facts
        else RunRow(run.lead, None, NO_TRAINING, TrainingFacts(), findings[run.lead])
        for run in runs
    ]


def parse_bounds(text: str) -> Callable[[float], bool]:
    """The test that `<2`, `>=0.5`, `=100` or `1..2` stands for. Raises UsageError for anything else."""
    if found := re.fullmatch(rf" *([<>]=?|=) *{_NUMBER} *", text, re.IGNORECASE):
        compare, bound = _COMPARISONS[found[1]], float(found[2])
        return lambda value: compare(value, bound)
    if found := re.fullmatch(rf" *{_NUMBER} *\.\. *{_NUMBER} *", text, re.IGNORECASE):
        low, high = sorted(map(float, found.groups()))
        return lambda value: low <= value <= high
    raise UsageError(f"`{text}` is no bound; write one such as <2, >=0.5 or 1..2")


def sort_rows(rows: Iterable[RunRow], column: str, *, descending: bool) -> list[RunRow]:
    """Sort by `run`, `state` or one of `FIGURES`. Runs that lack the figure come last, in either direction."""
    if column == "run":
        return sorted(rows, key=lambda row: _naturally(row.place.title), reverse=descending)
    rows = sort_rows(rows, "run", descending=False)  # which decides among equals
    if column == "state":
        order = {state: rank for rank, state in enumerate(ALL_STATES)}
        return sorted(rows, key=lambda row: order.get(row.state, 0), reverse=descending)

    def key(row: RunRow) -> tuple[bool, str, float]:
        if (value := row.figure(column)) is None:
            return True, "", math.inf
        # Values of different metrics say nothing beside each other.
        return False, (row.facts.best_metric or "") if column == "best" else "", -value if descending else value

    return sorted(rows, key=key)


def _naturally(name: str) -> list[str | int]:
    """A key by which `run9` comes before `run10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,30})", name.casefold()))]
