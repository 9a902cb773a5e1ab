"""Which of a study's configs are launched."""

import pytest

from tests.launches.runs import NOTE
from tests.workshop import later
from traintender.core.errors import UsageError
from traintender.domain.launch_journal import ask_again, read_command_launches

pytestmark = pytest.mark.slow


def configure(shop, launch, **study):
    shop.put("prior.yaml", "code: 1\nweb: 3\nbooks: 2\n")
    on_config = launch and {"command": [*NOTE, "{name}", "{round}", "{config}"], **launch}
    shop.configure(mixtures={"pile": {"prior": "prior.yaml", "count": 3, "on_config": on_config, **study}})


def tend(shop, now=None, **asked):
    shop.run("mixtures", now, **asked)
    shop.run("launches", now)


def test_configs_are_launched_as_results_make_room_and_rounds_follow(runs, shop):
    configure(shop, {"max_waiting": 2}, losses="losses.csv", target="loss", enough=1)
    assert (shop.run("launches"), shop.kinds) == ({}, [])
    tend(shop)
    assert runs.started == [f"n{n} 1 {shop.root}/out/mixtures/pile/round-0001/n{n}.yaml" for n in (1, 2)]
    shop.put("losses.csv", "name,loss\nn2,3.1\n")
    tend(shop)
    assert len(runs.started) == 3
    shop.put("losses.csv", "name,loss\nn1,3.2\nn2,3.1\nn3,nan\n")
    tend(shop)
    assert [line[:4] for line in runs.started] == ["n1 1", "n2 1", "n3 1", "n4 2", "n5 2"]
    tend(shop, later(days=2))
    assert [one.message[:36] for one in shop.summary.findings] == ["n4 and 1 more of round 2: no result "]


def states(shop):
    """Those of the first round's configs in the study, and those of their launches."""
    configs = shop.report("mixtures/pile/report.json")["configs"]
    launches = {one.name: one.state for one in read_command_launches(shop.fleet.output, "pile", None)}
    return [(one["state"], launches[one["name"]]) for one in configs[:3]]


def test_a_config_whose_command_failed_holds_up_no_round_and_waits_again_when_it_is_asked_for(runs, shop):
    study = {"losses": "losses.csv", "target": "loss", "enough": 1}
    configure(shop, {"command": ["test", "{name}", "!=", "n2"]}, **study)
    tend(shop)
    tend(shop)
    assert states(shop) == [("waiting", "waiting"), ("failed", "failed"), ("waiting", "waiting")]
    shop.put("losses.csv", "name,loss\nn1,3.2\nn3,3.1\n")
    tend(shop)
    assert len(shop.report("mixtures/pile/report.json")["rounds"]) == 2
    configure(shop, {"timeout": "1m"}, **study)
    ask_again(shop.fleet.output, "pile", None, 2, "owner", later())
    shop.run("launches")
    tend(shop)
    assert (states(shop)[1], [line[:4] for line in runs.started]) == (("waiting", "waiting"), ["n2 1"])


def test_an_overdue_config_has_failed_until_its_run_shows_and_is_not_launched_again(runs, shop):
    configure(shop, {"results_within": "1h"}, losses="losses.csv", target="loss")
    tend(shop)
    shop.put("losses.csv", "name,loss\nn1,running\n")
    for _ in range(2):
        tend(shop, later(hours=2))
    assert states(shop) == [("waiting", "overdue"), ("failed", "overdue"), ("failed", "overdue")]
    shop.put("losses.csv", "name,loss\nn1,running\nn2,3.1\nn3,nan\n")
    tend(shop, later(hours=3))
    assert states(shop) == [("waiting", "overdue"), ("done", "done"), ("failed", "done")]
    assert len(runs.started) == 3


def test_a_study_that_gains_a_command_launches_its_newest_round_alone(runs, shop):
    configure(shop, None)
    tend(shop)
    tend(shop, new_round=True)
    configure(shop, {"max_waiting": 1})  # it names no results, so none is waited for
    tend(shop)
    tend(shop, force=True)
    assert [line[:4] for line in runs.started] == ["n4 2", "n5 2", "n6 2"]


def test_a_study_and_a_source_that_both_launch_need_two_names(shop):
    launch = {"command": ["true"]}
    shop.configure(trainings={"a": {"path": "x", "on_checkpoint": launch}}, mixtures={"a": {"on_config": launch}})
    with pytest.raises(UsageError, match="rename one of them"):
        _ = shop.fleet
