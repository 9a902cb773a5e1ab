"""The right values of the public data, which its SOURCES.md files state."""

import pytest
import yaml
from huggingface_hub import hf_hub_download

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


def test_mlperf_storage(shop):
    shop.run("io_benchmarks")
    setups = [
        one for source in ("juicefs", "micron") for one in shop.report(f"io_benchmarks/{source}/report.json")["setups"]
    ]
    digits = {
        "samples_per_second": 4,
        "samples_per_second_std": 4,
        "mib_per_second": 2,
        "au_percent": 3,
        "first_epoch_seconds": 3,
        "later_epochs_seconds": 3,
    }
    expected = {
        ("cosmoflow", 10): [1995.9141, 0.9695, 5383.89, 70.066, 35.692, 29.720],
        ("resnet50", 10): [17336.2565, 46.3639, 1895.69, 97.389, 122.160, 116.153],
        ("unet3d", 1): [20.7478, 0.0843, 2900.74, 98.654, 171.754, 168.325],
        ("unet3d", 2): [39.5934, 0.0593, 5535.53, 97.060, 178.148, 176.867],
        ("unet3d", 4): [71.1229, 0.2459, 9943.64, 90.273, 198.832, 197.412],
    }
    assert [(one["workload"], one["accelerators"]) for one in setups] == list(expected)
    for setup, values in zip(setups, expected.values(), strict=True):
        assert (setup["runs"], setup["passed"]) == (5, True)
        for (key, places), value in zip(digits.items(), values, strict=True):
            assert setup[key] == pytest.approx(value, abs=0.51 * 10**-places), key


def test_mmlu_pro(shop):
    try:
        hf_hub_download("openai-community/gpt2", "tokenizer.json")
    except OSError:
        pytest.skip("needs the GPT-2 tokenizer from Hugging Face")
    shop.run("responses")
    report = shop.report("responses/mmlu-pro/report.json")
    assert (report["overall"]["count"], report["overall"]["mean"], report["overall"]["max"]) == (320, 232.125, 2328)
    assert report["by_k"]["1"] == {"count": 160, "mean": 26554 / 160, "median": 79.5, "max": 2241}
    counts = {topic: one["count"] for topic, one in report["by_topic"].items()}
    assert counts == {"computer science": 80, "math": 160, "physics": 80}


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
