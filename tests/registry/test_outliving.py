"""Published models, after their checkpoints or whole trainings are gone."""

import shutil

import pytest

from tests.registry.shelf import OWNER, indexed
from tests.samples import finished_log, saved, trained
from tests.workshop import later
from traintender.publish.moves import promote, withdraw

pytestmark = pytest.mark.slow


@pytest.fixture
def published(shop):
    """The facts of two real publications, by run."""
    shop.configure(trainings={"seg": {"path": "in", "publish_to": "models"}})
    for seed, run in enumerate("ab"):
        shop.put_all(f"in/{run}", {"20240101_120000.log.json": finished_log(), "iter_200.pth": saved(trained(seed))})
    shop.run("publish")
    return shown(shop)


def shown(shop):
    return {line.job.run: line.facts for line in shop.fleet.status(later()).models}


def test_a_deleted_checkpoint_is_missed_only_if_it_was_never_published(shop, published):
    (shop.root / "in/a/iter_200.pth").unlink()
    assert "its checkpoint is gone" in shop.run("publish")["seg/a"].headline
    assert (shop.kinds, shown(shop)) == ([], published)
    shop.put("in/a/20240202_120000.log.json", finished_log(0.6))
    shop.run("publish")
    assert shop.kinds == ["checkpoint_missing"]


@pytest.mark.parametrize("harm", ["published_missing", "published_damaged"])
def test_a_model_outlives_its_training_and_harm_to_it_is_a_finding(shop, published, harm):
    store, weights = shop.store("models"), shop.root / published["a"].model_path
    promote(store, published["a"].sha256, "production", OWNER)
    for folder in ("in/a", "out"):
        shutil.rmtree(shop.root / folder)
    shop.run("publish")
    assert (shop.kinds, shown(shop)) == ([], published)

    weights.unlink() if harm == "published_missing" else weights.write_bytes(weights.read_bytes()[::-1])
    for _ in range(2):
        shop.run("publish")
        assert (shop.kinds, set(shown(shop))) == (["alias_broken", harm], {"b"})
    promote(store, published["b"].sha256, "production", OWNER)
    withdraw(store, published["a"].sha256, OWNER)
    shop.run("publish")
    assert (shop.kinds, indexed(store)) == ([], ["b"])


def test_a_withdrawn_version_is_not_restored_nor_published_again_under_any_name(shop, published):
    store = shop.store("models")
    withdraw(store, published["a"].sha256, OWNER)
    shutil.rmtree(shop.root / "models/a")
    shutil.copytree(shop.root / "in/a", shop.root / "in/copy")
    before = store.index().keys()
    ended = shop.run("publish")
    assert {name: "owner withdrew a" in one.headline for name, one in ended.items()} == {
        "seg/a": True,
        "seg/copy": True,
    }
    assert (store.index().keys(), indexed(store), set(shown(shop)), shop.kinds) == (before, ["b"], {"b"}, [])
    assert shop.run("publish") == {}


@pytest.mark.parametrize("keeps_checkpoint", [True, False])
def test_a_runs_report_falls_back_to_the_version_before_a_withdrawn_one(shop, published, keeps_checkpoint):
    shop.put_all("in/a", {"20240202_120000.log.json": finished_log(0.6), "iter_200.pth": saved(trained(2))})
    shop.run("publish")
    withdraw(shop.store("models"), shown(shop)["a"].sha256, OWNER)
    if not keeps_checkpoint:
        (shop.root / "in/a/iter_200.pth").unlink()
    assert "owner withdrew a" in shop.run("publish")["seg/a"].headline
    report, first = shop.report("publish/seg/a/report.json"), published["a"].sha256
    assert (report["sha256"], [one["sha256"] for one in report["versions"]]) == (first, [first])
    assert (shown(shop), shop.kinds, shop.run("publish")) == (published, [], {})
