"""Passes that are killed or overlap never start a launch twice."""

import itertools
import multiprocessing
import os
import signal
import sys
from collections import Counter

import pytest

from tests.launches.runs import NOTE, Runs
from tests.servers import until
from tests.workshop import Workshop, later
from traintender.core.events import read_events
from traintender.core.jobs import Request
from traintender.core.runner import run_job
from traintender.core.scan import scan_section
from traintender.domain.launch_journal import LaunchJournal, ask_again

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forking is unsafe elsewhere")]

# A file takes effect at the first two, and a write is over at the third.
MOMENTS = ("os.rename", "os.link", "os.remove", "subprocess.Popen")


def start_pass(runs, dying_at=None):
    moments = itertools.count()

    def watch(event, arguments):
        if event in MOMENTS and next(moments) == dying_at:
            os.kill(os.getpid(), signal.SIGKILL)

    def run():
        sys.addaudithook(watch)
        runs.tend(force=True)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def test_a_pass_is_killed_before_and_after_each_of_its_writes(tmp_path):
    outcomes = Counter()
    for moment in itertools.count():
        (folder := tmp_path / str(moment)).mkdir()
        runs = Runs(shop := Workshop(folder))
        runs.save(100)
        (process := start_pass(runs, dying_at=moment)).join(60)
        runs.tend()
        runs.tend(force=True)
        (launch,) = runs.launches()
        outcomes[launch.state, len(runs.started), *shop.kinds] += 1
        events = Counter(one.type for one in read_events(shop.fleet.output, run="a") if one.type.startswith("launch"))
        assert events == {"launch_started": 1, **({"launch_ended": 1} if launch.state == "waiting" else {})}
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
    assert set(outcomes) == {("waiting", 1), ("unknown", 0, "launch_unknown"), ("unknown", 1, "launch_unknown")}


def test_passes_that_overlap_start_each_launch_once_and_keep_the_bound(runs):
    runs.configure(max_waiting=6)
    runs.begin()
    runs.save(*range(1, 9))
    for process in [start_pass(runs) for _ in range(4)]:
        process.join(60)
        assert process.exitcode == 0
    assert sorted(runs.started) == [f"a {step}" for step in range(1, 7)]


def test_a_pass_with_an_old_listing_does_not_undo_a_newer_one(runs, shop):
    runs.save(100)
    (stale,) = scan_section(shop.fleet.section("launches")).statuses
    runs.save(100)
    runs.tend()
    runs.save(200)
    runs.tend()
    run_job(stale, Request())
    runs.tend(force=True)
    assert (runs.started, shop.kinds) == (["a 100", "a 200"], [])


def test_a_launch_is_unknown_only_once_its_process_is_dead_and_can_then_be_asked_for(runs, shop):
    runs.configure(command=[*NOTE[:2], f"{NOTE[2]}; until [ -e go ]; do sleep 0.05; done", "note", "{step}"])
    runs.save(100)
    process = start_pass(runs)
    try:
        until(lambda: runs.started, 30, "the command")
        runs.tend()
        assert (runs.states(), shop.kinds) == ([(100, "running")], [])
    finally:
        process.kill()
        process.join()
        shop.put("go", "")
    runs.tend(later(minutes=2))
    assert (runs.states(), shop.kinds) == ([(100, "unknown")], ["launch_unknown"])
    ask_again(shop.fleet.output, "llm", "a", 1, "owner", later())
    runs.tend()
    assert (runs.started, shop.kinds) == (["100", "100"], [])


def test_a_claim_on_another_machine_is_unknown_after_its_timeout_and_done_when_its_result_comes(runs, shop):
    runs.save(100)
    runs.tend()
    (launch,) = runs.launches()
    elsewhere = launch.process.model_copy(update={"host": "another"})
    claim = launch.model_copy(update={"state": "running", "process": elsewhere, "ended_at": None})
    LaunchJournal(shop.fleet.output, "llm", "a").update(lambda _: [claim])
    runs.tend(force=True)
    assert runs.states() == [(100, "running")]
    runs.tend(later(minutes=15))
    assert runs.states() == [(100, "unknown")]
    runs.score(100)
    runs.tend(later(minutes=16))
    assert (runs.states(), runs.started, shop.kinds) == ([(100, "done")], ["a 100"], [])
