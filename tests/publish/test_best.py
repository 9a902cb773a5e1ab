"""Which checkpoint is published, on small files in the Trainer's and mmcv's formats."""

import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save

from tests.event_files import NAME, event_file, scalars, trainer_arguments
from tests.samples import results
from tests.workshop import Workshop, later, strict_json
from traintender.core.errors import UsageError

LOSSES = {10: 1.5, 20: 1.19, 30: 1.6, 40: 2.22}


def state(step, losses, planned, best):
    history = []
    for at in (at for at in losses if at <= step):
        history += [{"step": at, "loss": 2 - at / 100}, {"step": at, "eval_loss": losses[at]}]
    chosen = {"best_model_checkpoint": f"/elsewhere/checkpoint-{best}", "best_metric": losses[best]} if best else {}
    return {"global_step": step, "max_steps": planned, "log_history": history} | (chosen if step >= (best or 0) else {})


def train(shop, losses=LOSSES, best=None, planned=None, saves=None):
    """Each checkpoint's one weight is its step."""
    for step in saves or losses:
        files = {
            "config.json": {"model_type": "toy"},
            "model.safetensors": save({"step": np.float32([step, losses[step]])}),
            "trainer_state.json": state(step, losses, planned or max(losses), best),
        }
        shop.put_all(f"in/run/checkpoint-{step}", files)


def publish(shop, now=None, **keys):
    """One pass. Returns the published versions, oldest first."""
    evals = {"evals": {"scores": {"path": "evals/{run}"}}} if (shop.root / "evals").exists() else {}
    shop.configure(trainings={"llm": {"path": "in", "publish_to": "models", **keys}}, **evals)
    for pipeline in (*evals, "trainings"):
        shop.run(pipeline, now)
    shop.receipt = shop.run("publish", now).get("llm/run")
    index = shop.root / "models/models.json"
    models = strict_json(index.read_bytes())["models"] if index.exists() else []
    return sorted(models, key=lambda one: one["published_at"])


def step_in(model):
    return load_file(f"{model['model_path']}/model.safetensors")["step"][0]


def evaluate(shop, scores):
    shop.put_all("evals/run", {f"step_{step}.json": results(score) for step, score in scores.items()})


def test_the_trainers_best_is_published_with_its_own_metrics(shop):
    train(shop, best=20)
    (model,) = publish(shop)
    assert step_in(model) == 20
    manifest = strict_json(shop.store("models").read(model["manifest"]))
    assert {key: manifest[key] for key in ("results", "step", "unit", "chosen_by", "reason", "source")} == {
        "results": {"eval_loss": 1.19},
        "step": 20,
        "unit": "iter",
        "chosen_by": "trainer",
        "reason": "the trainer's own best by eval_loss (1.19), at step 20",
        "source": "llm",
    }
    best = shop.report("trainings/llm/run/report.json")["best"]
    assert (best["name"], best["metric"], best["value"]) == ("checkpoint-20", "eval_loss", 1.19)


@pytest.mark.parametrize(
    ("best", "keys", "step", "chosen_by"),
    [
        (None, {}, 40, "final"),
        (20, {"publish_checkpoint": "final"}, 40, "final"),
        (None, {"best_by": {"eval_loss": "min"}}, 20, "best_by"),
        (20, {"best_by": {"eval_loss": "max"}}, 40, "best_by"),
        (None, {"best_by": {"eval_loss": "min"}, "publish_checkpoint": "final"}, 40, "final"),
    ],
)
def test_settings_beat_the_trainers_choice(shop, best, keys, step, chosen_by):
    train(shop, best=best)
    (model,) = publish(shop, **keys)
    assert (step_in(model), model["step"], model["chosen_by"]) == (step, step, chosen_by)
    assert model["results"] == {"eval_loss": LOSSES[step]}


