"""One scan of a pipeline's sources: which jobs exist, and which of them have no matching receipt. Writes nothing."""

import posixpath
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from traintender.core.errors import BadInputError
from traintender.core.findings import EngineFinding, Finding, FindingDraft
from traintender.core.gaps import Gap, gaps_before
from traintender.core.jobs import Job, Request, Section
from traintender.core.names import safe_name
from traintender.core.receipt_cache import ReceiptCache
from traintender.core.receipts import ATTEMPT, RECEIPT, Attempt, LeftOut, Receipt
from traintender.core.records import load_derived
from traintender.core.settling import Sightings, without_backdated, without_unsettled
from traintender.core.storage.store import Entry, Store

# A settled file waits this many settling times for the rest of its job's files. It waits longer where going on
# would take a file that is being rewritten out of the outputs for a while.
PATIENCE = 3
PATIENCE_WITH_REWRITES = 20

# The kinds of finding that each scan decides anew for a whole source.
SOURCE_KINDS = (
    EngineFinding.INPUT_UNREACHABLE,
    EngineFinding.SOURCE_EMPTY,
    EngineFinding.SOURCE_MISSING,
    EngineFinding.SOURCE_UNREACHABLE,
    EngineFinding.UNREADABLE_FOLDER,
)

JobState = Literal["pending", "current", "settling", "blocked", "backing_off", "set_aside"]


@dataclass(frozen=True)
class JobStatus:
    """A job, and where it stands."""

    job: Job[Any]
    state: JobState
    reason: str
    receipt: Receipt | None
    attempt: Attempt | None
    intact: Mapping[str, str]  # the receipt's outputs that are still as it describes them

    @property
    def left_out(self) -> list[LeftOut]:
        """What the receipt left out, while it holds."""
        return self.receipt.left_out if self.receipt and self.state == "current" else []


@dataclass(frozen=True)
class _SourceListing:
    """What one listing of a source showed."""

    jobs: list[Job[Any]] | None  # None: they cannot be told
    findings: list[FindingDraft]
    gaps: Mapping[str, Gap] = field(default_factory=dict)


@dataclass(frozen=True)
class _SourceOutputs:
    """What a source's jobs have written so far."""

    folder: Store
    listing: Mapping[str, Entry]
    receipts: ReceiptCache


@dataclass
class Scan:
    """The jobs of one pipeline at one moment, each with its status."""

    section: Section[Any]
    now: datetime
    statuses: list[JobStatus] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # about whole sources
    unlisted: set[str] = field(default_factory=set)  # sources whose jobs could not be told
    hidden: set[tuple[str, str | None]] = field(default_factory=set)  # the source and run of each job behind a gap
    listings: dict[str, _SourceListing] = field(default_factory=dict)
    caches: list[ReceiptCache] = field(default_factory=list)

    def to_do(self, *, heed_back_off: bool) -> list[JobStatus]:
        """The pending jobs. Those that have killed a worker come last, where they hold up no other."""
        states = ("pending",) if heed_back_off else ("pending", "backing_off")
        chosen = [status for status in self.statuses if status.state in states]
        return sorted(chosen, key=lambda status: status.attempt.deaths if status.attempt else 0)

    def share_receipts(self) -> None:
        """Spare later processes the receipts that this scan had to fetch. Unlike the scan itself, this writes."""
        for cache in self.caches:
            cache.renew()


