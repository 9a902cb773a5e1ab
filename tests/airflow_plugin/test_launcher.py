import os
import sys

import psutil
import pytest

from tests.servers import until
from traintender.core.errors import UnavailableError, UsageError
from traintender_airflow.launcher.components import Components
from traintender_airflow.launcher.home import AirflowHome
from traintender_airflow.launcher.process import Process, stop


def test_one_home_serves_one_airflow_and_keeps_its_password(tmp_path):
    home = AirflowHome(tmp_path / "airflow")
    with home.claimed():
        password = home.password
        with pytest.raises(UsageError, match="another `traintender up`"), home.claimed():
            pass
    with home.claimed():
        assert home.password == password


def test_settings_meant_for_another_airflow_do_not_leak_in(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "postgresql://127.0.0.1/other")
    monkeypatch.setenv("AIRFLOW__CORE__PARALLELISM", "6")
    home = AirflowHome(tmp_path)
    with home.claimed():
        environment = home.environment(tmp_path / "fleet.yaml", 8080)
    assert environment["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] == f"sqlite:///{tmp_path}/airflow.db"
    assert environment["AIRFLOW__CORE__PARALLELISM"] == "6"


def test_stopping_reaches_an_orphan_in_a_session_of_its_own(tmp_path):
    program = (
        "import subprocess, sys, time\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'], start_new_session=True)\n"
        "print(child.pid, flush=True); time.sleep(60)"
    )
    process = Process([sys.executable, "-c", program], os.environ, tmp_path / "log")
    orphan = psutil.Process(int(until(process.last_lines, 30, "the child")))
    process.poll()
    orphan.parent().kill()
    until(lambda: process.poll() is not None, 30, "the parent's end")
    stop([process])
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE


def test_a_component_that_keeps_dying_is_reported_with_its_log(tmp_path):
    said = []
    with AirflowHome(tmp_path).claimed() as lock:
        components = Components(AirflowHome(tmp_path), os.environ | {"PYTHONHASHSEED": "unusable"}, said.append, lock)
        components.start("scheduler")
        with pytest.raises(UnavailableError, match=r"(?s)scheduler keeps dying.*scheduler\.log.*PYTHONHASHSEED"):
            until(components.restart_dead, 60, "the launcher to give up")
    assert len(said) == 3


def test_a_component_that_outlives_its_launcher_keeps_a_second_airflow_out(tmp_path):
    home = AirflowHome(tmp_path)
    with home.claimed() as lock:
        survivor = Process([sys.executable, "-c", "import time; time.sleep(60)"], os.environ, tmp_path / "log", [lock])
    with pytest.raises(UsageError, match="another `traintender up`"), home.claimed():
        pass
    stop([survivor])
