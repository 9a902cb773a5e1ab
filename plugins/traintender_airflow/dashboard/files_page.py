"""The page that answers "why was my file not processed?". It lists the sources, and opens none of their files."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from traintender.core.file_status import FileStatus, file_statuses, unmatched
from traintender.core.scan import Scan, scan_section
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.rendering import render

_MOST_FILES = 200
_FOLLOWED = "followed"  # stands in for the verdict "pending" on a log that has only grown
_NOT_HELD_UP = ("processed", "waiting", _FOLLOWED)
# By verdict, with those that need a person first.
_WORDS = {
    "refused": ("Refused by the gate", "critical"),
    "unreadable": ("Unreadable", "critical"),
    "failed": ("Its job failed", "critical"),
    "retrying": ("To be retried", "warning"),
    "left_out": ("Left out", "warning"),
    "settling": ("Waiting to settle", "info"),
    "pending": ("Queued", "info"),
    "waiting": ("Not needed yet", "quiet"),
    "unmatched": ("Not matched", "quiet"),
    _FOLLOWED: ("Followed", "good"),
    "processed": ("Processed", "good"),
}


def files_page(context: PageContext, query: Mapping[str, str]) -> str:
    text, verdict = query.get("q", "").strip().replace("\0", ""), query.get("verdict", "")
    scans, problems = [], []
    for name in context.fleet_status.pipelines:
        try:
            if context.fleet and query.get("pipeline", "") in ("", name):
                scans.append(scan_section(context.fleet.section(name)))
        except OSError as error:
            problems.append(str(error))
    found = _search(scans, text, everywhere=bool(text) or verdict == "unmatched")
    found = [file_status for file_status in found if query.get("job", file_status.job) == file_status.job]
    followed = {key for scan in scans for key in _followed(scan)}
    rows = [(one, _FOLLOWED if (one.pipeline, one.job, one.address) in followed else one.verdict) for one in found]
    counts = Counter(judged for _, judged in rows)
    if verdict:
        rows = [(one, judged) for one, judged in rows if judged == verdict]
    elif not text:
        rows = [(one, judged) for one, judged in rows if judged not in _NOT_HELD_UP]
    order = list(_WORDS)
    rows.sort(key=lambda row: (order.index(row[1]), row[0].address))
    return render(
        "files.html",
        context,
        "files",
        query=query,
        text=text,
        rows=rows[:_MOST_FILES],
        total=len(rows),
        counts=counts,
        words=_WORDS,
        source_findings=[finding for scan in scans for finding in scan.findings],
        problems=problems,
    )


def _followed(scan: Scan) -> Iterator[tuple[str, str, str]]:
    """The pipeline, job and address of each live log.

    Its job is pending nearly all the time, since it is read while it is written. That holds nothing up.
    """
    if scan.section.pipeline.settles != "none":
        return
    for status in scan.statuses:
        receipt, job = status.receipt, status.job
        if status.state == "pending" and receipt and receipt.outcome == "done":
            read = set(receipt.inputs) - {one.path for one in receipt.left_out}
            for file in job.found.files:
                if file.path in read and file.entry.changed > receipt.newest_input:
                    yield scan.section.pipeline.name, job.name, file.address


def _search(scans: Sequence[Scan], text: str, *, everywhere: bool) -> list[FileStatus]:
    """The files whose address fits the text. `everywhere` adds those that no job has.

    For a whole address, or a path from the fleet file's folder, that lists only the folders on its way.
    """
    known = [file_status for scan in scans for file_status in file_statuses(scan)]
    claimed = {file_status.address for file_status in known}

    def with_strays(near: str) -> list[FileStatus]:
        strays = {
            file_status.address: file_status
            for scan in scans
            for file_status in unmatched(scan, near)
            if file_status.address not in claimed
        }
        return [*known, *strays.values()]

    if scans and text.startswith(("/", "./", "../", "~/", "s3://")):
        # As a source's own path, with links resolved.
        address = text if text.startswith("s3://") else scans[0].section.locations.store(text).address
        if found := [file_status for file_status in with_strays(address) if file_status.address.startswith(address)]:
            return found
    if "/" in text and "://" not in text:  # it may have been copied in any folder
        text = re.sub(r"^(\.\./)+", "", posixpath.normpath(text)) + ("/" if text.endswith("/") else "")
    return [
        file_status
        for file_status in (with_strays("") if everywhere else known)
        if text.casefold() in file_status.address.casefold()
    ]
