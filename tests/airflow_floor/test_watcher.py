import asyncio
import importlib
import shutil

import pytest

from tests.samples import results
from traintender_airflow.trigger import PendingWorkTrigger, Watch


@pytest.fixture
def shop(shop, monkeypatch):
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    shop.configure(evals={"lm": {"path": "in/{run}"}})
    shop.put_all("in", {"a/a_1.json": results(0.5), "b/b_1.json": results(0.5)})
    return shop


def test_it_wakes_once_for_new_work_and_again_only_much_later(shop):
    watch = Watch("evals")
    assert watch.poll(0) == ["lm/a: it is new", "lm/b: it is new"]
    assert watch.poll(2) == []
    shop.run("evals", runs={"a"})
    assert watch.poll(4) == []
    assert watch.poll(301) == ["lm/b: it is new"]
    shop.run("evals")
    shop.put("in/a/a_2.json", results(0.6))
    assert watch.poll(303) == ["lm/a: its files changed"]
    shop.run("evals")
    assert watch.poll(400) == watch.poll(9000) == []
    assert shop.report("heartbeats/evals.json")["pipeline"] == "evals"


def test_it_wakes_for_a_source_that_vanishes(shop):
    watch = Watch("evals")
    shop.run("evals")
    shutil.rmtree(shop.root / "in")
    assert (watch.poll(0), watch.poll(31)) == ([], ["the summary is out of date"])
    shop.run("evals")
    assert watch.poll(400) == watch.poll(900) == []


def test_it_outlives_a_broken_fleet_file(shop):
    watch = Watch("evals")
    shop.configure(evls={})
    assert "did you mean `evals`?" in watch.poll(0)[0]
    assert watch.poll(2) == []
    shop.configure(evals={"lm": {"path": "in/a"}})
    assert watch.poll(4) == ["lm: it is new"]


def test_the_trigger_fires_after_serialisation(shop):
    path, arguments = PendingWorkTrigger("evals").serialize()
    module, name = path.rsplit(".", 1)
    trigger = getattr(importlib.import_module(module), name)(**arguments)

    async def first_event():
        return await anext(trigger.run())

    assert asyncio.run(first_event()).payload["reasons"] == 2
