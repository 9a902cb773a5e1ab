"""Which checkpoint is published of a training loop that names its files as it likes."""

import os

import pytest
import torch
from safetensors.torch import load_file

from tests.event_files import NAME, START, event_file, scalars
from tests.publish.test_best import publish
from tests.samples import saved

BY_STEP = "step,loss,val_loss\n" + "".join(f"{step},{1 / step},{2 / step}\n" for step in range(1, 21))
TABLE = {"planned": 20, "log": {"file": "history.csv"}}
VALIDATIONS = [1.5, 1.1, 1.3, 1.4]


def save(shop, *names):
    """Each file's one weight is its place among the names, and the later ones are newer."""
    for number, name in enumerate(names):
        shop.put(f"in/run/{name}", saved({"model": {"w": torch.tensor([float(number)])}}))
        shop.wait_for_clock_tick()


def number_in(model):
    return torch.load(model["model_path"])["model"]["w"].item()


def log_epochs(shop, first):
    rows = (f"{first + epoch},{2 - epoch / 10},{value}\n" for epoch, value in enumerate(VALIDATIONS))
    shop.put("in/run/history.csv", "epoch,loss,val_loss\n" + "".join(rows))


@pytest.mark.parametrize(("keys", "epoch"), [({}, 4), ({"best_by": {"val_loss": "min"}}, 2)])
@pytest.mark.parametrize(("logged", "named", "suffix"), [(0, 0, "pt"), (0, 1, "pt"), (1, 0, "pth"), (1, 1, "pth")])
def test_a_log_and_its_files_may_each_count_epochs_from_0_or_1(shop, logged, named, suffix, keys, epoch):
    log_epochs(shop, logged)
    save(shop, *(f"epoch_{named + number}.{suffix}" for number in range(4)))
    (model,) = publish(shop, **TABLE | {"planned": 4}, **keys)
    assert (number_in(model) + 1, model["step"]) == (epoch, epoch)
    assert model["results"] == {"val_loss": VALIDATIONS[epoch - 1]}


@pytest.mark.parametrize("first", [0, 1])
def test_without_its_first_and_last_epochs_a_loop_names_its_files_as_it_logs(shop, first):
    log_epochs(shop, first)
    save(shop, f"epoch_{first + 1}.pt", f"epoch_{first + 2}.pt")
    (model,) = publish(shop, **TABLE | {"planned": 4}, best_by={"val_loss": "min"})
    assert (number_in(model), model["step"], model["results"]) == (0, 2, {"val_loss": 1.1})


@pytest.mark.parametrize(
    ("names", "step", "left_out"),
    [
        (["ckpt_20.pt", "ckpt_10.pt"], 20, []),
        (["checkpoint0002.pth", "checkpoint0001.pth"], None, []),
        (["ckpt_10.pt"], None, []),
        (["last.pt", "ckpt_10.pt"], 20, []),
        (["best_model.pth", "iter_20.pth"], None, []),
        (["model.pt", "vocab.pt"], 20, ["vocab.pt"]),
        (["model_step_20.pt", "model_ema_step_20.pt"], 20, ["model_ema_step_20.pt"]),
        (["resnet_best.pt", "resnet_last.pt", "vocab.pt"], None, []),
        (["resnet_step_20.pt", "resnet_step_10.pt", "optimizer_step_20.pt"], 20, []),
    ],
)
def test_the_first_of_these_is_the_model_and_has_metrics_only_if_its_step_is_known(shop, names, step, left_out):
    shop.put("in/run/history.csv", BY_STEP)
    save(shop, *names)
    (model,) = publish(shop, **TABLE)
    assert (number_in(model), model["step"], model["results"]) == (0, step, {"val_loss": 0.1} if step else {})
    assert shop.report("publish/llm/run/report.json")["left_out"] == left_out


