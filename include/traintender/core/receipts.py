"""What the runner remembers of a job: its last receipt, and any attempt that has not led to one."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Literal, TypeVar, cast

from traintender.core.documents import Record, parse_json
from traintender.core.errors import BadInputError
from traintender.core.findings import Finding
from traintender.core.storage.store import Entry, Store

RECEIPT = "receipt.json"
ATTEMPT = "attempt.json"
MOST_DEATHS = 3

Outcome = Literal["done", "waiting", "failed"]
R = TypeVar("R", bound=Record)


class Fingerprint(Record):
    settings: str  # with the pipeline's format version
    files: str


class LeftOut(Record):
    path: str
    reason: str
    unreadable: bool = False


class Receipt(Record):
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
    facts: dict[str, str]


class Attempt(Record):
    """Written before a job starts and removed after its receipt, so one that is left over tells of a fault or death."""

    format_version: int = 1
    fingerprint: Fingerprint
    started_at: datetime
    deaths: int = 0  # starts that never came to an end
    faults: int = 0
    fault: str | None = None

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


def recall(kind: type[R], store: Store, entry: Entry | None) -> R | None:
    """Read a record that can be derived again, so that a damaged one counts as absent."""
    if entry is None:
        return None
    try:
        return cast("R | None", _read(kind, store, entry.path, entry.version))
    except FileNotFoundError:
        return None


@lru_cache(maxsize=20_000)
def _read(kind: type[Record], store: Store, path: str, version: str) -> Record | None:
    """`version` is for the cache: a watcher reads each receipt once, not at every look."""
    try:
        return kind.model_validate(parse_json(store.read(path)))
    except (BadInputError, ValueError):
        return None
