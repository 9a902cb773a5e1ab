import runpy
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk import DeltaTriggerTimetable
from airflow.sdk.exceptions import AirflowFailException

from tests.samples import results
from traintender.alerts.health import ON_A_TIMER
from traintender.alerts.links import Links
from traintender.core.receipts import Attempt
from traintender.core.scan import scan_section
from traintender_airflow import declarations
from traintender_airflow.addresses import finding_page, framed
from traintender_airflow.failures import SENSOR, report_crash, report_run
from traintender_airflow.launcher.home import dags_folder
from traintender_airflow.operators import AggregateEvalsOperator
from traintender_airflow.sensor import batches

DAGS = {
    "aggregate_evals": "evals",
    "summarize_io_benchmarks": "io_benchmarks",
    "measure_responses": "responses",
    "monitor_trainings": "trainings",
    "publish_checkpoints": "publish",
    "generate_mixtures": "mixtures",
    "launch_jobs": "launches",
}


@pytest.mark.parametrize(("dag_id", "pipeline"), DAGS.items())
def test_a_dag_parses_without_a_fleet_file_and_has_a_form_retries_timeouts_and_a_runbook(dag_id, pipeline):
    dag = runpy.run_path(str(dags_folder() / f"{dag_id}.py"))["dag"]
    assert (dag.dag_id, dag.max_active_runs) == (dag_id, 1)
    assert "What to do" in dag.doc_md
    assert {"sources", "force"} <= set(dag.params)
    assert all(task.retries and task.execution_timeout for task in dag.tasks)
    sensor = dag.get_task("find_pending_jobs")
    (work,) = sensor.downstream_list
    assert sensor.pipeline == work.operator_class.pipeline == dag.get_task("review").pipeline == pipeline
    assert isinstance(dag.timetable, DeltaTriggerTimetable) == (pipeline in ON_A_TIMER)


def test_every_dag_is_known_to_the_dashboard_and_reports_a_failure_of_its_last_task():
    dag_ids = {pipeline: declared.dag_id for pipeline, declared in declarations.DAGS.items()}
    assert {f"{dag_id}.py" for dag_id in dag_ids.values()} == {file.name for file in dags_folder().glob("*.py")}
    del dag_ids["promotions"]  # its runs overlap, and it has tests of its own
    for pipeline, dag_id in dag_ids.items():
        dag = runpy.run_path(str(dags_folder() / f"{dag_id}.py"))["dag"]
        last = dag.get_task("send" if pipeline == "alerts" else "review")
        assert (last.pipeline, last.on_failure_callback, dag.max_active_runs) == (pipeline, [report_crash], 1)
        assert "What to do" in dag.doc_md


@pytest.mark.parametrize(
    ("error", "expected"), [(KeyError("a bug"), [("dag_failed", "critical")]), (AirflowFailException("known"), [])]
)
def test_a_last_task_that_crashes_leaves_a_finding(shop, monkeypatch, error, expected):
    shop.configure(evals={"lm": {"path": "in"}})
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    task = runpy.run_path(str(dags_folder() / "aggregate_evals.py"))["dag"].get_task("review")
    run = SimpleNamespace(dag_id=task.dag_id, run_type="scheduled")
    report_crash({"exception": error, "task": task, "ti": run, "dag_run": run, "run_id": "r1"})
    assert [(one.kind, one.severity) for one in shop.fleet.status(datetime.now(UTC)).findings] == expected


def test_a_typo_in_the_form_is_named_pages_nobody_and_hides_no_failure(shop, monkeypatch):
    shop.configure(evals={"lm": {"path": "in"}})
    shop.put("in/r_1.json", results(0.5))
    shop.run("evals")
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    task = SimpleNamespace(dag_id="aggregate_evals", get_task_states=lambda **_: {"r1": {SENSOR: "failed"}})

    def after_a_run(**params):
        context = {"ti": task, "run_id": "r1", "params": params, "dag_run": SimpleNamespace(run_type="manual")}
        report_run(context, shop.fleet.output, shop.summary)
        (finding,) = shop.fleet.status(datetime.now(UTC)).findings
        return finding

    typo = after_a_run(sources=["lmm"])
    assert typo.severity == "info"
    assert typo.message.endswith("no source is named `lmm`; did you mean `lm`?")
    failure = after_a_run(sources=["lm"])
    assert (failure.severity, after_a_run(runs=["none"])) == ("warning", failure)


def test_messages_link_to_the_same_address_with_and_without_airflow(monkeypatch):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://example.org/air/")
    assert Links("https://example.org/air/").finding("0f") == "https://example.org" + framed(finding_page("0f"))


def test_a_task_links_to_the_page_of_its_jobs_also_where_airflow_is_served_under_a_path(monkeypatch):
    task = AggregateEvalsOperator(task_id="aggregate", jobs=["lm/a&b", "lm/c"])
    (link,) = task.operator_extra_links
    assert link.get_link(task, ti_key=None) == "/plugin/traintender/traintender/evals?job=lm%2Fa%26b&job=lm%2Fc"
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://example.org/air/")
    assert link.get_link(task, ti_key=None).startswith("/air/plugin/traintender/air/traintender/evals?")


def test_batches_are_bounded_and_a_job_that_killed_a_worker_is_alone(shop):
    shop.configure(evals={"lm": {"path": "in/{run}"}})
    shop.put_all("in", {f"{run}/r_1.json": results(0.5) for run in "abcd"})
    section = shop.fleet.section("evals")
    job = scan_section(section).statuses[1].job
    job.folder.write(
        "attempt.json", Attempt(fingerprint=job.fingerprint, started_at=datetime.now(UTC), deaths=1).encode()
    )
    pending = scan_section(section).to_do(heed_back_off=True)
    assert batches(pending, 2) == [["lm/a", "lm/c"], ["lm/d"], ["lm/b"]]
    many = batches(pending * 2000, 2)
    assert len(many) <= 1024
    assert sum(map(len, many)) == 8000
