"""One look at a pipeline's sources: which jobs exist, and which of them have no matching receipt. Writes nothing."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from traintender.core.errors import BadInputError
from traintender.core.findings import Concern, Finding
from traintender.core.jobs import Found, Job, Request, Section
from traintender.core.receipts import ATTEMPT, RECEIPT, Attempt, LeftOut, Receipt, recall
from traintender.core.storage.bucket import Bucket
from traintender.core.storage.store import Entry, Store

# A settled file waits this many settling times for the rest of its job's files.
PATIENCE = 3

State = Literal["pending", "current", "settling", "backing_off", "set_aside"]


@dataclass(frozen=True)
class Standing:
    """A job, and where it stands."""

    job: Job[Any]
    state: State
    reason: str
    receipt: Receipt | None
    attempt: Attempt | None
    intact: Mapping[str, str]  # the receipt's outputs that are still as it describes them

    @property
    def left_out(self) -> list[LeftOut]:
        """What the receipt left out, while it holds."""
        return self.receipt.left_out if self.receipt and self.state == "current" else []


@dataclass
class Look:
    section: Section[Any]
    now: datetime
    standings: list[Standing] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # about whole sources
    unseen: set[str] = field(default_factory=set)  # sources whose jobs could not be told

    def to_do(self, *, heed_back_off: bool) -> list[Standing]:
        """The pending jobs. Those that have killed a worker come last, where they hold up no other."""
        states = ("pending",) if heed_back_off else ("pending", "backing_off")
        chosen = [standing for standing in self.standings if standing.state in states]
        return sorted(chosen, key=lambda standing: standing.attempt.deaths if standing.attempt else 0)

    @property
    def uses_s3(self) -> bool:
        settings = (value for source in self.section.sources.values() for _, value in source)
        return isinstance(self.section.output, Bucket) or any(str(value).startswith("s3://") for value in settings)


def look(section: Section[Any], request: Request | None = None, now: datetime | None = None) -> Look:
    request = request or Request()
    seen = Look(section, now or datetime.now(UTC))
    sources = [source for source in section.sources if not request.sources or source in request.sources]
    outputs = section.folder.index() if sources else {}
    for source in sources:
        jobs, destinations, concerns = _survey(section, source)
        seen.findings += [concern.about(section.pipeline.name, source, None, seen.now) for concern in concerns]
        if jobs is None:
            seen.unseen.add(source)
            continue
        for found in jobs:
            if not request.runs or found.run in request.runs:
                job = _without_unsettled(Job(section, source, found), seen.now)
                published = destinations[found.destination] if found.destination else {}
                seen.standings.append(_stand(job, request, seen.now, outputs, published))
    return seen


def _survey(
    section: Section[Any], source: str
) -> tuple[list[Found] | None, dict[Store, dict[str, Entry]], list[Concern]]:
    """A source's jobs (None if they cannot be told), what their destinations hold, and what is wrong with it."""
    places, settings = replace(section.places), section.sources[source]
    try:
        jobs = list(section.pipeline.find(settings, places))
        destinations = {store: store.index() for store in {job.destination for job in jobs} if store}
    except FileNotFoundError as error:
        return None, {}, [Concern("source_missing", "warning", f"{error.filename} does not exist")]
    except (OSError, BadInputError) as error:
        return None, {}, [Concern("source_unreachable", "critical", str(error))]
    concerns = [
        Concern("unreadable_folder", "warning", f"{folder}: permission denied; its files are left out", folder)
        for folder in places.denied
    ]
    if not jobs:
        where = places.store(settings.path).address
        concerns.append(Concern("source_empty", "warning", f"found no {section.pipeline.looks_for} at {where}"))
    return jobs or None, destinations, concerns


def _without_unsettled(job: Job[Any], now: datetime) -> Job[Any]:
    if job.section.pipeline.settles == "none":
        return job
    settle, moment = job.section.settle.total_seconds(), now.timestamp()
    # A time far ahead comes from a file server's wrong clock, and must not hold the job until then.
    unsettled = [file for file in (*job.found.files, *job.found.needs) if abs(moment - file.entry.changed) < settle]
    if not unsettled:
        return job
    waiting = set(unsettled)
    found = replace(job.found, files=[file for file in job.found.files if file not in waiting])
    return replace(job, found=found, unsettled=unsettled)


def _stand(
    job: Job[Any], request: Request, now: datetime, outputs: Mapping[str, Entry], published: Mapping[str, Entry]
) -> Standing:
    folder = job.name

    def entry(path: str) -> Entry | None:
        return outputs.get(posixpath.join(folder, path))

    receipt = recall(Receipt, job.section.folder, entry(RECEIPT))
    attempt = recall(Attempt, job.section.folder, entry(ATTEMPT))
    recorded = receipt.outputs if receipt else {}
    intact = {
        path: version for path, version in recorded.items() if (there := entry(path)) and there.version == version
    }
    forced = (request.force or request.new_round) and not (receipt and receipt.pass_id == request.id)
    reason = "forced" if forced else _why_pending(job, receipt, attempt, now, intact, published)

    state: State = "pending"
    if job.unsettled and not (reason and _may_go_on(job, receipt, now, forced=forced)):
        state, reason = "settling", f"{job.unsettled[0].path} is still being written"
    elif reason is None:
        state, reason = "current", "nothing is new"
    elif attempt and attempt.fingerprint == job.fingerprint and now < attempt.retry_at and not forced:
        state = "set_aside" if attempt.is_killer else "backing_off"
        reason = "it keeps killing its worker" if attempt.is_killer else str(attempt.fault)
    return Standing(job, state, reason, receipt, attempt, intact)


def _why_pending(
    job: Job[Any],
    receipt: Receipt | None,
    attempt: Attempt | None,
    now: datetime,
    intact: Mapping[str, str],
    published: Mapping[str, Entry],
) -> str | None:
    if receipt is None:
        return "it is new"
    if receipt.fingerprint.settings != job.fingerprint.settings:
        return "its settings changed"
    if receipt.fingerprint.files != job.fingerprint.files:
        return "its files changed"
    if lost := (receipt.outputs.keys() - intact.keys()) | {path for path in receipt.published if path not in published}:
        return f"its output {min(lost)} was changed or deleted"
    if receipt.due_at and receipt.due_at <= now:
        return "it is due"
    return "its last attempt did not finish" if attempt else None


def _may_go_on(job: Job[Any], receipt: Receipt | None, now: datetime, *, forced: bool) -> bool:
    """Whether to do a job with its settled files alone."""
    if job.section.pipeline.settles == "all" or not job.found.files or set(job.unsettled) & set(job.found.needs):
        return False
    if forced or (receipt and receipt.fingerprint.settings != job.fingerprint.settings):
        return True
    overdue = (now - PATIENCE * job.section.settle).timestamp()
    reported = receipt.newest_input if receipt else 0.0
    return any(reported < file.entry.changed <= overdue for file in job.found.files)
