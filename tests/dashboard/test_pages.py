"""The pages as the server sends them. tests/e2e/test_dashboard_and_alerts.py has them in a browser, behind a login."""

import json
import os
import re
from html.parser import HTMLParser

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import samples
from tests.workshop import later
from traintender.fleet import PIPELINES
from traintender_airflow.dashboard.data import output_file
from traintender_airflow.dashboard.files_page import files_page
from traintender_airflow.dashboard.fleet_page import fleet_page
from traintender_airflow.dashboard.metrics import metrics_text
from traintender_airflow.dashboard.page_context import Rights, page_context
from traintender_airflow.dashboard.pipeline_page import pipeline_page
from traintender_airflow.declarations import DAGS

HOSTILE = "<img src=x onerror=alert(1)>'\"&"
LOG = "20240101_120000.log.json"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self._texts = [], []
        self.feed(markup)
        self.text = " ".join(" ".join(self._texts).split())
        self.plots, self.buttons = (
            [json.loads(attributes[key]) for _, attributes in self.tags if key in attributes]
            for key in ("data-plot", "data-conf")
        )

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)


@pytest.fixture
def open_context(shop, monkeypatch):
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    return lambda read=DAGS, trigger=DAGS: page_context(Rights(set(read), set(trigger)), later(hours=1))


@pytest.fixture
def fleet(shop):
    evals = {"path": "evals/{run}", "batch_size": 2, "sequence_length": 10}
    shop.configure(trainings={"seg": {"path": "seg"}}, evals={"lm": evals}, io_benchmarks={"nfs": {"path": "io"}})
    shop.put(f"seg/done/{LOG}", samples.finished_log())
    shop.put(f"seg/{HOSTILE}/{LOG}", samples.lines(samples.header(), samples.train(50, 0.75)))
    for step, acc in enumerate([0.5, 0.5, 0.5, 0.5, 0.25], 1):
        shop.put(f"evals/{HOSTILE}/r_{step}.json", samples.results(acc, task=HOSTILE))
    shop.put_all("evals/steady", {"s_1.json": samples.results(0.75, task=HOSTILE), "s_2.json": "{"})
    shop.put_all("io/run1", samples.dlio_run(au=(70, 80, 90)))
    for pipeline in ("trainings", "evals", "io_benchmarks"):
        shop.run(pipeline, later(hours=1))
    return shop


def test_the_first_page_is_worst_first_and_can_be_filtered(fleet, open_context):
    text = Page(fleet_page(open_context(), {})).text
    phrases = [
        "2 critical",
        "2 warnings",
        "critical Stalled",
        "warning Unreadable file",
        "stalled 50 of 200",
        "finished",
    ]
    positions = [text.index(part) for part in phrases]
    assert positions == sorted(positions)
    narrowed = Page(fleet_page(open_context(), {"q": "STEADY json"})).text
    assert "Unreadable file" in narrowed
    assert "critical Stalled" not in narrowed
    assert "50 of 200" not in narrowed
    assert "Unreadable file" not in Page(fleet_page(open_context(), {"severity": "critical"})).text
    assert "50 of 200" not in Page(fleet_page(open_context(), {"state": "finished"})).text


def test_a_finding_comes_with_what_to_do(fleet, open_context):
    for page in (fleet_page(open_context(), {}), pipeline_page(open_context(), "trainings", [], {})):
        assert "What to do: Check the training's job and its nodes." in Page(page).text
    fleet.configure(evals={"lost": {"path": "nowhere"}})
    assert "<code>path</code>" in files_page(open_context(), {}).partition("What to do")[2].partition("</small>")[0]


def test_many_findings_of_one_kind_hide_no_other_kind(fleet, open_context):
    for number in range(11):
        fleet.put(f"seg/run{number}/{LOG}", samples.lines(samples.header(), samples.train(50)))
    fleet.run("trainings", later(hours=1))
    text = Page(fleet_page(open_context(), {})).text
    assert [
        part for part in ("Stalled 12", "Eval drop 1", "Unreadable file 1", "Show all 15") if part not in text
    ] == []
    assert Page(fleet_page(open_context(), {"all": "1"})).text.count("critical Stalled") == 12


