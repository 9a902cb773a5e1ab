"""How far a training has come, from all the logs in its work directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from traintender.core.documents import number
from traintender.core.input_tracker import InputTracker
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.log_entries import LOSS, BestStep
from traintender.domain.runs import Metrics, Plan, Position, Unit, WorkDir, describe_position
from traintender.formats.logs import LOG_FORMATS
from traintender.formats.logs.base import LogOutline
from traintender.trainings.cache import RunCache
from traintender.trainings.health import vitals_of
from traintender.trainings.history import History
from traintender.trainings.logs import RunLog
from traintender.trainings.merging import MergedLogs
from traintender.trainings.schedule import PlanFinder
from traintender.trainings.troubles import Trouble, Vitals, divergence


@dataclass(frozen=True)
class TrainingProgress:
    """Where some logs have left a training."""

    work_dir: WorkDir
    logs: Sequence[RunLog]  # those that logged a step, oldest first
    unit: Unit
    plan: Plan | None
    planned_from: str | None
    parallel: Sequence[Sequence[RunLog]] = ()  # logs of other formats that tell of the same steps

    @property
    def planned(self) -> int | None:
        return self.plan.length if self.plan else None

    @property
    def latest(self) -> RunLog | None:
        """The log that has the last step."""
        return self.logs[-1] if self.logs else None

    @property
    def last(self) -> Position | None:
        return self.latest.log.last if self.latest else None

    @cached_property
    def has_ended(self) -> bool:
        """Whether its trainer returned: at the planned length, or early by a rule of its own."""
        if self.latest is None:
            return False
        log, step = self.latest.log, self.latest.last_step
        if log.has_ended or any(group[-1].log.has_ended and group[-1].last_step == step for group in self.parallel):
            return True
        patience = self.plan.patience if self.plan else None
        if patience and log.best_step is not None and self.reached - log.best_step >= patience:
            return True
        validated_steps = [one.position.step for one in log.timeline.validations]
        outline = LogOutline(self.plan, step, log.best_step, self.validated_at == self.reached, validated_steps)
        return not self.is_complete and self.latest.format.has_ended_by_files(self.work_dir, self.latest.path, outline)

    @cached_property
    def history(self) -> History:
        def of(logs: Sequence[RunLog], parallel: Sequence[History] = ()) -> History:
            trust = LOG_FORMATS.index(logs[0].format) if logs else 0
            return History([one.log for one in logs], self.unit, trust, parallel)

        return of(self.logs, [of(logs) for logs in self.parallel])

    @cached_property
    def saves(self) -> list[Checkpoint]:
        """The training's regular checkpoints, in the order of their positions."""
        return self.latest.saved_checkpoints(self.work_dir) if self.latest else []

    @property
    def loss(self) -> float | None:
        """The last loss that was logged, if that is finite."""
        losses = self.history.sample(LOSS).values
        return number(float(losses[-1])) if len(losses) else None

    @cached_property
    def reached(self) -> int:
        """How many iterations or epochs are complete."""
        if self.last is None:
            return 0
        if self.unit == "epoch":
            return self.last.epoch if self._is_epoch_over(self.last) else max(self.last.epoch - 1, 0)
        return self.plan.length if self.plan and self._has_run_its_tail(self.plan, self.last) else self.last.step

    @cached_property
    def validated_at(self) -> int | None:
        """Where the last validation took place, in the run's unit."""
        if (validation := self.history.last_validation) is None:
            return None
        position = validation.position
        if self.unit == "iter" and position == self.last and self.plan:
            interval = self.plan.validation_interval
            if not interval or position.step % interval:  # not a regular one, so it is the final one
                return self.reached
        return position.in_unit(self.unit)

    @cached_property
    def is_complete(self) -> bool:
        """Whether it reached the planned length, and logged the final validation if one was due."""
        if self.plan is None or self.last is None or self.last.in_unit(self.unit) < self.plan.length - self._slack:
            return False
        is_validated = self.validated_at == self.reached or not self._is_final_validation_due(self.plan)
        return self.reached >= self.plan.length and is_validated

    @cached_property
    def vitals(self) -> Vitals:
        return vitals_of(self.history, is_complete=self.is_complete)

    @cached_property
    def divergence(self) -> Trouble | None:
        """What shows that the training has diverged, if it has."""
        return divergence(self.vitals)

    @property
    def is_looping(self) -> bool:
        """Whether it keeps resuming from one checkpoint, and has yet to get further than before."""
        spans = [span for one in self.logs for span in one.log.launches]
        firsts, lasts = [span.first for span in spans if span.first], [span.last for span in spans if span.last]
        return len(firsts) > 2 and firsts[-1] == firsts[-2] > firsts[0] and lasts[-1] <= lasts[-2] <= max(lasts[:-2])

    @property
    def logged_best(self) -> BestStep | None:
        """The best step by the word of the trainer's own log, which need not be the one that has gone furthest."""
        logs = (group[-1].log for group in (self.logs, *self.parallel) if group)
        return next((BestStep(log.best_step, log.best_value) for log in logs if log.best_step is not None), None)

    @property
    def counts_from_zero(self) -> bool:
        """Whether a step is logged under a number one lower than that of the steps that are then complete."""
        return self.unit == "iter" and self.latest is not None and self.latest.log.counts_from_zero

    def metrics_at(self, position: int, *, is_exact: bool = False) -> Metrics:
        """The validation of the weights at a position in the run's unit. Empty if none is known.

        Unless the position `is_exact`, it may be numbered as the log's own steps are.
        """
        logged_at = [position]
        if self.counts_from_zero:
            logged_at = [position - 1] if is_exact else [position - 1, position]
        if self.last and position == self.reached == self.validated_at and self.is_complete:
            logged_at.append(self.last.in_unit(self.unit))  # a final validation lies after the last logged step
        validation = next(filter(None, map(self.history.validation_at, logged_at)), None)
        return validation.metrics if validation else {}

    def describe(self) -> str:
        return describe_position(self.unit, self.reached, self.planned)

    @property
    def _slack(self) -> int:
        """How far short of its length a complete training's last row may be."""
        if self.plan is None or self.latest is None or self.unit != "iter":
            return 0
        return max(self.plan.log_interval or 0, 2 * self.latest.log.counts_from_zero)

    def _has_run_its_tail(self, plan: Plan, last: Position) -> bool:
        """Whether it ran the iterations after its last logged one, which only a checkpoint tells."""
        if not 0 < plan.length - last.step < self._slack:
            return False
        if self.logs[-1].log.counts_from_zero and last.step + 1 == plan.length:
            return True
        saved = [one.position for one in self.saves if one.unit == "iter"]
        return not saved or plan.length in saved

    def _is_epoch_over(self, last: Position) -> bool:
        validation = self.history.last_validation
        if self.logs[-1].log.logs_whole_epochs or (validation is not None and validation.position == last):
            return True
        this, before = self.history.epochs[last.epoch], self.history.epochs.get(last.epoch - 1)
        if before is None:
            # An earlier training's checkpoint of that epoch is older than this log's last row.
            logged_at = self.logs[-1].file.entry.modified
            saved = (one.saved_at or 0 for one in self.saves if (one.unit, one.position) == ("epoch", last.epoch))
            return any(saved_at >= logged_at for saved_at in saved)
        if this.first_step <= before.last_step:  # its steps are counted anew in each epoch
            return this.last_step >= before.last_step
        return this.last_step - this.first_step >= before.last_step - before.first_step

    def _is_final_validation_due(self, plan: Plan) -> bool:
        interval, log = plan.validation_interval, self.logs[-1].log
        if not self.logs[-1].format.ends_on_validation:
            return False
        if plan.validates_at_end is not None:
            return plan.validates_at_end
        if interval is None or log.first is None or log.last is None:
            return self.history.last_validation is not None
        # It validates at multiples of the interval only. A launch that went on past one without it had it turned off.
        first, last = log.first.in_unit(plan.unit), log.last.in_unit(plan.unit)
        is_turned_off = (last - 1) // interval * interval >= first and not log.timeline.has_validated
        return plan.length % interval == 0 and not is_turned_off


def assess(
    work_dir: WorkDir, logs: MergedLogs, planned: int | None, tracker: InputTracker, cache: RunCache
) -> TrainingProgress:
    """Where a run's logs have left its training. `planned` is the source's setting."""
    if not logs.leading:
        plan = Plan(unit="iter", length=planned) if planned else None
        return TrainingProgress(work_dir, [], "iter", plan, "planned" if plan else None)
    # A launch that logged no step has changed no checkpoint, so it does not count while another has steps.
    with_steps = [one for one in logs.leading if one.log.last]
    unit, plan, source = PlanFinder(work_dir, with_steps or logs.leading, logs.every, planned, tracker, cache).find()
    return TrainingProgress(work_dir, with_steps, unit, plan, source, logs.parallel)
