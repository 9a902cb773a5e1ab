"""The review: one summary per pipeline, from its receipts and from what no single job can see."""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from traintender.core.changes import record_changes
from traintender.core.findings import EngineFinding, Finding, FindingDraft, FindingKind, keep_since, worst_first
from traintender.core.jobs import Pipeline, ReviewedJob, Section
from traintender.core.scan import SOURCE_KINDS, JobStatus, Scan, scan_section
from traintender.core.summaries import JobSummary, PipelineSummary, read_summary, write_summary

log = logging.getLogger(__name__)


def review(section: Section[Any], now: datetime | None = None, *, reusing: Scan | None = None) -> PipelineSummary:
    """Mend what a pipeline's jobs share, record what has changed, then write its summary."""
    from_tidying = _tidy(section, now or datetime.now(UTC))
    earlier = read_summary(section.output, section.pipeline.name)
    scan = scan_section(section, now=now, reusing=reusing)
    summary = _summarize(scan, earlier, from_tidying + _measure(scan, earlier))
    try:
        _record_history(scan, summary)
    except OSError as error:  # the findings must still be told, and the next review catches up
        draft = FindingDraft(EngineFinding.REVIEW_FAULT, f"the history could not be recorded: {error}", "history")
        fault = keep_since([draft.about(summary.pipeline, "", None, scan.now)], earlier.findings if earlier else [])
        summary = summary.model_copy(update={"findings": worst_first([*summary.findings, *fault])})
    write_summary(section.output, summary)
    return summary


def is_outdated(scan: Scan) -> bool:
    """Whether a review would change the stored summary."""
    pipeline = scan.section.pipeline
    stored = read_summary(scan.section.output, pipeline.name)
    jobs, findings = (stored.jobs, stored.findings) if stored else ([], [])
    fresh = _summarize(scan, stored, _of_tidying_and_measuring(findings, pipeline))
    return (fresh.jobs, fresh.findings) != (jobs, findings)


def _record_history(scan: Scan, summary: PipelineSummary) -> None:
    pipeline = scan.section.pipeline
    failed = {(job.source, job.run) for job in summary.jobs if job.outcome == "failed"}
    about_work = {kind.key for kind in (*pipeline.kinds, *EngineFinding) if kind.value.means_undone}

    def is_undecided(finding: Finding) -> bool:
        """A job that failed or cannot be seen has checked nothing, and only knows why."""
        job = (finding.source, finding.run)
        return finding.kind not in about_work and (job in failed or job in scan.hidden or job[0] in scan.unlisted)

    states = filter(None, map(pipeline.state_of, summary.jobs)) if pipeline.state_of else ()
    record_changes(scan.section.output, pipeline.name, scan.now, summary.findings, states, is_undecided=is_undecided)


def _tidy(section: Section[Any], now: datetime) -> list[Finding]:
    pipeline = section.pipeline
    if pipeline.tidy is None:
        return []
    return [
        draft.about(pipeline.name, source, None, now)
        for source in section.sources
        for draft in pipeline.tidy(section.source(source))
    ]


def _measure(scan: Scan, earlier: PipelineSummary | None) -> list[Finding]:
    pipeline = scan.section.pipeline
    try:
        drafts = pipeline.measure(scan.section, _reviewed(scan), scan.now) if pipeline.measure else ()
    except (OSError, ValueError):  # what the jobs found must still be told
        log.exception("measuring for %s", pipeline.name)
        return _of_kinds(earlier.findings if earlier else (), pipeline.measure_kinds)
    return [draft.about(pipeline.name, source, None, scan.now) for source, draft in drafts]


def _reviewed(scan: Scan) -> list[ReviewedJob]:
    return [ReviewedJob(status.job, status.receipt) for status in scan.statuses if status.receipt]


def _summarize(scan: Scan, earlier: PipelineSummary | None, given: list[Finding]) -> PipelineSummary:
    """The summary of a scan.

    A job that a good listing lacks is retired by not being mentioned. One that cannot be seen stays as it was.
    """
    pipeline = scan.section.pipeline

    def is_unseen(one: Finding | JobSummary) -> bool:
        return one.source in scan.unlisted or (one.source, one.run) in scan.hidden

    earlier_jobs, earlier_findings = (earlier.jobs, earlier.findings) if earlier else ([], [])
    found_anew = _of_kinds(earlier_findings, SOURCE_KINDS) + _of_tidying_and_measuring(earlier_findings, pipeline)
    findings = [one for one in earlier_findings if is_unseen(one) and one not in found_anew]
    findings += scan.findings + given
    for status in scan.statuses:
        findings += _attempt_findings(status) + (status.receipt.findings if status.receipt else [])
    reviewed = _reviewed(scan)
    facts = [one.receipt.facts for one in reviewed]
    try:
        if pipeline.describe:
            facts = [one.model_dump(mode="json", exclude_none=True) for one in pipeline.describe(reviewed)]
        findings += _compare(scan, reviewed)
    except Exception as error:  # whatever went wrong here, what the jobs themselves found must still be told
        findings.append(_review_fault(scan, error))
        findings += [one for one in _of_kinds(earlier_findings, pipeline.compare_kinds) if one not in findings]
    jobs = [job for job in earlier_jobs if is_unseen(job)]
    jobs += [JobSummary.of(one.job.name, one.receipt, its) for one, its in zip(reviewed, facts, strict=True)]
    return PipelineSummary(
        pipeline=pipeline.name,
        reviewed_at=scan.now,
        jobs=sorted(jobs, key=lambda job: job.folder),
        findings=worst_first(keep_since(findings, earlier_findings)),
    )


def _compare(scan: Scan, reviewed: Sequence[ReviewedJob]) -> list[Finding]:
    pipeline = scan.section.pipeline
    drafts = pipeline.compare(reviewed) if pipeline.compare else ()
    return [draft.about(pipeline.name, one.job.source, one.job.run, scan.now) for one, draft in drafts]


def _review_fault(scan: Scan, error: Exception) -> Finding:
    cause = str(error)
    if not isinstance(error, OSError):
        log.exception("reviewing %s", scan.section.pipeline.name)
        cause = f"unexpected {type(error).__name__}: {error}"
    draft = FindingDraft(EngineFinding.REVIEW_FAULT, f"the runs could not be compared: {cause}")
    return draft.about(scan.section.pipeline.name, "", None, scan.now)


def _of_tidying_and_measuring(findings: Iterable[Finding], pipeline: Pipeline[Any]) -> list[Finding]:
    """The findings that `tidy` and `measure` gave. A job may have some of the same kinds, but those name its run."""
    kinds = (*pipeline.tidy_kinds, *pipeline.measure_kinds)
    return [finding for finding in _of_kinds(findings, kinds) if finding.run is None]


def _of_kinds(findings: Iterable[Finding], kinds: Iterable[FindingKind]) -> list[Finding]:
    keys = {kind.key for kind in kinds}
    return [finding for finding in findings if finding.kind in keys]


def _attempt_findings(status: JobStatus) -> list[Finding]:
    job, attempt = status.job, status.attempt
    if attempt and attempt.is_killer:
        message = (
            f"the job's process died or timed out {attempt.deaths} times in a row, perhaps out of memory; "
            "it is tried again in a day, when its files change, or when forced"
        )
        draft = FindingDraft(EngineFinding.JOB_KILLS_WORKER, message)
    elif attempt and attempt.fault:
        draft = FindingDraft(EngineFinding.JOB_FAULT, attempt.fault)
    else:
        return []
    return [draft.about(job.section.pipeline.name, job.source, job.run, attempt.started_at)]