def test_a_silenced_finding_comes_last_with_its_reason_and_does_not_count(fleet, open_context):
    silence = "alerts: {silences: [{kinds: [stalled], reason: node swap, until: 2999-01-01}]}"
    fleet.fleet_file.write_text(fleet.fleet_file.read_text() + silence)
    text = Page(fleet_page(open_context(), {})).text
    assert "1 critical" in text
    assert "Until 2999-01-01 00:00 UTC: node swap" in text
    assert text.index("silenced Stalled") > text.index("warning Unreadable file")


def test_a_silenced_run_does_not_lead_its_pipelines_page(fleet, open_context):
    silence = "alerts: {silences: [{kinds: [eval_drop], reason: known, until: 2999-01-01}]}"
    fleet.fleet_file.write_text(fleet.fleet_file.read_text() + silence)
    page = Page(pipeline_page(open_context(), "evals", [], {}))
    assert page.text.index("steady") < page.text.index(HOSTILE)
    assert [one["class"] for tag, one in page.tags if tag == "i" and "dot" in one["class"]] == ["dot warning"]


def test_a_note_that_is_true_of_several_runs_is_made_once(fleet, open_context):
    text = Page(pipeline_page(open_context(), "trainings", [], {})).text
    assert f"Unknown for {HOSTILE}, done: its logs have no times." in text


def test_names_stay_text_in_pages_and_in_charts(fleet, open_context):
    context = open_context()
    pages = [fleet_page(context, {"q": HOSTILE}), files_page(context, {"q": HOSTILE})]
    pages += [pipeline_page(context, name, [HOSTILE], {"task": HOSTILE}) for name in ("trainings", "evals")]
    for page in map(Page, pages):
        assert HOSTILE in page.text
        assert [tag for tag, attributes in page.tags if tag == "img" or "onerror" in attributes] == []
        assert "<" not in json.dumps(page.plots)


def test_eval_curves_overlay_runs_with_their_bands_and_flags(fleet, open_context):
    page = Page(pipeline_page(open_context(), "evals", [], {"x": "tokens"}))
    (plot,) = page.plots
    band, _, fallen, steady, flag = plot["data"]
    assert (fallen["x"], fallen["y"], steady["y"]) == ([20, 40, 60, 80, 100], [0.5, 0.5, 0.5, 0.5, 0.25], [0.75])
    assert band["y"] == pytest.approx([0.51] * 4 + [0.26, 0.24] + [0.49] * 4)
    assert (flag["x"], flag["y"]) == ([100], [0.25])
    assert page.buttons == [{"sources": ["lm"], "runs": [run], "force": True} for run in (HOSTILE, "steady")]
    (alone,) = Page(pipeline_page(open_context(), "evals", ["lm/steady"], {})).plots
    assert alone["data"][1]["x"] == [1]


def test_a_large_suite_of_tasks_comes_last_and_is_cut_until_all_are_asked_for(shop, open_context):
    shop.configure(evals={"lm": {"path": "in"}})
    shop.put("in/r_1.json", {"results": {task: {"acc": 0.5} for task in ("piqa", *(f"mmlu_{n}" for n in range(30)))}})
    shop.run("evals")
    first, every = (Page(pipeline_page(open_context(), "evals", [], query)) for query in ({}, {"all": "1"}))
    assert len(first.plots) == 24
    assert len(every.plots) == 31
    assert "piqa mmlu_0" in first.text


def test_losses_and_benchmarks_are_drawn_from_their_reports(fleet, open_context):
    hung, done = Page(pipeline_page(open_context(), "trainings", [], {})).plots[0]["data"]
    assert (hung["x"], hung["y"], done["x"]) == ([50], [0.75], [50, 100, 150, 200])
    page = Page(pipeline_page(open_context(), "io_benchmarks", [], {}))
    assert [trace["x"] for trace in page.plots[0]["data"]] == [[90], [], [80]]
    assert "unet3d, 2 accelerators failed -10 1 20 2,800 80" in page.text


