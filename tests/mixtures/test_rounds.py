import shutil
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.mixtures.studies import configs, configure, finish, loss, mixtures, put_losses, put_weights, report
from tests.workshop import later
from traintender.core.jobs import Request
from traintender.core.runner import run_job
from traintender.core.scan import scan_section
from traintender.core.storage.folder import Folder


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
    (status,) = scan_section(replace(shop.fleet.section("mixtures"), output=Overtaken(shop.root / "out"))).statuses
    assert run_job(status, Request()).headline == "3 configs in 1 round"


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
    ("change", "cause", "advice"),
    [
        ({"first": "one"}, "round.json is damaged (`first`", "; restore it"),
        ({"mixtures": [[5000]]}, "round.json is damaged (`mixtures`", "; restore it"),
        ({"format_version": 2}, "round.json is of a later release", "; upgrade traintender"),
    ],
)
def test_a_round_that_cannot_be_read_says_why_and_is_never_drawn_again(shop, change, cause, advice):
    configure(shop, count=2)
    shop.run("mixtures")
    path, drawn = "mixtures/study/round-0001/round.json", configs(shop)
    original = shop.report(path)
    shop.put(f"out/{path}", original | change)
    message = shop.run("mixtures", new_round=True)["study"].message
    assert cause in message
    assert message.endswith(advice)
    assert (shop.report(path), configs(shop)) == (original | change, drawn)
    shop.put(f"out/{path}", original)
    assert (shop.run("mixtures")["study"].outcome, configs(shop)) == ("done", drawn)


@pytest.mark.parametrize(
    ("prior", "settings", "message"),
    [
        ("a: 1\nb: many", {}, "prior.yaml: `b` needs a share or token count"),
        ("a: 1\nb: 1,250", {}, "prior.yaml: `b` needs a share or token count"),
        ("a: 1\nnull: 1", {}, "put `null` or `~` in quotes"),
        ("a: 1\nb: 1", {"maximum_usage": 0.9}, "raise `maximum_usage`"),
        ("a: 1\nb: 1", {"minimum": 0.5, "count": 4}, "only 3 new mixtures"),
    ],
)
def test_what_cannot_be_drawn_says_why(shop, prior, settings, message):
    shop.put("prior.yaml", prior)
    shop.configure(mixtures={"study": {"prior": "prior.yaml", **settings}})
    assert message in shop.run("mixtures")["study"].headline
    assert configs(shop) == {}


def test_the_trainer_block_can_be_changed_added_to_and_cut(shop):
    trainer = {"model_name": "1.10", "learning_rate": "1e-5", "data_seed": 7, "decay_lr": False, "min_lr": None}
    configure(shop, count=1, trainer=trainer | {"tag": "no", "betas": [0.9, 0.95]})
    shop.run("mixtures")
    config = configs(shop)["round-0001/n1.yaml"]
    assert [config[key] for key in ("model_name", "learning_rate", "data_seed", "tag")] == ["1.10", 1e-5, 7, "no"]
    assert config["decay_lr"] is False
    assert config["betas"] == [0.9, 0.95]
    assert config["max_step"] == 1001
    assert "min_lr" not in config


def test_a_round_comes_once_when_enough_results_are_in(shop):
    configure(shop, count=10, losses="losses.csv", target="loss", max_rounds=3)
    shop.run("mixtures")
    assert shop.kinds == ["mixture_few_runs", "mixture_no_results"]
    for done, rounds in ((7, 1), (8, 2), (10, 2), (18, 3), (30, 3)):
        finish(shop, dict(list(mixtures(shop).items())[:done]))
        shop.run("mixtures")
        shop.run("mixtures", force=True)
        assert len(report(shop)["rounds"]) == rounds
    shop.run("mixtures", new_round=True)
    assert [(one["cause"], one["first"], one["results_in"], one["guided"]) for one in report(shop)["rounds"]] == [
        ("start", 1, 10, 0),
        ("results", 11, 10, 0),
        ("results", 21, 10, 8),
        ("request", 31, 0, 8),
    ]


@pytest.mark.parametrize(
    ("cells", "rounds"), [([1, 2, 3, "nan", ""], 2), ([1, 2, 3, "", ""], 1), ([1, "nan", "nan", "nan", "nan"], 1)]
)
def test_failed_runs_are_not_waited_for_unless_most_fail(shop, cells, rounds):
    configure(shop, count=5, losses="losses.csv", target="loss")
    shop.run("mixtures")
    put_losses(shop, {f"n{number}": cell for number, cell in enumerate(cells, 1)})
    shop.run("mixtures")
    assert len(report(shop)["rounds"]) == rounds
    assert report(shop)["rounds"][0]["failed"] == cells.count("nan")


def test_a_round_never_takes_the_name_of_a_run_that_trained_on_something_else(shop):
    configure(shop, count=2, losses="losses.csv", target="loss")
    put_losses(shop, {"n2": 3})
    assert "already hold a run `n2`" in shop.run("mixtures")["study"].headline
    assert mixtures(shop) == {}
    for losses, drawn in (({"n1": "", "n2": ""}, 2), ({"n1": 1, "n2": 2, "n4": 3}, 2), ({"n1": 1, "n2": 2}, 4)):
        put_losses(shop, losses)
        shop.run("mixtures")
        assert len(mixtures(shop)) == drawn


def test_a_result_counts_toward_a_round_only_if_its_weights_match(shop):
    configure(shop, count=4, weights="weights.csv", losses="losses.csv", target="loss")
    shop.run("mixtures")
    put_losses(shop, {number: loss(weights) for number, weights in mixtures(shop).items()})
    put_weights(shop, {number: {"web": number, "code": 1, "no": 1} for number in range(1, 5)})
    shop.run("mixtures")
    assert (report(shop)["runs"]["used"], [one["results_in"] for one in report(shop)["rounds"]]) == (4, [0])
    rounded = {number: {name: round(w, 3) for name, w in one.items()} for number, one in mixtures(shop).items()}
    put_weights(shop, rounded)
    shop.run("mixtures")
    assert [one["results_in"] for one in report(shop)["rounds"]] == [4, 0]


def test_a_round_repeats_no_mixture_of_the_tables(shop):
    configure(shop, count=3, minimum=0.5, weights="weights.csv", losses="losses.csv", target="loss")
    put_weights(shop, {name: {"web": 0, "code": 0, "no": 0} | {name: 1} for name in ("web", "code", "no")})
    shop.run("mixtures")
    assert [max(weights.values()) for weights in mixtures(shop).values()] == [0.5] * 3
