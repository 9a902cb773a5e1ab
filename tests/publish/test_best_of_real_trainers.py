"""The best checkpoints of real trainings, published to a real S3 server and loaded back."""

import shutil

import pytest
import torch

from tests.publish.trainers import language_model, mmengine_network, run_mmengine, run_trainer
from tests.tiny_trainings import CONTRARY, Line, fit_with_lightning

pytestmark = pytest.mark.slow
# The loss falls, so the first validation is the best where a greater one counts as better.
FIRST_IS_BEST = {"metric_for_best_model": "loss", "greater_is_better": True}


def weights_of(folder):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder).state_dict()


def test_a_trainer_that_stops_early_gives_the_model_that_it_loads(shop, fleet):
    from transformers import EarlyStoppingCallback

    options = {"max_steps": 30, "load_best_model_at_end": True, **FIRST_IS_BEST}
    trainer = run_trainer(fleet.work_dir, language_model(), callbacks=[EarlyStoppingCallback(2)], **options)
    (model,) = fleet.publish()
    assert (model["step"], model["iters"], model["chosen_by"]) == (3, 9, "trainer")
    assert model["results"] == {"eval_loss": pytest.approx(trainer.evaluate()["eval_loss"])}
    torch.testing.assert_close(weights_of(fleet.download(model)), trainer.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("loads_best", "wanted", "steps"),
    [(True, "best", [3]), (True, "final", []), (False, "best", []), (False, "final", [6])],
)
def test_the_model_at_the_top_is_only_taken_for_what_it_is(shop, fleet, loads_best, wanted, steps):
    trainer = run_trainer(fleet.work_dir, language_model(), load_best_model_at_end=loads_best, **FIRST_IS_BEST)
    trainer.save_model()
    trainer.save_state()
    for folder in fleet.work_dir.glob("checkpoint-*"):
        shutil.rmtree(folder)
    models = fleet.publish(publish_checkpoint=wanted)
    assert [one["step"] for one in models] == steps
    assert [one["results"] for one in models] == [{"eval_loss": pytest.approx(trainer.evaluate()["eval_loss"])}] * len(
        steps
    )
    assert shop.kinds == ([] if steps else ["checkpoint_missing"])


def test_a_trainer_that_saves_only_its_best_is_published_by_its_event_file(fleet):
    options = {"save_strategy": "best", "report_to": ["tensorboard"], **FIRST_IS_BEST}
    run_trainer(fleet.work_dir, language_model(), **options)
    (model,) = fleet.publish()
    assert (model["step"], list(model["results"])) == (3, ["eval_loss"])
    torch.testing.assert_close(weights_of(fleet.download(model)), weights_of(fleet.work_dir / "checkpoint-3"))


def fit_of(file):
    network = mmengine_network()
    network.load_state_dict(torch.load(file)["state_dict"])
    points = torch.arange(12.0)[:, None]
    return 1 / (1 + network(points.expand(12, 4) / 12, points / 6, "predict")[0]["error"])


@pytest.mark.parametrize(
    "schedule", [{"by_epoch": False, "max_iters": 9, "val_interval": 2}, {"by_epoch": True, "max_epochs": 3}]
)
def test_mmengines_save_best(shop, fleet, schedule):
    hook = {"type": "CheckpointHook", "by_epoch": schedule["by_epoch"], "interval": 3, "save_best": "points/fit"}
    run_mmengine(fleet.work_dir, schedule, hooks={"checkpoint": hook | {"rule": "less"}})
    (best,) = fleet.work_dir.glob("best_*")
    (model,) = fleet.publish()
    assert best.stem.endswith(f"_{model['unit']}_{model['step']}")
    assert model["results"] == {"points/fit": pytest.approx(fit_of(fleet.download(model)))}
    assert model["results"]["points/fit"] == min(fleet.report["curves"]["metrics"]["points/fit"]["y"])
    best.unlink()
    assert fleet.publish() == [model]
    assert shop.kinds == []


def test_an_earlier_trainings_best_is_not_taken_for_a_later_ones(fleet):
    schedule = {"by_epoch": False, "max_iters": 8, "val_interval": 4}
    hook = {"type": "CheckpointHook", "by_epoch": False, "interval": 4}
    run_mmengine(fleet.work_dir, schedule, hooks={"checkpoint": hook | {"save_best": "points/fit", "rule": "less"}})
    run_mmengine(fleet.work_dir, schedule, seed=1)
    assert [(one["step"], one["chosen_by"]) for one in fleet.publish()] == [(8, "final")]


def test_mmengine_stopped_early_without_a_best_gives_its_last_checkpoint(fleet):
    stop = {"type": "EarlyStoppingHook", "monitor": "points/fit", "rule": "greater", "min_delta": 5, "patience": 1}
    schedule = {"by_epoch": True, "max_epochs": 20}
    run_mmengine(fleet.work_dir, schedule, custom_hooks=[stop], log_level="INFO")
    (model,) = fleet.publish()
    assert (model["epochs"], model["reason"]) == (2, "the final checkpoint, of epoch 2, where the run stopped early")
    assert model["results"]["points/fit"] == pytest.approx(fit_of(fleet.download(model)))


def loss_of(file):
    line = Line()
    line.load_state_dict({name.removeprefix("line."): one for name, one in torch.load(file)["state_dict"].items()})
    return line(**torch.utils.data.default_collate(CONTRARY))["loss"].item()


@pytest.mark.parametrize(
    ("saving", "keys", "step", "chosen_by"),
    [
        ({"monitor": "val_loss", "save_last": True}, {}, 4, "trainer"),
        ({"monitor": "val_loss", "filename": "mine", "save_top_k": 2}, {}, 4, "trainer"),
        ({"monitor": "val_loss", "save_last": True}, {"publish_checkpoint": "final"}, None, None),
        ({"save_top_k": -1, "filename": "{epoch}"}, {"best_by": {"val_loss": "min"}}, 4, "best_by"),
        ({}, {}, 8, "final"),
    ],
)
def test_lightning(shop, fleet, tmp_path, saving, keys, step, chosen_by):
    from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

    callbacks = [EarlyStopping("val_loss", patience=1), ModelCheckpoint(**saving)]
    fitter = fit_with_lightning(tmp_path / "lightning", callbacks=callbacks)
    shutil.copytree(fitter.log_dir, fleet.work_dir)
    models = fleet.publish(**keys)
    assert [(one["step"], one["chosen_by"]) for one in models] == ([(step, chosen_by)] if step else [])
    for model in models:
        assert model["results"] == {"val_loss": pytest.approx(loss_of(fleet.download(model)))}