@pytest.mark.parametrize(
    ("names", "glob", "keys"),
    [
        (["G_step_20.pt", "D_step_20.pt"], "G_*", {}),
        (["G_step_20.pt", "D_step_20.pt"], "G_*", {"best_by": {"val_loss": "min"}}),
        (["ckpt/G_20.pth", "ckpt/D_20.pth"], "G_*", {}),
        (["best_G.pt", "best_D.pt"], "*_G.pt", {}),
        (["step_20_rank0.pt", "step_20_rank1.pt"], "*rank0.pt", {}),
        (["rank_0.pt", "rank_1.pt"], "rank_0.pt", {}),
        (["encoder.pt", "decoder.pt"], "encoder.pt", {}),
        (["step_20.pt", "pretrained/base.ckpt"], "step_*", {}),
        (["models/last.pt", "pretrained/best.ckpt"], "models/*", {}),
    ],
)
def test_of_several_models_none_is_published_until_one_is_named(shop, names, glob, keys):
    shop.put("in/run/history.csv", BY_STEP)
    save(shop, *names)
    assert (publish(shop, **TABLE, **keys), shop.kinds) == ([], ["checkpoint_refused"])
    assert f"which of {', '.join(sorted(names))} is the model" in shop.receipt.headline
    (model,) = publish(shop, **TABLE, **keys, publish_from=glob)
    assert (number_in(model), shop.kinds) == (0, [])


def test_a_glob_that_fits_no_checkpoint_is_reported(shop):
    shop.put("in/run/history.csv", BY_STEP)
    save(shop, "step_20.pt")
    assert (publish(shop, **TABLE, publish_from="G_*"), shop.kinds) == ([], ["checkpoint_missing"])
    assert "fits `publish_from: G_*`" in shop.receipt.headline


def events(steps, start):
    rows = (scalars(step, {"train/loss": 1 / step, "val/loss": 1 + abs(step - 10) / 100}, start) for step in steps)
    return event_file(*rows, start=start)


def test_an_earlier_trainings_checkpoints_get_no_later_ones_metrics(shop):
    shop.put(f"in/run/{NAME}", events(range(1, 21), START))
    save(shop, "step_10.pt", "step_20.pt", "step_12.pt")
    for name in ("step_10.pt", "step_20.pt"):
        os.utime(shop.root / "in/run" / name, (START - 9000,) * 2)
    assert (publish(shop, planned=20), shop.kinds) == ([], ["checkpoint_missing"])
    (model,) = publish(shop, planned=20, best_by={"val/loss": "min"})
    assert (number_in(model), model["step"]) == (2, 12)


def test_the_best_may_be_from_before_a_resume(shop):
    shop.put(f"in/run/{NAME}", events(range(1, 11), START))
    shop.put(f"in/run/events.out.tfevents.{START + 9000}.host.2.0", events(range(11, 21), START + 9000))
    save(shop, "step_10.pt", "step_20.pt")
    os.utime(shop.root / "in/run/step_10.pt", (START + 10,) * 2)
    assert [one["step"] for one in publish(shop, planned=20, best_by={"val/loss": "min"})] == [10]


def test_mending_the_setting_log_publishes_the_run(shop):
    shop.put("in/run/history.csv", "it,n,loss\n" + "".join(f"{it},{2 * it},{1 / it}\n" for it in range(1, 11)))
    save(shop, "step_20.pt")
    assert publish(shop, **TABLE) == []
    assert [one["step"] for one in publish(shop, planned=20, log={"file": "history.csv", "step": "n"})] == [20]


def test_a_run_of_unknown_length_says_what_to_set(shop):
    shop.put("in/run/history.csv", BY_STEP)
    save(shop, "step_20.pt")
    assert publish(shop, log=TABLE["log"]) == []
    assert shop.receipt.headline.endswith("no file gives its length, so set `planned`")


def test_hyperparameters_are_no_weights(shop):
    settings = {"class_weights": torch.ones(3), "loss": torch.nn.MSELoss()}
    content = {"state_dict": {"a.weight": torch.ones(2)}, "hyper_parameters": settings}
    shop.put_all("in/run", {"history.csv": BY_STEP, "step=20.ckpt": saved(content)})
    assert publish(shop, **TABLE) == []
    assert "leave it out with `publish_drop_meta`" in shop.receipt.headline
    (model,) = publish(shop, **TABLE, publish_as="safetensors")
    assert list(load_file(model["model_path"])) == ["a.weight"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_may_be_named_the_best(shop):
    from torch.distributed import checkpoint

    shop.put("in/run/history.csv", BY_STEP)
    for number, name in enumerate(["best/model", "step_20/model"]):
        checkpoint.save({"w": torch.tensor([number])}, checkpoint_id=shop.root / "in/run" / name, no_dist=True)
    (model,) = publish(shop, **TABLE)
    assert (load_file(f"{model['model_path']}/model.safetensors")["w"].item(), model["chosen_by"]) == (0, "trainer")
