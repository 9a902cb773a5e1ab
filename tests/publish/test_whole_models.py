"""Which files of a Hugging Face model are published, its card, and what happens to versions of the first release."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.workshop import strict_json
from traintender.publish.verify import verify

STATE = {
    "global_step": 20,
    "max_steps": 20,
    "log_history": [{"step": 10, "loss": 1.2}, {"step": 20, "loss": 1.0}, {"step": 20, "eval_loss": 1.125}],
}


def weights(value=1.0, **more):
    return safetensors.numpy.save({"dense.weight": np.full(3, value, np.float32), **more})


MODEL = {"model.safetensors": weights(), "config.json": {"auto_map": {"AutoModel": "net.Net", "X": "a/b--far.Far"}}}
CODE = {
    "net.py": "import os\nfrom .rotary import turn\nfrom ...utils import log\n",
    "rotary.py": "def turn():\n    from . import (\n        tables,\n    )\n    from .ops.fused import go\n",
    "tables.py": "from .net import Net\nVOCAB_FILES_NAMES = {'vocab_file': 'words.v2'}\n",
    "ops/__init__.py": "",
    "ops/fused.py": "from ..tables import x\n",
    "words.v2": "a b",
}
PARTS = {
    "modules.json": [
        {"path": "", "type": "sentence_transformers.models.Transformer"},
        {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
        {"path": "2_Dense", "type": "sentence_transformers.models.Dense"},
        {"path": "3_Normalize", "type": "sentence_transformers.models.Normalize"},
    ],
    "sentence_bert_config.json": {"max_seq_length": 8},
    "1_Pooling/config.json": {"pooling_mode_cls_token": True},
    "2_Dense/config.json": {"in_features": 3},
    "2_Dense/model.safetensors": weights(2),
}


def publish(shop, files, folder="checkpoint-20/", **settings):
    shop.configure(trainings={"all": {"path": "in", "publish_to": "models", **settings}})
    shop.put_all("in/run", {folder + name: one for name, one in (files | {"trainer_state.json": STATE}).items()})
    return shop.run("publish", force=True)["all/run"]


def manifests(shop):
    found = [strict_json(path.read_bytes()) for path in shop.root.glob("models/run/*.manifest.json")]
    return sorted(found, key=lambda one: one["published_at"])


def names(manifest):
    return {one["path"].removeprefix(f"{manifest['file']}/") for one in manifest["files"]}


def test_of_a_checkpoint_all_is_published_but_the_state_of_the_training(shop):
    own = MODEL | CODE | PARTS | {"notes/data.json": "not JSON", "scheduler_config.json": {}, "projector.bin": "x"}
    state = ["optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state_1.pth", "training_args.bin", "latest"]
    state += ["rank0-of-2-optimizer.pt", "random_states_0.pkl", "zero_to_fp32.py", "pytorch_model_fsdp.bin"]
    folders = ["global_step20/", "optimizer_0/"]
    publish(shop, own | dict.fromkeys([*state, *(f"{one}x.pt" for one in folders), "pytorch_model.bin"], "x"))
    (manifest,) = manifests(shop)
    assert names(manifest) == {*own, "README.md"}
    assert sorted(manifest["left_out"]) == sorted([*state, *folders, "pytorch_model.bin", "trainer_state.json"])
    assert shop.report("publish/all/run/report.json")["left_out"] == manifest["left_out"]
    assert ([one.faults for one in verify(shop.store("models"), "models.json")], shop.kinds) == ([[]], [])


def test_of_the_top_folder_only_what_the_model_needs_is_published(shop):
    others = {"train.py": "", ".env": "KEY=1", "data/rows.json": "[]", "ops/unused.py": "", "9_Old/config.json": {}}
    needed = MODEL | CODE | PARTS | {"tokenizer.json": {}, "additional_chat_templates/tools.jinja": "x"}
    publish(shop, needed | others, folder="")
    (manifest,) = manifests(shop)
    assert names(manifest) == {*needed, "README.md"}
    assert manifest["left_out"] == ["9_Old/", "data/", "ops/unused.py", "train.py", "trainer_state.json"]


def test_code_that_lies_only_at_the_top_goes_with_a_checkpoint(shop):
    shop.put_all("in/run", {"rotary.py": "", "modeling_old.py": "", "train.py": ""})
    publish(shop, MODEL | {"net.py": CODE["net.py"]})
    assert names(manifests(shop)[0]) == {*MODEL, "net.py", "rotary.py", "README.md"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (MODEL | {"net.py": CODE["net.py"]}, "its net.py refers to rotary.py, without which it cannot be loaded"),
        (MODEL | {"modules.json": PARTS["modules.json"]}, "its modules.json refers to 1_Pooling/"),
        (MODEL | PARTS | {"2_Dense/model.safetensors": weights(np.nan)}, "2_Dense/model.safetensors: `dense.weight`"),
        (MODEL | {"model.safetensors": weights(**{"q.lora_B.weight": np.ones(0)})}, "`q.lora_B.weight` is empty"),
    ],
    ids=["code", "pooling", "NaN in a part", "ZeRO-3"],
)
def test_a_model_that_is_not_whole_is_refused(shop, files, cause):
    assert cause in publish(shop, files).headline
    assert (shop.kinds, shop.store("models").index()) == (["checkpoint_refused"], {})


def test_the_shared_adapters_that_zero3_left_hollow_are_refused(shop, shared):
    shop.configure(trainings={"all": {"path": str(shared / "cases/zero3-hollow-adapter/runs"), "publish_to": "models"}})
    first, second = shop.run("publish").values()
    assert "is empty" in first.headline
    assert "is empty" in second.headline
    assert (shop.kinds, shop.store("models").index()) == (["checkpoint_refused"] * 2, {})


@pytest.mark.parametrize(
    ("file", "advice"),
    [("global_step20/mp_rank_00_model_states.pt", "zero_to_fp32.py"), ("pytorch_model_fsdp_0/.metadata", "merge-w")],
)
def test_a_checkpoint_with_only_sharded_states_says_what_to_do(shop, file, advice):
    assert advice in publish(shop, {file: "x"}).headline


def test_a_retraining_of_only_a_part_is_a_new_version(shop):
    publish(shop, MODEL | PARTS)
    publish(shop, {"2_Dense/model.safetensors": weights(3)})
    publish(shop, {"notes.txt": "x"})
    assert len(manifests(shop)) == 2


def test_a_folder_without_a_card_gets_one_that_comes_back_as_it_was(shop):
    publish(shop, MODEL)
    (manifest,) = manifests(shop)
    card = shop.root / "models" / manifest["file"] / "README.md"
    expected = (
        "# run\n\nThe model of the training run `run` at step 20.\n\n"
        "| Metric | Value |\n|---|---|\n| `eval_loss` | 1.125 |\n\n"
        f"| Weights | SHA-256 |\n|---|---|\n| `model.safetensors` | {hashlib.sha256(weights()).hexdigest()} |\n"
    )
    assert card.read_text() == expected
    card.unlink()
    shop.run("publish")
    assert (card.read_text(), shop.kinds) == (expected, [])
    shutil.rmtree(shop.root / "models")
    publish(shop, MODEL)
    assert manifests(shop)[0]["sha256"] == manifest["sha256"]


def test_a_card_of_its_own_is_kept(shop):
    publish(shop, MODEL | {"README.md": "mine"})
    assert [path.read_text() for path in shop.root.glob("models/run/*/README.md")] == ["mine"]


@pytest.mark.parametrize(
    ("more", "kinds"), [({"notes.txt": "x"}, []), (PARTS, ["published_incomplete"])], ids=["whole", "incomplete"]
)
def test_what_the_first_release_published_without_a_card_and_other_files_stays(shop, more, kinds):
    publish(shop, MODEL)
    (path,) = shop.root.glob("models/run/*.manifest.json")
    old = {key: value for key, value in strict_json(path.read_bytes()).items() if key != "left_out"}
    old["files"] = [one for one in old["files"] if not one["path"].endswith("README.md")]
    path.write_text(json.dumps(old))
    folder = shop.root / "models" / old["file"]
    (folder / "README.md").unlink()
    (folder / "model.safetensors").unlink()
    assert publish(shop, more).outcome == "done"
    assert (manifests(shop), {one.name for one in folder.iterdir()}, shop.kinds) == ([old], set(MODEL), kinds)


def run_command(shop, preamble):
    program = f"{preamble}\nfrom traintender.cli.app import main; main()"
    command = [sys.executable, "-c", program, "run", "--fleet", shop.fleet_file]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_safetensors_are_published_without_torch(shop):
    shop.configure(trainings={"all": {"path": "in", "publish_to": "models"}})
    shop.put_all("in/run/checkpoint-20", MODEL | PARTS | {"trainer_state.json": STATE})
    ended = run_command(shop, "import sys; sys.modules['torch'] = sys.modules['safetensors'] = None")
    assert (ended.returncode, len(manifests(shop))) == (0, 1), ended.stdout


@pytest.mark.slow
def test_checkpoints_that_are_overwritten_in_place_while_they_are_read_stop_no_other_job(shop):
    import torch

    from tests.samples import finished_log, saved

    shop.configure(trainings={"all": {"path": "in", "publish_to": "models"}})
    large = {"w": np.ones(1 << 19, np.float32)}
    shop.put_all("in/a", {"1.log.json": finished_log(), "iter_200.pth": saved({"w": torch.ones(1 << 19)})})
    shop.put_all("in/b", MODEL | {"model.safetensors": weights(**large), "trainer_state.json": STATE})
    shop.put_all("in/run", MODEL | {"trainer_state.json": STATE})
    victims = [str(shop.root / "in" / name) for name in ("a/iter_200.pth", "b/model.safetensors")]
    # Like a trainer that saves again, this empties a checkpoint just when its values begin to be checked.
    preamble = (
        f"import hashlib, os, sys; victims, sha256 = {victims!r}, hashlib.sha256\n"
        "def spy(*data):\n"
        "    if victims and sys._getframe(1).f_code.co_name == 'check_and_digest': os.truncate(victims.pop(0), 0)\n"
        "    return sha256(*data)\n"
        "hashlib.sha256 = spy"
    )
    ended = run_command(shop, preamble)
    assert ended.returncode == 1, ended.stdout
    assert ended.stdout.count("changed while") >= 2, ended.stdout
    assert [Path(one).stat().st_size for one in victims] == [0, 0]
    assert [one["config"] for one in strict_json(shop.store("models").read("models.json"))["models"]] == ["run"]
