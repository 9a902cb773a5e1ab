"""What the pipeline `publish` says of a run."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from traintender.core.documents import CompactRecord, Record
from traintender.core.findings import Severity
from traintender.core.names import safe_name
from traintender.core.receipts import Facts
from traintender.core.records import load_derived
from traintender.core.storage.store import Store
from traintender.domain.reports.base import Report
from traintender.domain.runs import Unit

_PUBLISHED = "publish/.models"  # the folder of `PublishedModels` in the output location

ChosenBy = Literal["final", "trainer", "best_by"]


class ModelVersion(Record):
    """One published version of a run's model, as reports and `models.json` show it."""

    config: str  # the run's name
    raw_config: str | None
    results: dict[str, int | float | None]  # its checkpoint's validation, and its evals as `task/metric`
    iters: int | None
    epochs: int | None
    model_time: str
    log_json_path: str
    size: int
    sha256: str
    published_at: datetime
    model_path: str
    # A version that an earlier release published has none of these.
    source: str | None = None  # the fleet's trainings source
    step: int | None = None  # where in the training its checkpoint was saved, in `unit`
    unit: Unit | None = None
    chosen_by: ChosenBy | None = None
    reason: str | None = None  # why that checkpoint, in words

    @property
    def label(self) -> str:
        """The version's name in messages."""
        return f"{self.config} ({self.sha256[:8]})"


class PublishReport(ModelVersion, Report):
    """A run's current version, with all that were published for it."""

    pipeline = "publish"

    versions: list[ModelVersion]  # oldest first
    left_out: list[str] | None = None  # the files, folders and keys that the current version was published without


class PublishFacts(Facts):
    """What an overview of the fleet knows of a run's current version. One that has none has none of them."""

    model_path: str | None = None
    sha256: str | None = None
    published_at: datetime | None = None


class FileCheck(Record):
    """Whether one state of a published file is what its manifest says."""

    version: str
    sha256: str  # the one that it should have
    is_sound: bool


class NotedFinding(Record):
    """A finding about a destination, which stays open while that cannot be looked at."""

    kind: str
    message: str
    subject: str
    milder: Severity | None = None


class PublishedModels(CompactRecord):
    """What the last review found of a source in its destination, whether or not the trainings still exist."""

    format_version: int = 1
    destination: str
    models: list[ModelVersion] = Field(default_factory=list)  # those that can be served, newest first
    unlisted: list[str] = Field(default_factory=list)  # the SHA-256 of each that is withdrawn, missing or damaged
    decisions: int = 0  # the length of the destination's ledger
    checks: dict[str, FileCheck] = Field(default_factory=dict)  # by path in the destination
    lost: dict[str, datetime] = Field(default_factory=dict)  # files that went without a trace, and when that was seen
    findings: list[NotedFinding] = Field(default_factory=list)

    def write(self, output: Store, source: str) -> None:
        output.at(_PUBLISHED).write(f"{safe_name(source)}.json", self.encode())


def read_published(output: Store, sources: Iterable[str]) -> dict[str, PublishedModels]:
    """What each of these sources has published, for those that have been reviewed."""
    folder, names = output.at(_PUBLISHED), list(sources)
    entries = folder.index() if names else {}
    loaded = {name: load_derived(PublishedModels, folder, entries.get(f"{safe_name(name)}.json")) for name in names}
    return {name: published for name, published in loaded.items() if published}
