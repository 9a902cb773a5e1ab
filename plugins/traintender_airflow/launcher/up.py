"""`traintender up`: Airflow on SQLite and loopback, from its start to Ctrl-C."""

import errno
import http.client
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from traintender.cli.terminal import plain
from traintender.core.errors import UnavailableError, UsageError, missing_extra
from traintender.fleet import STATE_FOLDER, load_fleet
from traintender_airflow.launcher.home import HOST, USER, AirflowHome
from traintender_airflow.trimming.retention import KEEP_HISTORY_VARIABLE, parse_retention

if TYPE_CHECKING:
    from traintender_airflow.launcher.components import Components
    from traintender_airflow.launcher.trimmer import Trimmer

_START_SECONDS = 600
_DEMO_SECONDS = 15


class _StopError(Exception):
    """A signal asked the launcher to end."""


class _StopSignal:
    """Notes a signal to stop, and raises it from `wait` alone: never between starting a process and noting it."""

    def __init__(self) -> None:
        self._asked = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._ask)

    def _ask(self, *_: object) -> None:
        self._asked = True

    def wait(self) -> None:
        time.sleep(0.5)
        if self._asked:
            raise _StopError


def serve(fleet: Path | None, port: int) -> None:
    """Run Airflow on a fleet file, or on the demo if there is none, until a signal stops it."""
    if not (find_spec("airflow") and find_spec("psutil")):
        raise missing_extra("airflow", "`traintender up`")
    if fleet is None and not find_spec("torch"):
        raise missing_extra("torch", "the demo")
    from traintender_airflow.launcher.components import Components
    from traintender_airflow.launcher.trimmer import Trimmer

    if KEEP_HISTORY_VARIABLE in os.environ:
        parse_retention(os.environ[KEEP_HISTORY_VARIABLE])
    state = STATE_FOLDER.absolute() / ("" if fleet else "demo")
    if fleet:
        load_fleet(fleet)
    home, stop_signal = AirflowHome(state / "airflow"), _StopSignal()
    with home.claimed() as lock:
        _require_free(port)
        _say("Starting Airflow; this takes about a minute.")
        grow = None
        if fleet is None:
            from traintender.demo.fleet import DemoFleet

            demo = DemoFleet(state)
            fleet, grow = demo.create(), demo.grow
        output = load_fleet(fleet).output.address
        environment = home.environment(fleet.absolute(), port)
        components, trimmer = Components(home, environment, _say, lock), Trimmer(home, environment, _say, lock)
        try:
            _start(components, home, port, stop_signal)
            _announce(home, port, fleet, output, is_demo=grow is not None)
            _supervise(components, trimmer, stop_signal, grow)
        except _StopError:
            _say("Stopping Airflow.")
        finally:
            trimmer.stop()
            components.stop()


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            cause = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
            raise UsageError(f"port {port} {cause}; choose another with --port (with make: PORT=...)") from error


def _start(components: "Components", home: AirflowHome, port: int, stop_signal: _StopSignal) -> None:
    deadline = time.monotonic() + _START_SECONDS

    def wait_for(*names: str) -> None:
        while missing := _unhealthy(port, names):
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"Airflow did not become healthy ({', '.join(missing)}); see {home.folder}/*.log"
                )
            components.restart_dead()
            stop_signal.wait()

    components.prepare(stop_signal.wait, "db", "migrate")
    # Airflow starts a DAG's watcher at its second parse. This is the first.
    components.prepare(stop_signal.wait, "dags", "reserialize")
    for name in ("api-server", "dag-processor", "triggerer"):
        components.start(name)
    wait_for("metadatabase")
    # Only now, because a task that starts before the API answers fails.
    components.start("scheduler")
    wait_for("metadatabase", "scheduler", "triggerer", "dag_processor")


def _unhealthy(port: int, names: tuple[str, ...]) -> list[str]:
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/api/v2/monitor/health")
            health = json.load(connection.getresponse())
    except (OSError, ValueError, http.client.HTTPException):
        return ["api-server"]
    return [name for name in names if health.get(name, {}).get("status") != "healthy"]


def _announce(home: AirflowHome, port: int, fleet: Path, output: str, *, is_demo: bool) -> None:
    # Redirected output ends up in logs, where a password must not.
    password = f"{home.password} (kept in {home.password_file})" if sys.stdout.isatty() else f"in {home.password_file}"
    _say(
        f"\nAirflow is up at http://{HOST}:{port}\n"
        f"  Dashboard: http://{HOST}:{port}/plugin/traintender\n"
        f"  User:      {USER}\n"
        f"  Password:  {password}\n"
        f"  Fleet:     {fleet}{' (synthetic: every number in it is made up)' if is_demo else ''}\n"
        f"  Output:    {output}\n"
        "Ctrl-C stops it."
    )


def _supervise(
    components: "Components", trimmer: "Trimmer", stop_signal: _StopSignal, grow: Callable[[], str] | None
) -> None:
    grown_at = time.monotonic()
    while True:
        stop_signal.wait()
        components.restart_dead()
        trimmer.poll(time.monotonic())
        if grow and time.monotonic() - grown_at >= _DEMO_SECONDS:
            _say(f"Demo: {grow()}")
            grown_at = time.monotonic()


def _say(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not keep Airflow from being stopped
        print(plain(message), flush=True)
