"""One Celery, PostgreSQL, Redis and S3 stack, through one fault after another. Each test leaves it idle and whole."""

import functools
import json
import os
import secrets
import shutil
from datetime import timedelta
from urllib.error import HTTPError
from urllib.request import urlopen

import httpx
import psutil
import pytest
import torch
from playwright.sync_api import expect

from tests import samples
from tests.alerts.webhook import listening
from tests.e2e.browser import chromium
from tests.e2e.local_airflow import listening_addresses
from tests.faults.fleet import LOG, Trial
from tests.old_history import DAG, LONG_AGO, OldHistory
from tests.production.compose import CHECKOUT
from tests.production.stack import prepared
from tests.s3_policy import STATEMENTS, grants_of, grants_used
from tests.workshop import later
from traintender.core.jobs import Request
from traintender.core.review import is_outdated
from traintender.fleet import PIPELINES
from traintender_airflow.addresses import finding_page, framed
from traintender_airflow.dashboard.changes import OWN_PAGE_HEADER

pytestmark = pytest.mark.e2e

BUCKET = "s3://traintender"
EXAMPLE = "evaluate_new_models"
OLD_LOGS = {run: f"dag_id={DAG}/run_id={run}/task_id=approve/attempt=1.log" for run in ("done", "waiting")}


@pytest.fixture(scope="module")
def stack():
    with prepared(DEAD_TASK_SECONDS=15) as stack:
        shutil.copy(CHECKOUT / f"deploy/examples/{EXAMPLE}.py", stack.fleet_folder / "dags")
        yield stack


@pytest.fixture(scope="module")
def hook():
    with listening() as server:
        yield server


@pytest.fixture(scope="module")
def fleet(stack, hook):
    """The stack reaches S3 through the relay. The tests go straight to it."""
    connect = functools.cache(lambda _: stack.s3_client())
    fleet = Trial(stack.fleet_folder / "fleet.yaml", str(stack.fleet_folder / "inputs"), BUCKET, connect).fill()
    fleet.put("tokenizer.json", samples.word_tokenizer())
    responses = {"path": f"{BUCKET}/inputs/responses", "tokenizer": f"{fleet.inputs}/tokenizer.json"}
    fleet.configure(settle="1s", responses={"math": responses}, mixtures={"pile": {"count": 3}})
    fleet.configure(alerts={"gather": "0s", "routes": {"team": {"url": "${HOOK}", "pipelines": ["io_benchmarks"]}}})
    stack.up(
        HOOK=hook.url(),
        # A kill may also catch a task that its worker has taken and not yet started, which waits ten minutes otherwise.
        AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT=45,
        AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL=5,
        AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD=15,  # until then, a dead triggerer keeps its watchers
        AWS_ENDPOINT_URL=stack.relay.endpoint,
        AIRFLOW_VAR_PUBLISHED_MODELS=f"{BUCKET}/models",
        AIRFLOW_VAR_EVALUATION_REQUESTS=f"{BUCKET}/requests",
    )
    fleet.store(BUCKET).write("inputs/responses/a.jsonl", samples.lines({"response": samples.words(3)}).encode())
    for key in OLD_LOGS.values():  # an object cannot be backdated, so these are made before anything else happens
        stack.s3_client().put_object(Bucket="task-logs", Key=key, Body=b"a line")
    stack.log_in()
    settle(stack, fleet)
    return fleet


@pytest.fixture(autouse=True)
def _within_the_policy(stack):
    """Fail a test by whose end the stack has asked more of S3 than the shipped policy allows."""
    yield
    ours = [call for call in stack.relay.calls if not call.key.startswith("requests/")]  # those are the example DAG's
    grants_used(ours, grants_of(STATEMENTS))


def settle(stack, fleet):
    """Wait until Airflow alone has done and reviewed every job."""

    def is_settled():
        scans = fleet.loaded.scan([name for name in PIPELINES if name != "launches"], Request())  # it has no command
        fleet.weights()
        return not any(is_outdated(scan) or {one.state for one in scan.statuses} != {"current"} for scan in scans)

    stack.wait(is_settled, "every job to be done and reviewed")


def tasks(stack, dag, **query):
    filters = "".join(f"&{key}={value}" for key, value in query.items())
    return stack.call(f"/api/v2/dags/{dag}/dagRuns/~/taskInstances?limit=100{filters}")["task_instances"]


