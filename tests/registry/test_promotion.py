"""The setting `promote`, without Airflow."""

import pytest
from typer.testing import CliRunner

from tests.registry.shelf import OWNER, served, shelve
from traintender.cli.app import app
from traintender.core.errors import BadInputError, UsageError
from traintender.core.events import read_events
from traintender.publish.moves import Author, OvertakenError, promote, reject, roll_back, withdraw
from traintender.publish.promotion import awaiting_approval, promote_unasked
from traintender.publish.registry import read_registry


@pytest.fixture
def store(shop):
    return shop.store("models")


def source(shop, approval=False, best="min", **others):
    rule = {"best_by": {"loss": best}, "promote": {"alias": "production", "approval": approval}}
    shop.configure(trainings={"seg": {"path": "in", "publish_to": "models", **rule}, **others})
    return shop.fleet.section("publish").source("seg")


def waiting(shop, store):
    return [one.version.config for one in awaiting_approval(source(shop, approval=True), read_registry(store))]


@pytest.mark.parametrize(("best", "winner"), [("min", "b"), ("max", "c")])
def test_the_best_new_version_is_promoted_and_an_equal_one_is_not(shop, store, best, winner):
    for run, loss in {"a": 2.0, "b": 1.0, "c": 3.0, "d": None}.items():
        shelve(store, run, loss=loss)
    move = promote_unasked(source(shop, best=best))
    shelve(store, "equal", loss=move.version.results["loss"])
    assert (promote_unasked(source(shop, best=best)), served(store), move.by) == (None, winner, "traintender")


def test_after_a_rollback_only_a_later_version_is_promoted(shop, store):
    shelve(store, "a", loss=3.0)
    promote_unasked(source(shop))
    shelve(store, "b", loss=2.0)
    shelve(store, "c", loss=1.0)
    promote_unasked(source(shop))
    roll_back(store, "production", OWNER)
    assert (promote_unasked(source(shop)), served(store)) == (None, "a")
    shelve(store, "d", loss=2.5)
    assert promote_unasked(source(shop)).reason.startswith("loss is 2.5, against 3 of a (")


def test_damaged_weights_give_way_to_the_next_best(shop, store):
    shelve(store, "a", loss=1.0)
    store.write("a/model.pth", b"the weights of X")
    with pytest.raises(BadInputError, match="another SHA-256"):
        promote_unasked(source(shop))
    shelve(store, "b", loss=2.0)
    assert promote_unasked(source(shop)).version.config == "b"


def test_a_version_waits_until_it_is_rejected_withdrawn_or_beaten(shop, store):
    hashes = {run: shelve(store, run, loss=loss) for run, loss in {"a": 4.0, "b": 3.0, "c": 2.0, "d": 1.0}.items()}
    assert (promote_unasked(source(shop, approval=True)), waiting(shop, store)) == (None, ["d", "c", "b", "a"])
    reject(store, hashes["d"], "production", OWNER)
    withdraw(store, hashes["c"], OWNER)
    assert waiting(shop, store) == ["b", "a"]
    promote(store, hashes["b"], "production", OWNER)
    assert waiting(shop, store) == []


def test_an_approval_cannot_overrule_a_rejection_but_a_promotion_by_hand_can(store):
    sha256 = shelve(store, "a", loss=1.0)
    reject(store, sha256, "production", OWNER)
    with pytest.raises(OvertakenError, match="owner rejected a"):
        promote(store, sha256, "production", Author("admin", "approved", is_by_hand=False), after=0)
    assert promote(store, sha256, "production", OWNER).number == 2


def test_withdrawn_weights_take_no_alias_as_another_runs_version(shop, store):
    promote(store, shelve(store, "first", loss=3.0), "production", OWNER)
    promote(store, shelve(store, "copy", tensors="same"), "production", OWNER)
    promote(store, shelve(store, "last", loss=2.0), "production", OWNER)
    bad, twin = (shelve(store, run, tensors="same", loss=1.0) for run in ("bad", "twin"))
    said = CliRunner().invoke(app, ["models", "withdraw", store.address, bad, "--reason", "leak"]).stdout
    assert f"twin ({twin[:8]}) has the same weights" in said
    assert promote_unasked(source(shop)) is None
    with pytest.raises(BadInputError, match="withdrawn for good"):
        promote(store, twin, "production", OWNER)
    assert roll_back(store, "production", OWNER).version.config == "first"
    assert withdraw(store, twin, OWNER).sha256 == twin


def test_a_holder_without_the_metric_is_replaced_only_by_a_person(shop, store):
    promote(store, shelve(store, "old"), "production", OWNER)
    shelve(store, "new", loss=1.0)
    assert promote_unasked(source(shop)) is None
    (proposal,) = awaiting_approval(source(shop), read_registry(store))
    assert proposal.grounds.endswith("has no such metric")


def test_a_source_promotes_only_its_own_versions_of_a_shared_destination(shop, store):
    shelve(store, "theirs", source="det", loss=1.0)
    shelve(store, "ours", loss=2.0)
    assert promote_unasked(source(shop, det={"path": "other", "publish_to": "models"})).version.config == "ours"


@pytest.mark.parametrize("approval", [False, True])
def test_run_promotes_where_no_approval_is_needed_and_otherwise_says_what_waits(shop, store, approval):
    source(shop, approval)
    sha256 = shelve(store, "a", loss=1.0)
    said = [CliRunner().invoke(app, ["run", "publish", "--fleet", str(shop.fleet_file)]).stdout for _ in range(2)]
    assert (f"a ({sha256[:8]}) waits for approval as production" in said[1]) == approval
    assert ("promoted publish/seg/a" in said[0]) != approval
    assert "promoted publish/seg/a" not in said[1]
    events = [one.type for one in read_events(shop.fleet.output, run="a")]
    assert (served(store), events) == (
        (None, ["model_published"]) if approval else ("a", ["model_published", "model_promoted"])
    )


def test_promote_needs_a_destination_and_a_metric(shop):
    shop.configure(trainings={"seg": {"path": "in", "publish_to": "models", "promote": {"alias": "production"}}})
    with pytest.raises(UsageError, match="seg: `promote` needs `publish_to`, and `best_by`"):
        shop.fleet.section("publish")
