"""Whether a launched checkpoint's evals have come, and which checkpoints still wait for that."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from traintender.core.receipts import RECEIPT, Receipt
from traintender.core.records import load_derived
from traintender.core.storage.store import Store
from traintender.domain.checkpoint_scores import evals_by_run
from traintender.domain.launch_journal import read_command_launches
from traintender.domain.reports.evals import EvalTimes
from traintender.domain.reports.launches import TROUBLED, CommandLaunch, latest_by_name
from traintender.domain.reports.trainings import CheckpointReport
from traintender.domain.runs import LinkedEvals
from traintender.domain.training_settings import TrainingSettings


def result_times(evals: Sequence[LinkedEvals]) -> dict[int, float]:
    """When the latest result of each step was written, in seconds since 1970."""
    times: dict[int, float] = {}
    for job in evals:
        receipt = load_derived(Receipt, job.folder, job.folder.stat(RECEIPT))
        for step, at in EvalTimes.model_validate(receipt.facts if receipt else {}).written_at.items():
            times[step] = max(at, times.get(step, at))
    return times


def result_time(launch: CommandLaunch, times: Mapping[int, float]) -> float | None:
    """The time of the result at a launch's step. For a checkpoint without a step, any result counts."""
    return max(times.values(), default=None) if launch.step is None else times.get(launch.step)


def has_result(launch: CommandLaunch, times: Mapping[int, float]) -> bool:
    """Whether its step has a result that came after the claim, or is no older than the checkpoint.

    Any other is of the weights that a resume has since overwritten.
    """
    if (at := result_time(launch, times)) is None:
        return False
    return at != launch.earlier_result or (launch.saved_at is not None and at >= launch.saved_at.timestamp())


def awaited_checkpoints(
    output: Store,
    source: str,
    run: str | None,
    settings: TrainingSettings,
    checkpoints: Sequence[CheckpointReport],
    now: datetime,
    *,
    also_troubled: bool = False,
) -> list[str]:
    """The names of those of a run's checkpoints that still wait to be launched, or for their results.

    That includes the whole ones that no pass of `launches` has seen yet. A launch that failed, or whose time is up, is
    not waited for. `also_troubled` adds those, since a person may ask for them again and needs the checkpoint then.
    Raises OSError where the launches cannot be read.
    """
    if settings.on_checkpoint is None:
        return []
    latest = latest_by_name(read_command_launches(output, source, run))
    is_open = any(one.is_under_way(now) for one in latest.values())
    times = result_times(evals_by_run(output, source, None).get(run or source, [])) if is_open else {}

    def is_awaited(checkpoint: CheckpointReport) -> bool:
        launch = latest.get(checkpoint.name)
        if launch is None or launch.saved_at != checkpoint.saved_at or launch.state == "due":
            return True
        if launch.is_under_way(now):
            return launch.state == "running" or not has_result(launch, times)
        return also_troubled and launch.state in (*TROUBLED, "running", "waiting")

    return [one.name for one in checkpoints if one.files and one.whole is not False and is_awaited(one)]