def large_training(fleet, run, seed):
    """Its weights go up in two parts."""
    content = samples.trained(seed)
    content["state_dict"]["embedding"] = torch.zeros(17 << 18)
    fleet.put(f"work_dirs/{run}/iter_200.pth", samples.saved(content))
    fleet.put(f"work_dirs/{run}/{LOG}", samples.finished_log())


def writing(*endings):
    return lambda call: call.method == "PUT" and call.key.endswith(endings)


def receipts(fleet):
    return {path: entry.version for path, entry in fleet.loaded.output.index().items() if path.endswith("receipt.json")}


def test_every_pipeline_delivers_what_the_command_line_does(stack, fleet):
    fleet.assert_undisturbed()
    assert {path.partition("/")[0] for path in receipts(fleet)} == set(PIPELINES) - {"launches"}
    assert stack.call("/api/v2/importErrors")["import_errors"] == []
    assert stack.call("/api/v2/plugins/importErrors")["import_errors"] == []
    shipped = {file.stem for file in (CHECKOUT / "dags").glob("*.py")}
    assert {dag["dag_id"] for dag in stack.call("/api/v2/dags")["dags"]} == {*shipped, EXAMPLE}


def test_every_service_passes_its_health_check_and_both_workers_work(stack, fleet):
    for name in stack.services.keys() - {"init"}:
        stack.wait_until_healthy(name)
    busy = [name for name in stack.replicas("worker") if "Executing workload" in stack.processes[name].log.read_text()]
    assert busy == ["worker-1", "worker-2"]


def test_the_dashboard_shows_what_the_workers_found(stack, fleet):
    assert "large_4.json" in stack.fetch("/traintender/")


def test_a_role_for_one_dag_signs_in_sees_that_pipeline_alone_and_is_signed_out(stack, fleet):
    readable = ("Website", "Plugins", "DAG:aggregate_evals")
    actions = [{"action": {"name": "can_read"}, "resource": {"name": name}} for name in readable]
    stack.call("/auth/fab/v1/roles", {"name": "Evaluator", "actions": actions})
    user = dict.fromkeys(("username", "first_name", "last_name"), "eva") | {"password": secrets.token_hex()}
    stack.call("/auth/fab/v1/users", user | {"email": "eva@example.com", "roles": [{"name": "Evaluator"}]})
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{stack.address}/traintender/evals?task=piqa")
        for field in ("username", "password"):
            page.fill(f"[name={field}]", user[field])
        page.click("[type=submit]")
        frame = page.frame_locator("iframe")
        expect(frame.get_by_label("Filter tasks")).to_have_value("piqa")
        expect(frame.locator("[data-plot] .js-line").first).to_be_attached()
        expect(frame.locator("#tabs")).not_to_contain_text("Trainings")
        expect(frame.get_by_role("button", name="Run again")).to_have_count(0)
        assert page.request.get(f"{stack.address}/traintender/trainings").status == 403
        page.context.clear_cookies()
        expect(page.locator("[name=username]")).to_be_visible()


def test_strangers_are_kept_out(stack, fleet):
    models = f"http://{stack.relay.upstream}/traintender/models/models.json"
    for address in (f"{stack.address}/api/v2/dags", f"{stack.address}/traintender/", models):
        with pytest.raises(HTTPError) as refusal:
            urlopen(address, timeout=60)
        assert refusal.value.code in (401, 403)
    addresses = listening_addresses(psutil.Process().children(recursive=True))
    assert {host for host, _ in addresses} == {"127.0.0.1"}


def with_role(stack, name, *permissions):
    """Make a user who may open the UI, read the evals' DAG, and do no more than this. Returns their login."""
    readable = [("can_read", resource) for resource in ("Website", "Plugins", "DAG:aggregate_evals")]
    actions = [{"action": {"name": action}, "resource": {"name": on}} for action, on in (*readable, *permissions)]
    stack.call("/auth/fab/v1/roles", {"name": name, "actions": actions})
    login = {"username": name, "password": secrets.token_hex()}
    person = {"first_name": name, "last_name": name, "email": f"{name}@example.com", "roles": [{"name": name}]}
    stack.call("/auth/fab/v1/users", login | person)
    return login


