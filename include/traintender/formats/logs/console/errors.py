"""What single lines say about a launch's end: the kinds of error, and the verdicts of launchers and of Slurm."""

import re
from typing import Literal, NamedTuple

from traintender.domain.causes import CauseKind

# How much a line explains. `endings.py` says which of these gives way to which.
Role = Literal[
    "survivable",  # an error that may have been caught
    "exit",  # some process failed, and the line does not say why
    "lost_peer",  # a rank misses another
    "killed",  # a process died of a signal
    "stopped",  # a process was asked to stop, and the line does not say by whom
    "timeout",
    "error",
    "cancelled",  # by Slurm, with no reason; it also does so when a task has failed
    "scheduler",  # by Slurm, for a reason of its own
    "machine",  # a node failed, or ran out of memory; Slurm says so long after the ranks have noticed
]


class Sign(NamedTuple):
    """What a line says of the end."""

    role: Role
    kind: CauseKind = "exception"
    node: str | None = None


_KINDS: dict[CauseKind, re.Pattern[str]] = {
    "disk_full": re.compile(
        r"No space left on device|[Dd]isk quota exceeded|PytorchStreamWriter failed writing|StorageFull"
        r"|inline_container\.cc:\d+\] \. unexpected pos|Not enough disk space"
    ),
    "out_of_memory": re.compile(
        r"(?i:out of memory)|MemoryError|OUT_OF_MEMORY|_ALLOC_FAILED|Cannot allocate memory|can't allocate memory"
        r"|std::bad_alloc|OOM when allocating"
    ),
    "hardware_error": re.compile(
        r"uncorrectable (?:ECC|NVLink)|ECC error|ECC_UNCORRECTABLE|fallen off the bus|GPU is lost|\bXid\b|GPU Hang"
        r"|or a hardware error"
    ),
    "collective_timeout": re.compile(
        r"collective operation timeout|due to a collective timeout|Timed out waiting \d+ms for (?:send|recv)"
        r"|watchdog got stuck|failed to pass monitoredBarrier|Timed out initializing process group"
        r"|(?:DistStoreError|DistNetworkError|DistBackendError).{0,500}(?i:timed out|timeout)|RendezvousTimeoutError"
    ),
}
_LOST_PEER = re.compile(
    r"Connection (?:closed|reset) by (?:remote )?peer|remote process exited|ncclRemoteError|communicator was aborted"
    r"|Rendezvous(?:Connection|Closed)Error|DistNetworkError|BrokenPipeError"
)
_ASKED_TO_STOP = re.compile(r"KeyboardInterrupt|[\w.]*(?:SignalException|SIGTERMException)")
_CHILD_FAILED = re.compile(r"[\w.]*(?:ChildFailedError|CalledProcessError|ProcessExitedException)")
_SIGNAL = re.compile(r"(?:killed by signal: |<Signals\.|with signal )(\w+)")
_EXCEPTION = re.compile(
    r"(?:(?:[A-Za-z_][\w<>]{0,60}\.){1,12}\w{1,80}(?=:)"
    r"|(?:[A-Za-z_]\w{0,60}\.){0,12}(?:\w{0,80}(?:Error|Exception)|(?:[A-Z]+[a-z0-9]++){2,8}))"
    r"(?:\(\w+\))?(?::|\s*$| ranks:)"
)
# Their messages go on over further lines, which hold the error itself.
_WRAPPER = re.compile(
    r"Caught \w+ in (?:DataLoader|replica|pin memory)|ProcessRaisedException|RayTaskError|CheckpointException"
    r"|NCCL error in"
)

