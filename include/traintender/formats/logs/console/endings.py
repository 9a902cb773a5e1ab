"""Picks the first cause of a launch's end from among its echoes, and forgets the errors that the run trains past."""

import re
from dataclasses import dataclass, field

from traintender.domain.log_entries import Failed
from traintender.formats.logs.console import errors
from traintender.formats.logs.console.errors import Role, Sign
from traintender.formats.logs.console.lines import Line
from traintender.formats.logs.console.tracebacks import TRACEBACK_CUES, Clue, Tracebacks, clue_in

# The first clue stands, unless a later one has a role that explains it.
_EXPLAINED_BY: dict[Role, set[Role]] = {
    "exit": {"error", "timeout", "lost_peer", "killed", "scheduler", "machine"},
    "lost_peer": {"error", "killed", "scheduler", "machine"},
    "killed": {"scheduler", "machine"},
    "stopped": {"cancelled", "scheduler", "machine"},
    "timeout": {"machine"},
    "cancelled": {"scheduler", "machine"},
}
_ECHOES: set[Role] = {"exit", "lost_peer", "killed", "stopped"}
_NEARBY = 200  # lines, within which errors are taken to be of one incident
_FAR = 500  # lines without an error, after which a process that had died must have been started anew
_GRACE_STEPS = 10  # that a trainer may still log after it was told to stop
_ROOT_CAUSE_FIELD = re.compile(r" +(host|rank) +: ([\w.-]{1,63})")
ENDING_CUES = (*TRACEBACK_CUES, *errors.VERDICT_CUES, b"Root Cause (first")


