"""One small training in each format of log and for each known trainer, through a whole pass.

The files are laid out as each trainer writes them. Every one logs a loss of 2 and then one of 1.5.
"""

import math
from dataclasses import dataclass, field

import pytest

from tests.console_logs import MEGATRON_START, TITAN_START, megatron_step, recipe, titan_line, titan_step
from tests.event_files import NAME, event_file, scalars, tensor, text, trainer_arguments
from tests.formats.passes import report_on, standing
from tests.samples import lines
from tests.workshop import later
from traintender.formats.logs import LOG_FORMATS
from traintender.formats.logs.console.parser import Dialects
from traintender.formats.logs.tables.presets import ANY_TABLE, PRESETS
from traintender.formats.logs.tensorboard.tags import WRITERS

STAMP = "20260301_100000"


@dataclass(frozen=True)
class Example:
    """A work directory, and what its report must say."""

    files: dict
    format: str  # as the report names it
    standing: tuple  # the state, the unit, the position and the planned length
    metrics: dict = field(default_factory=dict)
    log: dict | str | None = None  # the setting, or the name of the manual's recipe


def mmcv_epoch(epoch, loss, score):
    yield {"mode": "train", "epoch": epoch, "iter": 50, "lr": 0.02, "loss_cls": 1, "loss": loss, "time": 0.5}
    scores = {"bbox_mAP": score, "bbox_mAP_s": -1.0, "bbox_mAP_copypaste": f"{score} -1.000"}
    yield {"mode": "val", "epoch": epoch, "iter": 7, "lr": 0.02, **scores}


def mmengine_epoch(epoch, loss, score):
    yield {"lr": 0.1, "loss": loss, "time": 0.5, "epoch": epoch, "iter": 50 * epoch, "step": 50 * epoch}
    yield {"accuracy/top1": score, "data_time": 0.01, "time": 0.1, "step": epoch}


def keras_epochs(*losses):
    return event_file(*(tensor(n, "epoch_loss", dtype="DT_FLOAT", float_val=[one]) for n, one in enumerate(losses)))


def bar(step):
    return f"\r{step * 5:3}%|██   | {step}/20 [00:01<00:02,  1.50s/it]"


MMCV_CONFIG = "runner = dict(type='EpochBasedRunner', max_epochs=2)\nevaluation = dict(interval=1, metric='bbox')\n"
TRAINER_HISTORY = [
    {"step": 10, "epoch": 0.5, "loss": 2.0, "learning_rate": 1e-4},
    {"step": 20, "epoch": 1.0, "loss": 1.5, "learning_rate": 0.0},
    {"step": 20, "epoch": 1.0, "eval_loss": 1.75, "eval_runtime": 3.0, "eval_samples_per_second": 9.0},
    {"step": 20, "epoch": 1.0, "train_loss": 1.9, "train_runtime": 40.0, "train_steps_per_second": 0.5},
]
WIPE = f"\r{' ' * 50}\r"

