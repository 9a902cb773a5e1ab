"""The page of one run across all pipelines, which is also the page of each of its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from traintender.alerts.fleet_status import FleetStatus
from traintender.alerts.health import ALERTS
from traintender.alerts.silences import StoredSilence
from traintender.core.changes import FINDING_RESOLVED
from traintender.core.events import Event
from traintender.domain.launch_journal import ask_again
from traintender.domain.reports.launches import latest_by_name
from traintender.overview.gathering import RunOverview, gather_run
from traintender.overview.history import DAYS_TO_FIND_A_FINDING, is_visible, last_event_of
from traintender.overview.runs import Place, run_at
from traintender.overview.timeline import Track, timelines
from traintender_airflow.dashboard.changes import ChangeRequest, guarded
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.panels import Chart
from traintender_airflow.dashboard.rendering import render
from traintender_airflow.dashboard.run_chart import timeline_chart

_MOST_ROWS = 10  # of each list, until the user asks for all
_MOST_TRACKS = 40  # each is a subplot, and a browser draws no hundreds of those


@dataclass(frozen=True)
class _Curves:
    """The figures of a run, and how many of its tracks they hold."""

    charts: Sequence[Chart]
    shown: int
    total: int


def place_addressed(fleet_status: FleetStatus, asked: Place) -> Place:
    """The place that an address means. In an address, the bytes of a name that are not UTF-8 are escaped."""
    if "\\" not in (asked.run or ""):
        return asked
    runs = [job.run for job in fleet_status.jobs(asked.pipeline) if job.source == asked.source and job.run]
    meant = (run for run in runs if run.encode(errors="backslashreplace").decode() == asked.run)
    return asked._replace(run=next(meant, asked.run))


def run_page(context: PageContext, place: Place, query: Mapping[str, str]) -> str:
    """Render the page of the run that a place belongs to."""
    return _render(context, place, query)


def finding_page(context: PageContext, finding_id: str, query: Mapping[str, str]) -> str:
    """Render the page of a finding's run, with that finding first. One that has resolved is found in the history."""
    fleet_status = context.fleet_status
    if finding := next((one for one in fleet_status.findings if one.id == finding_id), None):
        return _render(context, Place(finding.pipeline, finding.source, finding.run), query, finding_id)
    reason = (
        f"It is not open, nor in the history of the last {DAYS_TO_FIND_A_FINDING[-1]} days that your role may read."
    )
    try:
        last = last_event_of(context.fleet.output, finding_id, fleet_status.now) if context.fleet else None
    except OSError as error:
        last, reason = None, f"It is not open, and the history cannot be read: {error}"
    if last and is_visible(last, context.rights.read):
        return _render(context, Place(last.pipeline, last.source, last.run), query, finding_id, last)
    return render("unknown.html", context, "history", title="No such finding", reason=reason)


def launch_again(context: PageContext, request: ChangeRequest, place: Place, number: int) -> None:
    """Ask for one of a run's launches again. Its command comes from the fleet file, never from the request."""
    with guarded(request, context, "launches") as change:
        ask_again(change.fleet.output, place.source, place.run, number, change.user, context.fleet_status.now)


def _render(
    context: PageContext, place: Place, query: Mapping[str, str], finding_id: str = "", last: Event | None = None
) -> str:
    """`last` is the latest event of the finding that was asked for, if that is not open."""
    run = run_at(context.fleet_status, place)
    overview = gather_run(context.fleet, context.fleet_status, run, context.rights.read)
    if not (overview.jobs or overview.findings or overview.events or overview.problems or last):
        reason = f"Nothing that your role may read is known of {place.label}. Its first pass may not have ended yet."
        return render("unknown.html", context, "runs", title="No such run", reason=reason)
    silenced = context.fleet_status.silences
    return render(
        "run.html",
        context,
        "runs",
        query=query,
        place=run.lead,
        run=overview,
        findings=sorted(overview.findings, key=lambda one: (one.id != finding_id, one.id in silenced)),
        finding_id=finding_id,
        last=last,
        has_resolved=last is not None and last.type == FINDING_RESOLVED,
        run_silences=_idle_silences(context, run.lead, overview),
        curves=_curves(overview, query),
        latest_commands=[one.number for one in latest_by_name(overview.commands).values()],
        most=None if query.get("all") else _MOST_ROWS,
    )


def _idle_silences(context: PageContext, place: Place, overview: RunOverview) -> list[StoredSilence]:
    """The silences of a whole run that none of its findings shows, as when it has none yet."""
    fleet_status = context.fleet_status
    shown = [fleet_status.silences.get(finding.id) for finding in overview.findings]
    stored = fleet_status.stored_silences if ALERTS in context.rights.read else ()
    return [one for one in stored if one.names(place.source, place.run) and not (one.id or one.kinds or one in shown)]


def _curves(overview: RunOverview, query: Mapping[str, str]) -> _Curves:
    """The most telling tracks or, for a filter, the loss and those that fit it."""
    words, is_logarithmic = query.get("curve", "").casefold().split(), query.get("scale") == "log"

    def fits(track: Track) -> bool:
        return track.group == "loss" or all(word in track.title.casefold() for word in words)

    charts, shown, total = [], 0, 0
    for timeline in timelines(overview):
        chosen = filter(fits, timeline.tracks) if words or query.get("curves") else timeline.first_tracks()
        if tracks := list(chosen)[:_MOST_TRACKS]:
            charts.append(timeline_chart(timeline.unit, tracks, timeline.marks, is_logarithmic=is_logarithmic))
        shown, total = shown + len(tracks), total + len(timeline.tracks)
    return _Curves(charts, shown, total)
