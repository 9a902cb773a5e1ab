import shutil
from dataclasses import replace
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.workshop import later
from traintender.core.jobs import Request
from traintender.core.look import look
from traintender.core.runner import run_job
from traintender.core.storage.folder import Folder
from traintender.mixtures.sampling import sample
from traintender.mixtures.settings import MixtureSettings


def configs(shop):
    study = shop.root / "out/mixtures/study"
    return {str(path.relative_to(study)): yaml.safe_load(path.read_text()) for path in study.glob("*/*.yaml")}


def test_a_config_has_the_keys_that_the_trainer_reads(shop):
    shop.configure(mixtures={"study": {"count": 2}})
    shop.run("mixtures")
    config = configs(shop)["round-0001/n2.yaml"]
    train, valid = config.pop("train"), config.pop("valid")
    assert sum(Decimal(str(weight)) for weight in train.values()) == 1
    assert valid == {name.replace("train_", "valid_"): 1.0 for name in train}
    assert (len(train), len(config)) == (17, 18)
    expected = {"seed": 42, "minimum": 0.0002, "model_name": "tinyllama_1M", "max_step": 1001, "min_lr": 0.0004}
    assert {key: config[key] for key in expected} == expected


def test_later_rounds_number_on_and_never_repeat_even_when_few_mixtures_exist(shop):
    shop.put("prior.yaml", "no: 3e9\nen: 7e9\n")
    shop.configure(mixtures={"study": {"count": 5, "minimum": 0.1, "prior": "prior.yaml"}})
    shop.run("mixtures")
    first = configs(shop)
    shop.put("prior.yaml", "en: 7e9\nno: 3e9\n")
    shop.run("mixtures", new_round=True)
    both = configs(shop)
    assert both.keys() - first.keys() == {f"round-0002/n{number}.yaml" for number in range(6, 11)}
    assert len({config["train"]["no"] for config in both.values()}) == 10


def test_only_a_request_or_the_period_makes_a_round(shop):
    shop.configure(mixtures={"study": {"count": 2, "every": "7d"}})
    shop.run("mixtures")
    first = configs(shop)
    shop.configure(mixtures={"study": {"count": 3, "every": "7d", "seed": 1}})
    shop.run("mixtures", later(days=6), force=True)
    assert configs(shop) == first
    shop.run("mixtures", later(days=8))
    assert len(configs(shop)) == 5
    for _ in range(2):  # the second time as the retry of a task that died before its receipt
        shop.run("mixtures", new_round=True, id="manual-1")
        shop.store().delete("out/mixtures/study/receipt.json")
    assert len(configs(shop)) == 8


def test_a_twin_that_loses_the_race_for_a_round_keeps_the_winners(shop):
    class Overtaken(Folder):
        def at(self, path):
            return Overtaken(self.root / path)

        def write(self, path, data, **options):
            if path.endswith("round.json"):
                shop.configure(mixtures={"study": {"count": 3}})
                shop.run("mixtures")
            return super().write(path, data, **options)

    shop.configure(mixtures={"study": {"count": 2}})
    (standing,) = look(replace(shop.fleet.section("mixtures"), output=Overtaken(shop.root / "out"))).standings
    assert run_job(standing, Request()).headline == "3 configs in 1 round"


def test_configs_are_restored_from_their_round_but_a_round_is_never_drawn_again(shop):
    shop.configure(mixtures={"study": {"count": 2}})
    shop.run("mixtures")
    first = configs(shop)
    shop.store().delete("out/mixtures/study/round-0001/n1.yaml")
    shop.run("mixtures")
    assert configs(shop) == first
    shutil.rmtree(shop.root / "out/mixtures/study/round-0001")
    assert "round.json is missing or damaged" in shop.run("mixtures")["study"].message


@pytest.mark.parametrize(
    ("prior", "settings", "message"),
    [
        ("a: 1\nb: many", {}, "prior.yaml: `b` needs a share or token count"),
        ("a: 1\nb: 1", {"maximum_usage": 0.9}, "raise `maximum_usage`"),
        ("a: 1\nb: 1", {"minimum": 0.5, "count": 4}, "only 2 new mixtures"),
    ],
)
def test_what_cannot_be_drawn_says_why(shop, prior, settings, message):
    shop.put("prior.yaml", prior)
    shop.configure(mixtures={"study": {"prior": "prior.yaml", **settings}})
    assert message in shop.run("mixtures")["study"].headline
    assert configs(shop) == {}


@given(st.lists(st.integers(1, 20), min_size=3, max_size=12), st.integers(0, 99), st.sampled_from([3, 15]))
def test_mixtures_are_distinct_whole_within_their_caps_and_reproducible(sizes, seed, usage):
    settings = MixtureSettings(count=6, seed=seed, maximum_usage=usage, minimum=0.001)
    mixtures = sample(sizes, settings, 1, set())
    assert len(set(mixtures)) == 6
    assert mixtures == sample(sizes, settings, 1, set())
    assert not set(mixtures) & set(sample(sizes, settings, 1, set(mixtures)))
    for mixture in mixtures:
        assert sum(mixture) == 1000
        assert all(0 <= steps * sum(sizes) <= 1000 * usage * size for steps, size in zip(mixture, sizes, strict=True))


@pytest.mark.parametrize(("temperature", "mean"), [(1, 0.9), (0.5, 0.75)])
def test_mixtures_centre_on_the_tempered_prior(temperature, mean):
    settings = MixtureSettings(count=2000, temperature=temperature, min_strength=20, max_strength=20, minimum=1e-8)
    first = [
        mixture[0] / 1e8 for mixture in sample([9, 1], settings.model_copy(update={"sample_multiplier": 2}), 1, set())
    ]
    assert sum(first) / len(first) == pytest.approx(mean, abs=0.01)
