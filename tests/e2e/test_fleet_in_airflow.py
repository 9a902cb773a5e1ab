"""Real Airflow and a real S3 server. Output and models go to S3, through an Airflow connection."""

import hashlib
import io
import json
import time
from contextlib import ExitStack
from urllib.parse import quote

import pytest
import torch
import yaml

from tests import samples, tiny_trainings
from tests.e2e.local_airflow import ALL_DAGS, DAGS, running
from tests.registry.shelf import OWNER, served, shelve
from tests.servers import KEY, SECRET, s3_client
from tests.workshop import Workshop, strict_json
from traintender.core.storage.bucket import Bucket
from traintender.publish.ledger import read_ledger
from traintender.publish.moves import promote

pytestmark = pytest.mark.e2e

BRACES = "{{ 1 + 1 }}"
LOG = "20240101_120000.log.json"


@pytest.fixture(scope="module")
def bucket(s3_endpoint):
    client = s3_client(s3_endpoint)
    return Bucket("fleet", "e2e/", lambda: client)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def trainings(shop):
    """Real trainings that go wrong while Airflow starts, by name."""
    with ExitStack() as stack:
        yield {
            one.__name__: stack.enter_context(tiny_trainings.started(one, shop.root / "live" / one.__name__))
            for one in (tiny_trainings.crash, tiny_trainings.hang, tiny_trainings.go_nan)
        }


@pytest.fixture(scope="module")
def airflow(shop, bucket, s3_endpoint, trainings):
    """Airflow, after files were dropped into its empty fleet and every job has a receipt."""
    fleet = {
        "output": "s3://fleet/e2e/out",
        "aws_conn_id": "storage",
        "settle": "1s",
        "evals": {"lm": {"path": "evals/{run}", "batch_size": 4, "sequence_length": 10}},
        "io_benchmarks": {"nfs": {"path": "s3://fleet/e2e/bench"}},
        "responses": {"math": {"path": "responses", "tokenizer": "tokenizer.json"}},
        "trainings": {
            "seg": {"path": "work_dirs", "publish_to": "s3://fleet/e2e/models"},
            "live": {"path": "live", "stall_after": "10s", "planned": 200},
        },
    }
    shop.configure(**fleet)
    connection = {"conn_type": "aws", "login": KEY, "password": SECRET, "extra": {"endpoint_url": s3_endpoint}}
    with running(shop.root, "--fleet", "fleet.yaml", AIRFLOW_CONN_STORAGE=json.dumps(connection)) as airflow:
        # From here on, only a watcher or the trainings' timer can start a run.
        airflow.wait(
            lambda: {run["dag_id"] for run in airflow.runs(state="success", run_type="scheduled")} == ALL_DAGS,
            "first sweeps",
        )
        # A crashed run is looked at once more when `stall_after` is over, which must not fall into a later test.
        trainings["crash"].wait(300)
        time.sleep(max((shop.root / "live/crash/train.log").stat().st_mtime + 10 - time.time(), 0))

        shop.put("tokenizer.json", samples.word_tokenizer())
        shop.put_all(
            "evals/good", {"g_1.json": samples.results(0.25), "g_2.json": "{", "g_3.json": samples.results(0.5)}
        )
        shop.put("evals/corrupt/c_1.json", '{"results": {"pi')
        shop.put(f"evals/{BRACES}/b_1.json", samples.results(0.75))
        for path, content in samples.dlio_run().items():
            bucket.write(f"bench/run1/{path}", (content if isinstance(content, str) else json.dumps(content)).encode())
        shop.put("responses/a.jsonl", samples.lines({"response": samples.words(3)}, {"response": samples.words(9)}))
        checkpoint = samples.saved(samples.trained())
        shop.put_all("work_dirs/fcn", {"iter_200.pth": checkpoint, LOG: samples.finished_log()})
        shop.put_all("work_dirs/cut", {"iter_200.pth": checkpoint[:5000], LOG: samples.finished_log()})
        shop.configure(**fleet, mixtures={"pile": {"count": 3}})

        def reviewed():
            paths = bucket.at("out/summaries").index()
            summaries = [strict_json(bucket.read(f"out/summaries/{path}")) for path in paths]
            jobs = [job for summary in summaries for job in summary["jobs"]]
            return len(jobs) == 13 and all(job["facts"].get("state") != "running" for job in jobs)

        airflow.wait(reviewed, "all thirteen jobs, and the real trainings to stand still")
        airflow.wait(lambda: not airflow.runs(state="running") + airflow.runs(state="queued"), "the runs to end")
        yield airflow


