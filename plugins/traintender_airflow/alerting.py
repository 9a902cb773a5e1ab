"""The operator that sends alerts, and the watcher that wakes it when a review has left something to send."""

import asyncio
import json
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import Asset, AssetOrTimeSchedule, AssetWatcher, BaseOperator, Context, DeltaTriggerTimetable, Variable
from airflow.sdk.exceptions import AirflowFailException
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from traintender.alerts.health import ALERTS, beat, output_unreachable, record_dag_run
from traintender.alerts.sender import send, send_outage, send_tests, work_due
from traintender.alerts.settings import TIMER, AlertSettings
from traintender.alerts.state import RouteState
from traintender.core.errors import UsageError
from traintender.core.findings import Finding
from traintender.core.storage.bucket import Bucket
from traintender.fleet import Fleet
from traintender_airflow.addresses import base_url
from traintender_airflow.failures import report_crash
from traintender_airflow.fleet import current_fleet, last_valid_fleet, store_as_last_valid
from traintender_airflow.links import ResultLink
from traintender_airflow.trigger import FOLDER_POLL_SECONDS, S3_POLL_SECONDS

_OUTAGE = "traintender_outage"  # an Airflow variable, since the output location cannot record its own absence
_INVALID, _UNREACHABLE = "the fleet file is invalid", "the output location is out of reach"


class SendAlertsOperator(BaseOperator):
    """The one task of `send_alerts`: writes its heartbeat, and tells each route its news."""

    pipeline = ALERTS
    operator_extra_links = (ResultLink(),)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(on_failure_callback=report_crash, **kwargs)

    def execute(self, context: Context) -> None:
        now = datetime.now(UTC)
        fleet, invalid = last_valid_fleet(now)
        settings = fleet.file.alerts
        if not invalid:
            store_as_last_valid(fleet)
        try:
            beat(fleet.output, settings.dead_after, now, fleet_is_valid=not invalid)
            fleet_status = fleet.status(now, invalid)
            failing = send(fleet_status, fleet.output, base_url(), at_once=context["dag_run"].run_type == "manual")
            record_dag_run(fleet.output, ALERTS, None, now)
        except OSError as error:
            _track_outage(output_unreachable(error, now), fleet, now)
            raise AirflowFailException(str(error)) from error
        _track_outage(None, fleet, now)
        if context["params"].get("test") is True:
            failing |= _test(settings)
        if not settings.routes:
            self.log.info("The fleet file has no `alerts.routes`, so nobody is told of findings.")
        if failing:
            raise AirflowFailException("\n".join(f"{name}: {cause}" for name, cause in failing.items()))


def _track_outage(outage: Finding | None, fleet: Fleet, now: datetime) -> None:
    """Tell the routes that the output location is out of reach, or back, and note that in an Airflow variable."""
    stored = Variable.get(_OUTAGE, default={}, deserialize_json=True)
    states = {name: RouteState.model_validate(state) for name, state in stored.items()}
    if (following := send_outage(outage, fleet.file.alerts, states, fleet.output, base_url(), now)) != states:
        Variable.set(_OUTAGE, json.dumps({name: state.model_dump(mode="json") for name, state in following.items()}))


def _test(settings: AlertSettings) -> dict[str, str]:
    if not settings.routes:
        raise AirflowFailException("there is nothing to test: the fleet file has no `alerts.routes`")
    return send_tests(settings, settings.routes, base_url())


def _poll() -> tuple[str | None, float]:
    """What is due, and how long to pause."""
    try:
        fleet = current_fleet()
        due = work_due(fleet.status(datetime.now(UTC))) if fleet.file.alerts.routes else None
    except UsageError:
        return _INVALID, FOLDER_POLL_SECONDS
    except OSError:
        return _UNREACHABLE, S3_POLL_SECONDS
    return due, S3_POLL_SECONDS if isinstance(fleet.output, Bucket) else FOLDER_POLL_SECONDS


class AlertsDueTrigger(BaseEventTrigger):
    """The watcher that wakes `send_alerts`, once for each piece of work. If that run is lost, the timer makes up."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "traintender_airflow.alerting.AlertsDueTrigger", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        woken_for = None
        while True:
            due, pause = await asyncio.to_thread(_poll)
            if due != woken_for and (due or woken_for in (_INVALID, _UNREACHABLE)):  # their end is news too
                yield TriggerEvent({"work": due})
            woken_for = due
            await asyncio.sleep(pause)


def when_findings_change() -> AssetOrTimeSchedule:
    """The schedule of `send_alerts`: whenever something is due to be sent, and on a timer."""
    watcher = AssetWatcher(name="traintender.alerts.watcher", trigger=AlertsDueTrigger())
    due = Asset(name="traintender.alerts.pending", group="traintender", watchers=[watcher])
    return AssetOrTimeSchedule(timetable=DeltaTriggerTimetable(TIMER), assets=[due])