def test_setups_of_a_sweep_are_named_by_what_differs(fleet, open_context):
    fleet.put_all("io/run2", samples.dlio_run(batch_size=4))
    fleet.run("io_benchmarks")
    names = Page(pipeline_page(open_context(), "io_benchmarks", [], {})).plots[0]["layout"]["yaxis"]["ticktext"]
    assert names == [f"unet3d, 2 accelerators, batch size {size}" for size in (4, 7)]


def test_every_validation_metric_can_be_shown(shop, open_context):
    shop.configure(trainings={"seg": {"path": "seg"}})
    validation = {"mode": "val", "epoch": 1, "iter": 1} | {f"score_{number}": 0.5 for number in range(14)}
    shop.put(f"seg/a/{LOG}", samples.lines(samples.header(), samples.train(100), validation))
    shop.run("trainings")
    first, every = (Page(pipeline_page(open_context(), "trainings", [], query)) for query in ({}, {"all": "1"}))
    assert len(first.plots) == 13
    assert "All metrics" in first.text
    assert len(every.plots) == 15


def test_the_first_page_shows_disks_to_those_who_may_see_trainings(fleet, open_context):
    assert re.search(
        r"Disks /\S* [\d.]+ .?B free of .* growth not known yet", Page(fleet_page(open_context(), {})).text
    )
    assert "Disks" not in Page(fleet_page(open_context(read=["evals"]), {})).text


def test_a_role_sees_only_the_pipelines_of_its_dags(fleet, open_context):
    context = open_context(read=["trainings"], trigger=[])
    for text in (fleet_page(context, {}), files_page(context, {"q": "json"}), metrics_text(context).decode()):
        assert "steady" not in text
        assert "done" in text
    assert Page(pipeline_page(context, "trainings", [], {})).buttons == []


def test_the_files_page_shows_what_is_held_up_and_finds_any_file(fleet, open_context):
    fleet.put("evals/steady/s_3.txt", "")
    held = Page(files_page(open_context(), {})).text
    assert "s_2.json" in held
    assert "Unreadable not valid JSON" in held
    assert "s_1.json" not in held
    (fleet.root / "link").symlink_to(fleet.root / "evals")
    for text in ("S_3", f"{fleet.root}/link/steady/s_3.txt", "/steady/s_3"):
        assert "Not matched it is not among the eval results" in Page(files_page(open_context(), {"q": text})).text
    assert "no source holds such a file" in files_page(open_context(), {"q": str(fleet.fleet_file)})


@pytest.mark.parametrize("damage", ["{", "[]", '{"format_version": 0}', {"tokens": None}, {"checkpoints": []}, None])
def test_a_damaged_report_spoils_no_other(fleet, open_context, damage):
    report = fleet.root / "out/evals/lm/steady/steady_agg.json"
    if isinstance(damage, dict):
        damage = json.dumps(json.loads(report.read_text()) | damage)
    report.write_text(damage) if damage else report.unlink()
    page = Page(pipeline_page(open_context(), "evals", [], {}))
    assert "about to be made again" in page.text
    assert len(page.plots[0]["data"]) == 3


def test_a_report_that_is_a_link_is_not_followed(fleet, open_context):
    report = fleet.root / "out/evals/lm/steady/steady_agg.json"
    report.symlink_to(report.rename(fleet.root / "elsewhere.json"))
    page = Page(pipeline_page(open_context(), "evals", [], {}))
    assert "Its outputs are gone" in page.text
    assert len(page.plots[0]["data"]) == 3


def test_an_empty_fleet_says_what_to_do(open_context):
    assert "Add a source" in fleet_page(open_context(), {})
    assert "No source has matched" in files_page(open_context(), {})
    for pipeline in PIPELINES:
        assert "in the fleet file" in pipeline_page(open_context(), pipeline, [], {})


def test_an_output_location_out_of_reach_is_a_finding_on_every_page(shop, open_context):
    shop.put("out", "a file where the folder should be")
    context = open_context()
    for page in (fleet_page(context, {}), files_page(context, {}), pipeline_page(context, "evals", [], {})):
        assert "Output unreachable" in page
    assert 'kind="output_unreachable"' in metrics_text(context).decode()