def scan_section(
    section: Section[Any],
    request: Request | None = None,
    now: datetime | None = None,
    *,
    reusing: Scan | None = None,
    only: Container[str] | None = None,
    sightings: Sightings | None = None,
) -> Scan:
    """List a pipeline's sources, and compare each job with its receipt.

    With `reusing`, sources that an earlier scan listed are not listed again; receipts and outputs always are.
    `only` names the jobs of one batch, which has no use for the receipts of the others.
    `sightings` is the memory of a caller that scans again and again.
    """
    request = request or Request()
    scan = Scan(section, now or datetime.now(UTC))
    sources = [source for source in section.sources if not request.sources or source in request.sources]
    published: dict[Store, dict[str, Entry]] = {}
    for source in sources:
        folder = section.folder.at(safe_name(source))
        outputs = _index(folder)
        earlier = reusing.listings.get(source) if reusing else None
        listed = scan.listings[source] = earlier or _list_source(section, source, scan.now)
        try:
            destinations = {job.found.destination for job in listed.jobs or ()} - published.keys()
            published |= {store: store.index() for store in destinations if store}
        except OSError as error:
            listed = _SourceListing(None, [FindingDraft(EngineFinding.SOURCE_UNREACHABLE, str(error))])
        scan.findings += [draft.about(section.pipeline.name, source, None, scan.now) for draft in listed.findings]
        if listed.jobs is None:
            scan.unlisted.add(source)
        jobs = [
            job
            for job in listed.jobs or ()
            if (not request.runs or job.run in request.runs) and (only is None or job.name in only)
        ]
        if sightings:
            jobs = sightings.without_just_changed(source, jobs, scan.now)
        written = _SourceOutputs(
            folder, outputs, ReceiptCache(folder, outputs, (_prefix_of(job) + RECEIPT for job in jobs))
        )
        scan.caches.append(written.receipts)
        felt: list[Gap] = []
        for job in jobs:
            there = published[job.found.destination] if job.found.destination else {}
            status = _status_of(job, request, scan.now, written, there, listed.gaps)
            scan.statuses.append(status)
            felt += gaps_before(status.receipt, listed.gaps)
        if listed.gaps and only is None and not request.runs:
            for receipt, gaps in _hidden_jobs(listed, written):
                scan.hidden.add((source, receipt.run))
                felt += gaps
        drafts = [gap.finding for gap in dict.fromkeys(felt) if not gap.is_denied]  # those are always reported
        if only is None and not request.runs:
            drafts += [gap.left_out for gap in listed.gaps.values() if gap.is_stale and gap not in felt]
        scan.findings += [draft.about(section.pipeline.name, source, None, scan.now) for draft in drafts]
    return scan


def _index(folder: Store) -> dict[str, Entry]:
    try:
        return folder.index()
    except (PermissionError, NotADirectoryError):  # this source's jobs will fail to write there, and hold up no other
        return {}


def _prefix_of(job: Job[Any]) -> str:
    """What the paths of a job's files start with, in the folder of its source."""
    return f"{job.name}/".partition("/")[2]


def _list_source(section: Section[Any], source: str, now: datetime) -> _SourceListing:
    entry = section.source(source)
    try:
        jobs = [without_unsettled(Job(section, source, found), now) for found in section.pipeline.find(entry)]
    except FileNotFoundError as error:
        return _SourceListing(None, [FindingDraft(EngineFinding.SOURCE_MISSING, f"{error.filename} does not exist")])
    except (OSError, BadInputError) as error:
        return _SourceListing(None, [FindingDraft(EngineFinding.SOURCE_UNREACHABLE, str(error))])
    findings = [gap.finding for gap in entry.locations.gaps.values() if gap.is_denied]
    if not jobs and (path := getattr(entry.settings, "path", None)):
        where = entry.locations.store(path).address
        findings.append(FindingDraft(EngineFinding.SOURCE_EMPTY, f"found no {section.pipeline.looks_for} at {where}"))
    return _SourceListing(jobs or None, findings, entry.locations.gaps)


def _hidden_jobs(listed: _SourceListing, written: _SourceOutputs) -> Iterator[tuple[Receipt, list[Gap]]]:
    """The receipts of jobs that a listing lacks because they lie behind gaps, each with those gaps."""
    present = {_prefix_of(job) + RECEIPT for job in listed.jobs or ()}
    for path in written.listing.keys() - present:
        if posixpath.basename(path) == RECEIPT:
            with suppress(PermissionError):
                receipt = written.receipts.receipt(path)
                if receipt and (gaps := gaps_before(receipt, listed.gaps, job_is_gone=True)):
                    yield receipt, gaps