def test_an_alerts_link_leads_through_the_login_and_only_who_may_trigger_silences(stack, fleet):
    (finding,) = (one for one in fleet.loaded.status(later()).findings if "large_4.json" in one.message)
    viewer = stack.call("/auth/token", with_role(stack, "reader"))["access_token"]
    headers = {"Authorization": f"Bearer {viewer}", OWN_PAGE_HEADER: "1"}
    with httpx.Client(base_url=f"{stack.address}/traintender", headers=headers, timeout=120, trust_env=False) as client:
        for path in (f"finding?id={finding.id}", "run?pipeline=evals&source=lm&run=large", "runs", "history"):
            markup = client.get(path).raise_for_status().text
            assert "large" in markup, path
            assert "finished" not in markup, path
            assert "data-change" not in markup, path
        form = {"finding": finding.id, "for": "2h", "reason": "known"}
        for path in ("silences/finding", "silences/run?source=lm&run=large", "launches/again?source=seg&number=1"):
            assert "may not trigger" in client.post(path, data=form).json()["detail"]
    assert fleet.loaded.status(later()).stored_silences == []
    operator = with_role(stack, "operator", ("can_edit", "DAG:aggregate_evals"), ("can_create", "DAG Runs"))
    with chromium() as browser:
        page = browser.new_page()
        page.goto(stack.address + framed(finding_page(finding.id)))
        for field, text in operator.items():
            page.fill(f"[name={field}]", text)
        page.click("[type=submit]")
        frame = page.frame_locator("iframe")
        frame.locator(".asked-for").get_by_role("button", name="Silence").click()
        frame.get_by_label("Reason").fill("known")
        frame.locator("dialog [type=submit]").click()
        expect(frame.locator(".asked-for")).to_contain_text("by operator: known")
        frame.get_by_role("button", name="End silence").click()
        frame.locator("dialog [type=submit]").click()
        expect(frame.locator(".asked-for .badge")).to_have_text("warning")


def test_the_api_shows_a_log_that_only_its_worker_wrote(stack, fleet):
    task = stack.wait(lambda: tasks(stack, "aggregate_evals", task_id="aggregate", state="success"), "a batch")[0]
    path = f"/api/v2/dags/aggregate_evals/dagRuns/{task['dag_run_id']}/taskInstances/aggregate/logs/1?map_index=0"
    folder = f"dag_id=aggregate_evals/run_id={task['dag_run_id']}/task_id=aggregate/map_index=0"
    stack.wait(lambda: not (stack.volume("logs") / folder).exists(), "the worker to delete its copy")
    stack.wait(lambda: "left out large/large_4.json" in json.dumps(stack.call(path)), "the log to be uploaded")


def test_a_users_dag_follows_the_published_model(stack, fleet):
    expected = {f"{weights}.json": {"model": f"{BUCKET}/models/{weights}"} for weights in fleet.weights()}
    assert expected
    requests = fleet.store(f"{BUCKET}/requests")
    stack.wait(lambda: len(requests.index()) >= len(expected), "the example DAG")
    assert {key: json.loads(requests.read(key)) for key in requests.index()} == expected


def test_an_alert_passes_a_stuck_upload_and_then_the_workers_are_killed_in_mid_job(stack, fleet, hook):
    with stack.relay.holding(writing("small_agg.json", ".pth"), then="down") as held:
        with stack.relay.holding(writing("nfs/receipt.json")):  # the finding must open after the upload has begun
            large_training(fleet, "killed", 1)
            fleet.add_evals("small", 5)
            fleet.put("io/cut-short/summary.json", "{")
            stack.wait(lambda: any(call.key.endswith(".pth") for call in held), "the upload to be under way")
        stack.wait(lambda: "cut-short" in str(hook.received), "the alert")
        stack.wait(lambda: len({call.key for call in held}) == 2, "an upload and an aggregation to be under way")
        (upload,) = tasks(stack, "publish_checkpoints", state="running")
        assert upload["queue"] == "publish"
        assert {task["queue"] for task in tasks(stack, "send_alerts")} == {"default"}
        assert stack.is_healthy("worker-1")
        stack.kill("worker", "publisher")
    assert not stack.is_healthy("worker-1")
    assert len(fleet.weights()) == 1
    stack.start("worker", "publisher")
    stack.call("/api/v2/dags/monitor_trainings/dagRuns", {"logical_date": None})  # sooner than its timer
    settle(stack, fleet)
    fleet.assert_undisturbed()
    assert "Uploads" not in stack.s3_client().list_multipart_uploads(Bucket="traintender")