def test_a_filter_that_never_matches_and_an_unreadable_route_are_on_the_first_page_and_in_metrics(shop, open_context):
    shop.configure(alerts={"routes": {"team": {"url": "json://127.0.0.1:1", "kinds": [HOSTILE]}}})
    shop.put("out/alerts/routes/team.json", "{")
    text, metrics = Page(fleet_page(open_context(), {})).text, metrics_text(open_context()).decode()
    assert f"warning Filter never matches alerts alerts.routes.team.kinds: none is named `{HOSTILE}`" in text
    assert "critical Route state unreadable alerts/team" in text
    assert 'kind="filter_never_matches"' in metrics
    assert 'kind="route_state_unreadable"' in metrics


def test_metrics_give_findings_progress_pending_work_and_heartbeat_ages(fleet, open_context):
    fleet.put(os.fsdecode(b"evals/new\xff/n_1.json"), samples.results(0.5))
    fleet.put("out/heartbeats/evals.json", {"at": later(minutes=50).isoformat()})
    families = text_string_to_metric_families(metrics_text(open_context()).decode())
    found = {
        (sample.name.removeprefix("traintender_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }
    assert found["findings", "critical", "evals", "false"] == 2  # the drop, and the watcher
    assert found["findings", "false", "trainings", "warning"] == 0
    assert found["training_progress_ratio", HOSTILE, "seg"] == 0.25
    assert (found["jobs", "evals", "pending"], found["jobs", "current", "evals"]) == (1, 2)
    assert found["heartbeat_age_seconds", "evals"] >= 600
    assert found["watcher_up", "evals"] == 0


@pytest.mark.parametrize(
    "path",
    [
        "../../secret.json",
        "lm/../../../secret.json",
        "{root}/secret.json",
        "lm/link.json",
        "lm/up/secret.json",
        "lm/page.html",
        "lm/ok.json/x.json",
        "lm/\0.json",
        "x" * 300 + ".json",
    ],
)
def test_nothing_but_outputs_is_served(shop, path):
    shop.put_all(".", {"secret.json": "1", "out/evals/lm/ok.json": "2", "out/evals/lm/page.html": "<p>"})
    (shop.root / "out/evals/lm/link.json").symlink_to(shop.root / "secret.json")
    (shop.root / "out/evals/lm/up").symlink_to(shop.root)
    folder = shop.fleet.output.at("evals")
    assert output_file(folder, "lm/ok.json") == (b"2", "application/json")
    with pytest.raises(FileNotFoundError):
        output_file(folder, path.format(root=shop.root))


@pytest.mark.parametrize(
    ("files", "runs"),
    [
        (["a/r_1.json", "70m_step83000.json", "notes.json"], ["a"]),
        (["a/r_1.json", "olmo.csv", "olmo_agg.json"], ["a", "olmo.csv", "olmo_agg.json"]),  # each holds a whole run
        (["a_1.json", "b_1.json"], ["a_1.json", "b_1.json"]),
    ],
)
def test_a_file_beside_the_runs_folders_is_no_run(shop, files, runs):
    shop.configure(evals={"lm": {"path": "evals/{run}"}}, io_benchmarks={"io": {"path": "io/{run}"}})
    shop.put_all("evals", dict.fromkeys(files, "{}"))
    shop.put_all("io", {"nfs/run1/summary.json": "{}", "summary.json": "{}"})
    assert sorted(shop.states("evals")) == [f"lm/{run}" for run in runs]
    assert list(shop.states("io_benchmarks")) == ["io/nfs"]


@pytest.mark.parametrize("name", ["best.sh", "best.html", "best"])
def test_a_studys_best_config_is_served_as_text_whatever_its_template_is(shop, name):
    shop.put(f"out/mixtures/pile/{name}", "train")
    assert output_file(shop.fleet.output.at("mixtures"), f"pile/{name}") == (b"train", "text/plain")
