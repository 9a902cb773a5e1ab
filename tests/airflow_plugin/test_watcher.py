import asyncio
import importlib
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import results
from traintender.fleet import PIPELINES
from traintender_airflow.sensor import batch_size
from traintender_airflow.trigger import CORE_SHARE, PendingWorkTrigger, PipelineWatcher, fair_pause


@pytest.fixture
def shop(shop, monkeypatch):
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    shop.configure(evals={"lm": {"path": "in/{run}"}})
    shop.put_all("in", {"a/a_1.json": results(0.5), "b/b_1.json": results(0.5)})
    return shop


def test_it_wakes_once_for_new_work_and_again_only_much_later(shop):
    watcher = PipelineWatcher("evals")
    assert watcher.poll(0) == ["lm/a: it is new", "lm/b: it is new"]
    assert watcher.poll(2) == []
    shop.run("evals", runs={"a"})
    assert watcher.poll(4) == []
    assert watcher.poll(301) == ["lm/b: it is new"]
    shop.run("evals")
    shop.put("in/a/a_2.json", results(0.6))
    assert watcher.poll(303) == ["lm/a: its files changed"]
    shop.run("evals")
    assert watcher.poll(400) == watcher.poll(9000) == []
    assert shop.report("heartbeats/evals.json")["pipeline"] == "evals"


def test_it_wakes_for_a_source_that_vanishes(shop):
    watcher = PipelineWatcher("evals")
    shop.run("evals")
    shutil.rmtree(shop.root / "in")
    assert (watcher.poll(0), watcher.poll(31)) == ([], ["the summary is out of date"])
    shop.run("evals")
    assert watcher.poll(400) == watcher.poll(900) == []


def test_it_outlives_a_broken_fleet_file(shop):
    watcher = PipelineWatcher("evals")
    shop.configure(evls={})
    assert "did you mean `evals`?" in watcher.poll(0)[0]
    assert watcher.poll(2) == []
    shop.configure(evals={"lm": {"path": "in/a"}})
    assert watcher.poll(4) == ["lm: it is new"]


@pytest.mark.slow
def test_it_scans_s3_less_often_than_a_folder_even_while_s3_refuses(shop, s3, relay):
    watcher = PipelineWatcher("evals")
    watcher.poll(0)
    assert watcher.pause == 2
    shop.configure(output=s3, evals={"lm": {"path": "in/{run}"}})
    with relay.meddling(lambda call: "503"):
        reasons, rest = watcher.timed_poll(2)
    assert "SlowDown" in reasons[0]
    assert rest >= 10
    assert watcher.poll(12) == ["lm/a: it is new", "lm/b: it is new"]


@given(st.lists(st.floats(0.001, 100), min_size=1, max_size=6))
def test_watchers_together_stay_within_their_share_and_a_cheap_one_scans_more_often(costs):
    pauses = [fair_pause(cost, costs) for cost in sorted(costs)]
    assert pauses == sorted(pauses)
    assert sum(cost / pause for cost, pause in zip(sorted(costs), pauses, strict=True)) == pytest.approx(CORE_SHARE)


def test_its_heart_beats_through_a_long_rest(shop):
    watcher = PipelineWatcher("evals")
    watcher.poll(0)
    first = shop.report("heartbeats/evals.json")["at"]
    watcher.beat_while_resting(30)
    assert shop.report("heartbeats/evals.json")["at"] > first


def test_a_burst_of_light_jobs_gets_larger_batches():
    assert [batch_size(PIPELINES["evals"], pending) for pending in (3, 400, 2000, 50_000)] == [50, 50, 250, 500]
    assert batch_size(PIPELINES["publish"], 2000) == PIPELINES["publish"].batch_size


def test_the_trigger_fires_after_serialisation(shop):
    path, arguments = PendingWorkTrigger("evals").serialize()
    module, name = path.rsplit(".", 1)
    trigger = getattr(importlib.import_module(module), name)(**arguments)

    async def first_event():
        return await anext(trigger.run())

    assert asyncio.run(first_event()).payload["reasons"] == 2
