"""One of Airflow's processes, with everything that it has started."""

import os
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_GRACE_SECONDS = 10
_LOG_BYTES = 20 << 20


class Process:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.log = log
        with log.open("ab") as output:
            # In a session of its own, so that Ctrl-C reaches the launcher alone, which then stops things in order.
            self._child = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        self._root = psutil.Process(self._child.pid)
        self._family = {self._root}

    def poll(self) -> int | None:
        """The exit status, once it has ended. Also notes its descendants, which cannot be traced after that."""
        self._family = {member for member in self._family if member.is_running()}
        with suppress(psutil.Error):
            self._family.update(self._root.children(recursive=True))
        if self.log.is_file() and self.log.stat().st_size > _LOG_BYTES:
            self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
            os.truncate(self.log, 0)
        return self._child.poll()

    def last_lines(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-15:]) if self.log.is_file() else ""

    def send(self, number: signal.Signals) -> None:
        # The group holds descendants that were too young to be noted; tasks leave it for groups of their own.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)
        for member in self._family:
            with suppress(psutil.Error, ProcessLookupError):
                if os.getpgid(member.pid) != self._child.pid:
                    member.send_signal(number)

    def is_alive(self) -> bool:
        self.poll()
        for member in self._family:
            with suppress(psutil.Error):
                if member.status() != psutil.STATUS_ZOMBIE:
                    return True
        return False


def stop(processes: Iterable[Process]) -> None:
    """Ask the processes and their descendants to end, and kill those that do not."""
    processes = list(processes)
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            process.poll()
            process.send(number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(process.is_alive() for process in processes) and time.monotonic() < deadline:
            time.sleep(0.1)
