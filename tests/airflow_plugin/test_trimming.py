import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.old_history import DAG, LONG_AGO, OldHistory
from tests.servers import until
from traintender.core.errors import UsageError
from traintender_airflow.launcher.home import AirflowHome
from traintender_airflow.launcher.trimmer import Trimmer
from traintender_airflow.launcher.up import serve
from traintender_airflow.trimming.logs import trim_path
from traintender_airflow.trimming.retention import KEEP_HISTORY_VARIABLE, parse_retention


def put_old(folder, *names):
    """Write files, and date them and every folder on their way long ago."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("a line\n")
    for name in names:
        for path in (folder / name, *(folder / name).parents):
            if path.is_relative_to(folder):
                os.utime(path, (LONG_AGO.timestamp(),) * 2)


def task_log(run):
    return f"dag_id={DAG}/run_id={run}/task_id=approve/attempt=1.log"


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_launcher_trims_its_own_airflow_and_spares_what_is_still_needed(tmp_path, monkeypatch):
    home, said = AirflowHome(tmp_path / "airflow"), []
    put_old(tmp_path / "of_another_airflow", task_log("done"))
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path / "of_another_airflow"))
    with home.claimed() as lock:
        environment = home.environment(tmp_path / "fleet.yaml", 8080)
        subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], env=environment, check=True)
        history = OldHistory(environment["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"])
        history.fill()
        watcher = history.add("trigger")
        queued = history.add("asset", name="queued", uri="queued")
        history.add("asset_dag_run_queue", asset_id=queued, target_dag_id=DAG)
        unread = history.add("asset_event", asset_id=queued)
        put_old(home.folder / "logs", task_log("done"), task_log("waiting"), "dag_processor/2020-01-01/a.py.log")
        put_old(home.folder, "scheduler.log", "scheduler.log.1")

        trimmer = Trimmer(home, environment, said.append, lock)
        trimmer.poll(time.monotonic())
        until(lambda: trimmer.poll(0) or said or "Trimmed" in home.log_of("trimmer").read_text(), 120, "the trimming")
        trimmer.stop()

    assert "DAG runs: 3, logs: 3." in home.log_of("trimmer").read_text()
    history.assert_trimmed()
    assert history.values("trigger", "id") == {watcher}
    assert history.values("asset_event", "id", asset_id=queued) == {unread}
    assert files(home.folder / "logs") == {task_log("waiting")}
    assert [path.name for path in home.folder.glob("scheduler.*")] == ["scheduler.log"]
    assert files(tmp_path / "of_another_airflow") == {task_log("done")}


def test_a_failed_trimming_is_reported_and_tried_again_six_hours_later(tmp_path):
    home, said = AirflowHome(tmp_path), []
    with home.claimed() as lock:
        trimmer = Trimmer(home, os.environ | {"PYTHONHASHSEED": "unusable"}, said.append, lock)
        start = time.monotonic()
        until(lambda: trimmer.poll(start) or said, 30, "the failure")
        home.log_of("trimmer").unlink()
        trimmer.poll(start + 5 * 3600)
        assert not home.log_of("trimmer").exists()
        until(lambda: trimmer.poll(start + 6 * 3600) or len(said) == 2, 30, "the second failure")
    assert "trimmer.log" in said[0]


def test_old_logs_and_their_folders_go_but_not_new_ones_or_what_a_link_leads_to(tmp_path):
    logs, run = tmp_path / "logs", "scheduled__2020-01-01T00:00:00+00:00"
    put_old(logs, task_log(run), task_log(f"{run}_2"), task_log("gone"), "mixed/old.log", "mixed/new.log")
    put_old(tmp_path / "elsewhere", "old.log")
    (logs / "mixed/new.log").touch()
    (logs / "latest").symlink_to(tmp_path / "elsewhere")
    (logs / "about_to_be_written_to").mkdir()

    assert trim_path(logs, datetime.now(UTC) - timedelta(days=1), {(DAG, run)}) == 3
    assert files(logs) == {task_log(run), "mixed/new.log"}
    assert os.listdir(logs / f"dag_id={DAG}") == [f"run_id={run}"]
    assert (logs / "about_to_be_written_to").is_dir()
    assert (logs / "latest/old.log").is_file()
    assert trim_path(tmp_path / "absent", datetime.now(UTC), ()) == 0


@pytest.mark.parametrize(("given", "span"), [("1h", timedelta(hours=1)), ("2w", timedelta(days=14)), ("forever", None)])
def test_how_long_history_is_kept(given, span):
    assert parse_retention(given) == span


@pytest.mark.parametrize("given", ["", "0", "30", "59m", "-1d", "never"])
def test_up_refuses_any_other_length_before_it_starts(tmp_path, monkeypatch, given):
    monkeypatch.setenv(KEEP_HISTORY_VARIABLE, given)
    with pytest.raises(UsageError, match=f"keep_history.* is `{given}`"):
        serve(tmp_path / "fleet.yaml", 8080)
