"""Tells whether the process that began a job is still at it, as far as this machine can see."""

import os
import socket
import sys
import threading
from pathlib import Path

from traintender.core.documents import Record


class Process(Record):
    """A process or, on Linux, one of its threads."""

    host: str
    id: int
    began: str | None  # tells it from a later one with the same id

    @classmethod
    def current(cls) -> "Process":
        number = threading.get_native_id() if sys.platform == "linux" else os.getpid()
        return cls(host=socket.gethostname(), id=number, began=_began(number))

    @property
    def runs_beside_this_one(self) -> bool:
        """Whether it is another process of this machine, and still alive. Of other machines, nothing is known."""
        current = self.current()
        if self == current or self.host != current.host or self.began is None:
            return False
        return _began(self.id) == self.began


def _began(number: int) -> str | None:
    """When a living process began, in ticks since boot. Empty where the system does not say, and None if it is dead."""
    try:
        if sys.platform == "linux":
            state, *fields = Path(f"/proc/{number}/stat").read_bytes().rpartition(b")")[2].split()
            return None if state == b"Z" else fields[18].decode()
        os.kill(number, 0)
    except OSError:
        return None
    return ""
