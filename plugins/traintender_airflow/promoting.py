"""What `promote_models` does without asking: its watcher, promotions that need no approval, and asset events."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from airflow.sdk import Asset, AssetOrTimeSchedule, AssetWatcher, BaseOperator, Context, DeltaTriggerTimetable
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from traintender.alerts.health import record_dag_run
from traintender.core.documents import digest
from traintender.core.errors import BadInputError, UsageError
from traintender.core.findings import FindingDraft
from traintender.core.jobs import Source
from traintender.core.review import review
from traintender.core.storage.store import Store
from traintender.domain.finding_kinds import DagFinding
from traintender.domain.reports.publish import read_published
from traintender.domain.training_settings import TrainingSettings
from traintender.fleet import Fleet
from traintender.publish.aliases import alias_path, write_aliases
from traintender.publish.catalogue import INDEX
from traintender.publish.ledger import ledger_length, read_ledger
from traintender.publish.promotion import destination_of, promote_unasked
from traintender_airflow.fleet import current_fleet
from traintender_airflow.links import ResultLink
from traintender_airflow.trigger import FOLDER_POLL_SECONDS, S3_POLL_SECONDS

T = TypeVar("T")

ALIASES = Asset(name="traintender.aliases", group="traintender")
CLAIMS = "publish/.promotions"  # in the output location: which DAG run asks for an approval, or announces a move
MOST_MAPPED = 256  # tasks in one run; the next run takes the rest


class PromotionOperator(BaseOperator):
    """The base of the tasks that go through the sources. One source's trouble is a finding, and stops no other."""

    pipeline = "publish"
    operator_extra_links = (ResultLink(),)

    def for_each_source(
        self, fleet: Fleet, context: Context, work: Callable[[Source[TrainingSettings]], Iterator[T]]
    ) -> list[T]:
        """All that `work` yields. This also opens or closes the task's finding."""
        section, troubles = fleet.section(self.pipeline), []
        results: list[T] = []
        for name in section.sources:
            try:
                results.extend(work(section.source(name)))
            except (BadInputError, OSError) as error:
                self.log.error("%s: %s", name, error)
                troubles.append(f"for the source {name}: {error}")
        record_outcome(fleet.output, context, troubles[0] if troubles else None)
        return results


def record_outcome(output: Store, context: Context, trouble: str | None, *, task_id: str | None = None) -> None:
    """Open the finding about a task of this DAG, by default the running one, or close it if there was no trouble."""
    dag_id, task_id = context["ti"].dag_id, task_id or context["ti"].task_id
    part, message = f"{dag_id}.{task_id}", f"the task {task_id} of {dag_id} failed {trouble}"
    failure = FindingDraft(DagFinding.DAG_FAILED, message, part) if trouble else None
    record_dag_run(output, "publish", failure, datetime.now(UTC), part=part)


def report_failure(context: Context) -> None:
    """Make a finding of a task that failed. This is its callback, as no later task can speak for it."""
    record_outcome(current_fleet().output, context, f"in the run {context['run_id']}; its log says why")


class PromoteModelsOperator(PromotionOperator):
    """Promotes what needs no approval, and gives the moves that no run has announced, as JSON."""

    def execute(self, context: Context) -> list[str]:
        fleet = current_fleet()

        def work(source: Source[TrainingSettings]) -> Iterator[str]:
            # First, so that a move by hand is announced also while a promotion fails.
            yield from claim_moves(fleet.output, destination_of(source), context["run_id"])
            if move := promote_unasked(source):
                self.log.info("%s", move.summary)
                yield from claim_moves(fleet.output, destination_of(source), context["run_id"])

        moves = list(dict.fromkeys(self.for_each_source(fleet, context, work)))
        _review_decisions(fleet)
        return moves


