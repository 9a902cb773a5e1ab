"""The launcher, on the demo fleet, from a wheel in an environment of its own."""

import json
import stat
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil
import pytest

from tests.e2e.installs import CUDA, build_wheel, install, packages
from tests.e2e.local_airflow import ALL_DAGS, is_alive, listening_addresses, running

pytestmark = pytest.mark.e2e


def test_the_demo_from_its_start_to_ctrl_c(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # it could stand in for what the wheel lacks
    elsewhere = tmp_path_factory.mktemp("wheel")
    program = install(elsewhere / "env", f"{build_wheel(elsewhere)}[airflow,torch,transformers]", with_torch=True)
    assert list(filter(CUDA.match, packages(elsewhere / "env"))) == []
    imported = subprocess.check_output([program.with_name("python"), "-c", "import torch; print(torch.__file__)"])
    assert Path(imported.decode().strip()).resolve().is_relative_to(elsewhere)

    demo = tmp_path / ".traintender/demo"
    with running(tmp_path, "--demo", program=program, HF_HUB_OFFLINE="1") as airflow:
        assert "synthetic" in airflow.said
        assert stat.S_IMODE(airflow.password_file.stat().st_mode) == 0o600
        assert json.loads(airflow.password_file.read_text())["admin"] not in airflow.said
        with pytest.raises(HTTPError, match="401"):
            urlopen(f"http://127.0.0.1:{airflow.port}/api/v2/dags")

        airflow.wait(lambda: {run["dag_id"] for run in airflow.runs(state="success")} == ALL_DAGS, "every DAG")
        assert listening_addresses(airflow.processes()) == {("127.0.0.1", airflow.port)}
        airflow.wait(lambda: len(list(demo.glob("published/*/*.pth"))) == 2, "a model from files dropped later")
        assert airflow.runs(state="failed") == []

        airflow.wait(lambda: "Trimmed the history" in (demo / "airflow/trimmer.log").read_text(), "the trimming")

        everyone = airflow.processes()
        children = psutil.Process(airflow.launcher.pid).children()
        next(child for child in children if "triggerer" in child.cmdline()).kill()
        airflow.wait(lambda: "triggerer was killed by signal 9; restarting it" in airflow.said, "the restart")
        woken = len(airflow.runs(run_type="asset_triggered"))
        airflow.wait(lambda: len(airflow.runs(run_type="asset_triggered")) > woken + 1, "the watchers to fire again")

        everyone += airflow.processes()
        assert airflow.press_ctrl_c() == 0
        assert list(filter(is_alive, everyone)) == []
