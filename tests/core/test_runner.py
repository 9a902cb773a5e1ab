"""Receipts, settling, faults and the review, through the evals pipeline."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import results
from tests.workshop import Workshop, later, unprivileged
from traintender.core.jobs import Request
from traintender.core.runner import Fault, run_job
from traintender.core.scan import scan_section

EVALS = {"lm": {"path": "in/{run}"}}


@pytest.fixture
def shop(shop):
    shop.configure(evals=EVALS)
    shop.put("in/a/a_1.json", results(0.1))
    shop.put("in/b/b_1.json", results(0.2))
    return shop


def curve(shop, run="a"):
    report = shop.report(f"evals/lm/{run}/{run}_agg.json")
    return dict(zip(report["checkpoints"], report["results"]["piqa"]["acc"], strict=True))


def test_work_is_done_once_unless_forced(shop):
    assert set(shop.run("evals")) == {"lm/a", "lm/b"}
    assert shop.run("evals") == {}
    assert set(shop.run("evals", force=True, runs={"b"}, id="one")) == {"lm/b"}
    assert shop.run("evals", force=True, runs={"b"}, id="one") == {}, "a retry of the forced pass"


@pytest.mark.parametrize(
    "change",
    [
        lambda shop: shop.put("in/a/a_2.json", results(0.3)),
        lambda shop: shop.put("in/a/a_1.json", results(0.9)),
        lambda shop: (shop.root / "out/evals/lm/a/a_agg.json").unlink(),
        lambda shop: shop.put("out/evals/lm/a/a_agg.json", "{}"),
        lambda shop: shop.put("out/evals/lm/a/receipt.json", "{"),
    ],
    ids=["new file", "rewritten file", "deleted output", "overwritten output", "damaged receipt"],
)
def test_a_change_makes_its_own_job_pending(shop, change):
    shop.run("evals")
    change(shop)
    assert shop.states("evals") == {"lm/a": "pending", "lm/b": "current"}


def test_settings_count_but_the_place_of_the_source_does_not(shop):
    shop.run("evals")
    (shop.root / "in").rename(shop.root / "moved")
    shop.configure(evals={"lm": {"path": "moved/{run}"}})
    assert shop.run("evals") == {}
    shop.configure(evals={"lm": {"path": "moved/{run}", "batch_size": 2, "sequence_length": 8}})
    assert len(shop.run("evals")) == 2


def test_sources_and_output_in_s3(shop, s3):
    shop.configure(output=f"{s3}/out", evals={"lm": {"path": f"{s3}/{{run}}"}})
    shop.put(f"{s3}/a/a_1.json", results(0.1))
    assert set(shop.run("evals")) == {"lm/a"}
    assert shop.run("evals") == {}
    shop.put(f"{s3}/a/a_1.json", results(0.7))
    shop.run("evals")
    assert curve(shop) == {1: 0.7}


def test_a_file_must_settle_even_if_it_claims_to_be_old(shop):
    shop.configure(evals=EVALS, settle="1h")
    os.utime(shop.root / "in/a/a_1.json", (0, 0))
    assert shop.states("evals") == {"lm/a": "settling", "lm/b": "settling"}
    assert len(shop.run("evals", later(minutes=61))) == 2


def arrive(shop, name, content):
    """Write a file of the run `a`. Returns its change time, and the seconds since the run's change before it."""
    before = max(path.stat().st_ctime for path in (shop.root / "in/a").iterdir())
    shop.wait_for_clock_tick()
    shop.put(f"in/a/{name}", content)
    changed = (shop.root / "in/a" / name).stat().st_ctime
    return datetime.fromtimestamp(changed, UTC), changed - before


def test_a_steady_stream_of_files_holds_a_job_back_only_for_a_while(shop):
    now, gap = arrive(shop, "a_2.json", results(0.5))
    shop.configure(evals=EVALS, settle=f"{gap / 2:.6f}s")
    assert shop.states("evals", now)["lm/a"] == "settling"
    shop.configure(evals=EVALS, settle=f"{gap / 4:.6f}s")
    assert [item.path for item in shop.run("evals", now)["lm/a"].left_out] == ["a/a_2.json"]
    assert curve(shop) == {1: 0.1}
    shop.run("evals", later(minutes=1))
    assert curve(shop) == {1: 0.1, 2: 0.5}


def test_a_file_being_rewritten_is_not_dropped_from_the_output(shop):
    shop.put("in/a/a_2.json", results(0.5))
    shop.run("evals")
    now, gap = arrive(shop, "a_2.json", '{"resu')
    shop.configure(evals=EVALS, settle=f"{gap / 10:.6f}s")
    assert shop.run("evals", now) == shop.run("evals", now, force=True, runs={"a"}) == {}
    assert curve(shop) == {1: 0.1, 2: 0.5}


