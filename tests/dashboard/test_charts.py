"""The pipelines' pages in a browser: what their charts and tables say, and that all of it can be read."""

import io
import zipfile

from playwright.sync_api import expect

from tests import samples
from tests.dashboard.browser import PHONE, series

LOG = "20240101_120000.log.json"
HOSTILE = "<img src=x onerror=alert(1)>"
LONG_NAME = "upernet_swin-base-patch4-window12-in22k-384x384-pre_8xb2-160k_ade20k-512x512_" * 2


def table_of(page, title):
    rows = page.locator("section", has=page.get_by_role("heading", name=title)).locator("tr")
    head, *body = rows.evaluate_all("rows => rows.map((row) => [...row.cells].map((cell) => cell.innerText))")
    return [dict(zip(head, row, strict=True)) for row in body]


def test_fractions_and_percentages_of_one_metric_are_drawn_on_one_scale(tab, shop):
    shop.configure(trainings={"seg": {"path": "seg"}})
    shop.put(f"seg/mmcv/{LOG}", samples.lines(samples.header(), samples.train(100), samples.val(0.75) | {"nll": 0.9}))
    for run, iou in (("mmengine", 77.0), ("diverged", 0.5)):
        rows = {"lr": 0.1, "loss": 0.5, "iter": 100, "step": 100}, {"mIoU": iou, "nll": 1.5, "step": 100}
        shop.put(f"seg/{run}/20240101_120000/vis_data/scalars.json", samples.lines(*rows))
    shop.run("trainings")
    tab.open("trainings?job=seg/mmcv&job=seg/mmengine&job=seg/diverged")
    drawn = {title: {name: one["y"] for name, one in series(tab.chart(title)).items()} for title in ("mIoU", "nll")}
    assert drawn["mIoU"] == {"mmcv (\N{MULTIPLICATION SIGN} 100)": [75], "mmengine": [77], "diverged": [0.5]}
    assert drawn["nll"] == {"mmcv": [0.9], "mmengine": [1.5], "diverged": [1.5]}


def test_long_and_hostile_names_are_whole_in_legends_and_cut_off_no_state_in_either_theme(tab, shop):
    shop.configure(trainings={"seg": {"path": "seg"}})
    for run in (LONG_NAME, HOSTILE):
        shop.put(f"seg/{run}/{LOG}", samples.finished_log())
    shop.run("trainings")
    tab.page.set_viewport_size(PHONE)
    page = tab.open("trainings?find=")
    chart = tab.chart()
    assert sorted(chart.locator(".legendtext").all_text_contents()) == [HOSTILE, LONG_NAME]
    for part in (chart.locator(".legendtext", has_text="upernet"), page.locator(".summary .muted").last):
        part.scroll_into_view_if_needed()
        expect(part).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".summary .muted")).to_contain_text(["finished"] * 2)
    tab.page.emulate_media(color_scheme="dark")
    expect(chart.locator(".main-svg").first).to_have_css("background-color", "rgb(23, 31, 48)")


def test_evals_mark_unlike_shots_and_say_which_runs_have_no_tokens(tab, shop):
    counted = {"path": "zero", "batch_size": 2, "sequence_length": 10}
    shop.configure(evals={"zero": counted, "five": {"path": "five"}})
    for run, shots in (("zero", 0), ("five", 5)):
        shop.put(f"{run}/r_3.json", samples.results(0.5) | {"config": {"num_fewshot": shots}})
    shop.run("evals")
    page = tab.open("evals?job=zero&job=five")
    chart = tab.chart()
    assert set(series(chart)) == {"zero (0-shot)", "five (5-shot)"}
    expect(page.locator("#panels .note")).to_contain_text("five cannot be drawn by tokens")
    page.get_by_label("Axis").select_option("By tokens")
    expect(chart.locator(".xtitle")).to_have_text("Tokens")
    assert chart.evaluate("box => box.data.filter((trace) => trace.name).map((trace) => trace.x)") == [[60]]


def test_responses_name_their_percentiles_and_have_a_table_by_topic(tab, shop):
    shop.configure(responses={"math": {"path": "in", "tokenizer": "tokenizer.json", "topic_field": "subject"}})
    shop.put("tokenizer.json", samples.word_tokenizer())
    lengths = {"algebra": [10] * 40 + [2328], "logic": [4]}
    rows = [{"subject": topic, "response": samples.words(n)} for topic in lengths for n in lengths[topic]]
    shop.put("in/a.jsonl", samples.lines(*rows))
    shop.run("responses")
    page = tab.open("responses")
    chart = tab.chart("Length by topic")
    chart.locator(".bars .point").nth(1).hover(force=True)
    expect(chart.locator(".hovertext")).to_contain_text(["95th percentile: 10Longest: 2,328"])
    topics = [(row["Topic"], row["Responses"], row["Longest"]) for row in table_of(page, "Topics of math")]
    assert topics == [("algebra", "41", "2,328"), ("logic", "1", "4")]
    page.locator("img").first.scroll_into_view_if_needed()
    expect(page.locator("img").first).to_have_js_property("naturalWidth", 770)


def test_io_systems_are_compared_with_their_margins(tab, shop):
    shop.configure(io_benchmarks={"nfs": {"path": "nfs"}, "lustre": {"path": "lustre"}})
    shop.put_all("nfs/run1", samples.dlio_run(au=(70, 80, 90)))
    shop.put_all("lustre/run1", samples.dlio_run(au=(93, 93, 93)))
    shop.run("io_benchmarks")
    rows = table_of(tab.open("io_benchmarks"), "Systems compared")
    verdicts = [(row["System"], row["Verdict"], row["Margin"]) for row in rows]
    assert verdicts == [("lustre", "passed", "3"), ("nfs", "failed", "-10")]
    expect(tab.chart().locator(".point").first).to_be_attached()


def test_a_rounds_configs_are_downloaded_as_one_archive(tab, shop, any_output):
    shop.configure(output=any_output, mixtures={"pile": {"count": 3}})
    shop.run("mixtures")
    page = tab.open("mixtures", framed=True)
    with tab.page.expect_download() as download:
        page.get_by_role("link", name="Configs (zip)").click()
    assert download.value.suggested_filename == "round-0001.zip"
    archive, study = (
        zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes())),
        shop.fleet.output.at("mixtures/pile"),
    )
    names = [f"round-0001/n{number}.yaml" for number in (1, 2, 3)]
    assert {name: archive.read(name) for name in archive.namelist()} == {name: study.read(name) for name in names}
    assert tab.page.request.get(f"{tab.address}/traintender/data/mixtures?path=pile/round-0002.zip").status == 404
    expect(tab.chart().locator(".bars .point").first).to_be_attached()
