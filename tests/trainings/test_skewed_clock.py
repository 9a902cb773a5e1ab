"""A file server whose clock is behind must not make a live training look stalled or stopped."""

import os

import pytest

from tests.samples import header, lines, train
from tests.workshop import later

LOG = "in/fcn/20240101_000000.log.json"


@pytest.fixture
def shop(shop):
    shop.configure(trainings={"seg": {"path": "in"}})
    return shop


def log_up_to(shop, step, dated):
    shop.wait_for_clock_tick()
    shop.put(LOG, lines(header(), *map(train, range(10, step + 1, 10))))
    os.utime(shop.root / LOG, (dated.timestamp(),) * 2)


def state(shop, now=None):
    shop.run("trainings", now)
    return shop.report("trainings/seg/fcn/report.json")["state"]


@pytest.mark.parametrize(("hours_behind", "at_first_sight"), [(2, "stalled"), (96, "stopped")])
def test_a_step_that_was_seen_to_change_is_recent(shop, hours_behind, at_first_sight):
    log_up_to(shop, 10, later(hours=-hours_behind))
    assert state(shop) == at_first_sight
    log_up_to(shop, 20, later(hours=-hours_behind, minutes=20))
    assert (state(shop, later(minutes=20)), shop.kinds) == ("running", [])
    assert state(shop, later(minutes=49)) == "running"
    assert (state(shop, later(minutes=51)), shop.kinds) == ("stalled", ["stalled"])


def test_a_pass_that_had_nothing_to_do_counts_as_the_pass_before(shop):
    log_up_to(shop, 10, later(hours=-2))
    assert state(shop) == "stalled"
    assert shop.run("trainings", later(hours=5)) == {}
    log_up_to(shop, 20, later(hours=3, minutes=5))
    assert state(shop, later(hours=5, minutes=5)) == "running"


def test_a_time_between_two_passes_is_believed(shop):
    log_up_to(shop, 10, later())
    assert state(shop) == "running"
    log_up_to(shop, 20, later(minutes=10))
    assert state(shop, later(hours=2)) == "stalled"


def test_an_old_run_stays_stopped_when_its_report_is_lost(shop):
    log_up_to(shop, 10, later(days=-30))
    assert state(shop) == "stopped"
    (shop.root / "out/trainings/seg/fcn/report.json").unlink()
    assert state(shop) == "stopped"