@pytest.mark.slow
@settings(max_examples=12, deadline=None)
@given(st.lists(st.sampled_from([1.0, 1.25, 1.5, 1.75]), min_size=2, max_size=5), st.sampled_from(["min", "max"]))
def test_the_earliest_of_the_best_scores_wins(tmp_path_factory, values, end):
    shop = Workshop(tmp_path_factory.mktemp("fleet"))
    train(shop, {10 * number: value for number, value in enumerate(values, 1)})
    (model,) = publish(shop, best_by={"eval_loss": end})
    assert step_in(model) == 10 * (values.index({"min": min, "max": max}[end](values)) + 1)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"best_by": {"eval_los": "min"}}, "did you mean `eval_loss`?"),
        ({"publish_checkpoint": "best"}, "its trainer chose no best checkpoint; name a metric in `best_by`"),
        ({"publish_maximum": {"eval_loss": 2}}, "its eval_loss is 2.22, over the maximum of 2"),
        ({"publish_maximum": {"loss": 2}}, "has no `loss`"),
    ],
)
def test_the_last_is_not_published_in_place_of_what_was_asked_for(shop, keys, cause):
    train(shop)
    assert publish(shop, **keys) == []
    assert shop.kinds == ["checkpoint_refused"]
    assert cause in shop.receipt.headline


def test_the_gate_judges_the_best_checkpoints_own_metrics(shop):
    train(shop, best=20)
    assert [one["step"] for one in publish(shop, publish_maximum={"eval_loss": 1.2})] == [20]


def test_a_best_that_is_gone_is_not_replaced_by_the_last(shop):
    train(shop, best=20, saves=[30, 40])
    assert publish(shop) == []
    assert shop.kinds == ["checkpoint_missing"]
    assert "checkpoint-20" in shop.receipt.headline or "step 20" in shop.receipt.headline


@pytest.mark.parametrize("keys", [{}, {"best_by": {"eval_loss": "min"}}])
def test_deleting_the_published_checkpoint_publishes_no_worse_one(shop, keys):
    train(shop, best=20)
    published = publish(shop, **keys)
    shutil.rmtree(shop.root / "in/run/checkpoint-20")
    (shop.root / "in/run/checkpoint-40/trainer_state.json").touch()
    assert publish(shop, **keys) == published
    assert shop.kinds == []
    assert shop.report("publish/llm/run/report.json")["step"] == 20


def test_a_checkpoint_that_an_earlier_training_left_does_not_get_the_later_ones_score(shop):
    train(shop, {10: 1.9, 20: 1.8, 30: 1.7})
    train(shop, {10: 1.5, 20: 1.1, 30: 1.3}, saves=[10, 30])
    (model,) = publish(shop, best_by={"eval_loss": "min"})
    assert (step_in(model), model["results"]) == (30, {"eval_loss": 1.3})


def test_best_by_says_when_a_better_checkpoint_was_rotated_away(shop):
    train(shop, saves=[30, 40])
    (model,) = publish(shop, best_by={"eval_loss": "min"})
    assert model["reason"].endswith("(1.6), at step 30; the run reached 1.19, but no checkpoint of that is left")


def test_a_run_is_published_when_only_its_event_file_shows_its_end(shop):
    train(shop, best=20, saves=[20])
    rows = [scalars(step, {"train/loss": 2 - step / 100, "eval/loss": loss}) for step, loss in LOSSES.items()]
    shop.put(f"in/run/runs/a/{NAME}", event_file(trainer_arguments(max_steps=40), *rows[:2]))
    assert publish(shop) == []
    shop.put(f"in/run/runs/a/{NAME}", event_file(trainer_arguments(max_steps=40), *rows))
    assert [one["step"] for one in publish(shop)] == [20]


