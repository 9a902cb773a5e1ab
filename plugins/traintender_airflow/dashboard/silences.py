"""The page of the silences in force, and the changes that set and end one."""

from datetime import timedelta

from fastapi import HTTPException

from traintender.alerts.health import ALERTS
from traintender.alerts.silences import StoredSilence, end_silence, set_silence
from traintender.core.errors import UsageError
from traintender.core.settings import parse_duration
from traintender.overview.runs import Place, run_at
from traintender_airflow.dashboard.changes import ChangeRequest, guarded
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.rendering import render
from traintender_airflow.declarations import dag_to_silence


def silences_page(context: PageContext) -> str:
    """Render the silences that people set, and those of the fleet file."""
    fleet_status = context.fleet_status
    silences = fleet_status.silences_in_force if ALERTS in context.rights.read else _stored(context)
    covered = [(one, [finding for finding in fleet_status.findings if one.selects(finding)]) for one in silences]
    return render("silences.html", context, "history", silences=covered)


def silence_finding(context: PageContext, request: ChangeRequest) -> None:
    """Silence the open finding whose id is in the field `finding`."""
    fleet_status = context.fleet_status
    finding = next((one for one in fleet_status.findings if one.id == request.fields.get("finding")), None)
    if finding is None:
        raise HTTPException(404, "That finding is not open. It may have resolved meanwhile.")
    with guarded(request, context, dag_to_silence(finding.pipeline)) as change:
        length, reason = _length(change.required("for")), change.required("reason")
        set_silence(
            change.fleet.output, finding=finding, length=length, reason=reason, by=change.user, now=fleet_status.now
        )


def silence_run(context: PageContext, request: ChangeRequest, place: Place) -> None:
    """Silence all of a run's findings, also those that have not opened yet."""
    with guarded(request, context, ALERTS) as change:
        run = run_at(context.fleet_status, place)
        if place.pipeline not in context.rights.read:
            raise HTTPException(403, "Your role may not read that run.")
        set_silence(
            change.fleet.output,
            runs=[run.lead.title],
            sources=run.sources,
            length=_length(change.required("for")),
            reason=change.required("reason"),
            by=change.user,
            now=context.fleet_status.now,
        )


def end_stored_silence(context: PageContext, request: ChangeRequest) -> None:
    """End the silence whose key is in the field `silence`."""
    silence = next((one for one in _stored(context) if one.key == request.fields.get("silence")), None)
    if silence is None:
        raise HTTPException(404, "That silence is not in force. It may have ended meanwhile.")
    with guarded(request, context, dag_to_silence(silence.pipeline)) as change:
        end_silence(change.fleet.output, silence, by=change.user, now=context.fleet_status.now)


def _stored(context: PageContext) -> list[StoredSilence]:
    return [one for one in context.fleet_status.stored_silences if dag_to_silence(one.pipeline) in context.rights.read]


def _length(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"The length `{text}` is wrong: {error}.") from None
