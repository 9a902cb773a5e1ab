import shutil

import pytest

from tests.mixtures.studies import configure, loss, mixtures, report
from tests.samples import lines
from traintender.core.errors import UsageError

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\nRuntimeError: bad batch\n'


def study(shop, **settings):
    source = {"path": "proxies/{run}", "planned": 20, "log": {"file": "metrics.jsonl"}}
    settings = {"trainings": "proxies", "target": "val_loss", "count": 4, **settings}
    configure(shop, sections={"trainings": {"proxies": source}}, **settings)


def train(shop, name, *validations):
    """A log with a validation after every ten steps."""
    rows = [
        ({"step": 10 * n, "loss": 3 - n / 10}, {"step": 10 * n, "val_loss": one})
        for n, one in enumerate(validations, 1)
    ]
    shop.put(f"proxies/{name}/metrics.jsonl", lines(*(row for pair in rows for row in pair)))


def both_passes(shop):
    shop.run("trainings")
    return shop.run("mixtures")


def states(shop):
    return [one["state"] for one in report(shop)["configs"]]


@pytest.fixture
def started(shop):
    study(shop)
    shop.run("mixtures")
    return shop


def test_finished_runs_give_their_last_validation_and_a_crashed_one_has_failed(started):
    train(started, "n1", 1.0, 2.5)
    train(started, "n2", 3.0, 2.25)
    train(started, "n3", 0.1)
    started.put("proxies/n3/train.log", TRACEBACK)
    train(started, "n4", 0.1)
    train(started, "baseline", 0.1, 0.1)
    both_passes(started)
    runs = report(started)["runs"]
    assert states(started) == ["done", "done", "failed", "waiting"]
    assert (runs["best"], runs["step"]) == ({"name": "n2", "value": 2.25}, 20)
    assert [one["reason"] for one in runs["left_out"]] == ["it crashed: RuntimeError: bad batch", "it is running"]

    study(started, step=10)
    both_passes(started)
    assert report(started)["runs"]["best"] == {"name": "n1", "value": 1.0}


def test_the_steps_of_a_running_proxy_do_not_wake_the_study_but_its_end_does(started):
    train(started, "n1", 3.0)
    both_passes(started)
    train(started, "n1", 2.9)
    assert both_passes(started) == {}
    train(started, "n1", 2.9, 2.8)
    both_passes(started)
    assert states(started)[0] == "done"


def test_a_deleted_run_leaves_the_study_and_one_that_is_not_finite_has_failed(started):
    for name, last in (("n1", 2.0), ("n2", float("nan")), ("n3", 2.0)):
        train(started, name, 3.0, last)
    both_passes(started)
    shutil.rmtree(started.root / "proxies/n1")
    both_passes(started)
    assert states(started) == ["waiting", "failed", "done", "waiting"]


def test_a_misspelt_target_or_source_is_named(started):
    train(started, "n1", 3.0, 2.0)
    study(started, target="val_los")
    assert "did you mean `val_loss`" in both_passes(started)["study"].headline
    study(started, trainings="proxys")
    with pytest.raises(UsageError, match=r"mixtures\.study\.trainings: .* did you mean `proxies`"):
        both_passes(started)


@pytest.mark.slow
def test_a_study_learns_from_its_trainings_and_aims_the_next_round(shop):
    study(shop, count=24)
    shop.run("mixtures")
    for number, weights in mixtures(shop).items():
        train(shop, f"n{number}", 9.0, loss(weights))
    both_passes(shop)
    assert [(one["cause"], one["guided"]) for one in report(shop)["rounds"]] == [("start", 0), ("results", 18)]
    assert report(shop)["best"]["weights"]["web"] == pytest.approx(0.6, abs=0.1)
