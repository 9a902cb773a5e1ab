"""One Airflow on the demo fleet, with a browser and a webhook server. The last tests restart it and break it."""

import json
import re
import subprocess
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests import samples
from tests.alerts.webhook import TOKEN, listening
from tests.e2e.browser import Tab, chromium
from tests.e2e.local_airflow import running
from traintender.demo.files import training_log
from traintender.demo.fleet import DemoFleet
from traintender.fleet import PIPELINES

pytestmark = pytest.mark.e2e

HOSTILE = "<img src=x onerror=alert(1)>"
STALLED = "synthetic-pspnet_8k"
ALERTS = """
alerts:
  gather: 0s
  routes:
    on-call: {url: "${HOOK}", kinds: [stalled]}
    owner: {url: "${HOOK}/owner", pipelines: [fleet]}
"""


class Demo:
    def __init__(self, folder, hook):
        self.root, self.hook = folder / ".traintender/demo", hook
        self._folder, self.stack = folder, ExitStack()
        self.fleet_file = DemoFleet(self.root).create()
        self.fleet_file.write_text(self.fleet_file.read_text() + ALERTS)
        log = self.root / f"inputs/work_dirs/{HOSTILE}/20240101_120000.log.json"
        log.parent.mkdir()
        log.write_text(samples.finished_log())
        (self.root / "inputs/evals/synthetic-small/synthetic-small_500.json").write_text('{"results": {"pi')

    def start(self):
        self.stack.close()
        # As a plain fleet, the demo stands still, so each test knows what a page holds.
        airflow = running(self._folder, "--fleet", str(self.fleet_file), HOOK=self.hook.url(), HF_HUB_OFFLINE="1")
        self.airflow = self.stack.enter_context(airflow)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(tmp_path_factory, browser):
    with listening() as hook:
        demo = Demo(tmp_path_factory.mktemp("demo"), hook)
        with demo.stack:
            demo.start()
            summaries = demo.root / "output/summaries"

            def reviewed():
                return {path.stem for path in summaries.glob("*.json") if json.loads(path.read_text())["jobs"]}

            demo.airflow.wait(lambda: reviewed() == set(PIPELINES), "every pipeline's review")
            yield demo


@pytest.fixture(scope="module")
def admin(demo, browser):
    return Tab(browser, demo.airflow, "admin")


@pytest.fixture
def tab(admin):
    admin.problems.clear()
    yield admin
    assert admin.problems == []


def test_the_first_page_says_what_is_wrong_filters_and_refreshes_itself(tab, demo):
    page = tab.open("Fleet")
    expect(page.locator("#findings .badge")).to_have_text(["critical"] * 3 + ["warning"] * 3)
    for text in ("Stalled", "Eval drop", "Accelerator utilisation below threshold", HOSTILE):
        expect(page.locator("#findings")).to_contain_text(text)
    rows = page.locator("#trainings tbody tr")
    expect(rows.first).to_contain_text("crashed")
    expect(rows.nth(1)).to_contain_text(re.compile(f"{STALLED}.*stalled.*4,650", re.S))
    expect(page.locator("#models")).to_contain_text("synthetic-fcn_2k_seed1")
    expect(page.locator("#watchers .badge")).to_have_text(["alive"] * 8)
    page.get_by_label("Filter").fill("late-arrival")
    expect(page.locator("#findings")).to_contain_text("No finding fits")
    (late := demo.root / "inputs/evals/late-arrival").mkdir()
    (late / "late_1.json").write_text(json.dumps(samples.results(0.5)))
    expect(page.locator("#others")).to_contain_text("1 checkpoint")


def test_airflows_address_bar_follows_the_filter_and_a_reload_keeps_it(tab, demo):
    page = tab.open("Fleet")
    for text in ("pspnet", "onerror"):
        page.get_by_label("Filter").fill(text)
        expect(tab.page).to_have_url(f"{demo.airflow.address}/plugin/traintender/traintender/?q={text}")
    tab.page.reload()
    expect(page.get_by_label("Filter")).to_have_value("onerror")
    expect(page.locator("#trainings .name a")).to_have_text([HOSTILE])