def test_bad_input_gets_a_receipt_keeps_the_last_output_and_is_tried_again_when_it_changes(shop):
    shop.run("evals")
    shop.put("in/a/a_1.json", '{"results": ')
    shop.put("in/b/b_2.json", results(0.4))
    ended = shop.run("evals")
    assert (ended["lm/a"].outcome, ended["lm/b"].outcome) == ("failed", "done")
    assert "a/a_1.json: not valid JSON" in ended["lm/a"].headline
    assert shop.kinds == ["job_failed", "unreadable_file"]
    assert curve(shop) == {1: 0.1}
    assert shop.run("evals") == {}
    shop.put("in/a/a_1.json", results(0.6))
    shop.run("evals")
    assert (curve(shop), shop.kinds) == ({1: 0.6}, [])


def test_a_finding_keeps_its_id_and_age_while_its_message_changes(shop):
    shop.put("in/a/a_2.json", "{")
    shop.run("evals")
    (first,) = shop.summary.findings
    shop.put("in/a/a_2.json", {"results": {}})
    shutil.rmtree(shop.root / "out/summaries")
    shop.run("evals", later(hours=1))
    (second,) = shop.summary.findings
    assert (second.id, second.since) == (first.id, first.since)
    assert second.message != first.message


def test_a_fault_of_the_surroundings_gets_no_receipt_and_backs_off(shop):
    obstacle = shop.root / "out/evals/lm/a/a_agg.json"
    obstacle.mkdir(parents=True)
    ended = shop.run("evals")
    assert isinstance(ended["lm/a"], Fault)
    assert not (obstacle.parent / "receipt.json").exists()
    assert shop.kinds == ["job_fault"]
    assert shop.states("evals") == {"lm/a": "backing_off", "lm/b": "current"}
    assert shop.states("evals", later(seconds=31))["lm/a"] == "pending"
    shop.run("evals")
    assert shop.states("evals", later(seconds=31))["lm/a"] == "backing_off"
    obstacle.rmdir()
    shop.run("evals")
    assert (curve(shop), shop.kinds) == ({1: 0.1}, [])


KILLED_AT_OUTPUT = """
import os, signal, sys
sys.addaudithook(lambda event, args: event == "os.rename" and str(args[1]).endswith("/a_agg.json")
                 and os.kill(os.getpid(), signal.SIGKILL))
from traintender.cli.app import main
main()
"""


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_process_goes_last_and_then_becomes_a_finding(shop):
    command = [sys.executable, "-c", KILLED_AT_OUTPUT, "run", "--fleet", shop.fleet_file]
    for others in ("pending", "current", "current"):
        assert subprocess.run(command, check=False, capture_output=True).returncode == -signal.SIGKILL
        assert shop.states("evals")["lm/b"] == others
    assert shop.run("evals") == {}
    assert shop.kinds == ["job_kills_worker"]
    assert shop.states("evals", later(hours=25))["lm/a"] == "pending"
    shop.run("evals", force=True)
    assert (curve(shop), shop.kinds) == ({1: 0.1}, [])


def test_a_slower_twin_cannot_leave_an_old_output_standing(shop):
    slow = scan_section(shop.fleet.section("evals")).statuses[0]
    shop.put("in/a/a_2.json", results(0.5))
    shop.run("evals")
    run_job(slow, Request())
    assert curve(shop) == {1: 0.1}
    shop.run("evals")
    assert curve(shop) == {1: 0.1, 2: 0.5}


@pytest.mark.parametrize("kind", ["source_missing", "source_empty", "source_unreachable"])
def test_a_source_out_of_sight_is_a_finding_and_changes_nothing_else(shop, kind):
    shop.put("in/a/a_2.json", "{")
    shop.run("evals")
    (shop.root / "in").rename(shop.root / "away")
    if kind == "source_empty":
        (shop.root / "in").mkdir()
    if kind == "source_unreachable":
        shop.configure(evals={"lm": {"path": "s3://fleet/{run}"}})
    assert shop.run("evals") == {}
    assert shop.kinds == [kind, "unreadable_file"]
    assert (len(shop.summary.jobs), curve(shop)) == (2, {1: 0.1})
    (shop.root / "away").replace(shop.root / "in")
    shop.configure(evals=EVALS)
    assert shop.run("evals") == {}
    assert shop.kinds == ["unreadable_file"]