def report(bucket, path):
    return strict_json(bucket.read(f"out/{path}"))


def job_files(bucket):
    """Versions of all that jobs write. Each receipt holds its time, so a job that is redone shows here."""
    others = ("out/summaries", "out/heartbeats", "out/alerts", "out/history", "out/launches")
    return {path: entry.version for path, entry in bucket.index().items() if not path.startswith(others)}


def test_every_output_appears_without_a_manual_trigger(airflow, bucket):
    assert report(bucket, f"evals/lm/{BRACES}/{BRACES}_agg.json")["tokens"] == [40]
    assert report(bucket, "io_benchmarks/nfs/report.json")["setups"][0]["samples_per_second"] == 20
    assert report(bucket, "responses/math/report.json")["overall"]["mean"] == 6
    assert report(bucket, "trainings/seg/fcn/report.json")["state"] == "finished"
    assert set(bucket.at("out/mixtures/pile/round-0001").index()) >= {"n1.yaml", "n2.yaml", "n3.yaml"}
    assert {run["dag_id"] for run in airflow.runs(run_type="asset_triggered")} == DAGS - {"monitor_trainings"}


def test_real_trainings_that_crash_hang_and_go_nan_are_each_reported_as_such(airflow, bucket, trainings):
    assert {name: process.poll() for name, process in trainings.items()} == {"crash": 1, "hang": None, "go_nan": 0}
    summary = report(bucket, "summaries/trainings.json")
    reports = {
        job["run"]: report(bucket, f"trainings/{job['folder']}/report.json")
        for job in summary["jobs"]
        if job["source"] == "live"
    }
    hung = "hang/lightning_logs/version_0"
    assert {run: (one["state"], one["reached"]) for run, one in reports.items()} == {
        "crash": ("crashed", 6),
        hung: ("stalled", 9),
        "go_nan": ("diverged", 30),
    }
    critical = {(one["run"], one["kind"]): one for one in summary["findings"] if one["severity"] == "critical"}
    assert set(critical) == {("crash", "crashed"), (hung, "stalled"), ("go_nan", "diverged")}
    assert "allocate" in critical["crash", "crashed"]["message"]
    assert (reports["crash"]["cause"]["file"], reports[hung]["cause"]) == ("train.log", None)


def test_the_checkpoint_is_in_the_bucket_pruned_and_named_by_its_hash(airflow, bucket):
    (model,) = strict_json(bucket.read("models/models.json"))["models"]
    data = bucket.read(model["model_path"].removeprefix("s3://fleet/e2e/"))
    assert model["model_path"] == f"s3://fleet/e2e/models/fcn/fcn_{LOG[:15]}-{hashlib.sha256(data).hexdigest()[:8]}.pth"
    loaded = torch.load(io.BytesIO(data))
    assert "optimizer" not in loaded
    torch.testing.assert_close(loaded["state_dict"], samples.trained()["state_dict"], rtol=0, atol=0)
    assert bucket.read(f"models/fcn/fcn-{LOG}").decode() == samples.finished_log()


