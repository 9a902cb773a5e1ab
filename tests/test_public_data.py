"""The right values of the public data, which its SOURCES.md files state."""

import pytest
import yaml

from tests.workshop import Workshop


@pytest.fixture
def shop(shared, tmp_path):
    shop = Workshop(tmp_path)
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


def test_the_pile(shop):
    shop.run("mixtures")
    configs = list(shop.root.glob("out/mixtures/pile/round-0001/n*.yaml"))
    assert len({path.read_text() for path in configs}) == len(configs) == 512
