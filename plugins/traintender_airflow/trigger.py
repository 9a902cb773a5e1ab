"""The watcher: wakes a DAG when its pipeline has work that it has not been woken for."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from traintender.core.documents import digest, encode_json
from traintender.core.errors import UsageError
from traintender.core.look import Standing, look
from traintender.core.review import is_outdated
from traintender_airflow.fleet import current_fleet

FOLDER_POLL_SECONDS = 2.0
S3_POLL_SECONDS = 10.0
REFIRE_SECONDS = 300.0  # for work that is still there, in case the run that it woke was lost
REVIEW_GRACE_SECONDS = 30.0  # a summary is outdated during every DAG run, until that run's own review
HEARTBEAT_SECONDS = 30.0


@dataclass
class Watch:
    """One pipeline's watch. Its memory may be lost at any time: that costs one DAG run that finds nothing."""

    pipeline: str
    pause: float = FOLDER_POLL_SECONDS
    _woken_for: set[str] = field(default_factory=set)
    _woken_at: float = 0.0
    _outdated_since: float | None = None
    _beat_at: float | None = None

    def poll(self, clock: float) -> list[str]:
        """The reasons to wake the DAG now, if there are any."""
        try:
            reasons = self._reasons(clock)
        except (UsageError, OSError) as error:
            # The DAG's sensor will meet the same error and fail, where people see it.
            reasons = {type(error).__name__: str(error)}
        is_news = bool(reasons.keys() - self._woken_for)
        self._woken_for = set(reasons)
        if is_news or (reasons and clock - self._woken_at >= REFIRE_SECONDS):
            self._woken_at = clock
            return list(reasons.values())
        return []

    def _reasons(self, clock: float) -> dict[str, str]:
        seen = look(current_fleet().section(self.pipeline))
        self.pause = S3_POLL_SECONDS if seen.uses_s3 else FOLDER_POLL_SECONDS
        if self._beat_at is None or clock - self._beat_at >= HEARTBEAT_SECONDS:
            beat = {"format_version": 1, "pipeline": self.pipeline, "at": seen.now.isoformat()}
            seen.section.output.write(f"heartbeats/{self.pipeline}.json", encode_json(beat))
            self._beat_at = clock
        reasons = {_identity(one): f"{one.job.name}: {one.reason}" for one in seen.to_do(heed_back_off=True)}
        if reasons or not is_outdated(seen):
            self._outdated_since = None
        elif self._outdated_since is None:
            self._outdated_since = clock
        elif clock - self._outdated_since >= REVIEW_GRACE_SECONDS:
            reasons["review"] = "the summary is out of date"
        return reasons


def _identity(standing: Standing) -> str:
    """The same while a job waits its turn and runs; another once it is pending anew."""
    done_at = standing.receipt.done_at if standing.receipt else None
    faults = standing.attempt.faults if standing.attempt else 0
    return digest([standing.job.name, standing.job.fingerprint, done_at, faults])


class PendingWorkTrigger(BaseEventTrigger):
    def __init__(self, pipeline: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.pipeline = pipeline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "traintender_airflow.trigger.PendingWorkTrigger", {"pipeline": self.pipeline}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        watch = Watch(self.pipeline)
        while True:
            started = time.monotonic()
            if reasons := await asyncio.to_thread(watch.poll, started):
                examples = [reason.encode(errors="backslashreplace").decode() for reason in reasons[:5]]
                yield TriggerEvent({"reasons": len(reasons), "examples": examples})
            # A large fleet is looked at less often, so that watching takes a bounded share of the time.
            await asyncio.sleep(max(watch.pause, min(10 * (time.monotonic() - started), 60)))