def claim_moves(output: Store, destination: Store, run_id: str) -> Iterator[str]:
    """The moves that are this DAG run's to announce. Runs overlap, so each move goes to the one that claims it."""
    claims = output.at(f"{CLAIMS}/moves/{digest(destination.address)}")
    moves = {digest([one.number, one.at]): one for one in read_ledger(destination).decisions if one.is_move}
    # A claim's name tells its run, so that a retry finds its own among all the others from one listing.
    listing, mine = claims.index(), digest(run_id)
    chosen = [name for name in moves if name not in listing or f"{name}.{mine}" in listing][:MOST_MAPPED]
    if chosen:
        write_aliases(destination)  # whoever hears of a move reads the alias next
    for name in chosen:
        claims.write(f"{name}.{mine}", b"")
        with suppress(FileExistsError):
            claims.write(name, mine.encode(), if_absent=True)
        if claims.read(name) == mine.encode():
            move = moves[name]
            yield json.dumps(
                move.model_dump(mode="json", include={"action", "alias", "at", "by", "reason"})
                | {
                    "move": move.number,
                    "destination": destination.address,
                    "address": destination.address_of(alias_path(str(move.alias))),
                    "run": move.version.config,
                    "sha256": move.sha256,
                    "model_path": destination.address_of(move.file),
                }
            )


def _review_decisions(fleet: Fleet) -> None:
    """Review `publish` if a decision was made since its last review, for the history and for `approval_waiting`.

    It is repeated if another is made meanwhile, since this review may then have overwritten a fresher one.
    """
    section, noted = fleet.section("publish"), read_published(fleet.output, fleet.file.publish)
    reviewed = {name: published.decisions for name, published in noted.items()}
    while True:
        lengths = {}
        for name in section.sources:
            with suppress(OSError):  # the task's finding tells of it
                lengths[name] = ledger_length(destination_of(section.source(name)))
        if all(length == reviewed.get(name, 0) for name, length in lengths.items()):
            return
        review(section)
        reviewed |= lengths


class AnnounceMoveOperator(BaseOperator):
    """Makes one move of an alias an event of the asset `traintender.aliases`."""

    def __init__(self, *, move: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.move = move

    def execute(self, context: Context) -> None:
        record_outcome(current_fleet().output, context, None)
        context["outlet_events"][ALIASES].extra = json.loads(self.move)


def registry_states() -> tuple[set[str], float]:
    """A key for each source's state that could call for a run, and how long to pause. It reads no manifest."""
    try:
        section = current_fleet().section("publish")
    except UsageError:  # the other DAGs report it
        return set(), S3_POLL_SECONDS
    states = set()
    for name, settings in section.sources.items():
        with suppress(OSError):  # `publish_checkpoints` reports it
            destination = destination_of(section.source(name))
            index = destination.stat(INDEX) if settings.promote else None
            if (length := ledger_length(destination)) or index:
                states.add(digest([name, length, index and index.version, settings.promote, settings.best_by]))
    return states, S3_POLL_SECONDS if section.uses_s3 else FOLDER_POLL_SECONDS


class ModelsChangedTrigger(BaseEventTrigger):
    """The watcher that wakes `promote_models`, once for each change. If that run is lost, the timer makes up."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "traintender_airflow.promoting.ModelsChangedTrigger", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        woken_for: set[str] = set()
        while True:
            states, pause = await asyncio.to_thread(registry_states)
            if states - woken_for:
                yield TriggerEvent({"sources": len(states - woken_for)})
            woken_for = states
            await asyncio.sleep(pause)


def when_models_change(*, sweep: timedelta) -> AssetOrTimeSchedule:
    """The schedule of `promote_models`: after each new version or decision, and every `sweep`."""
    watcher = AssetWatcher(name="traintender.promotions.watcher", trigger=ModelsChangedTrigger())
    changed = Asset(name="traintender.promotions.pending", group="traintender", watchers=[watcher])
    return AssetOrTimeSchedule(timetable=DeltaTriggerTimetable(sweep), assets=[changed])
