import json
import os
import shutil

import pytest
import torch

from tests.publish.trainers import language_model, mmengine_network, run_mmengine, run_trainer
from tests.workshop import later

pytestmark = pytest.mark.slow
BY_ITER = {"by_epoch": False, "max_iters": 9, "val_interval": 4}
BY_EPOCH = {"by_epoch": True, "max_epochs": 3, "val_interval": 2}


@pytest.mark.parametrize(
    ("schedule", "options", "expected"),
    [
        (BY_ITER, {}, ("iter", 9)),
        (BY_EPOCH, {}, ("epoch", 3)),
        (BY_EPOCH | {"max_epochs": 4}, {"log_processor": {"by_epoch": False}}, ("epoch", 4)),
        (
            BY_ITER,
            {"param_scheduler": {"type": "OneCycleLR", "eta_max": 0.1, "total_steps": 9, "by_epoch": False}},
            ("iter", 9),
        ),
        (BY_ITER, {"custom_hooks": [{"type": "EMAHook", "momentum": 0.1}]}, ("iter", 9)),
        (
            BY_ITER,
            {
                "hooks": {
                    "logger": {"type": "LoggerHook", "interval": 2},
                    "checkpoint": {"type": "CheckpointHook", "interval": 1},
                },
                "log_processor": {},
            },
            ("iter", 9),
        ),
    ],
    ids=[
        "by iteration",
        "by epoch",
        "by epoch with rows that name none",
        "a scheduler that holds a function",
        "EMA",
        "by iteration with hooks that count epochs",
    ],
)
def test_mmengine(shop, fleet, schedule, options, expected):
    runner = run_mmengine(fleet.work_dir, schedule, **options)
    (model,) = fleet.publish(publish_drop_meta=["cfg"], publish_all_files=True)
    assert [fleet.report[key] for key in ("state", "unit", "reached", "planned")] == [
        "finished",
        *expected,
        expected[1],
    ]
    assert model["model_time"] == runner.timestamp
    assert {path.rpartition(runner.timestamp)[2] for path in fleet.destination.index()} > {".log", ".log.json", ".py"}

    file = fleet.download(model)
    loaded = torch.hub.load_state_dict_from_url(
        file.as_uri(), str(shop.root / "hub"), check_hash=True, weights_only=True
    )
    assert set(loaded) == {"meta", "state_dict"}
    assert loaded["meta"]["dataset_meta"] == {"classes": ("a", "b"), "palette": [[1, 3], [2, 4]]}
    assert "cfg" not in loaded["meta"]
    # With EMA, the averaged model is the one that was validated.
    network = mmengine_network()
    network.load_state_dict(loaded["state_dict"])
    points = torch.arange(12.0)[:, None]
    error = network(points.expand(12, 4) / 12, points / 6, "predict")[0]["error"]
    assert model["results"] == {"points/fit": pytest.approx(1 / (1 + error))}


def test_mmengine_checkpoints_go_with_their_own_logs(shop, fleet):
    first = run_mmengine(fleet.work_dir, BY_ITER).timestamp
    kept = (fleet.work_dir / "iter_9.pth").read_bytes()
    second = run_mmengine(fleet.work_dir, BY_ITER, seed=1).timestamp
    newer = (fleet.work_dir / "iter_9.pth").read_bytes()

    shop.put("in/run-d8.v2/iter_9.pth", kept)
    assert [model["model_time"] for model in fleet.publish()] == [first]
    assert shop.kinds == ["checkpoint_missing"]
    shop.put("in/run-d8.v2/iter_9.pth", newer)
    old, new = fleet.publish()
    assert (new["model_time"], new["results"], shop.kinds) == (second, fleet.report["metrics"], [])
    assert old["results"] != new["results"]
    assert len(shop.report("publish/all/run-d8.v2/report.json")["versions"]) == 2


def test_a_resumed_mmengine_run_takes_its_length_from_the_checkpoint_if_need_be(fleet, monkeypatch):
    run_mmengine(fleet.work_dir, BY_EPOCH | {"max_epochs": 2})
    with monkeypatch.context() as patch:
        patch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # mmengine cannot resume otherwise
        resumed = run_mmengine(fleet.work_dir, BY_EPOCH, resume=True)
    for config in fleet.work_dir.rglob("*.py"):
        config.unlink()
    assert [(model["model_time"], model["epochs"]) for model in fleet.publish()] == [(resumed.timestamp, 3)]
    assert fleet.report["planned_from"] == "checkpoint"
    assert fleet.report["curves"]["metrics"]["points/fit"]["x"] == [2, 3]


def test_trainer(shop, fleet):
    from transformers import AutoModelForCausalLM

    trainer = run_trainer(fleet.work_dir, language_model())
    (model,) = fleet.publish(publish_drop_meta=["transformers_version"])
    assert [fleet.report[key] for key in ("state", "reached", "planned")] == ["finished", 6, 6]
    assert model["results"] == {"eval_loss": pytest.approx(trainer.evaluate()["eval_loss"])}
    folder = fleet.download(model)
    assert sorted(os.listdir(folder)) == ["README.md", "config.json", "generation_config.json", "model.safetensors"]
    assert "transformers_version" not in (folder / "config.json").read_text()
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(folder).state_dict(), trainer.model.state_dict())

    # The same weights, saved again at the top and with other times, are the same version.
    trainer.save_model()
    trainer.save_state()
    shutil.rmtree(fleet.work_dir / "checkpoint-6")
    assert fleet.publish() == [model]
    assert fleet.receipt.outcome == "done"


