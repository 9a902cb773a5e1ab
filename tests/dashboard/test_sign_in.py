"""People who are signed out get the login, and programs their 401."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.host import LOGIN


def expect_login(tab, then):
    expect(tab.page.get_by_role("heading", name="Sign in")).to_be_visible()
    address = urlsplit(tab.page.url)
    assert address.path == LOGIN
    assert parse_qs(address.query)["next"][0].removeprefix(tab.address) == f"/plugin/traintender/traintender/{then}"


def test_a_visit_to_a_pages_own_address_leads_to_the_login_and_a_scraper_is_refused(tab):
    for end_session in (tab.sign_out, lambda: tab.sign_in("a revoked token")):
        end_session()
        tab.open("evals?job=lm%2Fa")
        expect_login(tab, "evals?job=lm%2Fa")
    tab.sign_out()
    for path in ("", "metrics", "files"):
        answer = tab.page.request.get(f"{tab.address}/traintender/{path}", max_redirects=0)
        assert (answer.status, answer.json()) == (401, {"detail": "Not authenticated"})


@pytest.mark.parametrize(("path", "framed"), [("?q=a", True), ("files", True), ("?q=a", False)])
def test_an_open_tab_leaves_the_fleet_after_a_sign_out(tab, path, framed):
    page = tab.open(path, framed=framed)
    tab.sign_out()
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect_login(tab, path)


def test_a_click_after_a_sign_out_brings_the_login_to_the_whole_window(tab):
    page = tab.open(framed=True)
    tab.sign_out()
    page.get_by_role("link", name="Files").click()
    expect_login(tab, "files")


def test_a_role_that_loses_a_pipeline_is_told_so_in_words(tab):
    page = tab.open("?pipeline=trainings")
    tab.sign_in("evaluator")
    tab.refresh()
    expect(page.locator("#tabs a", has_text=re.compile("Evals|Trainings|Mixtures"))).to_have_text(["Evals"])
    expect(tab.open("mixtures").locator("p")).to_have_text("Your role may not read the DAG generate_mixtures.")
