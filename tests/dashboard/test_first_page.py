"""The first page in a browser: its numbers, its banner and its shape on a phone."""

import base64
import re

import pytest
from playwright.sync_api import expect

from tests import samples
from tests.dashboard.browser import PHONE
from tests.workshop import later

LOG = "20240101_120000.log.json"
LONG_NAME = "upernet_swin-base-patch4-window12-in22k-384x384-pre_8xb2-160k_ade20k-512x512_seed"


def fill(shop, output="out"):
    """Twelve stalled runs, of which one is silenced, one running, one finished, and an eval that mentions a stall."""
    silence = {"runs": [f"{LONG_NAME}0"], "reason": "node swap", "until": "2999-01-01"}
    trainings = {"seg": {"path": "seg"}, "slow": {"path": "slow", "stall_after": "1d"}}
    shop.configure(
        output=output, trainings=trainings, evals={"lm": {"path": "evals/{run}"}}, alerts={"silences": [silence]}
    )
    for run in (*(f"seg/{LONG_NAME}{number}" for number in range(12)), "slow/live"):
        shop.put(f"{run}/{LOG}", samples.lines(samples.header(), samples.train(50)))
    shop.put(f"seg/done/{LOG}", samples.finished_log())
    shop.put_all("evals/stalled-twin", {"r_1.json": samples.results(0.5), "r_2.json": "{"})
    for pipeline in ("trainings", "evals"):
        shop.run(pipeline, later(hours=1))


def test_tiles_and_chips_open_lists_as_long_as_their_numbers(tab, shop, any_output):
    fill(shop, any_output)
    findings, runs = "#findings .finding", "#trainings tbody tr"
    for name, rows, count in (
        ("11 critical", findings, 11),
        ("1 warning", findings, 1),
        ("12 crashed, stalled or diverged", runs, 12),
        ("1 running, of 14 trainings", runs, 1),
        ("Stalled 12", findings, 12),
    ):
        page = tab.open()
        with tab.page.expect_navigation():
            page.get_by_role("link", name=name, exact=True).click()
        if rows == findings and count > 10:
            page.get_by_role("link", name=f"Show all {count}").click()
        expect(page.locator(rows)).to_have_count(count)
    page = tab.open("?severity=critical")
    page.get_by_role("link", name="Stalled 11").click()  # a chip counts within the filter, and keeps it
    expect(tab.page).to_have_url(re.compile(r"\?kind=stalled&severity=critical$"))
    page.get_by_title("Remove this filter").click()
    expect(tab.page).to_have_url(re.compile(r"\?severity=critical$"))
    page.get_by_role("link", name="1 silenced").click()
    expect(page.locator("#silences")).to_contain_text("Covers 1 open finding")


def test_an_invalid_fleet_file_is_on_top_whatever_else_is_open_or_filtered(tab, shop, monkeypatch):
    fill(shop)
    last_valid = base64.b64encode(shop.fleet_file.read_bytes()).decode()
    monkeypatch.setenv("AIRFLOW_VAR_TRAINTENDER_LAST_VALID_FLEET_SECRET", last_valid)
    page = tab.open("?q=seed")
    shop.fleet_file.write_text("output: [")
    tab.refresh()
    banner = page.locator(".banner")
    expect(banner).to_contain_text("Fleet invalid: nothing is processed")
    expect(banner).to_be_in_viewport(ratio=1)
    expect(page.locator("#findings .finding")).to_have_count(10)


def test_a_phone_has_findings_on_its_first_screen_and_each_run_its_state(tab, shop):
    fill(shop)
    tab.page.set_viewport_size(PHONE)
    page = tab.open()
    first, second = page.locator(".finding").all()[:2]
    expect(second).to_be_in_viewport(ratio=1)
    line_height = 14 * 1.45
    assert first.bounding_box()["height"] == pytest.approx(6 * line_height, abs=1.5 * line_height)
    expect(first.locator(".advice")).to_be_hidden()
    first.get_by_label("The whole finding").click()
    tab.refresh()
    expect(first.locator(".advice")).to_be_visible()
    for link in page.locator("#tabs a").all():
        assert 0 < link.bounding_box()["x"] < PHONE["width"] - link.bounding_box()["width"]
    assert page.locator("#routes").bounding_box()["y"] < page.locator("#trainings").bounding_box()["y"]
    state = page.locator("#trainings .badge").first.bounding_box()
    assert state["x"] + state["width"] < PHONE["width"] == page.evaluate("document.documentElement.scrollWidth")
