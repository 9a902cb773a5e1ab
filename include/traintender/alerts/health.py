"""Findings about traintender itself: watchers that fell silent, DAG runs that failed, and what stops all work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from traintender.core.documents import Record
from traintender.core.findings import Finding, FindingDraft, keep_since
from traintender.core.records import load_derived
from traintender.core.storage.store import Store
from traintender.core.summaries import PipelineSummary
from traintender.domain.finding_kinds import DagFinding, FleetFinding

# These two stand where a pipeline's name would: for the DAG `send_alerts`, and for what stops all work.
ALERTS, FLEET = "alerts", "fleet"
HEARTBEATS = "heartbeats"  # their folder in the output location
ON_A_TIMER = ("trainings", ALERTS)  # DAGs that run so often that each run is their heartbeat


class _Heartbeat(Record):
    """The time at which a watcher last showed that it is alive."""

    at: datetime


class AlertsHeartbeat(_Heartbeat):
    """The heartbeat of `send_alerts`, which also says from when on the others can be judged."""

    format_version: int = 1
    pipeline: str = ALERTS
    first_at: datetime  # from when on the other heartbeats are expected
    steady_since: datetime  # since when Airflow has been up, with a valid fleet file


@dataclass(frozen=True)
class Watcher:
    """The health of whatever starts a pipeline's DAG, be that a trigger or a timer."""

    pipeline: str
    beat_at: datetime | None
    finding: Finding | None  # that it is dead

    @property
    def state(self) -> str:
        return "dead" if self.finding else "alive" if self.beat_at else "starting"


def beat(output: Store, dead_after: timedelta, now: datetime, *, fleet_is_valid: bool) -> None:
    """Write the heartbeat of `send_alerts`."""
    path = f"{HEARTBEATS}/{ALERTS}.json"
    last = load_derived(AlertsHeartbeat, output, output.stat(path))
    steady_since = last.steady_since if last and fleet_is_valid and now - last.at <= dead_after else now
    heartbeat = AlertsHeartbeat(at=now, first_at=last.first_at if last else now, steady_since=steady_since)
    output.write(path, heartbeat.encode())


def read_watchers(
    output: Store,
    pipelines: Sequence[str],
    summaries: Mapping[str, PipelineSummary],
    dead_after: timedelta,
    now: datetime,
) -> tuple[list[Watcher], AlertsHeartbeat | None]:
    """Judge each watcher by its heartbeat. There are none where Airflow has never run, as with `traintender run`."""
    folder = output.at(HEARTBEATS)
    entries = folder.index()
    if not entries:
        return [], None
    alerts_heartbeat = load_derived(AlertsHeartbeat, folder, entries.get(f"{ALERTS}.json"))
    expected_at = alerts_heartbeat.first_at if alerts_heartbeat else None
    found = []
    for name in (*pipelines, ALERTS):
        last = load_derived(_Heartbeat, folder, entries.get(f"{name}.json"))
        beat_at = last.at if last else None
        if name in ON_A_TIMER and name in summaries:
            beat_at = summaries[name].reviewed_at
        heard_at = beat_at or expected_at
        is_dead = heard_at is not None and now - heard_at > dead_after
        death = _death(name, beat_at).about(name, "", None, heard_at + dead_after) if heard_at and is_dead else None
        found.append(Watcher(name, beat_at, death))
    return found, alerts_heartbeat


def _death(pipeline: str, beat_at: datetime | None) -> FindingDraft:
    silence = f"no heartbeat since {beat_at:%Y-%m-%d %H:%M} UTC" if beat_at else "no heartbeat yet"
    effect = "no alert is sent" if pipeline == ALERTS else "news goes unnoticed"
    components = "scheduler and workers run" if pipeline in ON_A_TIMER else "triggerer runs"
    message = f"{silence}, so {effect}; check that Airflow's {components} and that the DAG is not paused"
    return FindingDraft(DagFinding.WATCHER_DEAD, message)


def record_dag_run(
    output: Store, pipeline: str, failure: FindingDraft | None, now: datetime, *, part: str | None = None
) -> None:
    """Store how a DAG run ended. A failure stays open until a run of the same DAG ends without one.

    `part` names what ended, where that is not the pipeline's own DAG.
    """
    path = f"{ALERTS}/dags/{part or pipeline}.json"
    entry = output.stat(path)
    if failure:
        earlier = load_derived(Finding, output, entry)
        (finding,) = keep_since([failure.about(pipeline, "", None, now)], [earlier] if earlier else [])
        output.write(path, finding.encode())
    elif entry:
        output.delete(path)


def failed_dags(output: Store) -> list[Finding]:
    """The open findings that `record_dag_run` has stored."""
    folder = output.at(f"{ALERTS}/dags")
    return [finding for entry in folder.index().values() if (finding := load_derived(Finding, folder, entry))]


def fleet_invalid(error: Exception, now: datetime) -> Finding:
    message = f"nothing is processed until this is mended: {error}"
    return FindingDraft(FleetFinding.FLEET_INVALID, message).about(FLEET, "", None, now)


def output_unreachable(error: Exception, now: datetime) -> Finding:
    message = f"nothing is processed, and other findings cannot be read: {error}"
    return FindingDraft(FleetFinding.OUTPUT_UNREACHABLE, message).about(FLEET, "", None, now)
