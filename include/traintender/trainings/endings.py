"""Why a run's launches ended, from its console logs, and whether the last ending still stands."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from traintender.domain.causes import INTERRUPTIONS, Cause, CauseKind
from traintender.trainings.cache import RunCache
from traintender.trainings.logs import RunLog
from traintender.trainings.merging import MergedLogs
from traintender.trainings.spans import LaunchSpan

_LOOP = 3  # crashes in a row at one step
# So much later than an ending may a step seem to have been logged before it: by a buffer or a copy or, in the same
# job's output, by what its script does afterwards.
_CLOSE_SECONDS, _SAME_JOB_SECONDS = 60, 900
# Where a job's outputs disagree, the earlier kinds are the causes of the later ones.
_ROOTS_FIRST: list[CauseKind] = ["out_of_memory", "disk_full", "hardware_error", "node_failure"]
_ROOTS_FIRST += ["preempted", "time_limit", "exception", "cancelled", "collective_timeout"]
_WITHIN_A_JOB = re.compile(r"std(out|err)|(rank|node|worker)[-_]?\d+|(?<=attempt_\d)/\d+")  # in its outputs' paths
_JOB_OUTPUT = re.compile(r"\.(out|err|[oe]\d+)$|std(out|err)|train|output|console|slurm")


@dataclass(frozen=True)
class Failure:
    """A launch that ended before its time."""

    cause: Cause
    is_certain: bool
    log: RunLog | None  # the leading log of that launch, if it logged a step
    span: int  # which of that log's launches it was
    step: int | None  # the last that the run had logged


@dataclass(frozen=True)
class Endings:
    """How a run's launches ended."""

    failures: Sequence[Failure] = ()  # oldest first
    standing: Failure | None = None  # the last one, while no step or launch has followed it
    has_ended: bool = False  # a console log says that the trainer returned
    since: float | None = None  # when the standing failure, or else the launch that followed the last one, was seen

    @property
    def crashes_in_a_loop(self) -> int:
        """How many launches in a row have crashed at the step of the last one, if that is too many for chance."""
        crashes = takewhile(
            lambda one: one.cause.kind not in INTERRUPTIONS and one.step == self.failures[-1].step,
            (one for one in reversed(self.failures) if one.is_certain),
        )
        count = len(list(crashes))
        return count if count >= _LOOP else 0


def read_endings(logs: MergedLogs, cache: RunCache) -> Endings:
    """Go through a run's console logs, job by job."""
    jobs = _jobs([one for one in logs.every if one.format.tells_endings])
    failures = [failure for job in jobs for failure in _failures(job, logs)]
    if not jobs:
        return Endings()
    job, latest = jobs[-1], logs.latest
    step = latest.last_step if latest else 0
    has_failed = any(one.log.launches and one.log.launches[-1].cause for one in job)
    if has_failed:
        key, written_at = f"{failures[-1].cause.file}:{failures[-1].cause.line}", _failed_at(job)
    else:
        key, written_at = f"{job[0].path}:{len(job[0].log.launches)}", _written_at(job)
    seen = cache.sighting(key, written_at, step)
    tolerance = _SAME_JOB_SECONDS if latest and latest.path in {one.path for one in job} else _CLOSE_SECONDS
    stepped_at = latest.stepped_at if latest and latest.log.last else 0
    has_ended = any(one.log.has_ended for one in job) and stepped_at <= _written_at(job) + _CLOSE_SECONDS
    if not has_failed:
        return Endings(failures, None, has_ended, seen.at if failures else None)
    # A file that holds the steps as well shows by itself whether any followed.
    is_own_word = latest is not None and latest.path == failures[-1].cause.file
    is_past = not is_own_word and stepped_at > seen.at + (tolerance if step == seen.step else 0)
    is_relaunched = latest is not None and _began_after(latest, seen.at)
    if is_past or is_relaunched:
        return Endings(failures if failures[-1].is_certain else failures[:-1], None, has_ended)
    return Endings(failures, failures[-1], has_ended, seen.at)


