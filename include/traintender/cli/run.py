"""`traintender run`: the pending work, once, without Airflow."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from traintender.cli.terminal import console, label, plain, print_findings
from traintender.cli.workers import run_jobs
from traintender.core.errors import BadInputError
from traintender.core.findings import Finding, worst_first
from traintender.core.jobs import Request
from traintender.core.names import counted
from traintender.core.review import review
from traintender.core.runner import Fault
from traintender.core.scan import Scan, scan_section
from traintender.core.storage.probe import require_usable_for_output
from traintender.domain.finding_kinds import details_of
from traintender.fleet import Fleet
from traintender.publish.promotion import promote_unasked

_MOST_FINDINGS = 10
_NOT_RUN = {
    "current": "up to date",
    "settling": "waiting for files to settle",
    "blocked": "blocked",
    "set_aside": "set aside",
}


def run_pending(fleet: Fleet, pipelines: Sequence[str], request: Request) -> bool:
    """Scan, do and review one pipeline after another. Returns whether all the requested work is now done."""
    outcomes: Counter[str] = Counter()
    states: Counter[str] = Counter()
    findings: list[Finding] = []
    for scan in fleet.scan_in_turn(pipelines, request):
        if not outcomes and scan.to_do(heed_back_off=False):  # before the first job
            require_usable_for_output(fleet.output)
        outcomes.update(_run_all(scan, request))
        if scan.section.pipeline.name == "publish":
            outcomes.update(_promote(scan, request))
        states.update(status.state for status in scan.statuses)
        states["blocked"] += len(scan.hidden)
        findings += filter(request.covers, review(scan.section, reusing=scan).findings)
        if scan.section.uses_s3:
            scan_section(scan.section, Request(sources=request.sources), reusing=scan).share_receipts()
    outcomes.update({words: states[state] for state, words in _NOT_RUN.items()})
    about_filters = fleet.filter_findings(datetime.now(UTC))
    findings = worst_first([*findings, *about_filters])

    print_findings(findings[:_MOST_FINDINGS])
    if len(findings) > _MOST_FINDINGS:
        console().print(f"... and {len(findings) - _MOST_FINDINGS} more; `traintender status --all` lists them all")
    jobs = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items() if count) or "none"
    console().print(f"Jobs: {jobs}. {counted(len(findings), 'open finding')}. Output: {plain(fleet.output.address)}")
    return not outcomes["to retry"] and not any(details_of(finding.kind).means_undone for finding in findings)


def _promote(scan: Scan, request: Request) -> list[str]:
    """Make the promotions that need no approval. Returns an outcome for each that could not be made."""
    failed = []
    for name in scan.section.sources:
        try:
            move = (
                None if request.sources and name not in request.sources else promote_unasked(scan.section.source(name))
            )
        except (BadInputError, OSError) as error:
            console().print(f"{'to retry':<9}{label('publish', name, None)}: not promoted: {plain(str(error))}")
            failed.append("to retry")
        else:
            if move:
                console().print(f"{'promoted':<9}{label('publish', name, move.version.config)}: {plain(move.summary)}")
    return failed


def _run_all(scan: Scan, request: Request) -> list[str]:
    """Do a scan's pending jobs, print a line for each, and return their outcomes."""
    pending, outcomes, out = scan.to_do(heed_back_off=False), [], console()
    if not pending:
        return []
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    progress = Progress(*columns, console=out, transient=True, disable=not out.is_terminal)
    with run_jobs(scan, pending, request) as results, progress:
        bar = progress.add_task("", total=len(pending))
        for status in pending:
            name = label(scan.section.pipeline.name, status.job.source, status.job.run)
            progress.update(bar, description=name)
            ended = next(results)
            outcome, text = ("to retry", ended.message) if isinstance(ended, Fault) else (ended.outcome, ended.headline)
            outcomes.append(outcome)
            out.print(f"{outcome:<9}{name}: {plain(text)}")
            progress.advance(bar)
    return outcomes
