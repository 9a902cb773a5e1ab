"""A route's daily summary: what finished, crashed and was published since the last, and what is still open."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from traintender.alerts.fleet_status import FleetStatus, TrainingLine
from traintender.alerts.links import Links
from traintender.alerts.settings import Route
from traintender.alerts.state import SummaryMark
from traintender.alerts.wording import Message, one_line
from traintender.core.changes import RUN_STATE_CHANGED
from traintender.core.events import Event, read_events
from traintender.core.names import joined, length_of_time
from traintender.core.storage.store import Store
from traintender.domain.finding_kinds import details_of
from traintender.domain.reports.base import read_report
from traintender.domain.reports.trainings import TrainingReport

_MOST_LINES = 10  # under each heading
_ENDINGS = ("finished", "crashed", "diverged", "interrupted")


def is_due(fleet_status: FleetStatus, name: str) -> bool:
    """Whether a route's time of day has come since its last summary."""
    time, mark = fleet_status.settings.routes[name].daily_summary, fleet_status.routes[name].summary_mark
    return time is not None and mark is not None and mark.at < time.last_before(fleet_status.now)


def mark_now(fleet_status: FleetStatus, name: str) -> SummaryMark:
    """Where a route's next summary starts, if one ends now. A run whose job fails for a while keeps its figure."""
    earlier = fleet_status.routes[name].summary_mark
    lost = dict(earlier.lost_hours) if earlier else {}
    if "trainings" in fleet_status.summaries:
        lost = {one.job.folder: lost[one.job.folder] for one in fleet_status.trainings if one.job.folder in lost}
    for one in fleet_status.trainings:
        if one.facts.goodput and one.facts.goodput.lost_accelerator_hours is not None:
            lost[one.job.folder] = one.facts.goodput.lost_accelerator_hours
    models = [str(one.facts.model_path) for one in fleet_status.models]
    if earlier and "publish" not in fleet_status.summaries:
        models = earlier.models
    return SummaryMark(at=fleet_status.now, reviewed_at=_reviewed_at(fleet_status), models=models, lost_hours=lost)


def summarize(fleet_status: FleetStatus, output: Store, name: str, links: Links) -> list[Message]:
    """Word a route's summary, from the fullest form to the tersest."""
    route, mark = fleet_status.settings.routes[name], fleet_status.routes[name].summary_mark
    assert route.daily_summary
    assert mark
    changes = [
        event
        for event in read_events(output, mark.reviewed_at, fleet_status.now + timedelta(seconds=1))
        if event.type == RUN_STATE_CHANGED
        and mark.reviewed_at < event.at <= _reviewed_at(fleet_status)
        and route.covers(event.pipeline, event.source, event.run)
    ]
    trainings = {
        (one.job.source, one.job.run): one
        for one in fleet_status.trainings
        if route.covers("trainings", one.job.source, one.job.run)
    }
    # A run that is seen for the first time may have ended long ago, as when its source has just been added.
    first_seen = (trainings.get((event.source, event.run)) for event in changes if event.details["previous"] is None)
    old = {(one.job.source, one.job.run) for one in first_seen if one and _ended_before(one, mark, output)}
    changes = [event for event in changes if event.details["previous"] or (event.source, event.run) not in old]
    sections = {
        **{state: [_ending(event) for event in changes if event.details["state"] == state] for state in _ENDINGS},
        "published": list(_published(fleet_status, route, mark)),
        "still open": list(_still_open(fleet_status, name)),
    }
    counts = ", ".join(f"{len(lines):,} {heading}" for heading, lines in sections.items() if lines)
    start = route.daily_summary.local(mark.at)
    lost = _lost_hours([one for key, one in trainings.items() if key not in old], mark)
    head = f"Since {start:%Y-%m-%d %H:%M %Z}. Accelerator-hours lost: {lost}."
    title = f"[daily] {counts or 'Nothing ended, and nothing is open'}"
    return [
        Message(title, [head, *_listed(sections, most)], links.page("history")) for most in range(_MOST_LINES, -1, -1)
    ]


def _reviewed_at(fleet_status: FleetStatus) -> datetime:
    summary = fleet_status.summaries.get("trainings")
    return summary.reviewed_at if summary else fleet_status.now


def _ended_before(training: TrainingLine, mark: SummaryMark, output: Store) -> bool:
    if training.state in ("running", "stalled"):
        return False
    report = read_report(TrainingReport, output.at(f"trainings/{training.job.folder}"), training.job.title)
    return report is not None and report.advanced_at < mark.at


def _ending(event: Event) -> str:
    return f"{joined(event.source, event.run)}: {event.message}"


def _published(fleet_status: FleetStatus, route: Route, mark: SummaryMark) -> Iterator[str]:
    for model in fleet_status.models:
        if model.facts.model_path not in mark.models and route.covers("publish", model.job.source, model.job.run):
            yield f"{model.job.label}: {model.facts.model_path}"


def _still_open(fleet_status: FleetStatus, name: str) -> Iterator[str]:
    silenced = (one for one in fleet_status.findings if one.id in fleet_status.silences)
    for one in (*fleet_status.news_for(name), *filter(fleet_status.settings.routes[name].selects, silenced)):
        label = "silenced" if one.id in fleet_status.silences else one.severity
        age = length_of_time(max((fleet_status.now - one.since).total_seconds(), 0))
        yield f"[{label}] {details_of(one.kind).title}: {one.place}, for {age}: {one.message}"


def _lost_hours(trainings: Sequence[TrainingLine], mark: SummaryMark) -> str:
    """How much the runs' lost accelerator-hours have grown since the mark."""
    totals = {one.job.folder: one.facts.goodput.lost_accelerator_hours for one in trainings if one.facts.goodput}
    growth = [max(hours - mark.lost_hours.get(run, 0), 0) for run, hours in totals.items() if hours is not None]
    if not growth:
        return "unknown"
    share = f", in the {len(growth):,} of {len(trainings):,} runs that say" if len(growth) < len(trainings) else ""
    return f"{sum(growth):,.1f}{share}"


def _listed(sections: Mapping[str, Sequence[str]], most: int) -> Iterator[str]:
    for heading, lines in sections.items():
        if lines and most:
            yield f"{heading.capitalize()}:"
            yield from (one_line(f"- {line}", 300) for line in lines[:most])
            if len(lines) > most:
                yield f"- ... and {len(lines) - most:,} more"