def test_a_shorter_retraining_is_not_mistaken_for_the_checkpoints_left_in_its_folder(fleet):
    run_trainer(fleet.work_dir, language_model())
    fleet.publish()
    run_trainer(fleet.work_dir, language_model(1), max_steps=3)
    assert sorted(model["iters"] for model in fleet.publish()) == [3, 6]
    assert fleet.report["last_checkpoint"]["name"] == "checkpoint-3"


def test_shards(fleet):
    from transformers import AutoModelForCausalLM

    trainer = run_trainer(fleet.work_dir, language_model())
    final = fleet.work_dir / "checkpoint-6"
    (final / "model.safetensors").unlink()
    trainer.model.save_pretrained(final, max_shard_size=2000)
    shards = sorted(final.glob("model-*.safetensors"))
    whole = shards[1].read_bytes()
    for content, cause in [
        (None, f"the shard {shards[1].name} is missing"),
        (whole[:-4], f"{shards[1]}: it is truncated"),
        (whole[:-4] + b"\0\0\xc0\x7f", "holds NaN"),
        (shards[0].read_bytes(), f"{shards[1]}: it lacks"),
    ]:
        shards[1].write_bytes(content) if content else shards[1].unlink()
        assert fleet.publish() == []
        assert cause in fleet.receipt.headline
    shards[1].write_bytes(whole)
    (model,) = fleet.publish()
    loaded = AutoModelForCausalLM.from_pretrained(fleet.download(model))
    torch.testing.assert_close(loaded.state_dict(), trainer.model.state_dict())


@pytest.mark.parametrize("pickled", [False, True])
def test_adapters(fleet, pickled):
    from peft import LoraConfig, PeftModel, get_peft_model

    adapted = get_peft_model(
        language_model(), LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM")
    )
    run_trainer(fleet.work_dir, adapted, learning_rate=0.1)
    if pickled:
        (fleet.work_dir / "checkpoint-6/adapter_model.safetensors").unlink()
        adapted.save_pretrained(fleet.work_dir / "checkpoint-6", safe_serialization=False)
    (model,) = fleet.publish()
    loaded = PeftModel.from_pretrained(language_model(), fleet.download(model))
    torch.testing.assert_close(loaded.state_dict(), adapted.state_dict())


def test_a_trainer_that_went_nan_is_diverged_although_it_logs_a_loss_of_zero(fleet):
    model = language_model()
    model.transformer.ln_f.weight.data[0] = float("nan")
    trainer = run_trainer(fleet.work_dir, model)
    assert trainer.state.log_history[0]["loss"] == 0
    assert (fleet.publish(), fleet.report["state"]) == ([], "diverged")


def test_a_trainer_that_stopped_early_is_published_and_pages_nobody(shop, fleet):
    from transformers import TrainerCallback

    class Stop(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = state.global_step == 3

    run_trainer(fleet.work_dir, language_model(), callbacks=[Stop()])
    state = json.loads((fleet.work_dir / "checkpoint-3/trainer_state.json").read_text())
    assert ([model["step"] for model in fleet.publish()], state["max_steps"]) == ([3], 6)
    shop.run("trainings", later(hours=1))
    assert (shop.report("trainings/all/run-d8.v2/report.json")["state"], shop.kinds) == ("finished", [])


def test_an_evaluation_of_the_best_model_is_not_taken_for_the_last_steps(fleet):
    trainer = run_trainer(
        fleet.work_dir,
        language_model(),
        load_best_model_at_end=True,
        metric_for_best_model="loss",
        greater_is_better=True,
    )
    best, last = (row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(best) != last
    trainer.save_state()
    (fleet.work_dir / "checkpoint-6/trainer_state.json").touch()
    assert [model["results"] for model in fleet.publish(publish_checkpoint="final")] == [{"eval_loss": last}]


def test_weights_that_an_earlier_training_left_at_the_top_are_not_published(shop, fleet):
    language_model().save_pretrained(fleet.work_dir)
    os.utime(fleet.work_dir / "model.safetensors", (0, later(days=-1).timestamp()))
    run_trainer(fleet.work_dir, language_model(1), save_strategy="no").save_state()
    assert (fleet.publish(), shop.kinds) == ([], ["checkpoint_missing"])


def test_a_tokenizer_at_the_top_goes_with_the_model_even_if_it_comes_late(shop, fleet):
    run_trainer(fleet.work_dir, language_model())
    (first,) = fleet.publish()
    shop.put("in/run-d8.v2/tokenizer.json", "{}")
    assert (fleet.publish(), shop.kinds) == ([first], ["published_incomplete"])
    fleet.destination.delete(first["manifest"])
    (second,) = fleet.publish()
    assert (fleet.download(second) / "tokenizer.json").exists()
    assert shop.kinds == []
