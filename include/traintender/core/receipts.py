"""What the runner remembers of a job: its last receipt, and any attempt that has not led to one."""

from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import JsonValue, model_validator

from traintender.core.documents import Record
from traintender.core.findings import Finding
from traintender.core.processes import Process

RECEIPT = "receipt.json"
ATTEMPT = "attempt.json"
MOST_DEATHS = 3

Outcome = Literal["done", "waiting", "failed"]


class Facts(Record):
    """The base of a pipeline's few figures about a job, which its receipt and its summary carry."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Leave out the facts that are empty text.

        Earlier releases stored each fact as text, and an unknown one as empty text.
        """
        return {key: value for key, value in given.items() if value != ""} if isinstance(given, dict) else given


class Fingerprint(Record):
    """Digests of all that a job's result depends on."""

    settings: str  # with the pipeline's format version
    files: str


class LeftOut(Record):
    """A file that a job did not use, and why."""

    path: str
    reason: str
    unreadable: bool = False


class Receipt(Record):
    """The record of a job that came to an end. It is written last, so it vouches for the outputs that it names."""

    format_version: int = 1
    pipeline: str
    source: str
    run: str | None
    fingerprint: Fingerprint
    inputs: list[str]  # the files that the outputs derive from
    newest_input: float  # when the last of the job's files changed, in seconds since 1970
    pass_id: str
    done_at: datetime
    due_at: datetime | None
    outcome: Outcome
    headline: str
    outputs: dict[str, str]  # version by path, in the job's folder
    published: dict[str, str | None]  # the same in its destination; None for a file that other jobs write too
    findings: list[Finding]
    left_out: list[LeftOut]
    notes: list[str]
    facts: dict[str, JsonValue]  # read them through the pipeline's `Facts`


class Attempt(Record):
    """The record of a job that has begun. It is removed after the receipt, so one that stays tells of a fault."""

    format_version: int = 1
    fingerprint: Fingerprint
    started_at: datetime
    deaths: int = 0  # starts that never came to an end
    faults: int = 0
    fault: str | None = None
    process: Process | None = None  # the one whose death is booked in advance

    def as_it_stands(self) -> "Attempt":
        """The attempt without the death of a process that is only slow, as when passes under cron overlap."""
        if self.process and self.process.runs_beside_this_one:
            return self.model_copy(update={"deaths": self.deaths - 1, "process": None})
        return self

    @property
    def is_killer(self) -> bool:
        return self.deaths >= MOST_DEATHS

    @property
    def retry_at(self) -> datetime:
        if self.is_killer:
            return self.started_at + timedelta(days=1)
        if self.fault is None:
            return self.started_at
        return self.started_at + timedelta(seconds=min(30 * 2 ** min(self.faults - 1, 10), 1800))
