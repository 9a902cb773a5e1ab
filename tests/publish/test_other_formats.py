"""Checkpoints of real Lightning, plain loops and two-process DCP, and conversions, through a real S3 server."""

import argparse
import fractions
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.publish.trainers import language_model, mmengine_network, run_mmengine, run_trainer
from tests.samples import saved, trained
from tests.tiny_trainings import fit_with_lightning

pytestmark = pytest.mark.slow
LOG = "step,loss\n" + "".join(f"{step},{1 / step}\n" for step in range(1, 21))
TABLE = {"planned": 20, "log": {"file": "history.csv"}}


def assert_equal(loaded, original):
    torch.testing.assert_close(dict(loaded), dict(original), rtol=0, atol=0)


def left_out(shop):
    return shop.report("publish/all/run-d8.v2/report.json")["left_out"]


def publish_files(shop, fleet, files, **settings):
    shop.put_all("in/run-d8.v2", {"history.csv": LOG} | files)
    return fleet.publish(**TABLE, **settings)


def test_lightning(shop, fleet):
    from lightning.pytorch.loggers import TensorBoardLogger

    logger = TensorBoardLogger(fleet.work_dir.parent, name="", version=fleet.work_dir.name)
    module = fit_with_lightning(fleet.work_dir, max_epochs=2, logger=logger).lightning_module
    (model,) = fleet.publish(planned=8)
    file = fleet.download(model)
    loaded = type(module).load_from_checkpoint(file, weights_only=True)
    assert (file.suffix, loaded.hparams.rate, model["step"]) == (".ckpt", 0.05, 8)
    assert_equal(loaded.state_dict(), module.state_dict())
    dropped = ["callbacks", "loops", "lr_schedulers", "optimizer_states"]
    assert left_out(shop) == [f"epoch=1-step=8.ckpt: {key}" for key in dropped]

    (converted,) = [one for one in fleet.publish(planned=8, publish_as="safetensors") if one != model]
    assert_equal(load_file(fleet.download(converted)), module.state_dict())


def test_a_plain_loops_dictionary_with_tied_weights(shop, fleet):
    network = torch.nn.Sequential(torch.nn.Embedding(64, 32), torch.nn.Linear(32, 64))
    network[1].weight = network[0].weight
    adam = torch.optim.Adam(network.parameters())
    (loss := network(torch.arange(4)).sum()).backward()
    adam.step()
    arguments = argparse.Namespace(lr=0.1, data=Path("/data/a"), key="SECRET")
    content = {"model": network.state_dict(), "adam": adam.state_dict(), "loss": loss, "args": arguments}
    content |= {"lr_scheduler": {"rule": fractions.Fraction(1, 2)}, "rng_state": torch.get_rng_state(), "host": "x"}
    (model,) = publish_files(shop, fleet, {"step_20.pt": saved(content)}, publish_drop_meta=["host", "args.key"])
    loaded = torch.load(fleet.download(model), weights_only=True)
    assert (list(loaded), loaded["args"]) == (["model", "loss", "args"], {"lr": 0.1, "data": "/data/a"})
    assert_equal(loaded["model"], network.state_dict())
    assert left_out(shop) == [f"step_20.pt: {key}" for key in ("adam", "lr_scheduler", "rng_state")]

    (converted,) = [one for one in fleet.publish(**TABLE, publish_as="safetensors") if one != model]
    assert_equal(load_file(fleet.download(converted)), network.state_dict())


@pytest.mark.parametrize("name", ["model_final.pth", "iter_20.pth"])
def test_a_plain_loop_may_name_its_files_and_its_optimizer_as_it_likes(shop, fleet, name):
    content = trained()
    data = saved({"model_state_dict": content["state_dict"], "optimizer_state_dict": content["optimizer"]})
    (model,) = publish_files(shop, fleet, {name: data})
    assert list(torch.load(fleet.download(model))) == ["model_state_dict"]


def test_dcp_of_two_processes(shop, fleet):
    command = [sys.executable, "-m", "tests.publish.two_ranks", shop.root]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)
    assert len(list(shop.root.glob("run/checkpoint/step-20/*.distcp"))) == 2
    (shop.root / "in").mkdir()
    (shop.root / "run").rename(fleet.work_dir)
    (model,) = publish_files(shop, fleet, {})
    folder = fleet.download(model)
    assert (sorted(os.listdir(folder)), model["step"]) == (["README.md", "model.safetensors"], 20)
    assert_equal(load_file(folder / "model.safetensors"), torch.load(shop.root / "whole.pt"))
    assert left_out(shop) == [f".metadata: {key}" for key in ("dataloader", "optimizer", "train_state")]


