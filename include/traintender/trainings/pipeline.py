"""One job for each training."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from traintender.core.documents import Record
from traintender.core.findings import Concern
from traintender.core.jobs import Found, Pipeline, Result, Work
from traintender.core.names import counted
from traintender.core.places import Places
from traintender.core.receipts import recall
from traintender.trainings.mmcv_log import Log, read_log
from traintender.trainings.progress import Progress, assess
from traintender.trainings.settings import TrainingSettings
from traintender.trainings.work_dirs import is_log, work_dirs

State = Literal["running", "finished", "stalled", "stopped", "diverged"]
LOOKS_FOR = "training logs (*.log.json)"


class _Advance(Record):
    """The part of a report that the next one builds on."""

    position: str | None
    advanced_at: datetime


def find(settings: TrainingSettings, places: Places) -> list[Found]:
    runs = work_dirs(places.files(settings.path))
    return [Found(run, list(filter(is_log, files))) for run, files in runs.items()]


def read_logs(work: Work[TrainingSettings]) -> list[Log]:
    """Oldest first, since mmcv names a log after the time at which it starts."""
    logs = []
    for file in filter(is_log, work.files):
        with work.reading(file):
            logs.append(read_log(file.name, file.read()))
    if not logs:
        raise work.nothing_usable("training log", work.files[0].store)
    return logs


def do(work: Work[TrainingSettings]) -> Result:
    logs = read_logs(work)
    progress = assess(logs, work.job.run or "")
    advance = _last_advance(work, progress)
    stalls_at = advance.advanced_at + work.settings.stall_after
    stops_at = advance.advanced_at + work.settings.give_up_after
    state = _state(progress, stalled=work.now >= stalls_at, stopped=work.now >= stops_at)
    report = {
        "state": state,
        "unit": progress.unit,
        "reached": progress.reached,
        "planned": progress.planned,
        "metrics": progress.metrics,
        "validated_at": progress.validated_at,
        "loss": progress.last.loss if progress.last else None,
        "log": progress.log,
        **advance.model_dump(mode="json"),
    }
    work.write_report("report.json", report)

    result = Result(f"{state} at {progress.describe()}", [_damage(log) for log in logs if log.damaged_lines])
    if state == "running":
        return replace(result, due_at=stalls_at)
    if state == "finished" or work.now >= stops_at:
        return result
    if state == "diverged":
        message = f"the loss is NaN or infinite at {progress.describe()}"
    else:
        message = f"no progress since {advance.advanced_at:%Y-%m-%d %H:%M} UTC, at {progress.describe()}"
    alarm = Concern(state, "critical", message, step=progress.reached)
    return replace(result, concerns=[alarm, *result.concerns], due_at=stops_at)


def _damage(log: Log) -> Concern:
    lines = counted(len(log.damaged_lines), "damaged line")
    message = f"{log.name}: skipped {lines}, the first being line {log.damaged_lines[0]}"
    return Concern("damaged_log", "info", message, subject=log.name)


def _state(progress: Progress, *, stalled: bool, stopped: bool) -> State:
    if progress.diverged:
        return "diverged"
    if progress.complete:
        return "finished"
    return "stopped" if stopped else "stalled" if stalled else "running"


def _last_advance(work: Work[TrainingSettings], progress: Progress) -> _Advance:
    """Goes by the step, because a hung training's log may still be written to."""
    position = f"{progress.log}:{progress.last.epoch}:{progress.last.iter}" if progress.last else None
    earlier = recall(_Advance, work.job.folder, work.job.folder.stat("report.json"))
    if earlier and earlier.position == position:
        return earlier
    written = datetime.fromtimestamp(max(file.entry.modified for file in work.files), UTC)
    return _Advance(position=position, advanced_at=min(written, work.now))


TRAININGS = Pipeline(
    "trainings",
    1,
    LOOKS_FOR,
    find,
    do,
    settles="none",
    irrelevant=frozenset(TrainingSettings.model_fields) - {"stall_after", "give_up_after"},
)
