"""A run's checkpoints as the subjects of `on_checkpoint`, whose results are the run's evals."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from traintender.core.jobs import Job
from traintender.domain.launch_results import has_result, result_time, result_times
from traintender.domain.reports.launches import CommandLaunch, latest_by_name
from traintender.domain.runs import LinkedEvals, WorkDir
from traintender.launches.new_checkpoints import RunCheckpoints
from traintender.launches.settings import LaunchSource
from traintender.launches.subjects import Noticed, Subjects


class CheckpointSubjects(Subjects):
    """The checkpoints in a work directory, with the evals jobs that belong to its run."""

    def __init__(
        self, work_dir: WorkDir, evals: Sequence[LinkedEvals], every: int | None, job: Job[LaunchSource], now: datetime
    ) -> None:
        self._work_dir, self._evals, self._every, self._job, self._now = work_dir, evals, every, job, now
        store = job.section.locations.store(work_dir.address)
        self._checkpoints = RunCheckpoints(work_dir, store, job.section.settle, now)

    def new(self, known: Sequence[CommandLaunch], *, at_first_sight: bool) -> list[Noticed]:
        latest = latest_by_name(known)
        skipped = {name for name, launch in latest.items() if launch.state == "skipped"}
        noticed = self._checkpoints.new(latest, skipped, self._every, at_first_sight=at_first_sight)
        self.look_again_at = self._checkpoints.settles_at
        return noticed

    def refreshed(self, launch: CommandLaunch) -> CommandLaunch:
        presence = self._checkpoints.listed_presence(launch)
        if presence == "same":
            # A job that adds files to a checkpoint moves the time by which `awaited_checkpoints` knows it.
            saved_at = self._checkpoints.saved_at(launch.name) or launch.saved_at
            return launch.model_copy(update={"gone_at": None, "saved_at": saved_at})
        if presence == "gone" and launch.gone_at is None and self._checkpoints.presence(launch) == "gone":
            return launch.model_copy(update={"gone_at": self._now})
        return launch

    def is_ready(self, launch: CommandLaunch) -> bool:
        return self._checkpoints.presence(launch) == "same" and self._checkpoints.is_whole(launch.name)

    def values(self, launch: CommandLaunch) -> dict[str, str]:
        return {
            "checkpoint": self._checkpoints.address_of(launch.name),
            "run": self._work_dir.run,
            "source": self._job.source,
            "work_dir": self._work_dir.address,
            **({} if launch.step is None else {"step": str(launch.step)}),
        }

    def has_result(self, launch: CommandLaunch) -> bool:
        return has_result(launch, self._result_times)

    def earlier_result(self, launch: CommandLaunch) -> float | None:
        return result_time(launch, self._result_times)

    @cached_property
    def _result_times(self) -> dict[int, float]:
        return result_times(self._evals)
