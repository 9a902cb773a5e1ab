"""The right values of the public data, which its SOURCES.md files state."""

import pytest
import yaml

from tests.workshop import Workshop


@pytest.fixture(scope="module")
def shop(shared, tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("public"))
    (shop.root / "data").symlink_to(shared / "data")
    shop.configure(**yaml.safe_load((shared / "fleet.yaml").read_text()))
    return shop


def test_pythia(shop):
    assert len(shop.run("evals")) == 6
    small = shop.report("evals/pythia-70m/pythia-70m_agg.json")
    assert (len(small["checkpoints"]), small["tokens"][-1]) == (27, 299_892_736_000)


def test_juicedata(shop):
    shop.run("io_benchmarks")
    setups = shop.report("io_benchmarks/juicefs/report.json")["setups"]
    assert (len(setups), setups[3]["accelerators"], round(setups[3]["samples_per_second"], 4)) == (4, 2, 39.5934)


def test_mmlu_pro(shop, gpt2):
    shop.run("responses")
    overall = shop.report("responses/mmlu-pro/report.json")["overall"]
    assert (overall["count"], overall["mean"]) == (320, 232.125)


def test_mmsegmentation(shop):
    reports = [shop.report(f"trainings/{name}/report.json") for name in sorted(shop.run("trainings"))]
    assert [
        (one["state"] == "finished", one["reached"], one["planned"], *map(one["metrics"].get, ("mIoU", "mAcc", "aAcc")))
        for one in reports
    ] == [
        (True, 10000, 10000, 0.7139, 0.7759, 0.9413),
        (False, 16000, 160000, 0.6987, 0.7891, 0.9455),
        (True, 10000, 10000, 0.7498, 0.8057, 0.9626),
        (True, 60000, 60000, 0.7195, 0.8066, 0.9503),
        (True, 10000, 10000, 0.7682, 0.8173, 0.9684),
    ]


def test_mmdetection(shared, tmp_path):
    shop = Workshop(tmp_path)
    shop.configure(trainings={"det": {"path": str(shared / "data/trainings/mmdet-2x/work_dirs")}})
    reports = [shop.report(f"trainings/{name}/report.json") for name in sorted(shop.run("trainings"))]
    assert [(one["state"], one["unit"], one["reached"], one["metrics"].get("bbox_mAP")) for one in reports] == [
        ("finished", "epoch", 12, 0.177),
        ("diverged", "epoch", 24, None),
        ("finished", "epoch", 12, 0.229),
        ("finished", "epoch", 12, 0.249),
    ]
    assert reports[0]["metrics"]["bbox_mAP_s"] is None


def test_the_pile(shop):
    shop.run("mixtures")
    configs = list(shop.root.glob("out/mixtures/pile/round-0001/n*.yaml"))
    assert len({path.read_text() for path in configs}) == len(configs) == 512
