"""The page that says what became of each file, in a browser."""

from playwright.sync_api import expect

from tests import samples

LOG = "seg/a/20240101_120000.log.json"


def look_up(page, text):
    page.get_by_role("searchbox").fill(text)
    page.get_by_role("button", name="Look it up").click()
    return page.locator("#files tbody tr")


def test_a_file_is_found_however_its_path_is_written_and_a_stray_one_is_no_run(tab, shop):
    shop.configure(evals={"lm": {"path": "./evals/{run}"}})
    for path in ("small/r_1.json", "small/r_2.json", "small/r_3.json", "small/r_4.json", "70m_step83000.json"):
        shop.put(f"evals/{path}", samples.results(0.5))
    assert list(shop.run("evals")) == ["lm/small"]
    page = tab.open("files")
    paths = ["./evals/small/r_1.json", "./small/r_2.json", "../../evals//small/r_3.json", "evals/./small/r_4.json"]
    for path in paths:
        expect(look_up(page, path)).to_contain_text([path[-8:]])
        expect(page.locator("#files td .badge")).to_have_text(["Processed"])
    expect(look_up(page, "70m")).to_contain_text(["it lies beside the runs' folders"])
    look_up(page, "./nowhere.json")
    expect(page.locator("#files")).to_contain_text("no source holds such a file")


def test_a_log_that_has_grown_is_not_held_up_and_one_that_was_never_read_is(tab, shop, any_output):
    shop.configure(output=any_output, trainings={"seg": {"path": "seg"}})
    shop.put(LOG, samples.lines(samples.header(), samples.train(50)))
    page = tab.open("files")
    expect(page.locator("#files td .badge")).to_have_text(["Queued"])
    shop.run("trainings")
    shop.put(LOG, samples.lines(samples.header(), samples.train(50), samples.train(100)))
    tab.refresh()
    expect(page.locator("#files")).to_contain_text("No file is held up")
    page.get_by_role("link", name="Followed 1").click()
    expect(page.locator("#files tbody tr")).to_contain_text(["it is read as it grows"])


def test_run_again_says_done_only_once_the_file_is_readable(tab, shop):
    shop.configure(evals={"lm": {"path": "evals/{run}"}})
    shop.put_all("evals/small", {"r_1.json": samples.results(0.5), "r_2.json": "{"})
    shop.run("evals")
    for path in ("evals", "files?q=r_2"):
        button = tab.open(path).locator("[data-post]")
        button.click()
        expect(button).to_have_text("Still unreadable. Run again")
    shop.put("evals/small/r_2.json", samples.results(0.5))
    button.click()
    expect(button).to_have_text("Done. Run again")
    expect(tab.view.locator("#files td .badge")).to_have_text(["Processed"])
