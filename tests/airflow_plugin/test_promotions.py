"""The parts of `promote_models` that need no running Airflow."""

import json
import runpy
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowSkipException, TaskAwaitingInput

from tests.registry.shelf import OWNER, served, shelve
from traintender.alerts.health import failed_dags
from traintender.publish.moves import promote, withdraw
from traintender_airflow.approvals import ApproveModelOperator, FindApprovalsOperator
from traintender_airflow.launcher.home import dags_folder
from traintender_airflow.promoting import PromoteModelsOperator, registry_states, report_failure


@pytest.fixture
def store(shop, monkeypatch):
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    configure(shop, approval=True)
    return shop.store("models")


def configure(shop, approval, **others):
    rule = {"best_by": {"loss": "min"}, "promote": {"alias": "production", "approval": approval}}
    shop.configure(trainings={**others, "seg": {"path": "in", "publish_to": "models", **rule}})


def run(operator, run_id, open_runs=(), states=()):
    """Execute a task of a DAG run. `states` are those of the open runs' tasks `approve`."""

    def count(dag_id, run_ids, states):
        return len(set(run_ids) & set(open_runs))

    def task_states(dag_id, map_index, task_ids, run_ids):
        return {run_ids[0]: {f"approve_{map_index}": states[map_index]}} if states else {}

    task = SimpleNamespace(dag_id="promote_models", task_id="task", get_dr_count=count, get_task_states=task_states)
    return operator(task_id="task").execute({"ti": task, "run_id": run_id})


def test_the_dag_lets_runs_overlap_and_reports_every_failure():
    dag = runpy.run_path(str(dags_folder() / "promote_models.py"))["dag"]
    assert dag.max_active_runs > 100
    assert "What to do" in dag.doc_md
    assert [task.on_failure_callback for task in dag.tasks] == [[report_failure]] * 4


def test_a_proposal_is_asked_by_one_open_run_and_again_once_that_is_lost(store):
    shelve(store, "a", loss=1.0)
    (asked,) = run(FindApprovalsOperator, "first")
    assert run(FindApprovalsOperator, "first") == [asked]  # a retry
    assert run(FindApprovalsOperator, "second", open_runs=["first"]) == []
    assert run(FindApprovalsOperator, "third") == [asked]


def test_a_request_that_failed_is_made_again_while_another_of_its_run_still_waits(store):
    shelve(store, "a", loss=1.0)
    shelve(store, "b", loss=2.0)
    _, second = run(FindApprovalsOperator, "first")
    assert run(FindApprovalsOperator, "second", ["first"], ["awaiting_input", "up_for_retry"]) == []
    assert run(FindApprovalsOperator, "third", ["first"], ["awaiting_input", "failed"]) == [second]


def test_the_finding_about_a_failed_request_closes_when_nothing_is_left_to_ask(shop, store):
    sha256 = shelve(store, "a", loss=1.0)
    report_failure({"ti": SimpleNamespace(dag_id="promote_models", task_id="approve"), "run_id": "first"})
    run(FindApprovalsOperator, "second")
    (failure,) = failed_dags(shop.fleet.output)
    assert "the task approve of promote_models failed" in failure.message
    withdraw(store, sha256, OWNER)
    run(FindApprovalsOperator, "third")
    assert failed_dags(shop.fleet.output) == []


def test_a_request_goes_on_waiting_until_it_is_found_overtaken(store):
    shelve(store, "a", loss=1.0)
    (asked,) = run(FindApprovalsOperator, "first")
    task = ApproveModelOperator(task_id="approve", proposal=asked)
    with pytest.raises(TaskAwaitingInput):
        task.execute_complete({}, {"error_type": "timeout"})
    promote(store, shelve(store, "b", loss=2.0), "production", OWNER)
    with pytest.raises(AirflowSkipException, match="overtaken"):
        task.execute_complete({}, {"error_type": "timeout"})


def test_each_move_is_announced_by_one_run_and_a_broken_source_stops_no_other(shop, store):
    configure(shop, approval=False, det={"path": "other", "publish_to": "broken"})
    shop.put("broken/registry/000000001.json", "{")
    promote(store, shelve(store, "a", loss=2.0), "production", OWNER)
    shelve(store, "b", loss=1.0)
    moves = run(PromoteModelsOperator, "first")
    assert ([json.loads(move)["by"] for move in moves], served(store)) == (["owner", "traintender"], "b")
    assert (run(PromoteModelsOperator, "first"), run(PromoteModelsOperator, "second")) == (moves, [])
    (failure,) = [one for one in shop.fleet.status(datetime.now(UTC)).findings if one.kind == "dag_failed"]
    assert "for the source det" in failure.message


def test_the_watcher_sees_a_new_version_and_a_decision(store):
    states = [registry_states()[0]]
    sha256 = shelve(store, "a", loss=1.0)
    states += [registry_states()[0], registry_states()[0]]
    promote(store, sha256, "production", OWNER)
    assert states[0] == set()
    assert states[1] == states[2]
    assert len(states[2] | registry_states()[0]) == 2
