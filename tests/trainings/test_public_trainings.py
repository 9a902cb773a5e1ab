"""The right values of the public training logs, which their SOURCES.md states."""

import pytest

from tests.workshop import Workshop


@pytest.fixture
def reports(shared, tmp_path):
    def monitor(folder, **settings):
        shop = Workshop(tmp_path)
        shop.configure(trainings={"all": {"path": str(shared / "data/trainings" / folder), **settings}})
        found = [shop.report(f"trainings/{name}/report.json") for name in sorted(shop.run("trainings"))]
        assert set(shop.kinds) <= {"stalled", "diverged"}
        return found

    return monitor


def brief(report, *metrics):
    ending = "finished" if report["state"] == "finished" else "unfinished"
    return ending, report["reached"], report["planned"], *map(report["metrics"].get, metrics)


def best(report, metric):
    curve = report["curves"]["metrics"][metric]
    return max(zip(curve["y"], curve["x"], strict=True))


def test_mmsegmentation_0(reports):
    found = reports("mmseg-0x")
    assert [brief(one, "mIoU", "mAcc", "aAcc") for one in found] == [
        ("finished", 10000, 10000, 0.7139, 0.7759, 0.9413),
        ("unfinished", 16000, 160000, 0.6987, 0.7891, 0.9455),
        ("finished", 10000, 10000, 0.7498, 0.8057, 0.9626),
        ("finished", 60000, 60000, 0.7195, 0.8066, 0.9503),
        ("finished", 10000, 10000, 0.7682, 0.8173, 0.9684),
    ]
    assert (best(found[2], "mIoU"), best(found[4], "mIoU")) == ((0.7528, 8000), (0.7711, 4000))


def test_mmdetection(reports):
    recovered, diverged, *others = reports("mmdet-2x")
    assert [brief(one, "bbox_mAP", "bbox_mAP_50") for one in (recovered, *others)] == [
        ("finished", 12, 12, 0.177, 0.333),
        ("finished", 12, 12, 0.229, 0.418),
        ("finished", 12, 12, 0.249, 0.458),
    ]
    assert None not in recovered["curves"]["loss"]["y"]
    assert recovered["metrics"]["bbox_mAP_s"] is None
    assert (diverged["state"], diverged["reached"], diverged["metrics"]) == ("diverged", 24, {})
    assert best(diverged, "bbox_mAP") == (0.035, 9)


def test_mmsegmentation_1(reports):
    stopped, finished, reused = reports("mmseg-1x", planned=40000)
    assert brief(finished, "mIoU", "mAcc", "aAcc") == ("finished", 40000, 40000, 77.15, 84.88, 95.79)
    assert brief(stopped, "mIoU", "mAcc", "aAcc") == ("unfinished", 6320, 40000, 78.95, 87.32, 96.12)
    assert (stopped["last_checkpoint"]["position"], best(stopped, "mIoU")) == (6000, (79.32, 1000))
    assert brief(reused, "mIoU") == ("unfinished", 20, 40000, None)
    assert reused["last_checkpoint"]["log"].startswith("20240301_162459")
    assert reused["last_checkpoint"]["metrics"] == {"mIoU": 26.68, "mAcc": 33.75, "aAcc": 82.36}


def test_mmengine_by_epoch(reports):
    (report,) = reports("mmengine-epochs")
    assert (report["unit"], *brief(report, "accuracy")) == ("epoch", "unfinished", 5, None, pytest.approx(43.338))
    assert best(report, "accuracy") == (pytest.approx(46.382), 4)
    assert (report["last_checkpoint"]["name"], report["last_checkpoint"]["log"][:15]) == (
        "epoch_5.pth",
        "20250829_111640",
    )


def test_hugging_face(reports):
    (mistral,), (qlora,) = reports("hf-mistral-lora"), reports("hf-qlora")
    assert (brief(mistral), mistral["last_checkpoint"]["position"]) == (("finished", 8660, 8660), 8500)
    assert (brief(qlora), qlora["metrics"]) == (("finished", 10000, 10000), {})
    assert [brief(one) for one in reports("hf-mistral-lora/checkpoint-500")] == [("unfinished", 500, 8660)]
