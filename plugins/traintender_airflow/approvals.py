"""The tasks of `promote_models` that ask a person, through Airflow's own approval task."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import Context, Param
from airflow.sdk.definitions.param import ParamsDict
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, TaskAwaitingInput

from traintender.core.documents import Record
from traintender.core.errors import BadInputError, UsageError
from traintender.core.jobs import Source
from traintender.core.names import printable
from traintender.core.records import load_derived
from traintender.core.storage.store import Store
from traintender.domain.reports.publish import ModelVersion
from traintender.domain.training_settings import TrainingSettings
from traintender.fleet import Fleet
from traintender.publish import moves
from traintender.publish.promotion import Proposal, awaiting_approval, destination_of, still_stands
from traintender.publish.registry import read_registry
from traintender_airflow.fleet import current_fleet
from traintender_airflow.promoting import CLAIMS, MOST_MAPPED, PromotionOperator, record_outcome

APPROVE_TASK = "approve"
_LOOK_AGAIN = timedelta(minutes=30)  # how long a request may stay open after it was overtaken
_FACTS = ("Run", "Version", "Step", "Published")
_ENDED = {"success", "failed", "skipped", "upstream_failed", "removed"}


class Asker(Record):
    """The mapped task that asks about a proposal."""

    run_id: str
    map_index: int


class FindApprovalsOperator(PromotionOperator):
    """Gives the proposals that need an approval and that no open task asks about, as JSON."""

    def execute(self, context: Context) -> list[str]:
        fleet, task = current_fleet(), context["ti"]

        def is_open(asker: Asker) -> bool:
            runs = [asker.run_id]
            if not task.get_dr_count(task.dag_id, run_ids=runs, states=["queued", "running"]):
                return False
            states = task.get_task_states(task.dag_id, map_index=asker.map_index, task_ids=[APPROVE_TASK], run_ids=runs)
            return _ENDED.isdisjoint(states.get(asker.run_id, {}).values())

        def waiting_in(source: Source[TrainingSettings]) -> Iterator[Proposal]:
            if source.settings.promote:
                yield from awaiting_approval(source, read_registry(destination_of(source)))

        waiting = self.for_each_source(fleet, context, waiting_in)
        if not waiting:  # no later answer will close the finding about one that failed
            record_outcome(fleet.output, context, None, task_id=APPROVE_TASK)
        claimed: list[str] = []
        for proposal in waiting:
            asker = Asker(run_id=context["run_id"], map_index=len(claimed))
            if len(claimed) < MOST_MAPPED and claim_approval(fleet.output, proposal, asker, is_open):
                claimed.append(proposal.encode().decode())
        return claimed


def claim_approval(output: Store, proposal: Proposal, asker: Asker, is_open: Callable[[Asker], bool]) -> bool:
    """Whether this task is the one to ask. The claim of a task that has ended, or was lost, is taken over."""
    path = _claim_path(proposal)
    if entry := output.stat(path):
        holder = load_derived(Asker, output, entry)
        if holder and holder.run_id != asker.run_id and is_open(holder):
            return False
        output.delete(path)
    try:
        output.write(path, asker.encode(), if_absent=True)
    except FileExistsError:
        return False
    return True


def _claim_path(proposal: Proposal) -> str:
    return f"{CLAIMS}/approvals/{proposal.id}"


class ApproveModelOperator(ApprovalOperator):
    """Asks whether a version is to take an alias, and records the answer under the name of whoever gave it."""

    def __init__(self, *, proposal: str, **kwargs: Any) -> None:
        super().__init__(subject="", response_timeout=_LOOK_AGAIN, **kwargs)
        self.proposal = proposal  # not a template field: a run's name is text, whatever braces it holds
        reason = Param(None, type=["string", "null"], title="Reason", description="It is recorded with your name.")
        self.params = ParamsDict({"reason": reason})

    @cached_property
    def _asked(self) -> Proposal:
        return Proposal.model_validate(json.loads(self.proposal))

    @property
    def version_label(self) -> str:
        """The name under which Airflow's UI lists this mapped task."""
        return printable(f"{self._asked.alias}: {self._asked.version.label}")[:200]

    def execute(self, context: Context) -> None:
        self._require_standing()
        asked = self._asked
        self.subject = printable(f"Promote {asked.version.label} to {asked.alias}?")
        self.body = comparison(asked)
        super().execute(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        if event.get("error_type") == "timeout":  # Airflow has no other way to close a request that is out of date
            with suppress(OSError, UsageError):  # what cannot be read now is looked at again next time
                self._require_standing()
            # Asking anew would erase an answer that came just now.
            raise TaskAwaitingInput(method_name="execute_complete", timeout=_LOOK_AGAIN)
        answer = super().execute_complete(context, event)
        fleet, asked = current_fleet(), self._asked
        is_approved, destination = answer["chosen_options"] == [self.APPROVE], destination_of(self._source(fleet))
        reason = (answer["params_input"].get("reason") or "").strip()
        reason = reason or f"{'approved' if is_approved else 'rejected'} in Airflow; {asked.grounds}"
        author = moves.Author(answer["responded_by_user"]["name"], reason, is_by_hand=False)
        try:
            if is_approved:
                moves.promote(destination, asked.version.sha256, asked.alias, author, asked.after)
            else:
                moves.reject(destination, asked.version.sha256, asked.alias, author)
        except moves.OvertakenError as error:
            raise self._overtaken(fleet, f"This answer cannot apply: {error}") from None
        except BadInputError as error:
            raise AirflowFailException(str(error)) from error
        fleet.output.delete(_claim_path(asked))
        record_outcome(fleet.output, context, None)
        return None

    def _require_standing(self) -> None:
        fleet = current_fleet()
        if not still_stands(self._source(fleet), self._asked):
            raise self._overtaken(fleet, "Another decision, or a change of the fleet file, has overtaken this request.")

    def _source(self, fleet: Fleet) -> Source[TrainingSettings]:
        """The proposal's source, if the fleet file still has it promote to the same alias of the same destination."""
        section, asked = fleet.section("publish"), self._asked
        if asked.source in section.sources:
            source = section.source(asked.source)
            rule = source.settings.promote
            if rule and (rule.alias, destination_of(source).address) == (asked.alias, asked.destination):
                return source
        raise self._overtaken(fleet, "The fleet file no longer asks for this promotion.")

    def _overtaken(self, fleet: Fleet, why: str) -> AirflowSkipException:
        fleet.output.delete(_claim_path(self._asked))
        return AirflowSkipException(why)


def comparison(proposal: Proposal) -> str:
    """The proposed version beside the alias's holder, as Markdown. The metric that ranks them comes first."""
    sides = [proposal.version, proposal.holder]
    metrics = dict.fromkeys([proposal.metric, *(name for side in sides if side for name in side.results)])
    columns = [_figures(side) if side else {} for side in sides]
    rows: list[list[object]] = [
        ["", "Proposed", f"Now {proposal.alias}"],
        *([name, *(one.get(name) for one in columns)] for name in _FACTS),
    ]
    rows += [[name, *(side.results.get(name) if side else None for side in sides)] for name in metrics]
    head, *body = (f"| {' | '.join(map(_cell, row))} |" for row in rows)
    return "\n".join(
        [f"{_cell(proposal.grounds)}.", "", head, "|---|---|---|", *body, "", _cell(proposal.version.model_path)]
    )


def _figures(version: ModelVersion) -> dict[str, object]:
    values = (version.config, version.sha256[:8], version.step, f"{version.published_at:%Y-%m-%d %H:%M} UTC")
    return dict(zip(_FACTS, values, strict=True))


def _cell(value: object) -> str:
    """A value as text that Markdown takes for nothing else."""
    text = "none" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return re.sub(r"[\\`*\[\]<>|&~!#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