# By the format of the log, and the trainer where the format knows several.
EXAMPLES = {
    "mmcv": Example(
        {f"{STAMP}.log.json": lines({"config": MMCV_CONFIG}, *mmcv_epoch(1, 2, 0.125), *mmcv_epoch(2, 1.5, 0.25))},
        "mmcv",
        ("finished", "epoch", 2, 2),
        {"bbox_mAP": 0.25, "bbox_mAP_s": None},
    ),
    "mmengine": Example(
        {
            f"{STAMP}/vis_data/scalars.json": lines(*mmengine_epoch(1, 2, 40.0), *mmengine_epoch(2, 1.5, 45.5)),
            f"{STAMP}/vis_data/config.py": "train_cfg = dict(by_epoch=True, max_epochs=5, val_interval=1)\n",
        },
        "mmengine",
        ("running", "epoch", 2, 5),
        {"accuracy/top1": 45.5},
    ),
    "trainer_state": Example(
        {"trainer_state.json": {"global_step": 20, "max_steps": 30, "log_history": TRAINER_HISTORY}},
        "trainer_state",
        ("finished", "iter", 20, 30),  # its closing row shows that it stopped early
        {"eval_loss": 1.75},
    ),
    "table/table": Example(
        {"history.tsv": "n\tcost\tval_acc\n10\t2\t\n20\t1.5\t0.75\n"},
        "table",
        ("running", "iter", 20, None),
        {"val_acc": 0.75},
        log={"file": "history.tsv", "step": "n", "loss": "cost"},
    ),
    "table/lightning": Example(
        {"metrics.csv": "epoch,step,train_loss,val_acc\n0,49,2,\n0,49,,0.5\n1,99,1.5,\n1,99,,0.75\n"},
        "lightning",
        ("running", "iter", 99, None),
        {"val_acc": 0.75},
    ),
    "table/ultralytics": Example(
        {
            "args.yaml": "epochs: 2\npatience: 50\nimgsz: 640\n",
            "results.csv": "epoch,time,train/box_loss,train/cls_loss,metrics/mAP50(B),val/box_loss,lr/pg0\n"
            "1,10,1.25,0.75,0.25,3,0.01\n2,20,1,0.5,0.5,2.5,0.01\n",
        },
        "ultralytics",
        ("finished", "epoch", 2, 2),
        {"metrics/mAP50(B)": 0.5, "val/box_loss": 2.5},
    ),
    "table/timm": Example(
        {
            "args.yaml": "epochs: 20\ncooldown_epochs: 10\nsched: cosine\n",
            "summary.csv": "epoch,train_loss,eval_loss,eval_top1,lr\n0,2,2.5,10,0.1\n1,1.5,1.75,20,0.1\n",
        },
        "timm",
        ("running", "epoch", 2, 30),
        {"eval_loss": 1.75, "eval_top1": 20},
    ),
    "table/detectron2": Example(
        {
            "config.yaml": "SOLVER:\n  MAX_ITER: 40\n",
            "metrics.json": lines(
                {"iteration": 19, "total_loss": 2.0, "loss_cls": 1.0},
                {"iteration": 39, "total_loss": 1.5, "loss_cls": 0.5},
                {"iteration": 40, "bbox/AP": 30.0, "bbox/APs": math.nan},
            ),
        },
        "detectron2",
        ("finished", "iter", 40, 40),
        {"bbox/AP": 30, "bbox/APs": None},
    ),
    "table/deit": Example(
        {
            "log.txt": lines(
                {"train_lr": 0.1, "train_loss": 2.0, "test_coco_eval_bbox": [0.125, 0.5], "epoch": 0},
                {"train_lr": 0.1, "train_loss": 1.5, "test_coco_eval_bbox": [0.25, 0.75], "epoch": 1},
            )
        },
        "deit",
        ("running", "epoch", 2, None),
        {"test_coco_eval_bbox": 0.25},
    ),
    "table/llama_factory": Example(
        {
            "trainer_log.jsonl": lines(
                {"current_steps": 5, "total_steps": 12, "loss": 2.0, "elapsed_time": "0:00:10"},
                {"current_steps": 10, "total_steps": 12, "loss": 1.5, "elapsed_time": "0:00:20"},
                {"current_steps": 12, "total_steps": 12, "elapsed_time": "0:00:24"},
            )
        },
        "llama_factory",
        ("finished", "iter", 12, 12),
    ),
    "tensorboard/tensorboard": Example(
        {NAME: event_file(scalars(10, {"Loss/train": 2}), scalars(20, {"Loss/train": 1.5, "Loss/val": 1.75}))},
        "tensorboard",
        ("running", "iter", 20, None),
        {"Loss/val": 1.75},
    ),
    "tensorboard/lightning": Example(
        {
            "config.yaml": "trainer:\n  max_steps: 100\n  log_every_n_steps: 50\n",
            NAME: event_file(
                scalars(0, {"hp_metric": -1}),
                scalars(49, {"train_loss": 2, "epoch": 0}),
                scalars(99, {"train_loss": 1.5, "val_acc": 0.75, "epoch": 1}),
            ),
        },
        "lightning",
        ("finished", "iter", 100, 100),  # it counts from 0
        {"val_acc": 0.75},
    ),
    "tensorboard/hugging_face": Example(
        {
            NAME: event_file(
                trainer_arguments(num_train_epochs=3),
                scalars(10, {"train/loss": 2, "train/epoch": 0.5}),
                scalars(20, {"train/loss": 1.5, "eval/loss": 1.75, "eval/runtime": 3, "train/epoch": 1}),
                scalars(60, {"train/train_runtime": 90, "train/train_loss": 1.6, "train/epoch": 3}),
            )
        },
        "hugging_face",
        ("finished", "iter", 60, 60),
        {"eval_loss": 1.75},
    ),
    "tensorboard/megatron": Example(
        {
            NAME: event_file(
                text("train_iters", "100"),
                scalars(1, {"lm loss": 2}),
                scalars(512, {"lm loss vs samples": 2}),
                scalars(2, {"lm loss": 1.5, "lm loss validation": 1.75}),
            )
        },
        "megatron",
        ("running", "iter", 2, 100),
        {"lm loss validation": 1.75},
    ),
    "tensorboard/torchtitan": Example(
        {
            f"tb/20260301-1000/{NAME}": event_file(
                scalars(1, {"loss_metrics/global_avg_loss": 2, "loss_metrics/global_max_loss": 9}),
                scalars(10, {"loss_metrics/global_avg_loss": 1.5, "loss_metrics/global_max_loss": 8}),
                scalars(10, {"validation_metrics/loss": 1.75, "validation_metrics/throughput(tps)": 900}),
            )
        },
        "torchtitan",
        ("running", "iter", 10, None),
        {"validation_metrics/loss": 1.75},
    ),
    "tensorboard/keras": Example(
        {f"train/{NAME}.v2": keras_epochs(2, 1.5), f"validation/{NAME}.v2": keras_epochs(2.5, 1.75)},
        "keras",
        ("running", "epoch", 2, None),
        {"val_loss": 1.75},
    ),
    "console/megatron": Example(
        {"slurm-7.out": MEGATRON_START + megatron_step(1, "2.000000E+00") + megatron_step(2, "1.500000E+00")},
        "megatron",
        ("running", "iter", 2, 100),
    ),
    "console/torchtitan": Example(
        {"job.log": TITAN_START + titan_step(15, "2.0") + titan_step(30, "1.5") + titan_line("Training completed", 31)},
        "torchtitan",
        ("finished", "iter", 30, 30),
    ),
    "console/hf_trainer": Example(
        {
            "train.log": bar(0)
            + f"{WIPE}{{'loss': 2.0, 'learning_rate': 5e-05, 'epoch': 0.5}}\n{bar(10)}"
            + f"{WIPE}{{'loss': 1.5, 'learning_rate': 0.0, 'epoch': 1.0}}\n{bar(20)}"
            + f"{WIPE}{{'train_runtime': 30.0, 'train_loss': 1.75, 'epoch': 1.0}}\n{bar(20)}\n"
        },
        "hf_trainer",
        ("finished", "iter", 20, 20),
    ),
    "console/openmmlab": Example(
        {
            "nohup.out": "03/01 10:00:00 - mmengine - INFO - Iter(train) [ 50/400]  lr: 1.0e-03  loss: 2.0000\n"
            "03/01 10:00:25 - mmengine - INFO - Iter(train) [100/400]  lr: 1.0e-03  loss: 1.5000\n"
            "03/01 10:00:34 - mmengine - INFO - Iter(val) [63/63]    aAcc: 96.0000  mIoU: 78.5000  time: 0.5\n"
        },
        "openmmlab",
        ("running", "iter", 100, 400),
        {"aAcc": 96, "mIoU": 78.5},
    ),
    "console/pattern": Example(
        {
            "train.log": "max_iters = 5000\nstep 0: train loss 4.2000, val loss 2.2500\n"
            "iter 0: loss 2.0000, time 900.00ms, mfu -100.00%\niter 10: loss 1.5000, time 20.00ms, mfu 3.00%\n"
        },
        "pattern",
        ("running", "iter", 10, 5000),
        {"val_loss": 2.25},
        log="nanogpt",
    ),
}


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_a_pass_gives_the_values_that_the_log_holds(shop, example):
    log = recipe(example.log) if isinstance(example.log, str) else example.log
    report = report_on(shop, example.files, **({"log": log} if log else {}))
    assert report["formats"] == [example.format]
    assert standing(report) == example.standing
    assert (report["curves"]["loss"]["y"], report["loss"]) == ([2, 1.5], 1.5)
    assert report["metrics"] == example.metrics
    assert shop.kinds == []


def test_lightnings_console_log_has_no_steps_and_gives_its_tables_length_and_end(shop):
    console = "GPU available: True (cuda), used: True\n`Trainer.fit` stopped: `max_steps=100` reached.\n"
    report = report_on(shop, EXAMPLES["table/lightning"].files | {"train.log": console}, later(hours=2))
    assert (*standing(report), report["planned_from"]) == ("finished", "iter", 100, 100, "other log")


def test_every_format_and_every_trainer_that_it_knows_has_an_example():
    trainers = {
        "table": [one.name for one in (*PRESETS, ANY_TABLE)],
        "tensorboard": list(WRITERS),
        "console": [*Dialects().by_name(), "pattern"],
    }
    known = {f"{name}/{trainer}" for name, its_trainers in trainers.items() for trainer in its_trainers}
    known |= {one.name for one in LOG_FORMATS} - trainers.keys()
    assert {*EXAMPLES, "console/lightning"} == known
