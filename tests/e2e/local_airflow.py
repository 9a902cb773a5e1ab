"""`traintender up` as a user starts it, and Airflow's REST API."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil

from tests.servers import free_ports, until

PROGRAM = Path(sys.executable).with_name("traintender")
DAGS = {
    "aggregate_evals",
    "summarize_io_benchmarks",
    "measure_responses",
    "monitor_trainings",
    "publish_checkpoints",
    "generate_mixtures",
}
ALL_DAGS = {*DAGS, "launch_jobs", "promote_models", "send_alerts"}


def _opened(request):
    """The response. A change that Airflow's own API answers with 500 is asked for once more, as a person would.

    Airflow writes a change's audit row first, and does so on its event loop. If a task's request holds SQLite's lock
    just then, and needs that loop to commit, the row times out and nothing is changed.
    """
    try:
        return urlopen(request, timeout=120)
    except HTTPError as error:
        if error.code != 500 or request.get_method() == "GET" or not request.selector.startswith("/api/v2/"):
            raise
        return urlopen(request, timeout=120)


class LocalAirflow:
    def __init__(self, folder, arguments, environment, program=PROGRAM):
        (self.port,) = free_ports(1)
        self._screen = folder / "up.log"
        self._token = None
        command = [program, "up", "--port", str(self.port), *arguments]
        with self._screen.open("wb") as screen:
            self.launcher = subprocess.Popen(
                command, cwd=folder, env=os.environ | environment, stdout=screen, stderr=screen, start_new_session=True
            )

    @property
    def said(self):
        return self._screen.read_text()

    def log_in(self):
        self.wait(lambda: "Ctrl-C stops it" in self.said, "Airflow to start")
        self.password_file = Path(re.search(r"Password: +in (.+)", self.said)[1])
        self._token = self.token("admin")

    @property
    def address(self):
        return f"http://127.0.0.1:{self.port}"

    def password(self, user):
        return json.loads(self.password_file.read_text())[user]

    def token(self, user):
        return self.call("/auth/token", {"username": user, "password": self.password(user)})["access_token"]

    def call(self, path, body=None):
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self._token}"} if self._token else {}
        )
        request = Request(self.address + path, json.dumps(body).encode() if body else None, headers)
        with _opened(request) as response:
            return json.load(response)

    def fetch(self, path, user=None, body=None, *, method=None, headers=None):
        """The status and the text."""
        login = {"Authorization": f"Bearer {self.token(user)}"} if user else {}
        request = Request(
            self.address + path, body, login | (headers or {"Content-Type": "application/json"}), method=method
        )
        try:
            with _opened(request) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def wait(self, condition, what):
        def check():
            assert self.launcher.poll() is None, self.said
            return condition()

        return until(check, 300, what)

    def runs(self, dag="~", **query):
        filters = "".join(f"&{key}={value}" for key, value in query.items())
        return self.call(f"/api/v2/dags/{dag}/dagRuns?limit=100{filters}")["dag_runs"]

    def trigger(self, dag, run_id, **form):
        """Start a run by hand and wait for its end. Returns its state, and its tasks by id."""
        path = f"/api/v2/dags/{dag}/dagRuns"
        self.call(path, {"dag_run_id": run_id, "logical_date": None, "conf": form})
        self.wait(lambda: self.call(f"{path}/{run_id}")["state"] in ("success", "failed"), f"the end of {run_id}")
        tasks = self.call(f"{path}/{run_id}/taskInstances")["task_instances"]
        return self.call(f"{path}/{run_id}")["state"], {task["task_id"]: task for task in tasks}

    def processes(self):
        return psutil.Process(self.launcher.pid).children(recursive=True)

    def press_ctrl_c(self):
        os.killpg(self.launcher.pid, signal.SIGINT)
        return self.launcher.wait(120)


@contextmanager
def running(folder, *arguments, program=PROGRAM, **environment):
    airflow = LocalAirflow(folder, arguments, environment, program)
    try:
        airflow.log_in()
        yield airflow
    finally:
        if airflow.launcher.poll() is None:
            airflow.press_ctrl_c()
        print(airflow.said)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening_addresses(processes):
    """The pairs of host and port at which these processes listen."""
    addresses = set()
    for process in processes:
        # Airflow shields the processes that run tasks, so only root sees their sockets.
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            addresses |= {tuple(one.laddr) for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
    return addresses
