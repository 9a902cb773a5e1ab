"""Settling where the server's clock is behind ours, which the passes here show by running two hours ahead."""

import pytest

from tests.samples import results
from tests.workshop import later
from traintender.core.scan import scan_section
from traintender.core.settling import Sightings


@pytest.fixture
def shop(shop):
    shop.configure(evals={"lm": {"path": "in/{run}"}}, settle="1m")
    shop.put("in/a/a_1.json", results(0.1))
    return shop


@pytest.mark.parametrize("name", ["a_1.json", "a_2.json"], ids=["rewritten", "new"])
def test_a_file_is_no_older_than_the_receipt_that_did_not_see_it(shop, name):
    assert set(shop.run("evals", later(hours=2))) == {"lm/a"}
    shop.wait_for_clock_tick()
    shop.put(f"in/a/{name}", '{"resu')
    assert shop.states("evals", later(hours=2, seconds=10)) == {"lm/a": "settling"}
    assert shop.states("evals", later(hours=2, seconds=61)) == {"lm/a": "pending"}


def test_a_watcher_times_a_file_from_the_scan_before_each_change(shop):
    sightings = Sightings()

    def states(seconds):
        scan = scan_section(shop.fleet.section("evals"), now=later(hours=2, seconds=seconds), sightings=sightings)
        return [status.state for status in scan.statuses]

    assert states(0) == ["pending"]
    shop.put("in/b/b_1.json", '{"resu')
    assert states(2) == states(50) == ["pending", "settling"]
    shop.put("in/b/b_1.json", results(0.2))
    assert states(52) == states(105) == ["pending", "settling"]
    assert states(112) == ["pending", "pending"]
