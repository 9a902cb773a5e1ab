"""What became of each file in a pipeline's sources, and why."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from traintender.core.jobs import Pipeline
from traintender.core.locations import InputFile, is_leftover
from traintender.core.patterns import Pattern, split_fixed
from traintender.core.receipts import LeftOut, Receipt
from traintender.core.scan import JobStatus, Scan

# Those that need a person come first.
FileState = Literal[
    "refused",
    "unreadable",
    "failed",
    "retrying",
    "left_out",
    "settling",
    "pending",
    "waiting",
    "unmatched",
    "processed",
]


@dataclass(frozen=True)
class FileStatus:
    """What became of one file. `plan --json` prints these fields."""

    pipeline: str
    source: str
    run: str | None
    job: str | None  # its name; None for a file that no job has
    address: str
    verdict: FileState
    reason: str


def file_statuses(scan: Scan) -> Iterator[FileStatus]:
    """The status of each file that belongs to a job."""
    for status in scan.statuses:
        job = status.job
        left_out = {item.path: item for item in status.receipt.left_out} if status.receipt else {}
        used = set(status.receipt.inputs) if status.receipt else set()
        unsettled = set(job.unsettled)
        if status.receipt and status.receipt.outcome == "done":
            used |= {file.path for file in job.found.needs}
        # The settings may name one file in two roles.
        for file in {file.address: file for file in (*job.found.files, *job.found.needs, *job.unsettled)}.values():
            verdict: FileState
            if file in unsettled:
                seconds = job.section.settle.total_seconds()
                verdict, reason = "settling", f"it is read once it has been unchanged for {seconds:g} s"
            else:
                verdict, reason = _judge(status, file, left_out.get(file.path), was_used=file.path in used)
            yield FileStatus(scan.section.pipeline.name, job.source, job.run, job.name, file.address, verdict, reason)


def _judge(status: JobStatus, file: InputFile, left_out: LeftOut | None, *, was_used: bool) -> tuple[FileState, str]:
    receipt = status.receipt
    if receipt and status.state == "current":
        return _by_receipt(status.job.section.pipeline, receipt, left_out)
    # A new file makes the job pending, but does not undo what became of the others.
    if (
        receipt
        and (was_used or (left_out and left_out.unreadable))
        and file.entry.changed <= receipt.newest_input
        and receipt.fingerprint.settings == status.job.fingerprint.settings
    ):
        return _by_receipt(status.job.section.pipeline, receipt, left_out)
    if status.state == "settling":
        return "settling", f"its job waits, because {status.reason}"
    if status.state == "pending":
        return "pending", f"its job is about to run: {status.reason}"
    return "retrying", status.reason


def _by_receipt(pipeline: Pipeline[Any], receipt: Receipt, left_out: LeftOut | None) -> tuple[FileState, str]:
    if left_out:
        return "unreadable" if left_out.unreadable else "left_out", left_out.reason
    if receipt.outcome == "failed":
        refusal = pipeline.refusal_kind
        is_refused = refusal is not None and any(finding.kind == refusal.key for finding in receipt.findings)
        return "refused" if is_refused else "failed", receipt.headline
    return "waiting" if receipt.outcome == "waiting" else "processed", receipt.headline


def unmatched(scan: Scan, near: str = "") -> Iterator[FileStatus]:
    """The status of each file that no job has, below the fixed part of each source's `path`.

    This lists folders that a scan passes over. With `near`, an address, it enters only those on the way to it or in it.
    """
    section, locations = scan.section, scan.section.locations
    claimed = {(file_status.source, file_status.address) for file_status in file_statuses(scan)}
    own = [locations.store(target) for target in (*locations.written, *locations.reserved)]
    for source in scan.listings:
        if (path := getattr(section.sources[source], "path", None)) is None:
            continue
        fixed, wild = split_fixed(path)
        store, pattern = locations.store(fixed), Pattern(wild)

        def is_near(folder: str, root: str = store.address) -> bool:
            address = f"{root.rstrip('/')}/{folder}"
            return near.startswith(address) or address.startswith(near)

        try:
            entries = store.walk(is_near, own).entries if is_near("") else []
        except OSError:  # a single file, or a source that the scan has a finding about
            continue
        for entry in entries:
            if (source, address := store.address_of(entry.path)) in claimed:
                continue
            if is_leftover(entry.path):
                reason = "its name or folder is hidden or temporary"
            elif not (match := pattern.match(entry.path)):
                reason = f"it does not fit the source's path, {path}"
            elif InputFile(store, entry, match).is_named_as_run:
                reason = "it lies beside the runs' folders, and in none of them"
            else:
                reason = f"it is not among the {section.pipeline.looks_for} of any run"
            yield FileStatus(section.pipeline.name, source, None, None, address, "unmatched", reason)