def test_mmengine_as_safetensors(fleet):
    runner = run_mmengine(fleet.work_dir, {"by_epoch": False, "max_iters": 4, "val_interval": 4})
    (model,) = fleet.publish(publish_as="safetensors")
    (network := mmengine_network()).load_state_dict(load_file(fleet.download(model)))
    assert_equal(network.state_dict(), runner.model.state_dict())


def test_a_trainers_pickled_shards_with_tied_weights_as_safetensors(shop, fleet):
    from transformers import AutoModelForCausalLM

    weights = run_trainer(fleet.work_dir, language_model(), max_steps=3).model.state_dict()
    assert weights["lm_head.weight"].data_ptr() == weights["transformer.wte.weight"].data_ptr()
    (fleet.work_dir / "checkpoint-3/model.safetensors").unlink()
    places = {name: f"pytorch_model-0000{1 + ('.h.' in name)}-of-00002.bin" for name in weights}
    files = {
        shard: saved({name: weights[name] for name in places if places[name] == shard}) for shard in places.values()
    }
    shop.put_all("in/run-d8.v2/checkpoint-3", files | {"pytorch_model.bin.index.json": {"weight_map": places}})
    (model,) = fleet.publish(publish_as="safetensors")
    folder = fleet.download(model)
    shards = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"]
    assert sorted(os.listdir(folder)) == ["README.md", "config.json", "generation_config.json", *shards]
    assert_equal(AutoModelForCausalLM.from_pretrained(folder).state_dict(), weights)


OWN_MODEL = """
from transformers import GPT2Config, GPT2LMHeadModel
from .rotary import ANGLE

class TurnedConfig(GPT2Config):
    model_type = "turned"

class Turned(GPT2LMHeadModel):
    config_class, angle = TurnedConfig, ANGLE
"""


def test_a_trainers_model_with_code_of_its_own_loads(shop, fleet, monkeypatch):
    from transformers import AutoModelForCausalLM

    shop.put_all("code/turned", {"__init__.py": "", "net.py": OWN_MODEL, "rotary.py": "ANGLE = 7\n"})
    monkeypatch.syspath_prepend(shop.root / "code")
    from turned.net import Turned, TurnedConfig

    TurnedConfig.register_for_auto_class()
    Turned.register_for_auto_class("AutoModelForCausalLM")
    original = Turned(TurnedConfig(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1))
    run_trainer(fleet.work_dir, original, max_steps=3)
    (model,) = fleet.publish()
    loaded = AutoModelForCausalLM.from_pretrained(fleet.download(model), trust_remote_code=True)
    assert loaded.angle == 7
    assert type(loaded) is not Turned
    assert_equal(loaded.state_dict(), original.state_dict())


@pytest.mark.parametrize("publish_as", [None, "safetensors"])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: {"model": model}], ids=["alone", "in a dict"])
def test_a_pickled_model_is_refused_with_what_to_do(shop, fleet, wrap, publish_as):
    files = {"step_20.pt": saved(wrap(torch.nn.Linear(2, 2)))}
    assert (publish_files(shop, fleet, files, publish_as=publish_as), shop.kinds) == ([], ["checkpoint_refused"])
    assert "a pickled model, which only code can rebuild; save its `state_dict()`" in fleet.receipt.headline


@pytest.mark.parametrize(
    ("files", "name", "advice"),
    [
        (["iter_0000020/mp_rank_00/model_optim_rng.pt"], "megatron", "convert.py"),
        (["global_step20/mp_rank_00_model_states.pt"], "deepspeed", "zero_to_fp32.py"),
        (["weights/last.pt", "weights/best.pt"], "ultralytics", "yolo export"),
    ],
)
def test_other_formats_are_refused_by_name_with_what_to_do(shop, fleet, files, name, advice):
    assert publish_files(shop, fleet, dict.fromkeys(files, saved(trained()))) == []
    (finding,) = shop.summary.findings
    assert finding.kind == "checkpoint_refused"
    assert f"`{name}`" in finding.message
    assert advice in finding.message