def test_the_scheduler_and_triggerer_are_killed_while_a_job_runs_and_files_arrive(stack, fleet):
    with stack.relay.holding(writing("small_agg.json")) as held:
        fleet.add_evals("small", 6)
        stack.wait(lambda: held, "the job to be under way")
        stack.kill("scheduler", "triggerer")
    assert not stack.is_healthy("scheduler-1")
    fleet.add_evals("meanwhile", 1)
    stack.start("scheduler", "triggerer")
    settle(stack, fleet)
    fleet.assert_undisturbed()


def test_the_command_line_overtakes_a_dag_in_mid_job(stack, fleet):
    with stack.relay.holding(writing("small_agg.json", ".pth")) as held:
        large_training(fleet, "twin", 2)
        fleet.add_evals("small", 7)
        stack.wait(lambda: len({call.key for call in held}) == 2, "an upload and an aggregation to be under way")
        fleet.add_evals("small", 8)  # which the DAG's job, when it goes on, knows nothing of
        stack.wait(lambda: (fleet.run(), not fleet.pending())[1], "the command line to have done all")
        published = fleet.weights()
        twins = {one["id"] for one in tasks(stack, "~", state="running") if one["task_id"] in ("aggregate", "publish")}
    assert len(twins) == 2
    stack.wait(lambda: twins.isdisjoint(one["id"] for one in tasks(stack, "~", state="running")), "the twins to end")
    settle(stack, fleet)
    assert fleet.weights() == published
    fleet.assert_undisturbed()


def test_the_database_and_the_queue_are_wiped(stack, fleet):
    before = receipts(fleet)
    stack.kill("scheduler", "triggerer", "dag-processor", "api-server", "init", "postgres", "redis")
    for volume in ("postgres", "redis"):
        shutil.rmtree(stack.volume(volume))
    fleet.add_evals("afterwards", 1)
    stack.start(*stack.services)
    stack.log_in()
    stack.wait(
        lambda: len({one["dag_id"] for one in tasks(stack, "~", task_id="find_pending_jobs", state="skipped")}) >= 5,
        "the other five DAGs to find nothing to do",
    )
    settle(stack, fleet)
    assert {path for path, version in receipts(fleet).items() if before.get(path) != version} == {
        "evals/lm/afterwards/receipt.json"
    }
    fleet.assert_undisturbed()


def test_old_history_and_logs_are_trimmed_while_the_stack_runs(stack, fleet):
    def logs():
        pages = stack.s3_client().get_paginator("list_objects_v2").paginate(Bucket="task-logs")
        return {one["Key"]: one["LastModified"] for page in pages for one in page["Contents"]}

    history = OldHistory(stack.setting("trimmer", "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"))
    history.fill()
    history.add("session", session_id="expired", expiry=LONG_AGO)
    history.add("celery_taskmeta", id=-1, task_id="old", date_done=LONG_AGO)
    (parsed := stack.volume("logs") / "dag_processor/2020-01-01/a.py.log").parent.mkdir(parents=True)
    parsed.touch()
    os.utime(parsed, (0, 0))
    written = logs()
    before = written[OLD_LOGS["waiting"]] + timedelta(seconds=1)
    program = (
        "import datetime, pathlib; from traintender_airflow.trimming.__main__ import trim; "
        f"trim(datetime.datetime.fromisoformat('{before}'), [pathlib.Path('/logs')], 'task-logs')"
    )
    stack.execute("trimmer", "python", "-c", program)

    history.assert_trimmed()
    assert "expired" not in history.values("session", "session_id")
    assert "old" not in history.values("celery_taskmeta", "task_id")
    assert OLD_LOGS["done"] not in logs()
    assert {OLD_LOGS["waiting"], *(key for key, time in written.items() if time > before)} <= logs().keys()
    assert not parsed.exists()
    assert list(stack.volume("logs").glob("dag_processor/*/traintender/send_alerts.py.log")) != []
    assert stack.is_healthy("scheduler-1")
