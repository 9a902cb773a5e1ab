"""Findings: things that a person should know, their kinds, and the kinds that the engine itself raises."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Literal

from traintender.core.documents import Record, digest
from traintender.core.names import joined

Severity = Literal["critical", "warning", "info"]
RANK: dict[Severity, int] = {"critical": 0, "warning": 1, "info": 2}


@dataclass(frozen=True)
class KindDetails:
    """What is declared about a kind of finding."""

    title: str
    severity: Severity  # the worst that it has; a single finding may be milder
    advice: str  # what a person should do about it
    means_undone: bool = False  # it says that work was not done, as against news about the fleet


class FindingKind(Enum):
    """The base of each group of kinds. A member's name, in lower case, is the `kind` that findings are stored with."""

    _value_: KindDetails

    @property
    def key(self) -> str:
        return self.name.lower()


class EngineFinding(FindingKind):
    """The kinds that any pipeline can have."""

    INPUT_UNREACHABLE = KindDetails(
        "Input unreachable",
        "warning",
        "Mount the disk that the path leads to. If its files are gone for good, delete the link.",
        means_undone=True,
    )
    JOB_FAILED = KindDetails(
        "Job failed",
        "warning",
        "Mend the file or the setting that the message names, and the job runs again.",
        means_undone=True,
    )
    JOB_FAULT = KindDetails(
        "Job fault",
        "warning",
        "Mend what the message names, such as the network, a disk or a missing extra. The job is retried by itself.",
        means_undone=True,
    )
    JOB_KILLS_WORKER = KindDetails(
        "Job kills worker",
        "critical",
        "Check the worker's memory and the task's timeout, then force the job.",
        means_undone=True,
    )
    REVIEW_FAULT = KindDetails(
        "Review fault",
        "warning",
        "Mend what the message names. Until then, findings that compare runs stay as they were.",
        means_undone=True,
    )
    SOURCE_EMPTY = KindDetails(
        "Source empty", "warning", "Check the source's `path`, and that its disk is mounted.", means_undone=True
    )
    SOURCE_MISSING = KindDetails(
        "Source missing",
        "warning",
        "Check the source's `path`, or a study's `prior`, and that its disk is mounted.",
        means_undone=True,
    )
    SOURCE_UNREACHABLE = KindDetails(
        "Source unreachable",
        "critical",
        "Mend the storage, credentials or record that the message names.",
        means_undone=True,
    )
    UNREADABLE_FILE = KindDetails(
        "Unreadable file",
        "warning",
        "Mend the file or its permissions, or take it out of the source.",
        means_undone=True,
    )
    UNREADABLE_FOLDER = KindDetails(
        "Unreadable folder", "warning", "Let the user that runs traintender read the folder.", means_undone=True
    )


class Finding(Record):
    """One thing that a person should know, as it is stored, shown and sent."""

    id: str
    kind: str
    severity: Severity
    since: datetime
    pipeline: str
    source: str
    run: str | None
    step: int | None
    message: str

    @property
    def place(self) -> str:
        return joined(self.pipeline, self.source, self.run)


@dataclass(frozen=True)
class FindingDraft:
    """A finding as a pipeline states it. The runner adds where it belongs and since when."""

    kind: FindingKind
    message: str
    subject: str = ""  # tells apart several findings of one kind in one job
    step: int | None = None
    milder: Severity | None = None  # in place of the kind's severity

    @property
    def severity(self) -> Severity:
        return self.milder or self.kind.value.severity

    def about(self, pipeline: str, source: str, run: str | None, since: datetime) -> Finding:
        return Finding(
            id=digest([self.kind.key, pipeline, source, run, self.subject]),
            kind=self.kind.key,
            severity=self.severity,
            since=since,
            pipeline=pipeline,
            source=source,
            run=run,
            step=self.step,
            message=self.message,
        )


def keep_since(findings: Iterable[Finding], earlier: Iterable[Finding]) -> list[Finding]:
    """Give findings that were already open the time at which they opened."""
    opened = {finding.id: finding.since for finding in earlier}
    return [finding.model_copy(update={"since": opened.get(finding.id, finding.since)}) for finding in findings]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """The findings by severity and, within one, the oldest first. Those that opened together go by place and kind."""
    return sorted(findings, key=lambda one: (RANK[one.severity], one.since, one.place, one.kind, one.message))