def test_a_run_or_source_that_is_gone_is_retired_and_its_outputs_stay(shop):
    shop.put("in/a/a_2.json", "{")
    shop.run("evals")
    shutil.rmtree(shop.root / "in/a")
    shop.run("evals")
    assert ([line.run for line in shop.summary.jobs], shop.kinds) == (["b"], [])
    shop.configure()
    shop.run("evals")
    assert shop.summary.jobs == []
    assert shop.report("evals/lm/a/a_agg.json")["checkpoints"] == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse names that are not UTF-8")
def test_odd_names_stay_inside_the_output(shop):
    shop.configure(evals={"../up": {"path": "in/{run}"}})
    shop.put("in/caf\udce9 {{ x }}/r_1.json", results(0.1))
    assert {receipt.outcome for receipt in shop.run("evals").values()} == {"done"}
    assert shop.run("evals") == {}
    assert [path.name for path in (shop.root / "out/evals").iterdir()] == ["%2E.%2Fup"]


@given(st.lists(st.tuples(st.sampled_from(["write", "delete", "pass", "lose output"]), st.integers(1, 3)), max_size=10))
def test_any_order_of_changes_and_passes_ends_in_the_right_output(events):
    with tempfile.TemporaryDirectory() as folder:
        shop, expected = Workshop(Path(folder)), {0: 0}
        shop.configure(evals=EVALS)
        shop.put("in/a/a_0.json", results(0))
        for value, (event, step) in enumerate(events):
            if event == "write":
                shop.put(f"in/a/a_{step}.json", results(value))
                expected[step] = value
            elif event == "delete":
                shop.store().delete(f"in/a/a_{step}.json")
                expected.pop(step, None)
            elif event == "pass":
                shop.run("evals")
            else:
                shop.store().delete("out/evals/lm/a/a_agg.json")
        shop.run("evals")
        assert curve(shop) == expected
        assert shop.run("evals") == {}


@pytest.mark.parametrize("lost", ["in/a/a_2.json", "out/evals/lm/a/a_agg.json"])
def test_a_file_that_never_settles_does_not_keep_a_loss_from_being_mended(shop, lost):
    shop.put("in/a/a_2.json", results(0.5))
    shop.run("evals")
    now, gap = arrive(shop, "status.json", "{")
    shop.configure(evals=EVALS, settle=f"{gap / 10:.6f}s")
    shop.store().delete(lost)
    shop.run("evals", now)
    assert curve(shop) == ({1: 0.1} if lost.startswith("in") else {1: 0.1, 2: 0.5})


def test_what_may_not_be_read_is_left_out_unless_that_would_shrink_the_output():
    with tempfile.TemporaryDirectory() as folder:
        shop = Workshop(Path(folder))
        shop.configure(evals={"lm": {"path": "in/{run}", "same_model": True}})
        shop.put_all("in/a", {"a_1.json": results(0.1), "old/a_2.json": results(0.2)})
        shop.run("evals")
        shop.put_all("in/a", {"a_3.json": results(0.3), "a_4.json": results(0.4)})
        with unprivileged(shop.root):
            (shop.root / "in/a/a_3.json").chmod(0)
            (shop.root / "out/evals/lm/a/receipt.json").chmod(0)
            shop.run("evals")
            assert (list(curve(shop)), shop.kinds) == ([1, 2, 4], ["unreadable_file"])
            (shop.root / "in/a/a_3.json").chmod(0o600)
            shop.run("evals", later(minutes=11))
            assert (list(curve(shop)), shop.kinds) == ([1, 2, 3, 4], [])
            for path, kind in {"old": "unreadable_folder", "a_1.json": "job_fault"}.items():
                (shop.root / "in/a" / path).chmod(0)
                shop.run("evals", force=True)
                (shop.root / "in/a" / path).chmod(0o700)
                assert (list(curve(shop)), shop.kinds) == ([1, 2, 3, 4], [kind])


def test_a_source_whose_output_folder_is_unusable_holds_up_no_other(shop):
    shop.configure(evals={"blocked": {"path": "in/a"}, **EVALS})
    shop.put("out/evals/blocked", "a file")
    shop.run("evals")
    assert shop.states("evals") == {"blocked": "pending", "lm/a": "current", "lm/b": "current"}


def test_a_source_inside_the_outputs_is_refused(shop):
    shop.configure(output=".", evals={"lm": {"path": "evals"}, "other": {"path": "in/a"}})
    shop.put("evals/a_1.json", results(0.1))
    assert set(shop.run("evals")) == {"other"}
    assert "give `output` a folder of its own" in shop.summary.findings[0].message


def test_a_malformed_endpoint_stops_only_sources_in_s3(shop, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:1")
    shop.configure(evals={**EVALS, "far": {"path": "s3://fleet/evals"}})
    assert (len(shop.run("evals")), shop.kinds) == (2, ["source_unreachable"])