def _status_of(
    job: Job[Any],
    request: Request,
    now: datetime,
    written: _SourceOutputs,
    published: Mapping[str, Entry],
    gaps: Mapping[str, Gap],
) -> JobStatus:
    """Where a job stands. `gaps` are those in its source's listing."""
    below, outputs = _prefix_of(job), written.listing
    try:
        receipt = written.receipts.receipt(below + RECEIPT)
        attempt = load_derived(Attempt, written.folder, outputs.get(below + ATTEMPT))
    except PermissionError:  # left by another user; the job's own writes replace it, or fail for this job alone
        receipt = attempt = None
    attempt = attempt.as_it_stands() if attempt else None
    job = without_backdated(job, receipt, now)
    recorded = receipt.outputs if receipt else {}
    intact = {path: version for path, version in recorded.items() if _has_version(outputs.get(below + path), version)}
    lost = sorted(recorded.keys() - intact.keys())
    lost += [
        path
        for path, version in (receipt.published if receipt else {}).items()
        if not _has_version(published.get(path), version)
    ]
    forced = request.redoes and not (receipt and receipt.pass_id == request.id)
    reason = "forced" if forced else _why_pending(job, receipt, attempt, now, lost)

    state: JobState = "pending"
    if job.unsettled and not (reason and _may_go_on(job, receipt, now, urgent=forced or bool(lost))):
        state, reason = "settling", f"{job.unsettled[0].path} is still being written"
    elif reason is None:
        state, reason = "current", "nothing is new"
    elif behind := gaps_before(receipt, gaps):
        state = "blocked"
        reason = f"files that its outputs derive from lie behind {behind[0].address}: {behind[0].cause}"
    elif attempt and attempt.fingerprint == job.fingerprint and now < attempt.retry_at and not forced:
        state = "set_aside" if attempt.is_killer else "backing_off"
        reason = "it keeps killing its worker" if attempt.is_killer else str(attempt.fault)
    return JobStatus(job, state, reason, receipt, attempt, intact)


def _has_version(entry: Entry | None, version: str | None) -> bool:
    return entry is not None and version in (None, entry.version)


def _vanished(job: Job[Any], receipt: Receipt | None) -> bool:
    return receipt is not None and not {file.path for file in (*job.found.files, *job.unsettled)} >= set(receipt.inputs)


def _why_pending(
    job: Job[Any], receipt: Receipt | None, attempt: Attempt | None, now: datetime, lost: list[str]
) -> str | None:
    if receipt is None:
        return "it is new"
    if receipt.fingerprint.settings != job.fingerprint.settings:
        return "its settings changed"
    if receipt.fingerprint.files != job.fingerprint.files:
        return "its files changed"
    if lost:
        return f"its output {lost[0]} was changed or deleted"
    if receipt.due_at and receipt.due_at <= now:
        return "it is due"
    return "its last attempt did not finish" if attempt else None


def _may_go_on(job: Job[Any], receipt: Receipt | None, now: datetime, *, urgent: bool) -> bool:
    """Whether to do a job with its settled files alone."""
    if job.section.pipeline.settles == "all" or not job.found.files or set(job.unsettled) & set(job.found.needs):
        return False
    rewritten = receipt is not None and not {file.path for file in job.unsettled}.isdisjoint(receipt.inputs)
    reconfigured = receipt is not None and receipt.fingerprint.settings != job.fingerprint.settings
    if not rewritten and (urgent or reconfigured or _vanished(job, receipt)):
        return True
    overdue = (now - (PATIENCE_WITH_REWRITES if rewritten else PATIENCE) * job.section.settle).timestamp()
    reported = receipt.newest_input if receipt else 0.0
    return any(reported < file.entry.changed <= overdue for file in job.found.files)
