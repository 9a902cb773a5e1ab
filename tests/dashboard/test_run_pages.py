"""The pages of a run, of all runs, of the history and of the silences, in a browser."""

import os
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests import samples
from tests.dashboard.browser import PHONE
from tests.overview.fleet import BEGAN, HOSTILE, LOG, fill, finding_of
from tests.workshop import later
from traintender.core.events import Event, record_event
from traintender.demo import files
from traintender.demo.checkpoint import checkpoint
from traintender.domain.launch_journal import read_command_launches
from traintender_airflow.dashboard.changes import OWN_PAGE_HEADER

GPT = "run?source=llm&run=gpt"


def answer(page, button, **fields):
    """Press a button that changes something, and confirm its form."""
    button.click()
    for label, text in fields.items():
        page.locator("dialog").get_by_label(label).fill(text)
    page.locator("dialog [type=submit]").click()


def post(tab, path, **form):
    return tab.page.request.post(f"{tab.address}/traintender/{path}", form=form, headers={OWN_PAGE_HEADER: "1"}).status


def stored_silences(shop):
    return shop.fleet.status(later()).stored_silences


def test_from_an_alerts_link_to_the_cause_and_a_silence(tab, shop, any_output):
    drop = finding_of(fill(shop, any_output), "eval_drop")
    page = tab.open(f"finding?id={drop.id}", framed=True)
    expect(page.locator("h1")).to_have_text("gpt crashed llm")
    expect(page.locator("#cause")).to_contain_text("Cause: out of memory slurm-2.err, line 4, rank 5")
    first = page.locator("#findings article").first
    expect(first).to_contain_text(drop.message)
    expect(page.locator("#goodput")).to_contain_text("time limit")
    expect(page.locator("#checkpoints")).to_contain_text("iter_0000100")

    chart = tab.chart()
    expect(chart.locator(".annotation-text")).to_contain_text(["Loss", "Gradient norm", HOSTILE, "Response length"])
    zoomed = tab.zoom(chart)
    first.get_by_role("button", name="Silence").click()
    page.locator("dialog").get_by_label("Reason").fill(HOSTILE)
    tab.refresh()  # which must not disturb the form
    page.locator("dialog select").select_option("8h")
    page.locator("dialog [type=submit]").click()
    expect(first).to_contain_text(f"by admin: {HOSTILE}")
    (silence,) = stored_silences(shop)
    assert (silence.id, silence.until - silence.set_at) == (drop.id, timedelta(hours=8))
    ranges = chart.evaluate(
        "box => box._fullLayout._subplots.xaxis.map((id) => box._fullLayout['xaxis' + id.slice(1)].range)"
    )
    assert len(ranges) > 4
    assert ranges == [zoomed] * len(ranges)

    page.get_by_role("link", name="History").click()
    expect(page.locator(".event", has_text="silence set")).to_contain_text(HOSTILE)
    page.get_by_role("link", name="Silences").click()
    expect(page.locator("#silences")).to_contain_text("Covers 1 open finding")
    answer(page, page.get_by_role("button", name="End silence"))
    expect(page.locator("#silences")).to_contain_text("No silence is in force")
    assert stored_silences(shop) == []

    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("td.run a")).to_have_text(["gpt", HOSTILE, "done", "lone"])
    page.get_by_role("link", name="lone").click()
    expect(tab.chart().locator(".annotation-text")).to_have_text(["Eval: piqa/acc"])


def test_a_runs_silence_covers_its_evals_and_no_namesake_by_pattern(tab, shop):
    fill(shop)
    lookalike = HOSTILE.replace("[b]", "b")
    shop.put(f"seg/{lookalike}/{LOG}", samples.lines(samples.header(), samples.train(50)))
    shop.run("trainings", later(hours=1))
    page = tab.open(GPT)
    answer(page, page.get_by_role("button", name="Silence the run"), Reason=" ")
    expect(page.get_by_role("alert")).to_have_text("The field `reason` is required.")
    page.get_by_role("button", name="Cancel").click()
    for name in ("gpt", HOSTILE):
        tab.open("runs").get_by_role("link", name=name, exact=True).click()
        answer(page, page.get_by_role("button", name="Silence the run"), Reason="known")
        expect(page.locator("#findings")).to_contain_text("by admin: known")
    status = shop.fleet.status(later())
    assert [one.run for one in status.findings if one.id not in status.silences] == [lookalike]


