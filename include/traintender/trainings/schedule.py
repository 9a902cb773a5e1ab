"""Finds out how long a training is meant to be."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from traintender.core.errors import BadInputError
from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.runs import Plan, Unit, WorkDir
from traintender.formats.logs.base import LogFormat
from traintender.trainings.cache import RunCache
from traintender.trainings.logs import RunLog


class PlanFinder:
    """Asks the places that may hold the plan of the last of some logs, the most trustworthy first."""

    def __init__(
        self,
        work_dir: WorkDir,
        logs: Sequence[RunLog],
        others: Sequence[RunLog],
        planned: int | None,
        tracker: InputTracker,
        cache: RunCache,
    ) -> None:
        self._work_dir, self._logs, self._planned = work_dir, logs, planned
        self._others, self._tracker, self._cache = others, tracker, cache

    def find(self) -> tuple[Unit, Plan | None, str | None]:
        """The unit, the plan, and where that plan was found."""
        sources: dict[str, Callable[[], Plan | None]] = {
            "log": lambda: self._logs[-1].log.plan,
            "dumped config": self._in_dumped_config,
            "other log": self._in_other_logs,
            "earlier log": lambda: next(filter(None, (one.log.plan for one in reversed(self._logs))), None),
            "configs": self._in_configs,
            "checkpoint": self._in_checkpoint,
            "planned": lambda: Plan(unit=self._logged_unit, length=self._planned) if self._planned else None,
            "name": self._in_name,
        }
        for source, find in sources.items():
            if plan := find():
                return plan.unit, plan, source
        return self._logged_unit, None, None

    @property
    def _format(self) -> LogFormat:
        return self._logs[-1].format

    @cached_property
    def _last_checkpoint(self) -> Checkpoint | None:
        return self._logs[-1].last_checkpoint(self._work_dir)

    @cached_property
    def _logged_unit(self) -> Unit:
        if any(run_log.log.is_by_epoch for run_log in self._logs):
            return "epoch"
        # Only a trainer whose checkpoints are known names them in the unit of its log.
        named = self._last_checkpoint.unit if self._format.checkpoint_format and self._last_checkpoint else None
        return named or "iter"

    def _in_dumped_config(self) -> Plan | None:
        for file in self._format.dumped_configs(self._work_dir, self._logs[-1].path):
            read = partial(self._format.plan_in_config, file)
            if plan := self._noting(file, partial(self._cache.plan, [file], read)):
                return plan
        return None

    def _in_other_logs(self) -> Plan | None:
        """The plan in a log of another format, unless that counts in another unit and so would not fit."""
        for one in sorted(self._others, key=lambda one: -one.file.entry.modified):
            plan = one.log.plan if one.format is not self._format else None
            if plan and (plan.unit == self._logged_unit or not self._logs[-1].log.last):
                return plan
        return None

    def _in_configs(self) -> Plan | None:
        """The plan in the run's file in `configs`. It is not cached, because it may be in a `_base_` file."""
        if len(self._work_dir.configs) != 1:
            return None
        (file,) = self._work_dir.configs
        return self._noting(file, partial(self._format.plan_in_config, file))

    def _in_checkpoint(self) -> Plan | None:
        checkpoint, checkpoint_format = self._last_checkpoint, self._format.checkpoints_in(self._work_dir)
        if checkpoint_format is None or checkpoint is None or not checkpoint.files:
            return None
        return self._cache.plan(checkpoint.files, partial(checkpoint_format.plan_in, checkpoint))

    def _in_name(self) -> Plan | None:
        plan = self._format.plan_in_name(self._work_dir.run)
        return plan if plan and plan.unit == self._logged_unit else None

    def _noting(self, config: InputFile, read: Callable[[], Plan | None]) -> Plan | None:
        """The plan that `read` gives. A config that cannot be read gives none, and a note."""
        try:
            return read()
        except (BadInputError, FileNotFoundError) as error:
            self._tracker.note(f"took no schedule from {config.address}: {error}")
            return None