def _jobs(consoles: Sequence[RunLog]) -> list[list[RunLog]]:
    """The console logs of each job, oldest first. Those that say nothing count only if named like one that does."""
    by_name: dict[str, list[RunLog]] = defaultdict(list)
    for one in consoles:
        by_name[_WITHIN_A_JOB.sub("", posixpath.splitext(one.path)[0])].append(one)
    telling = {_without_numbers(name) for name, job in by_name.items() if any(one.log.launches for one in job)}
    training = {_without_numbers(name) for name, job in by_name.items() if any(map(_shows_a_trainer, job))}
    # Beside the output of a trainer, a file such as `eval.log` is another program's.
    own = training or telling
    jobs = [
        job
        for name, job in by_name.items()
        if _without_numbers(name) in own or (_without_numbers(name) in telling and _is_named_like_a_job(job))
    ]
    # The output that has the steps comes first in each.
    return sorted((sorted(job, key=lambda one: -one.log.training_rows) for job in jobs), key=_order)


def _shows_a_trainer(one: RunLog) -> bool:
    return bool(one.log.last or one.log.dialect or one.log.plan)


def _is_named_like_a_job(job: Sequence[RunLog]) -> bool:
    """Whether the setting `console` names these logs, or their own names say that they are a job's output."""
    return any(one.path == one.file.address or _JOB_OUTPUT.search(posixpath.basename(one.path)) for one in job)


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _written_at(job: Sequence[RunLog]) -> float:
    return max(one.file.entry.modified for one in job)


def _failed_at(job: Sequence[RunLog]) -> float:
    return _written_at([one for one in job if one.log.launches and one.log.launches[-1].cause])


def _order(job: Sequence[RunLog]) -> tuple[float, int, str]:
    """A job's place in time. Schedulers number their jobs upwards, which orders the files that have one time."""
    return _written_at(job), len(job[0].path), job[0].path


def _failures(job: Sequence[RunLog], logs: MergedLogs) -> list[Failure]:
    """The failures of one job. Its outputs may each hold several launches, which are paired from the last backwards."""
    main = job[0]
    leading = main if main in logs.leading and main.log.last else _written_before(_written_at(job), logs.leading)
    is_the_runs = any(map(_shows_a_trainer, job)) or _is_named_like_a_job(job)
    failures = []
    for back in range(max(len(one.log.launches) for one in job), 0, -1):
        spans = [(one, one.log.launches[-back]) for one in reversed(job) if len(one.log.launches) >= back]
        if (cause := _first_cause(spans)) is None:
            continue
        own = next((span.last for _, span in reversed(spans) if span.last), None)
        failures.append(
            Failure(
                cause=cause,
                is_certain=is_the_runs and any(span.cause and span.is_cause_certain for _, span in spans),
                log=leading,
                span=len(leading.log.launches) - back if leading else 0,
                step=own.step if own else leading.last_step if leading else None,
            )
        )
    return failures


def _first_cause(spans: Sequence[tuple[RunLog, LaunchSpan]]) -> Cause | None:
    """Of the causes that the outputs of one launch give, the one that explains the others."""
    told = [(one, span, span.cause) for one, span in spans if span.cause]
    # The scheduler also ends a job that has hung since an error, long after that was written.
    erred_at = min(
        (one.file.entry.modified for one, span, cause in told if cause.kind == "exception" and not span.is_cause_echo),
        default=math.inf,
    )

    def weight(item: tuple[RunLog, LaunchSpan, Cause]) -> tuple[bool, bool, bool, int]:
        one, span, cause = item
        is_late = cause.kind in ("preempted", "time_limit") and one.file.entry.modified > erred_at + _CLOSE_SECONDS
        return span.is_cause_echo, not span.is_cause_certain, is_late, _ROOTS_FIRST.index(cause.kind)

    if not told:
        return None
    one, _, cause = min(told, key=weight)
    return cause.model_copy(update={"file": one.path})


def _written_before(moment: float, logs: Sequence[RunLog]) -> RunLog | None:
    """The log whose last step is the nearest before a moment."""
    earlier = [one for one in logs if one.log.last and one.stepped_at <= moment + _CLOSE_SECONDS]
    return min(earlier, key=lambda one: (one.stepped_at > moment + 1, abs(moment - one.stepped_at)), default=None)


def _began_after(log: RunLog, moment: float) -> bool:
    started = log.log.launches[-1].start_time if log.format.has_utc_times and log.log.launches else None
    return started is not None and started > moment
