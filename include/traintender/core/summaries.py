"""A pipeline's summary: every job's outcome and the open findings, so that an overview opens no job's files."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import Field, JsonValue

from traintender.core.documents import Record
from traintender.core.findings import Finding
from traintender.core.names import joined
from traintender.core.receipts import Outcome, Receipt
from traintender.core.records import load_derived
from traintender.core.storage.store import Store

SUMMARIES = "summaries"  # their folder in the output location


class JobSummary(Record):
    """One job as its pipeline's summary lists it."""

    source: str
    run: str | None
    folder: str  # below the pipeline's folder
    outcome: Outcome
    headline: str
    pass_id: str
    done_at: datetime
    facts: dict[str, JsonValue] = Field(default_factory=dict)  # read them through the pipeline's `Facts`

    @classmethod
    def of(cls, folder: str, receipt: Receipt, facts: dict[str, JsonValue]) -> "JobSummary":
        return cls(
            source=receipt.source,
            run=receipt.run,
            folder=folder,
            outcome=receipt.outcome,
            headline=receipt.headline,
            pass_id=receipt.pass_id,
            done_at=receipt.done_at,
            facts=facts,
        )

    @property
    def label(self) -> str:
        return joined(self.source, self.run)

    @property
    def title(self) -> str:
        """The run's name or, for a source that is one run, the source's."""
        return self.run or self.source


class PipelineSummary(Record):
    """What one review found."""

    format_version: int = 1
    pipeline: str
    reviewed_at: datetime
    jobs: list[JobSummary]
    findings: list[Finding]


def write_summary(output: Store, summary: PipelineSummary) -> None:
    """Store a summary in place of its pipeline's last one."""
    output.at(SUMMARIES).write(f"{summary.pipeline}.json", summary.encode())


def read_summary(output: Store, pipeline: str) -> PipelineSummary | None:
    """A pipeline's last summary, or None if it has none that can be used."""
    folder = output.at(SUMMARIES)
    return load_derived(PipelineSummary, folder, folder.stat(f"{pipeline}.json"))


def read_summaries(output: Store, pipelines: Iterable[str]) -> dict[str, PipelineSummary]:
    """The summaries that exist, by pipeline. This costs one listing, and no read of one that has not changed."""
    folder = output.at(SUMMARIES)
    entries = folder.index()
    loaded = {name: load_derived(PipelineSummary, folder, entries.get(f"{name}.json")) for name in pipelines}
    return {name: summary for name, summary in loaded.items() if summary}
