"""Files that vanish from a destination whose trainings are gone, so that only the review can notice."""

import pytest

from tests.registry.shelf import OWNER, indexed, served, shelve
from tests.workshop import later
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.review import review
from traintender.domain.reports.publish import read_published
from traintender.publish.moves import promote, roll_back, withdraw
from traintender.publish.verify import verify


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def store(shop, request):
    address = request.getfixturevalue("s3") if request.param == "s3" else "models"
    shop.configure(trainings={"seg": {"path": "in", "publish_to": address}})
    return shop.store(address)


def findings(shop):
    """The messages of a fresh review by their kinds, less the one about the missing source."""
    found = review(shop.fleet.section("publish")).findings
    return {one.kind: one.message for one in found if one.kind != "source_missing"}


def delete_folder(store, folder):
    for path in store.at(folder).index():
        store.delete(f"{folder}/{path}")


def test_a_deleted_index_is_rebuilt(shop, store):
    assert findings(shop) == {}
    assert store.index() == {}
    shelve(store, "a")
    store.delete("models.json")
    assert findings(shop) == {}
    assert indexed(store) == ["a"]


def test_weights_that_go_with_their_manifest_are_a_finding_until_they_are_back(shop, store):
    shelve(store, "a")
    findings(shop)
    delete_folder(store, "a")
    for _ in range(2):
        assert f"{store.address}/a/model.pth is gone" in findings(shop)["published_missing"]
    shelve(store, "a")
    assert findings(shop) == {}


def test_that_finding_closes_after_a_week(shop, store):
    shelve(store, "a")
    findings(shop)
    delete_folder(store, "a")
    findings(shop)
    for days, kinds in ((6, ["published_missing"]), (7, [])):
        stock = read_published(shop.fleet.output, ["seg"])["seg"]
        stock.model_copy(update={"lost": dict.fromkeys(stock.lost, later(days=-days))}).write(shop.fleet.output, "seg")
        assert list(findings(shop)) == kinds


def test_a_withdrawn_version_may_be_deleted_but_its_withdrawal_may_not(shop, store):
    sha256 = shelve(store, "a")
    findings(shop)
    withdraw(store, sha256, OWNER)
    delete_folder(store, "a")
    assert findings(shop) == {}
    store.delete("registry/000000001.json")
    assert "registry/000000001.json is gone" in findings(shop)["published_missing"]


def test_findings_stay_open_while_the_destination_cannot_be_checked(shop, store):
    promote(store, shelve(store, "a"), "production", OWNER)
    store.delete("a/model.pth")
    before = findings(shop)
    assert set(before) == {"alias_broken", "published_missing"}
    store.write("registry/000000001.json", b"{")
    after = findings(shop)
    assert "is damaged" in after.pop("index_outdated")
    assert after == before


def test_the_versions_of_a_destination_within_another_are_not_missed_by_the_outer(shop, store):
    shelve(store, "a")
    shelve(store.at("team"), "b")
    assert findings(shop) == {}
    assert [(checked.address, checked.faults) for checked in verify(store, "models.json")] == [
        (store.address_of("a/model.pth"), [])
    ]


def test_a_damaged_index_does_not_keep_an_alias_from_being_mended(shop, store):
    promote(store, shelve(store, "a"), "production", OWNER)
    store.write("models.json", b"[")
    store.delete("aliases/production.json")
    assert list(findings(shop)) == ["index_outdated"]
    assert served(store) == "a"


@pytest.mark.parametrize("gone", [[2], [1, 2]])
def test_no_decision_takes_the_number_of_a_move_that_is_lost(shop, store, gone):
    a, b = shelve(store, "a"), shelve(store, "b")
    for sha256 in (a, b):
        promote(store, sha256, "production", OWNER)
    for number in gone:
        store.delete(f"registry/{number:09d}.json")
    for decide in (lambda: withdraw(store, b, OWNER), lambda: promote(store, a, "staging", OWNER)):
        with pytest.raises(UnavailableError, match="shows the move 2"):
            decide()
    assert len(store.at("registry").index()) == 2 - len(gone)
    assert "shows the move 2" in findings(shop)["index_outdated"]


def test_an_earlier_holder_that_was_deleted_whole_can_be_withdrawn_so_that_a_rollback_skips_it(store):
    hashes = {run: shelve(store, run) for run in "abc"}
    for sha256 in hashes.values():
        promote(store, sha256, "production", OWNER)
    delete_folder(store, "b")
    with pytest.raises(BadInputError, match="withdraw it so that a rollback skips it"):
        roll_back(store, "production", OWNER)
    withdraw(store, hashes["b"][:8], OWNER)
    roll_back(store, "production", OWNER)
    assert served(store) == "a"
