"""Trainings whose logs are tables, through whole passes."""

import json
import os

import pytest

from tests.formats.passes import report_on, standing
from tests.samples import lines, saved, trained
from tests.workshop import later

YOLO_HEADER = "epoch,time,train/box_loss,train/cls_loss,metrics/mAP50(B),metrics/mAP50-95(B),lr/pg0\n"


def yolo(*scores):
    return YOLO_HEADER + "".join(f"{n},{10 * n},1,0.5,{one},{one},0.01\n" for n, one in enumerate(scores, 1))


def test_ultralytics_has_finished_once_its_patience_is_used_up(shop):
    files = {"args.yaml": "epochs: 100\npatience: 2\nimgsz: 640\n", "results.csv": yolo(0.1, 0.3, 0.2)}
    assert standing(report_on(shop, files)) == ("running", "epoch", 3, 100)
    report = report_on(shop, {"results.csv": yolo(0.1, 0.3, 0.2, 0.25)}, later(hours=2))
    assert standing(report) == ("finished", "epoch", 4, 100)
    assert (report["loss"], report["formats"], report["hyperparameters"]["imgsz"]) == (1.5, ["ultralytics"], 640)
    assert shop.kinds == []


def test_ultralytics_has_finished_once_it_has_drawn_this_table(shop):
    shop.put("in/run/results.png", "an earlier training's")
    os.utime(shop.root / "in/run/results.png", (1e9, 1e9))
    files = {"args.yaml": "epochs: 100\npatience: 50\nimgsz: 640\ntime: 1\n", "results.csv": yolo(0.1, 0.3)}
    assert report_on(shop, files)["state"] == "running"
    assert report_on(shop, {"results.png": "chart"})["state"] == "finished"


@pytest.mark.parametrize(
    ("more", "planned"),
    [("sched: cosine", 3), ("sched: step", 2), ("lr_cycle_limit: 2\nlr_cycle_mul: 2.0", 7), ("warmup_prefix: true", 8)],
)
def test_timms_length_follows_its_schedule(shop, more, planned):
    files = {"args_a.yaml": f"epochs: 2\ncooldown_epochs: 1\nwarmup_epochs: 5\n{more}\n"}
    report = report_on(shop, files | {"summary_a.csv": "epoch,train_loss,eval_top1\n0,3,10\n1,2,20\n"})
    assert standing(report) == ("finished" if planned == 2 else "running", "epoch", 2, planned)


@pytest.mark.slow
def test_detectron2_has_finished_one_step_short_of_its_length_and_its_final_model_is_published(shop):
    import torch

    rows = lines(*({"iteration": n, "total_loss": 1.0} for n in (19, 39)), {"iteration": 40, "bbox/AP": 30.0})
    files = {"metrics.json": rows, "config.yaml": "SOLVER:\n  MAX_ITER: 40\n", "model_final.pth": saved(trained())}
    report = report_on(shop, files, publish_to="models")
    assert (report["state"], report["planned"]) == ("finished", 40)
    assert report["last_checkpoint"]["name"] == "model_final.pth"
    shop.run("publish")
    (model,) = json.loads(shop.store("models").read("models.json"))["models"]
    assert torch.load(model["model_path"])["state_dict"].keys() == trained()["state_dict"].keys()


def test_lightnings_table_is_read_anew_when_a_column_appears(shop):
    rows = [f"0,{n},{1 + 1 / n}" for n in range(1, 900)]
    assert report_on(shop, {"metrics.csv": "epoch,step,train_loss\n" + "".join(f"{row}\n" for row in rows)})["loss"] > 1
    rewritten = "epoch,step,train_loss,val_loss\n" + "".join(f"{row},\n" for row in rows) + "0,899,,0.75\n1,900,0.5,\n"
    report = report_on(shop, {"metrics.csv": rewritten})
    assert (report["loss"], len(report["launches"]), shop.kinds) == (0.5, 1, [])


def test_any_table_is_followed_through_the_setting(shop):
    files = {"logs/history.csv": "n;cost\n10;2,5\n20;1,5\n"}
    report = report_on(shop, files, log={"file": "logs/history.csv", "step": "n", "loss": "cost"}, planned=20)
    assert (*standing(report), report["loss"]) == ("finished", "iter", 20, 20, 1.5)


def test_a_wrong_column_is_reported_with_those_that_there_are(shop):
    shop.configure(trainings={"all": {"path": "in", "log": {"file": "a.csv", "step": "it"}}})
    shop.put("in/run/a.csv", "n,cost\n1,2\n")
    shop.run("trainings")
    assert any("no column `it`; set `log.step` to one of `n`, `cost`" in one.message for one in shop.summary.findings)


def test_lightnings_checkpoint_has_the_metrics_of_the_step_before_its_number(shop):
    files = {
        "metrics.csv": "epoch,step,train_loss,val_acc\n0,9,2,\n0,9,,0.5\n",
        "checkpoints/epoch=0-step=10.ckpt": "x",
    }
    last = report_on(shop, files)["last_checkpoint"]
    assert (last["position"], last["log"], last["metrics"]) == (10, "metrics.csv", {"val_acc": 0.5})
