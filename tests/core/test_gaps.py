"""Links that lead nowhere and stale NFS handles: what lay behind them is not deleted."""

import errno
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import header, lines, results, train
from tests.workshop import later
from traintender.cli.run import run_pending
from traintender.core.gaps import Gap, gaps_before
from traintender.core.jobs import Request
from traintender.core.receipts import Receipt
from traintender.core.review import is_outdated
from traintender.core.scan import scan_section


def steps(shop):
    return shop.report("evals/lm/a/a_agg.json")["checkpoints"]


@pytest.fixture
def evals(shop):
    shop.configure(evals={"lm": {"path": "in/{run}", "same_model": True}})
    shop.put_all("in", {"a/a_1.json": results(0.1), "b/b_1.json": results(0.5)})
    return shop


@pytest.mark.parametrize(("link", "target"), [("old", "disk"), ("a_2.json", "disk/a_2.json")])
def test_an_unmounted_disk_shrinks_no_curve(evals, capsys, link, target):
    evals.put("disk/a_2.json", results(0.2))
    (evals.root / "in/a" / link).symlink_to(evals.root / target)
    evals.run("evals")
    (evals.root / "disk").rename(evals.root / "away")
    evals.put_all("in", {"a/a_3.json": results(0.3), "b/b_2.json": results(0.6)})
    assert not run_pending(evals.fleet, ["evals"], Request())
    printed = capsys.readouterr().out
    assert f"in/a/{link}: it is a link to {evals.root / target}, which cannot be reached" in printed
    assert "Jobs: 1 done, 1 blocked." in printed
    assert steps(evals) == [1, 2]
    (evals.root / "away").rename(evals.root / "disk")
    evals.run("evals")
    assert (steps(evals), evals.kinds) == ([1, 2, 3], [])


def test_a_stall_behind_a_dangling_link_stays_open_until_the_link_is_deleted(shop):
    shop.configure(trainings={"seg": {"path": "in"}})
    shop.put("disk/far/1.log.json", lines(header(), train(50)))
    shop.put("in/near/1.log.json", lines(header(50), train(50)))
    (shop.root / "in/far").symlink_to("../disk/far")
    shop.run("trainings", later(hours=1))
    shutil.rmtree(shop.root / "disk")
    for _ in range(2):
        shop.run("trainings", later(hours=1))
        assert (shop.kinds, [job.run for job in shop.summary.jobs]) == (
            ["input_unreachable", "stalled"],
            ["far", "near"],
        )
    assert not is_outdated(scan_section(shop.fleet.section("trainings"), now=later(hours=1)))
    (shop.root / "in/far").unlink()
    shop.run("trainings", later(hours=1))
    assert (shop.kinds, [job.run for job in shop.summary.jobs]) == ([], ["near"])


def test_the_links_that_tools_leave_dangling_are_no_finding(evals):
    evals.put_all("in/a/raw", {"scores": results(0.2), "notes": ""})
    (evals.root / "in/a/a_2.json").symlink_to("raw/scores")
    (evals.root / "in/a/debug.log").symlink_to(evals.root / "another-home/debug.log")
    (evals.root / "in/latest-run").symlink_to("run-20240101")
    evals.run("evals")
    assert (steps(evals), evals.kinds) == ([1, 2], [])
    (evals.root / "in/a/raw/scores").unlink()  # as rotation does to the target of `latest.pth`
    evals.run("evals")
    assert (steps(evals), evals.kinds) == ([1], [])


def go_stale(monkeypatch, name, times):
    scandir, left = os.scandir, [times]

    def stale(path):
        if os.path.basename(path) == name and left[0]:
            left[0] -= 1
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE), str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", stale)


@pytest.mark.parametrize(("folder", "times"), [("in", 1), ("old", 1), ("checkpoint-5", 1)])
def test_a_stale_handle_that_passes_is_no_finding(evals, monkeypatch, folder, times):
    evals.put_all("in/a", {"old/a_2.json": results(0.2), "checkpoint-5/weights.bin": ""})
    go_stale(monkeypatch, folder, times)
    evals.run("evals")
    assert (steps(evals), evals.kinds) == ([1, 2], [])


def test_a_handle_that_stays_stale_holds_up_its_own_job_only(evals, monkeypatch):
    evals.put("in/a/old/a_2.json", results(0.2))
    evals.run("evals")
    go_stale(monkeypatch, "old", 99)
    assert set(evals.run("evals", force=True)) == {"lm/b"}
    assert (steps(evals), evals.kinds) == ([1, 2], ["input_unreachable"])


def test_a_folder_that_is_stale_from_the_first_is_not_left_out_silently(evals, monkeypatch):
    evals.put("in/a/old/a_2.json", results(0.2))
    go_stale(monkeypatch, "old", 99)
    evals.run("evals")
    assert (steps(evals), evals.kinds) == ([1], ["unreadable_folder"])


@pytest.mark.parametrize(
    ("mount", "target"), [("disk", "disk"), ("in/a/.scratch", "in/a/.scratch"), ("in/a/m", "in/a/m/s")]
)
def test_an_empty_mount_point_is_no_deletion(evals, mount, target):
    is_file = mount != target
    evals.put(target if is_file else f"{target}/a_2.json", results(0.2))
    (evals.root / "in/a" / ("a_2.json" if is_file else "old")).symlink_to(evals.root / target)
    evals.run("evals")
    shutil.rmtree(evals.root / mount)
    (evals.root / mount).mkdir()
    evals.run("evals")
    assert (steps(evals), evals.kinds) == ([1, 2], ["input_unreachable"])


PATHS = st.lists(st.sampled_from(["a", "ab", "b"]), min_size=1, max_size=3).map("/".join)


@given(st.lists(PATHS), st.sets(PATHS))
def test_a_gap_counts_exactly_when_an_input_lay_at_or_below_it(inputs, paths):
    found = gaps_before(Receipt.model_construct(inputs=inputs), {path: Gap(path, "") for path in paths})
    assert {gap.address for gap in found} == {
        path for path in paths for one in inputs if f"{one}/".startswith(f"{path}/")
    }