def test_the_dashboard_reads_s3_through_the_connection(airflow, bucket):
    (model,) = strict_json(bucket.read("models/models.json"))["models"]
    assert model["model_path"] in airflow.fetch("/traintender/publish", "viewer")[1]
    assert "Refused by the gate" in airflow.fetch("/traintender/files?q=cut/iter_200.pth", "viewer")[1]
    status, text = airflow.fetch("/traintender/data/responses?path=math/report.json", "viewer")
    assert (status, json.loads(text)["overall"]["mean"]) == (200, 6)


def test_a_delivery_updates_the_output_asset(airflow):
    events = airflow.call("/api/v2/assets/events?source_dag_id=publish_checkpoints")["asset_events"]
    assert [(event["name"], event["extra"]["jobs"]) for event in events] == [("traintender.publish", ["seg/fcn"])]


def test_corrupt_files_are_reported_and_stop_nothing_else(airflow, bucket):
    assert report(bucket, "evals/lm/good/good_agg.json")["results"]["piqa"]["acc"] == [0.25, 0.5]
    findings = {(one["run"], one["kind"]) for one in report(bucket, "summaries/evals.json")["findings"]}
    assert findings == {("good", "unreadable_file"), ("corrupt", "unreadable_file"), ("corrupt", "job_failed")}
    assert "truncated" in report(bucket, "publish/seg/cut/receipt.json")["headline"]
    (failed,) = airflow.call("/api/v2/dags/aggregate_evals/dagRuns/~/taskInstances?state=failed")["task_instances"]
    assert failed["try_number"] == 1
    assert [run["dag_run_id"] for run in airflow.runs("aggregate_evals", state="failed")] == [failed["dag_run_id"]]
    assert bucket.at("out/alerts/dags").index() == {}  # the jobs' own findings say why those runs failed


def test_nothing_is_redone_when_nothing_is_new(airflow, bucket):
    before = job_files(bucket)
    for dag in sorted(DAGS):
        state, tasks = airflow.trigger(dag, "nothing-new")
        assert (state, {task["state"] for task in tasks.values()}) == ("success", {"skipped"})
    assert job_files(bucket) == before


def test_a_forced_run_redoes_what_its_form_names(airflow, bucket):
    before = job_files(bucket)
    state, tasks = airflow.trigger("aggregate_evals", "forced", sources=["lm"], runs=[BRACES], force=True)
    assert (state, tasks["aggregate"]["rendered_map_index"]) == ("success", f"lm/{BRACES}")
    changed = {path for path, version in job_files(bucket).items() if before.get(path) != version}
    assert changed == {f"out/evals/lm/{BRACES}/receipt.json"}


def test_the_form_asks_for_a_new_round_while_a_new_prior_is_settling(airflow, bucket, shop):
    fleet = yaml.safe_load(shop.fleet_file.read_text())
    shop.put("prior.yaml", "web: 7\ncode: 3\n")
    shop.configure(**fleet | {"settle": "12s", "mixtures": {"pile": {"count": 3, "prior": "prior.yaml"}}})
    assert airflow.trigger("generate_mixtures", "one-more", new_round=True)[0] == "success"
    assert report(bucket, "mixtures/pile/receipt.json")["headline"] == "6 configs in 2 rounds"


def test_a_wrong_name_in_the_form_fails_at_once_and_is_a_finding_until_a_run_succeeds(airflow, bucket):
    state, tasks = airflow.trigger("measure_responses", "typo", sources=["maths"])
    assert (state, tasks["find_pending_jobs"]["state"], tasks["find_pending_jobs"]["try_number"]) == (
        "failed",
        "failed",
        1,
    )
    finding = report(bucket, "alerts/dags/responses.json")
    assert (finding["kind"], finding["severity"]) == ("dag_failed", "info")
    assert "no source is named `maths`; did you mean `math`?" in finding["message"]
    assert airflow.trigger("measure_responses", "no-typo")[0] == "success"
    assert bucket.at("out/alerts/dags").index() == {}


