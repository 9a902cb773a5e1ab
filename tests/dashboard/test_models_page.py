"""The Models page's aliases, versions and buttons, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.registry.shelf import OWNER, indexed, served, shelve
from traintender.publish.ledger import read_ledger
from traintender.publish.moves import promote

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def store(shop):
    """A destination whose trainings are gone. `old` is in production, and the other run waits for approval."""
    rule = {"best_by": {"loss": "min"}, "promote": {"alias": "production", "approval": True}}
    shop.configure(trainings={"seg": {"path": "in", "publish_to": "models", **rule}})
    store = shop.store("models")
    promote(store, shelve(store, "old", loss=2.0), "production", OWNER)
    shelve(store, HOSTILE, loss=1.0)
    return store


def decide(view, where, action, reason):
    where.get_by_role("button", name=action).click()
    view.get_by_label("Reason").fill(reason)
    view.get_by_role("dialog").get_by_role("button", name=action).click()


def test_a_version_is_promoted_rolled_back_and_withdrawn(tab, store):
    view = tab.open("publish", framed=True)
    row, alias = view.locator("#registry tr", has_text=HOSTILE), view.locator(".alias")
    expect(row).to_contain_text("waits for approval")
    for where, action, holder in ((row, "Promote", HOSTILE), (alias, "Roll back", "old"), (row, "Withdraw", "old")):
        decide(view, where, action, f"why {action}")
        expect(view.get_by_role("dialog")).to_have_count(0)
        expect(alias).to_contain_text(holder)
        assert served(store) == holder
    expect(row).to_contain_text("withdrawn")
    decisions = [(one.by, one.reason) for one in read_ledger(store).decisions[1:]]
    assert decisions == [("admin", "why Promote"), ("admin", "why Roll back"), ("admin", "why Withdraw")]
    assert indexed(store) == ["old"]


def test_a_move_on_an_outdated_page_is_refused(tab, store):
    view = tab.open("publish")
    view.locator("#registry tr", has_text=HOSTILE).get_by_role("button", name="Promote").click()
    promote(store, shelve(store, "meanwhile", loss=0.5), "production", OWNER)
    view.get_by_label("Reason").fill("late")
    view.get_by_role("dialog").get_by_role("button", name="Promote").click()
    expect(view.get_by_role("dialog").get_by_role("alert")).to_contain_text("another move was first")
    assert served(store) == "meanwhile"


def test_a_viewer_sees_the_aliases_and_can_move_nothing(tab, store):
    tab.sign_in("viewer")
    view = tab.open("publish")
    expect(view.locator(".alias")).to_contain_text("old")
    expect(view.locator("#registry button")).to_have_count(0)
    form = {"source": "seg", "alias": "staging", "version": "0", "seen": "1", "reason": "no right"}
    for action in ("promote", "rollback", "withdraw"):
        address = f"{tab.address}/traintender/models/{action}"
        answer = tab.page.request.post(address, form=form, headers={"X-Traintender-Change": "1"})
        assert answer.status == 403
        assert "may not trigger the DAG promote_models" in answer.text()
