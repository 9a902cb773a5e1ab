"""A page that refreshes itself keeps its reader's place, and its address keeps their choices."""

import re

import pytest
from playwright.sync_api import expect

from tests import samples
from tests.dashboard.browser import series, x_range


def evaluate(shop, runs, steps):
    for run in runs:
        for step in steps:
            scores = {task: {"acc": 0.3 + step / 100, "acc_stderr": 0.01} for task in ("arc", "piqa")}
            shop.put(f"evals/{run}/r_{step}.json", {"results": scores})
    shop.run("evals")


@pytest.fixture
def evals(shop):
    shop.configure(evals={"lm": {"path": "evals/{run}"}})
    return shop


def test_new_data_keeps_zoom_hidden_series_focus_and_typed_text(tab, shop, any_output):
    shop.configure(output=any_output, evals={"lm": {"path": "evals/{run}"}})
    evaluate(shop, ["b", "c"], [1, 2, 3])
    page = tab.open("evals")
    chart = tab.chart("piqa")
    chart.locator(".legend .traces", has_text="b").locator(".legendtoggle").click()
    page.wait_for_function("box => box._fullData.some((one) => one.visible !== true)", arg=chart.element_handle())
    zoomed = tab.zoom(chart)
    tasks = page.get_by_label("Filter tasks")
    tasks.fill("pi")
    expect(page.locator("figure")).to_have_count(1)
    tasks.press("ArrowLeft")
    evaluate(shop, ["b", "c"], [4])
    tab.refresh()
    drawn = series(chart)
    assert drawn["b"]["visible"] is False
    assert drawn["c"]["visible"] is True
    assert len(drawn["c"]["y"]) == 4
    assert x_range(chart) == zoomed
    expect(tasks).to_be_focused()
    assert tasks.evaluate("input => [input.value, input.selectionStart]") == ["pi", 1]


def test_ticking_runs_keeps_the_search_the_page_and_the_colours_of_the_others(tab, evals):
    evaluate(evals, [f"run{number:02}" for number in range(13)], [1])
    page = tab.open("evals?job=lm/run05&job=lm/run06", framed=True)
    chart = tab.chart()
    colour = series(chart)["run06"]["colour"]
    page.evaluate("window.isSamePage = true")
    page.get_by_label("Find by name").fill("run0")
    for run, shown in (("run05", ["run06"]), ("run00", ["run00", "run06"]), ("run01", ["run00", "run01", "run06"])):
        page.get_by_label(f"Show lm/{run}").click()
        expect(chart.locator(".legendtext")).to_have_text(shown)
        assert series(chart)["run06"]["colour"] == colour
    colours = {name: one["colour"] for name, one in series(chart).items()}
    assert len(set(colours.values())) == 3
    assert page.evaluate("window.isSamePage") is True
    expect(page.locator("#picker li:visible")).to_have_count(10)
    page.locator(".job", has_text="run01").get_by_title("Take it off this page").click()
    expect(page.locator(".job")).to_have_count(2)
    del colours["run01"]
    page = tab.reload()
    assert {name: one["colour"] for name, one in series(tab.chart()).items()} == colours
    expect(page.locator("#picker li:visible")).to_have_count(10)


def test_the_address_bar_around_the_frame_holds_the_filter(tab, evals):
    evaluate(evals, ["small", "large"], [1])
    page = tab.open("?q=large", framed=True)
    page.get_by_label("Filter").fill("small")
    expect(tab.page).to_have_url(re.compile(r"/plugin/traintender/traintender/\?q=small$"))
    page = tab.reload()
    expect(page.get_by_label("Filter")).to_have_value("small")
    expect(page.locator("#others .name")).to_have_text(["lm/small"])
    page.get_by_role("link", name="Fleet").click()
    expect(tab.page).to_have_url(re.compile(r"/plugin/traintender/traintender/$"))


def test_a_patched_page_is_the_servers_and_keeps_its_nodes(tab):
    """Seeded lists, whose rows come, go and change places while one has an open form with the cursor in it."""
    faults = tab.open().evaluate(
        """() => {
            let seed = 1;
            const random = () => (seed = (seed * 16807) % 2147483647) / 2147483647;
            const form = "<details><summary>Silence</summary><input name=reason></details>";
            const text = () => (random() < 0.5 ? "<b>new</b>" : "old");
            const row = (key) => `<li data-key=${key} title=${random()}>${text()}${form}</li> `;
            const serve = () => {
                const keys = [..."abcdefgh"].filter((key) => key === "a" || random() < 0.7);
                const rows = keys.map((key) => [random(), key]).sort().map(([, key]) => row(key));
                const body = `<nav id=tabs></nav><main><ul>${rows.join("")}</ul></main>`;
                const page = new DOMParser().parseFromString(body, "text/html");
                const markup = page.querySelector("main").innerHTML;
                traintender.patch(page);
                return markup;
            };
            serve();
            const input = document.querySelector("[data-key=a] input");
            input.parentNode.open = true;
            input.focus();
            input.value = "node swap";
            const faults = [];
            for (let round = 0; round < 200; round++) {
                const [markup, shown] = [serve(), document.querySelector("main").innerHTML];
                const isKept = document.activeElement === input && input.parentNode.open && input.value === "node swap";
                if (!isKept || shown.replace(' open=""', "") !== markup) faults.push(round);
            }
            return faults;
        }"""
    )
    assert faults == []


def test_the_corner_says_when_the_page_cannot_refresh(tab, shop):
    shop.configure(trainings={"seg": {"path": "seg"}})
    page = tab.open()
    tab.page.route("**/traintender/", lambda route: route.fulfill(status=502))
    page.evaluate("traintender.refresh()")
    expect(page.locator("#freshness")).to_contain_text("Cannot refresh (error 502)")
    tab.page.unroute("**/traintender/")
    shop.put("seg/late/20240101_120000.log.json", samples.finished_log())
    shop.run("trainings")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # as on coming back to the tab
    expect(page.locator("main")).to_contain_text("late")
    expect(page.locator("#freshness")).to_have_text(re.compile("^Updated"))
