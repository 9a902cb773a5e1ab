"""What the pipeline `publish` says of a run."""

from datetime import datetime
from typing import Literal

from traintender.core.documents import Record
from traintender.core.receipts import Facts
from traintender.domain.reports.base import Report
from traintender.domain.runs import Unit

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


class PublishReport(ModelVersion, Report):
    """A run's current version, with all that were published for it."""

    pipeline = "publish"

    versions: list[ModelVersion]  # oldest first


class PublishFacts(Facts):
    """What an overview of the fleet knows of a run's current version. One that has none has none of them."""

    model_path: str | None = None
    sha256: str | None = None
    published_at: datetime | None = None