def test_a_role_sees_and_changes_only_its_own_pipelines(tab, shop):
    crash, drop = finding_of(fill(shop), "crashed"), finding_of(shop, "eval_drop")
    assert post(tab, "silences/finding", finding=crash.id, reason="secret plan", **{"for": "2h"}) == 204
    (silence,) = stored_silences(shop)
    tab.sign_in("viewer")
    expect(tab.open(GPT).locator("#cause")).to_be_visible()
    expect(tab.view.get_by_role("button", name="ilence")).to_have_count(0)
    form = {"reason": "mine", "for": "2h"}
    assert post(tab, "silences/finding", finding=drop.id, **form) == 403
    assert post(tab, "silences/end", silence=silence.key) == 403
    tab.sign_in("evaluator")
    for path in (GPT, f"finding?id={crash.id}", f"finding?id={drop.id}", "runs?job=llm/gpt", "history", "silences"):
        markup = tab.open(path).content()
        assert [word for word in ("memory", "crashed", "Response length", "secret plan") if word in markup] == []
    assert post(tab, "silences/finding", finding=crash.id, **form) == 404
    assert post(tab, "silences/run?pipeline=evals&source=lm&run=gpt", **form) == 403
    assert post(tab, "silences/finding", finding=drop.id, reason="mine", **{"for": "soon"}) == 400
    assert stored_silences(shop) == [silence]
    assert post(tab, "silences/finding", finding=drop.id, **form) == 204


def test_the_table_sorts_filters_and_compares(tab, shop):
    shop.configure(trainings={"llm": {"path": "llm"}})
    for name, reached, rate in (("a", 200, b"0.0003"), ("b", 400, b"0.001"), ("c", 600, b"0.0003")):
        log = files.pretraining_log(BEGAN, 10, reached, 800).replace(b". 0.0003", b". " + rate)
        shop.put(f"llm/{name}/slurm-1.out", log)
    shop.run("trainings")
    page = tab.open("runs", framed=True)
    names = page.locator("td.run a")
    page.locator("th").get_by_role("link", name="Loss").click()
    expect(names).to_have_text(["c", "b", "a"])
    page.locator("th").get_by_role("link", name="Loss").click()
    expect(names).to_have_text(["a", "b", "c"])
    page.get_by_label("Compare llm/a").check()
    page.get_by_label("Compare llm/b").check()
    expect(page.locator("#comparison tbody tr > *")).to_have_text(["lr", "0.0003", "0.001"])
    page.get_by_label("Bounds of progress").fill("half")
    expect(page.get_by_role("alert")).to_contain_text("Progress is not filtered")
    page.get_by_label("Bounds of progress").fill(">=50")
    expect(page.locator("#tally")).to_have_text("2 of 3 runs")
    page = tab.reload()
    expect(page.locator("td.run a")).to_have_text(["b", "c", "a"])  # a is still ticked, below those that fit
    expect(page.locator("#comparison h2")).to_contain_text("2 runs differ in 1 hyperparameter")