@pytest.mark.parametrize(
    ("own", "lent"),
    [
        ("preprocessor_config.json", ["tokenizer.json", "vocab.txt"]),
        ("tokenizer.json", ["preprocessor_config.json"]),
    ],
)
def test_a_checkpoint_gets_the_half_of_a_processor_that_the_trainer_was_not_given(shop, own, lent):
    train(shop)
    shop.put_all("in/run", {"preprocessor_config.json": {}, "tokenizer.json": {}, "vocab.txt": "a"})
    shop.put(f"in/run/checkpoint-40/{own}", {})
    (model,) = publish(shop)
    assert set(os.listdir(model["model_path"])) == {"README.md", "config.json", "model.safetensors", own, *lent}


def test_a_diverged_run_is_not_published_although_its_best_came_before(shop):
    train(shop, best=20)
    last = state(40, LOSSES, 40, 20)
    last["log_history"][-2]["loss"] = float("nan")
    shop.put("in/run/checkpoint-40/trainer_state.json", last)
    assert publish(shop) == []
    assert shop.receipt.headline.startswith("diverged")


def test_the_best_by_an_eval_waits_for_the_last_checkpoints_score(shop):
    train(shop)
    keys = {"best_by": {"piqa/acc": "max"}}
    assert publish(shop, **keys) == []
    evaluate(shop, {10: 0.5, 20: 0.6, 30: 0.7})
    assert publish(shop, **keys) == []
    assert shop.receipt.headline == "finished, and waits for `piqa/acc` of checkpoint-40"
    assert shop.kinds == []
    assert shop.report("trainings/llm/run/report.json")["best"]["name"] == "checkpoint-30"
    evaluate(shop, {40: 0.69})
    (model,) = publish(shop, **keys)
    assert (step_in(model), model["results"]) == (30, {"eval_loss": 1.6, "piqa/acc": 0.7})
    assert shop.states("publish") == {"llm/run": "current"}


def test_evals_that_never_come_are_given_up(shop):
    train(shop)
    evaluate(shop, {10: 0.5, 30: 0.7})
    assert publish(shop, best_by={"piqa/acc": "max"}) == []
    assert [one["step"] for one in publish(shop, later(days=4), best_by={"piqa/acc": "max"})] == [30]


@pytest.mark.parametrize(("score", "steps", "kinds"), [(0.61, [20], []), (0.59, [], ["checkpoint_refused"])])
def test_a_gate_on_an_eval_waits_for_that_very_checkpoint(shop, score, steps, kinds):
    train(shop, best=20)
    evaluate(shop, {10: 0.6, 40: 0.62})
    keys = {"publish_minimum": {"piqa/acc": 0.6}}
    assert publish(shop, **keys) == []
    assert (shop.receipt.outcome, shop.kinds) == ("waiting", [])
    evaluate(shop, {20: score})
    assert [one["step"] for one in publish(shop, **keys)] == steps
    assert shop.kinds == kinds


def test_a_misspelt_metric_of_an_eval_that_has_come_is_not_waited_for(shop):
    train(shop)
    evaluate(shop, {40: 0.7})
    assert publish(shop, publish_minimum={"piqa/ac": 0.6}) == []
    assert "did you mean `piqa/acc`?" in shop.receipt.headline


@pytest.mark.parametrize(
    ("keys", "kinds"),
    [
        ({"publish_minimum": {"eval_loss": 1}}, ["gate_reversed"]),
        ({"publish_minimum": {"wikitext/word_perplexity": 1}}, ["gate_reversed"]),
        ({"publish_minimum": {"eval_loss": 1}, "publish_maximum": {"eval_loss": 3}}, []),
        ({"publish_minimum": {"error_detection/acc": 0.5}}, []),
    ],
)
def test_a_minimum_on_a_loss_gets_a_warning(shop, keys, kinds):
    train(shop, planned=50)
    publish(shop, **keys)
    assert shop.kinds == kinds


def test_best_by_takes_one_metric(shop):
    with pytest.raises(UsageError, match="`best_by` takes one metric"):
        publish(shop, best_by={"a": "min", "b": "max"})