@dataclass
class Ending:
    """What the present launch has said of its end."""

    tracebacks: Tracebacks = field(default_factory=Tracebacks)
    clue: Clue | None = None
    steps_since: int = 0  # logged after the clue
    last_error_line: int = 0
    last_verdict_line: int = 0
    last_line: int = 0
    is_job_cancelled: bool = False
    wrapped_lines_left: int = 0  # of the clue's message, which holds another error
    summary_lines_left: int = 0  # of torchrun's account of the first failure
    summary_host: str | None = None
    summary_rank: int | None = None

    def wants_every_line(self) -> bool:
        return bool(self.tracebacks.lines_left or self.wrapped_lines_left or self.summary_lines_left)

    def read(self, line: Line, has_cue: bool) -> "Ending | None":
        """Read a line. If it tells of a second death, return the ending of a launch that had shown no other sign."""
        self.last_line = line.number
        if self.wrapped_lines_left:
            self._read_wrapped(line)
        if self.summary_lines_left:
            self._read_summary(line)
        if clue := self.tracebacks.read(line):
            ending = Ending(self.tracebacks, last_line=line.number) if self._dies_again(clue) else self
            ending._add_traceback(clue, line)
            return None if ending is self else ending
        if has_cue and line.text.startswith("Root Cause (first"):
            self.summary_lines_left, self.summary_host, self.summary_rank = _NEARBY * 2, None, None
        elif has_cue and not line.prefix["ray"] and (sign := errors.verdict_in(line.text)):
            cancels_job = "*** JOB " in line.text
            if cancels_job and self.is_job_cancelled and self.clue:
                return Ending(clue=clue_in(line, sign), last_verdict_line=line.number, is_job_cancelled=True)
            self.is_job_cancelled, self.last_verdict_line = self.is_job_cancelled or cancels_job, line.number
            self.add(line, sign)
            self._find_node(line)
        return None

    def add(self, line: Line, sign: Sign) -> None:
        """Weigh a line that shows that a process has ended."""
        if self._gives_way_to(sign.role) or (self.clue and self.clue.role == "survivable"):
            self._add(clue_in(line, sign))

    def trained_on(self) -> None:
        """A further step was logged."""
        if self.clue:
            self.steps_since += 1
            # One more step may have been under way on another rank.
            if self.steps_since > (_GRACE_STEPS if self._is_from_outside() else 1):
                self.forget()

    def ended_normally(self) -> None:
        if not self._is_from_outside():
            self.forget()

    def forget(self) -> None:
        self.clue, self.steps_since, self.wrapped_lines_left = None, 0, 0

    def failure(self) -> Failed | None:
        clue = self.clue
        if clue is None or (self.steps_since and not self._is_from_outside()):
            return None
        is_last = clue.origin == "unknown" and self.last_error_line == self.last_line
        return Failed(clue.cause, is_certain=clue.role != "survivable" or is_last, is_echo=clue.role in _ECHOES)

    def is_fatal(self) -> bool:
        return self.clue is not None and self.clue.role != "survivable"

    def _dies_again(self, new: Clue) -> bool:
        old = self.clue
        if old is None or not self.is_fatal() or self.steps_since or (new.origin, new.role) != ("main", "error"):
            return False
        is_far = new.cause.line - max(self.last_error_line, self.last_verdict_line) > _FAR
        return is_far and (old.task, old.cause.rank) == (new.task, new.cause.rank)

    def _is_from_outside(self) -> bool:
        return self.clue is not None and self.clue.role in {"scheduler", "cancelled", "stopped"}

    def _gives_way_to(self, role: Role) -> bool:
        if self.clue is None or role in _EXPLAINED_BY.get(self.clue.role, ()):
            return True
        return bool(self.steps_since) and not self._is_from_outside()

    def _add_traceback(self, clue: Clue, line: Line) -> None:
        if clue.origin == "ignored":
            return
        if clue.origin != "main" and not line.text.startswith("KeyboardInterrupt"):
            clue.role = "survivable"
        self._add(clue)
        self.last_error_line = line.number
        if self.clue is clue and errors.is_wrapper(line.text):
            self.wrapped_lines_left = _NEARBY

    def _add(self, new: Clue) -> None:
        old = self.clue
        is_nearby = new.cause.line - self.last_error_line <= _NEARBY
        if old and new.role == "exit" and is_nearby and (old.role == "survivable" or self.steps_since):
            old.role, self.steps_since = "error" if old.role == "survivable" else old.role, 0  # it was fatal after all
        elif old is None or self._is_replaced(old, new, is_nearby):
            self.forget()
            self.clue = new

    def _is_replaced(self, old: Clue, new: Clue, is_nearby: bool) -> bool:
        if old.role == "survivable":
            is_more_telling = new.role != "survivable" or (old.origin, new.origin) == ("aside", "unknown")
            return is_more_telling or not is_nearby or self.steps_since > 0
        # An error of the job's script itself, before the ranks were started, did not end them.
        is_before_ranks = old.role == new.role == "error" and old.task is None and new.task is not None
        return is_before_ranks or self._gives_way_to(new.role)

    def _read_wrapped(self, line: Line) -> None:
        self.wrapped_lines_left -= 1
        text, clue = line.text, self.clue
        if not clue or text.startswith(" ") or errors.is_wrapper(text) or line.rank not in (None, clue.cause.rank):
            return
        sign = errors.sign_of_exception(text)
        if sign.role in {"exit", "stopped"}:
            self.wrapped_lines_left = 0
        elif sign.kind != "exception" or (errors.is_exception(text) and not text.startswith("nccl")):
            inner = clue_in(line, sign).cause
            clue.cause = inner.model_copy(update={"rank": clue.cause.rank})
            self.wrapped_lines_left, self.last_error_line = 0, line.number

    def _read_summary(self, line: Line) -> None:
        """Read a line of torchrun's summary, which names the rank that failed first and may quote its error."""
        self.summary_lines_left = 0 if line.text.startswith("=====") else self.summary_lines_left - 1
        if found := _ROOT_CAUSE_FIELD.match(line.text):
            if found[1] == "host":
                self.summary_host = found[2]
            elif found[2].isdecimal():
                self.summary_rank = int(found[2])
        elif not line.text.startswith("   ") and errors.is_exception(text := line.text.strip()):
            self.add(line, errors.sign_of_exception(text))
        else:
            return
        clue = self.clue
        if clue and self.summary_rank is not None and clue.cause.rank in (None, self.summary_rank):
            is_about_a_rank = clue.role in {"error", "timeout", "exit", "killed"}
            if is_about_a_rank and clue.cause.node in (None, self.summary_host) and clue.task == line.task:
                clue.cause = clue.cause.model_copy(update={"rank": self.summary_rank, "node": self.summary_host})

    def _find_node(self, line: Line) -> None:
        """Take the clue's node from a line in which srun names the tasks that failed."""
        clue, found = self.clue, errors.SRUN_TASKS.match(line.text)
        if not clue or not found or clue.cause.node:
            return
        spans = re.findall(r"(\d+)(?:-(\d+))?", found[2])
        has_task = clue.task is not None and any(int(low) <= clue.task <= int(high or low) for low, high in spans)
        if (has_task and not self._is_from_outside()) or (clue.role == "machine" and "Out Of Memory" in found[3]):
            clue.cause = clue.cause.model_copy(update={"node": found[1]})