def test_a_signed_out_reader_gets_the_login_and_then_the_page_that_they_wanted(demo, browser):
    tab, address = Tab(browser, demo.airflow, "viewer"), demo.airflow.address
    tab.frame.get_by_label("Filter").fill("pspnet")
    expect(tab.page).to_have_url(re.compile("q=pspnet$"))
    tab.page.request.get(f"{address}/api/v2/auth/logout")  # as from another tab
    tab.sign_in(demo.airflow, "viewer")
    expect(tab.frame.get_by_label("Filter")).to_have_value("pspnet")
    tab.page.goto("about:blank")
    tab.page.context.clear_cookies()
    tab.page.goto(f"{address}/traintender/files?q=small_500")
    tab.sign_in(demo.airflow, "viewer")
    expect(tab.frame.locator("#files")).to_contain_text("not valid JSON")
    tab.page.close()


def test_a_models_report_is_downloaded_from_within_the_frame(tab, demo):
    (model,) = json.loads((demo.root / "published/models.json").read_text())["models"]
    page = tab.open("Models")
    expect(page.locator("#panels code")).to_have_text([model["model_path"], model["sha256"]])
    with tab.page.expect_download() as download:
        page.get_by_role("link", name="report.json").click()
    assert json.loads(download.value.path().read_text())["sha256"] == model["sha256"]


def test_the_pages_follow_airflows_theme(tab):
    page = tab.open("Evals")
    for scheme, colour in (("dark", "rgb(23, 31, 48)"), ("light", "rgb(255, 255, 255)")):
        tab.page.evaluate("scheme => document.documentElement.className = scheme", scheme)
        expect(page.locator("#jobs")).to_have_css("background-color", colour)
        expect(page.locator(".main-svg").first).to_have_css("background-color", colour)


def test_the_button_runs_one_job_again_whose_task_links_back_to_it(tab, demo):
    def passes():
        receipts = demo.root.glob("output/trainings/*/*/receipt.json")
        return {path.parent.name: json.loads(path.read_text())["pass_id"] for path in receipts}

    page = tab.open("Trainings")
    page.locator("#picker").get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".job")).to_have_count(1)
    button = page.locator(".job", has_text=HOSTILE).get_by_role("button")
    button.click()
    expect(button).to_have_text("Done. Run again")
    (run,) = demo.airflow.runs("monitor_trainings", run_type="manual")
    assert [name for name, run_id in passes().items() if run_id == run["dag_run_id"]] == [HOSTILE]
    task = f"/api/v2/dags/monitor_trainings/dagRuns/{quote(run['dag_run_id'])}/taskInstances/monitor"
    link = demo.airflow.call(f"{task}/links?map_index=0")["extra_links"]["Result"]
    tab.page.goto(demo.airflow.address + link)
    expect(page.locator(".job b")).to_have_text([HOSTILE])
    assert tab.problems == []
    page.get_by_role("link", name="DAG monitor_trainings").click()
    expect(tab.page.get_by_role("button", name="Trigger").first).to_be_visible()
    expect(tab.page).to_have_url(f"{demo.airflow.address}/dags/monitor_trainings")
    tab.page.get_by_role("link", name="Fleet").click()
    page.locator("#tabs").wait_for()
    tab.problems.clear()  # what Airflow's own page logs is not ours


def test_every_route_needs_a_login(demo):
    from traintender_airflow.dashboard.app import app

    for route in app.routes:
        path, body = re.sub(r"\{\w+\}", "evals", route.path), None if "GET" in route.methods else b"{}"
        assert demo.airflow.fetch(f"/traintender{path}", None, body)[0] == 401, path
    query = "?path=synthetic-pretraining/synthetic-small/receipt.json"
    for path in ("", "files", "metrics", "static/refresh.js", "data/evals", *PIPELINES):
        assert demo.airflow.fetch(f"/traintender/{path}{query}", "viewer")[0] == 200, path
    assert demo.airflow.fetch("/traintender/data/evals?path=../../fleet.yaml", "admin")[0] == 404
    assert [demo.airflow.fetch(f"/traintender/{path}")[0] for path in ("docs", "openapi.json")] == [401, 401]


