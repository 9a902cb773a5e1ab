import math
import os
import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import header, lines, results, train, val
from tests.workshop import later
from traintender.trainings.slowdown import slowdown

REPORT = "trainings/seg/run/report.json"


def falling(count, seed=0, noise=0.03):
    draw = random.Random(seed)
    return [(2 + 8 * math.exp(-n / 15)) * (1 + draw.gauss(0, noise)) for n in range(count)]


def monitor(shop, files, now=None, **settings):
    shop.configure(trainings={"seg": {"path": "in", **settings}}, evals={"zero-shot": {"path": "evals/{run}"}})
    shop.put_all("in/run", files)
    shop.run("trainings", now)
    return shop.report(REPORT)


def log(losses, seconds=None):
    rows = [train(50 * n, loss) | {"time": seconds[n - 1] if seconds else 1} for n, loss in enumerate(losses, 1)]
    return {"1.log.json": lines(header(100_000), *rows)}


@given(st.integers(0, 10_000), st.integers(0, 400), st.floats(0, 0.3))
def test_noise_is_no_symptom(seed, count, noise):
    losses = falling(count, seed, noise)
    assert slowdown(range(count - 80), losses[80:], 10) is None


@pytest.mark.parametrize(
    ("after", "kinds"),
    [([3] * 10, ["loss_spike"]), ([9] * 4 + [2] * 6, []), ([3] * 30 + [2] * 3, []), ([50] * 10, ["diverged"])],
    ids=["persists", "blip", "recovered", "exploded"],
)
def test_loss_spikes(shop, after, kinds):
    monitor(shop, log(falling(120) + after))
    assert shop.kinds == kinds


@pytest.mark.parametrize(
    ("seconds", "kinds"),
    [([1] * 60 + [2] * 20, ["slowdown"]), ([1] * 70 + [9] * 10, []), ([0.01] * 60 + [0.05] * 20, [])],
    ids=["lasting", "short", "for under a minute"],
)
def test_slowdowns(shop, seconds, kinds):
    monitor(shop, log(falling(80), seconds))
    assert shop.kinds == kinds


def test_speed_and_time_left(shop):
    report = monitor(shop, log([1, 1, 1], [9, 0.5, 0.5]))
    assert (report["seconds_per_iter"], report["seconds_left"], report["progress"]) == (0.5, 99_850 * 0.5, 0.0015)
    rows = [train(50), train(100), val(0.1), train(50, epoch=2)]
    report = monitor(shop, {"1.log.json": lines({"config": "total_epochs = 4"}, *rows)})
    assert (report["seconds_left"], report["curves"]["loss"]["x"]) == (250 * 0.3, [0.5, 1, 1.5])


def state(step, loss=1.0):
    history = [{"step": n, "loss": loss} for n in range(100, step + 1, 100)]
    return {"global_step": step, "max_steps": 10_000, "log_history": history}


def save(shop, step, hours_ago, loss=1.0):
    path = f"in/run/checkpoint-{step}/trainer_state.json"
    shop.put(path, state(step, loss))
    os.utime(shop.root / path, (time.time() - hours_ago * 3600,) * 2)


@pytest.mark.parametrize("keeps_old_checkpoints", [True, False])
def test_a_trainer_stalls_only_once_its_next_save_is_overdue(shop, keeps_old_checkpoints):
    save(shop, 500, 3)
    monitor(shop, {}, later(hours=-2))
    assert [finding.severity for finding in shop.summary.findings] == ["warning"]
    if not keeps_old_checkpoints:
        shop.store("in/run").delete("checkpoint-500/trainer_state.json")
    save(shop, 1000, 1)
    report = monitor(shop, {})
    assert (report["state"], report["last_checkpoint"]["age_seconds"]) == ("running", pytest.approx(3600, abs=60))
    assert report["seconds_left"] == pytest.approx(18 * 7200, rel=0.01)
    assert monitor(shop, {}, later(minutes=100))["state"] == "stalled"
    assert [finding.severity for finding in shop.summary.findings] == ["critical"]


def test_a_trainers_furthest_state_counts_unless_a_newer_one_contradicts_it(shop):
    save(shop, 1000, 2)
    save(shop, 500, 1)
    assert monitor(shop, {})["reached"] == 1000
    save(shop, 500, 1, loss=2.0)
    assert monitor(shop, {})["reached"] == 500


def test_a_half_written_state_is_a_fault_only_if_it_stays_so(shop):
    save(shop, 500, 0)
    assert (monitor(shop, {"checkpoint-1000/trainer_state.json": '{"global'})["reached"], shop.kinds) == (500, [])
    assert (monitor(shop, {}, later(minutes=2))["reached"], shop.kinds) == (500, ["unreadable_file"])


def test_evals_that_lag_behind_the_checkpoints(shop):
    def after(evaluated, saved):
        shop.put_all("evals/run", {f"run_{step}.json": results(0.5) for step in evaluated})
        monitor(shop, log([1]) | {f"iter_{step}.pth": "" for step in saved})
        shop.run("evals")
        shop.run("trainings")
        return [finding.message for finding in shop.summary.findings]

    assert after([1000, 2000], range(100, 4001, 100)) == []  # only every tenth is evaluated
    assert after([], [4100]) == ["the last checkpoint is of step 4,100, but the evals in `zero-shot` end at 2,000"]
    assert after([3000], []) == []