def test_the_history_says_how_long_a_finding_lasted_and_its_link_still_works(tab, shop):
    shop.configure(trainings={"seg": {"path": "seg"}})
    name, log = os.fsdecode(b"caf\xe9"), samples.lines(samples.header(), samples.train(50))
    shop.put(f"seg/{name}/{LOG}", log)
    os.utime(shop.root / "seg" / name / LOG, (later(hours=-5).timestamp(),) * 2)
    shop.run("trainings", later(hours=-2))
    stall = finding_of(shop, "stalled")
    shop.put(f"seg/{name}/{LOG}", samples.finished_log())
    shop.run("trainings")
    record_event(shop.fleet.output, Event(at=later(days=-2), type="noted", pipeline="trainings", message="old"), "old")
    page = tab.open("history")
    expect(page.locator(".chips a")).to_have_text(["All 4", "Finished 1", "Opened 1", "Resolved 1", "Stalled 1"])
    page.get_by_label("Span").select_option("3d")
    expect(page.locator(".event")).to_have_count(5)
    page.get_by_role("link", name="Resolved 1").click()
    expect(page.locator(".event b")).to_have_text(["Stalled, resolved after 2 h"])
    page.locator(".event a").click()
    expect(page.locator("h1")).to_contain_text("finished")
    expect(tab.open(f"finding?id={stall.id}").locator("#resolved")).to_contain_text("Stalled, resolved after 2 h")
    expect(tab.open("finding?id=0f").locator("main")).to_contain_text("No such finding")
    expect(tab.open("run?source=seg&run=gone").locator("main")).to_contain_text("No such run")


@pytest.mark.parametrize("fleet_file", ["whole", "broken"])
def test_no_page_is_wider_than_a_phone(tab, shop, monkeypatch, fleet_file):
    fill(shop)
    if fleet_file == "broken":
        monkeypatch.setattr("airflow.sdk.Variable.get", lambda key, default: default)
        shop.fleet_file.write_text("trainings: [")
    tab.page.set_viewport_size(PHONE)
    for path in (GPT, "runs?job=llm/gpt&job=seg/done", "history", "silences", "trainings", "files"):
        page = tab.open(path)
        expect(page.locator("#blockers .banner")).to_have_count(int(fleet_file == "broken"))
        too_wide = "[...document.querySelectorAll('html, section')].filter((one) => one.scrollWidth > one.clientWidth)"
        assert page.evaluate(f"{too_wide}.map((one) => one.id)") == []


def test_a_failed_launch_is_listed_and_asked_for_again_once(tab, shop):
    command = ["sh", "-c", "echo '<b>no such partition</b>'; exit 3", "{checkpoint}"]
    shop.configure(trainings={"seg": {"path": "seg", "publish_to": "models", "on_checkpoint": {"command": command}}})
    shop.put_all("seg/a", {LOG: samples.finished_log(), "iter_200.pth": checkpoint("a", 200)})
    for pipeline in ("trainings", "publish", "launches"):
        shop.run(pipeline)
    again = "launches/again?source=seg&run=a&number=1"
    tab.sign_in("viewer")
    assert post(tab, again) == 403
    tab.sign_in("admin")
    tab.open().get_by_role("link", name="launches/seg/a").click()
    page = tab.view
    expect(page.locator("#versions")).to_contain_text(shop.report("publish/seg/a/report.json")["sha256"][:12])
    expect(page.locator("#commands")).to_contain_text("exit status 3")
    expect(page.locator("#commands pre")).to_have_text("<b>no such partition</b>")
    answer(page, page.get_by_role("button", name="Launch again"))
    expect(page.locator("#commands .badge")).to_have_text(["due", "failed"])
    expect(page.get_by_role("button", name="Launch again")).to_have_count(0)
    assert post(tab, again) == 400
    shop.run("launches")
    launches = read_command_launches(shop.fleet.output, "seg", "a")
    assert [(one.exit_status, one.asked_by) for one in launches] == [(3, None), (3, "admin")]


def test_a_finding_of_no_run_has_a_page_and_can_be_silenced_there(tab, shop):
    typo = {"kinds": ["staled"], "reason": "known", "until": "2999-01-01"}
    shop.configure(evals={"lost": {"path": "nowhere"}}, alerts={"silences": [typo]})
    shop.run("evals")
    for kind in ("source_missing", "filter_never_matches"):
        finding = finding_of(shop, kind)
        page = tab.open(f"finding?id={finding.id}")
        answer(page, page.locator(".asked-for").get_by_role("button", name="Silence"), Reason="known")
        expect(page.locator(".asked-for")).to_contain_text("by admin: known")
    page = tab.open("silences")
    expect(page.locator("#silences article").last).to_contain_text("kinds: staled")
    expect(page.get_by_role("button", name="End silence")).to_have_count(2)  # the fleet file's has none