def test_a_viewer_can_scrape_and_cannot_trigger(demo):
    families = {
        one.name: one.samples
        for one in text_string_to_metric_families(demo.airflow.fetch("/traintender/metrics", "viewer")[1])
    }
    assert [sample.value for sample in families["traintender_watcher_up"]] == [1] * 8
    assert "Run again" in demo.airflow.fetch("/traintender/evals", "admin")[1]
    assert "Run again" not in demo.airflow.fetch("/traintender/evals", "viewer")[1]
    body = json.dumps({"logical_date": None, "conf": {"force": True}}).encode()
    assert demo.airflow.fetch("/api/v2/dags/aggregate_evals/dagRuns", "viewer", body)[0] == 403


def test_a_stall_opens_once_and_resolves_once_across_a_restart(demo):
    where = f"Stalled: trainings/synthetic-segmentation/{STALLED}"
    demo.airflow.wait(demo.hook.titles, "the alert")
    # A task that the stop cuts off would hold up its DAG until Airflow gives up on it.
    demo.airflow.wait(lambda: not demo.airflow.runs(state="running"), "a quiet moment")
    demo.start()
    assert demo.airflow.trigger("send_alerts", "after")[0] == "success"
    assert demo.hook.titles() == [f"[critical] {where}"]
    (log,) = demo.root.glob(f"inputs/work_dirs/{STALLED}/*.log.json")
    log.write_bytes(training_log(STALLED, 5000, 8000))
    demo.airflow.trigger("monitor_trainings", "resumed")
    demo.airflow.wait(lambda: len(demo.hook.titles()) > 1, "the resolution")
    assert demo.airflow.trigger("send_alerts", "last")[0] == "success"
    assert demo.hook.titles() == [f"[critical] {where}", f"[resolved] {where}"]
    assert demo.airflow.runs("send_alerts", run_type="asset_triggered")


@pytest.mark.parametrize(
    ("broken", "title", "shown"),
    [
        ("output: [", "Fleet invalid", ["not valid YAML", STALLED]),
        ("output: fleet.yaml/output", "Output unreachable", ["Not a directory"]),
    ],
)
def test_a_fault_that_hides_the_fleet_is_announced_and_shown(demo, broken, title, shown):
    valid = demo.fleet_file.read_text()
    demo.hook.received.clear()

    def save(text):
        (draft := demo.root / "draft").write_text(text)
        draft.replace(demo.fleet_file)

    save(valid.replace("output: output", broken))
    demo.airflow.wait(lambda: demo.hook.titles(f"{TOKEN}/owner"), "the alert")
    page = demo.airflow.fetch("/traintender/", "viewer")[1]
    assert [text for text in shown if text not in page] == []
    save(valid)
    demo.airflow.wait(lambda: len(demo.hook.titles(f"{TOKEN}/owner")) > 1, "the resolution")
    assert demo.hook.titles(f"{TOKEN}/owner") == [f"[critical] {title}: fleet", f"[resolved] {title}: fleet"]


def test_the_form_tries_every_route_and_no_file_holds_their_secret(demo):
    demo.hook.received.clear()
    assert demo.airflow.trigger("send_alerts", "test", test=True)[0] == "success"
    assert demo.hook.titles() == demo.hook.titles(f"{TOKEN}/owner") == ["[test] traintender"]
    search = ["grep", "--recursive", "--files-with-matches", "--fixed-strings", "--no-messages", "-e"]

    def holding(text):
        return subprocess.run([*search, text, demo.root.parent], capture_output=True, check=False).stdout.split()

    assert holding("${HOOK}")
    assert holding(TOKEN) == []