def test_a_forced_run_of_a_source_that_is_gone_fails(airflow, shop):
    (shop.root / "responses").rename(shop.root / "moved")
    try:
        assert airflow.trigger("measure_responses", "gone", sources=["math"], force=True)[0] == "failed"
    finally:
        (shop.root / "moved").rename(shop.root / "responses")


def test_one_model_is_approved_another_rejected_and_the_alias_rolled_back(airflow, bucket, shop):
    store, path = bucket.at("released"), "/api/v2/dags/promote_models/dagRuns"
    promote(store, shelve(store, "incumbent", source="pick", mIoU=0.5), "production", OWNER)
    for seed, (run, iou) in enumerate({"flawed": 0.9, "good": 0.8, BRACES: 0.7, "worse": 0.4}.items()):
        files = {"iter_200.pth": samples.saved(samples.trained(seed)), LOG: samples.finished_log(iou)}
        shop.put_all(f"candidates/{run}", files)
    rule = {"best_by": {"mIoU": "max"}, "promote": {"alias": "production", "approval": True}}
    pick = {"path": "candidates", "publish_to": store.address, **rule}
    shop.configure(output="s3://fleet/e2e/out", aws_conn_id="storage", settle="1s", trainings={"pick": pick})

    def asked():
        requests = airflow.call(f"{path}/~/hitlDetails")["hitl_details"]
        return {one["subject"].removeprefix("Promote ").partition(" (")[0]: one for one in requests}

    def answer(run, option, user="admin", **form):
        task = asked()[run]["task_instance"]
        address = f"{path}/{quote(task['dag_run_id'])}/taskInstances/approve/{task['map_index']}/hitlDetails"
        body = json.dumps({"chosen_options": [option], "params_input": form}).encode()
        return airflow.fetch(address, user, body, method="PATCH")[0]

    def states():
        return {run: one["task_instance"]["state"] for run, one in asked().items()}

    def announced():
        events = airflow.call("/api/v2/assets/events?source_dag_id=promote_models&order_by=timestamp")["asset_events"]
        return sorted(
            (one["extra"]["move"], one["name"], one["extra"]["action"], one["extra"]["run"]) for one in events
        )

    airflow.wait(lambda: states() == dict.fromkeys(["flawed", "good", BRACES], "awaiting_input"), "three requests")
    assert "| mIoU | 0.8 | 0.5 |" in asked()["good"]["body"]
    assert answer("good", "Approve", "viewer") == 403
    assert answer("good", "Approve", reason="it reads well") == 200
    airflow.wait(lambda: states()["good"] == "success", "an approval, while the others stay open")
    alias = strict_json(store.read("aliases/production.json"))
    assert (alias["config"], alias["moved_by"], alias["moved_because"]) == ("good", "admin", "it reads well")

    assert (answer("flawed", "Reject"), answer(BRACES, "Approve")) == (200, 200)
    airflow.wait(lambda: states()[BRACES] == "skipped", "the end of an approval that was overtaken")
    airflow.wait(lambda: len(read_ledger(store).decisions) == 3, "the rejection")
    form, address = b"source=pick&alias=production&seen=3&reason=too+slow", "/traintender/models/rollback"
    headers = {"X-Traintender-Change": "1", "Content-Type": "application/x-www-form-urlencoded"}
    assert [airflow.fetch(address, user, form, headers=headers)[0] for user in ("viewer", "admin")] == [403, 204]
    assert served(store) == "incumbent"
    airflow.wait(lambda: len(announced()) >= 3, "an asset event for each move")
    assert announced() == [
        (1, "traintender.aliases", "promote", "incumbent"),
        (2, "traintender.aliases", "promote", "good"),
        (4, "traintender.aliases", "rollback", "incumbent"),
    ]
    airflow.wait(lambda: not report(bucket, "summaries/publish.json")["findings"], "`approval_waiting` to close")
    assert [name for name in bucket.at("out/alerts/dags").index() if "promote" in name] == []
