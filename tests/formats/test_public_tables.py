"""The public trainings whose logs are tables."""

import pytest

from tests.workshop import later

pytestmark = pytest.mark.slow

# The format, unit, position, length, last loss, number of launches, and whether it has finished.
EXPECTED = {
    "lightning-csv/phenoformer": ("lightning", "iter", 1894, None, 0.3855664, 1, False),
    "ultralytics/dental": ("ultralytics", "epoch", 55, 120, 0.92421 + 0.5981 + 1.01127, 1, True),
    "timm/vit-small": ("timm", "epoch", 310, 310, 0.003676927, 1, True),
    "detectron2/medical-waste": ("detectron2", "iter", 3999, None, 1.037456, 1, False),
    "json-lines/mae-pretrain": ("deit", "epoch", 800, None, 0.3952288, 2, False),
    "json-lines/detr": ("deit", "epoch", 1, None, 24.61995, 2, False),
    "llama-factory/nsllm": ("llama_factory", "iter", 2178, 2178, 1.9787, 1, True),
}
METRICS = {
    "lightning-csv/phenoformer": {"val/loss": 0.4884745, "val/r2": 0.3127308},
    "ultralytics/dental": {"metrics/mAP50(B)": 0.43599, "val/cls_loss": 2.385},
    "timm/vit-small": {"eval_top1": 80.872, "eval_loss": 0.807163},
    "json-lines/detr": {"test_loss": 21.61705, "test_coco_eval_bbox": 0.00550946},
}


@pytest.mark.parametrize("folder", EXPECTED)
def test_a_public_table_gives_its_values_and_its_ending(shop, shared, folder):
    shop.configure(trainings={"all": {"path": str(shared / "logs" / folder)}})
    (job,) = shop.run("trainings", later(days=30))
    report = shop.report(f"trainings/{job}/report.json")
    (name,), launches, state = report["formats"], report["launches"], report["state"]
    found = [name, report["unit"], report["reached"], report["planned"], len(launches)]
    *position, loss, launched, has_finished = EXPECTED[folder]
    assert found == [*position, launched]
    assert (state == "finished") is has_finished, state
    assert report["loss"] == pytest.approx(loss, rel=1e-6)
    wanted = METRICS.get(folder, {})
    assert {name: report["metrics"][name] for name in wanted} == pytest.approx(wanted, rel=1e-6)
    assert "damaged_log" not in shop.kinds