_SLURM_CANCELLED = re.compile(r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Za-z ]+))?")
_SLURM_REASONS = {
    "TIME LIMIT": Sign("scheduler", "time_limit"),
    "PREEMPTION": Sign("scheduler", "preempted"),
    "JOB REQUEUE": Sign("scheduler", "preempted"),
    "NODE FAILURE": Sign("machine", "node_failure"),
    "TASK FAILURE": Sign("exit"),
}
SRUN_TASKS = re.compile(r"srun: error: ([\w.-]{1,63}): tasks? ([\d,-]{1,200}): (.+)")
_EXIT_CODE = re.compile(r"(?:failed \(exitcode: |exits with return code = )(-?\d{1,3})\b")
_SHELL = re.compile(
    r"(?:\S{1,300}: line \d+: +\d+ )(Killed|Segmentation fault|Bus error|Aborted|Terminated)\b"
    r"|(?:Fatal Python error: )?(Segmentation fault|Bus error)(?: \(core dumped\))?\s*$|(Killed)\s*$"
)
_OTHERS = [
    (re.compile(r"error: Detected \d+ oom[-_]kill event"), Sign("machine", "out_of_memory")),
    (
        re.compile(r"error: (?:Job \d+ exceeded memory limit|Exceeded job memory limit)"),
        Sign("machine", "out_of_memory"),
    ),
    (re.compile(r"srun: error: Node failure on (?P<node>\S+)"), Sign("machine", "node_failure")),
    (re.compile(r"PBS: job killed: walltime"), Sign("scheduler", "time_limit")),
    (re.compile(r"Watchdog caught collective operation timeout"), Sign("timeout", "collective_timeout")),
    (re.compile(r"Received \S+ death signal|Main process received SIG(?:TERM|INT)"), Sign("stopped", "cancelled")),
    (re.compile(r"Detected KeyboardInterrupt|Received SIGTERM: \d+"), Sign("stopped", "cancelled")),
]
VERDICT_CUES = (
    b"error: ",
    b"(exitcode: ",
    b"exits with return code",
    b"PBS: job killed",
    b"Watchdog caught",
    b" death signal",
    b"Main process received",
    b"Detected KeyboardInterrupt",
    b"Received SIGTERM",
    b"what():  ",
    b"Killed",
    b"Segmentation fault",
    b"Bus error",
    b" Aborted ",
    b" Terminated ",
)


def is_exception(text: str) -> bool:
    """Whether a line has the shape of the last line of a traceback."""
    return _EXCEPTION.match(text) is not None


def is_wrapper(text: str) -> bool:
    """Whether an error only passes on another one, which its further lines hold."""
    return _WRAPPER.search(text) is not None


def kind_of(text: str) -> CauseKind:
    """The kind of cause that an error's message tells of."""
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(text)), "exception")


def sign_of_exception(text: str) -> Sign:
    """What an error says, if it was not caught."""
    if _ASKED_TO_STOP.match(text):
        return Sign("stopped", "cancelled")
    if signal := _SIGNAL.search(text):
        return _sign_of_signal(signal[1])
    if _CHILD_FAILED.match(text):
        return Sign("exit")
    if (kind := kind_of(text)) != "exception":
        return Sign("timeout" if kind == "collective_timeout" else "error", kind)
    return Sign("lost_peer" if _LOST_PEER.search(text) else "error")


def verdict_in(text: str) -> Sign | None:
    """What a line from outside Python says: from Slurm, a launcher, the shell, or a library that aborts."""
    if found := _SLURM_CANCELLED.search(text):
        # The host in it is the job's first, whichever was at fault.
        return _SLURM_REASONS.get((found[1] or "").strip().upper(), Sign("cancelled", "cancelled"))
    if found := SRUN_TASKS.match(text):
        return _sign_of_task(found[3])._replace(node=found[1])
    if found := _EXIT_CODE.search(text):
        return _sign_of_signal(found[1][1:]) if found[1].startswith("-") else Sign("exit")
    if found := _SHELL.match(text):
        return _sign_of_signal(found[found.lastindex or 0])
    if text.lstrip().startswith("what():  "):
        return sign_of_exception(text)
    for pattern, sign in _OTHERS:
        if found := pattern.search(text):
            return sign._replace(node=found.groupdict().get("node"))
    return None


def _sign_of_task(status: str) -> Sign:
    if status.startswith("Out Of Memory"):
        return Sign("machine", "out_of_memory")
    return Sign("exit") if status.startswith("Exited") else _sign_of_signal(status.strip())


def _sign_of_signal(signal: str) -> Sign:
    """What a death by a signal says, given its number, its name or its description."""
    if signal in {"2", "15", "SIGINT", "SIGTERM", "Interrupt", "Terminated"}:
        return Sign("stopped", "cancelled")
    # A process aborts itself, after an error that says more.
    return Sign("exit" if signal.startswith(("6", "SIGABRT", "Aborted")) else "killed")
