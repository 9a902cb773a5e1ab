"""Trims the local Airflow's history at its start and every few hours, in a process beside its components."""

import sys
import time
from collections.abc import Callable, Mapping

from traintender_airflow.launcher.home import AirflowHome
from traintender_airflow.launcher.process import Process, stop

_EVERY_SECONDS = 6 * 3600


class Trimmer:
    """The schedule of the trimming, and its process while there is one. A failure stops nothing else."""

    def __init__(
        self, home: AirflowHome, environment: Mapping[str, str], say: Callable[[str], None], lock: int
    ) -> None:
        self._home = home
        self._environment = environment
        self._say = say
        self._lock = lock
        self._process: Process | None = None
        self._due = time.monotonic()

    def poll(self, now: float) -> None:
        """Start a trimming that is due at this monotonic time, or take note of one that has ended."""
        if self._process is None:
            if now >= self._due:
                self._due = now + _EVERY_SECONDS
                self._process = self._spawn()
        elif (status := self._process.poll()) is not None:
            if status:
                self._say(f"Trimming Airflow's history failed, and will be tried again. Its log is {self._process.log}")
            self.stop()

    def stop(self) -> None:
        if self._process:
            stop([self._process])
            self._process = None

    def _spawn(self) -> Process:
        logs = [self._home.folder / "logs", *self._home.folder.glob("*.log.1")]
        command = [sys.executable, "-P", "-m", "traintender_airflow.trimming", *map(str, logs)]
        return Process(command, self._environment, self._home.log_of("trimmer"), [self._lock])
