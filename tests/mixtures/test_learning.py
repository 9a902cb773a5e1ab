import csv
import math
import shutil

import numpy as np
import pytest
import yaml

from tests.mixtures.studies import BEST, STUDY, configure, finish, loss, mixtures, put_losses, put_weights, report
from tests.workshop import later
from traintender.core.errors import UsageError
from traintender.core.tables import encode_csv
from traintender.mixtures.readers.evals import ProxyCurves, runs_at

RUNS = {
    index: dict(zip(BEST, row, strict=True))
    for index, row in enumerate(np.random.default_rng(0).dirichlet([2] * 3, 24).tolist())
}
LOSSES = {index: loss(weights) for index, weights in RUNS.items()}
TABLES = {"count": 1, "explore": 1, "weights": "weights.csv", "losses": "losses.csv", "target": "loss"}


@pytest.fixture
def tables(shop):
    put_weights(shop, RUNS)
    put_losses(shop, LOSSES)
    configure(shop, **TABLES)


def best(shop):
    return yaml.safe_load(shop.fleet.output.read("mixtures/study/best.yaml"))


def outputs(shop):
    return sorted(path.name for path in (shop.root / STUDY).glob("*.*"))


def test_tables_lead_to_the_best_mixture_and_to_predictions(shop, tables):
    put_losses(shop, LOSSES | {0: "nan", 1: "", 2: 1e4, 99: 1.0})
    put_weights(shop, {"=ideal": BEST, "007": {"web": 1, "code": 1, "no": 2}}, "shortlist.csv")
    configure(shop, **TABLES, candidates="shortlist.csv")
    shop.run("mixtures")
    config, found = best(shop), report(shop)
    assert config["train"] == found["best"]["weights"] == pytest.approx(BEST, abs=0.01)
    assert config["prediction"]["predicted"] == pytest.approx(loss(BEST), abs=0.003)
    assert 0 < config["prediction"]["uncertainty"] < 0.01
    assert config["prediction"]["spearman"] > 0.99 > config["prediction"]["law_spearman"]
    effects = config["prediction"]["effects"]
    assert effects.keys() == BEST.keys()
    assert {domain for domain, effect in effects.items() if effect < 0} == {"web", "code"}
    assert found["prior"]["predicted"] == pytest.approx(loss({"web": 0.5, "code": 0.25, "no": 0.25}), abs=0.003)
    assert [found["runs"][state] for state in ("used", "failed", "unfinished", "unmatched")] == [21, 2, 1, 1]
    assert shop.kinds == ["mixture_runs_failed", "mixture_runs_unmatched"]
    rows = csv.DictReader((shop.root / STUDY / "predictions.csv").read_text().splitlines())
    expected = {"'=ideal": loss(BEST), "007": loss({"web": 0.25, "code": 0.25, "no": 0.5})}
    assert {row["index"]: float(row["predicted"]) for row in rows} == pytest.approx(expected, abs=0.01)


def test_a_weighted_set_is_maximised_with_each_metric_in_its_own_units(shop, tables):
    def scores(weights):
        return -math.exp(-2 * weights["web"]), math.exp(-2 * weights["code"])

    shop.put("losses.csv", encode_csv([("index", "a", "b"), *((index, *scores(one)) for index, one in RUNS.items())]))
    configure(shop, **TABLES | {"target": {"a": 3, "b": -1}}, goal="maximise")
    shop.run("mixtures")
    found, web = report(shop), 0.5 + math.log(3) / 4  # where 3 exp(-2 web) = exp(-2 code)
    assert found["best"]["weights"] == pytest.approx({"web": web, "code": 1 - web, "no": 0}, abs=0.05)
    assert found["best"]["predicted"] == pytest.approx(-1.5 * math.exp(-2 * web), abs=0.02)
    assert found["effects"]["web"] > 0 > found["effects"]["no"]
    law = found["fit"]["law"]["metrics"]["a"]
    assert [law["limit"], law["sign"], *law["slopes"].values()] == pytest.approx([0, -1, -2, 0, 0], abs=0.01)


@pytest.mark.parametrize(
    ("losses", "kind"),
    [
        (dict(list(LOSSES.items())[:15]), "mixture_few_runs"),
        ({index: math.sin(index**2) for index in RUNS}, "mixture_poor_fit"),
        (dict.fromkeys(RUNS, 2.1), "mixture_poor_fit"),
    ],
)
def test_without_a_good_fit_nothing_is_recommended_or_guided(shop, tables, losses, kind):
    configure(shop, **TABLES | {"explore": 0}, candidates="weights.csv")
    shop.run("mixtures")
    assert outputs(shop) == ["best.yaml", "predictions.csv", "receipt.json", "report.json"]
    put_losses(shop, losses)
    shop.run("mixtures", new_round=True)
    assert (shop.kinds, outputs(shop)) == ([kind], ["receipt.json", "report.json"])
    assert (report(shop)["best"], [one["guided"] for one in report(shop)["rounds"]]) == (None, [1, 0])


def test_a_later_round_is_guided_within_the_bounds_with_a_share_left_to_chance(shop):
    configure(shop, losses="losses.csv", target="loss", caps={"web": 0.5}, floors={"no": 0.05})
    shop.run("mixtures")
    finish(shop, mixtures(shop))
    shop.run("mixtures")
    first, second = (list(mixtures(shop, f"round-000{number}").values()) for number in (1, 2))
    assert report(shop)["rounds"][1]["guided"] == 18
    assert max(map(loss, second[:18])) < np.median([loss(one) for one in first]) < max(map(loss, second[18:]))
    assert second[0] == best(shop)["train"] == pytest.approx({"web": 0.5, "code": 0.375, "no": 0.125}, abs=0.01)
    assert all(one["web"] <= 0.5 and one["no"] >= 0.05 and round(sum(one.values()), 9) == 1 for one in second)
    assert len({tuple(one.values()) for one in first + second}) == 48


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is now missing or empty"), ("", "is now missing or empty"), ("x,y\n1,2", "`index`")],
)
def test_a_lost_or_damaged_table_loses_nothing_and_holds_the_next_round_back(shop, tables, content, message):
    configure(shop, **TABLES, every="1d")
    shop.run("mixtures")
    before = (best(shop), report(shop))
    shop.store().delete("losses.csv")
    if content is not None:
        shop.put("losses.csv", content)
    headline = shop.run("mixtures", later(days=2))["study"].headline
    assert headline.startswith(str(shop.root / "losses.csv"))
    assert message in headline
    assert (shop.kinds, best(shop), report(shop)) == (["job_failed"], *before)
    put_losses(shop, LOSSES)
    shop.run("mixtures", later(days=2))
    assert (shop.kinds, len(mixtures(shop))) == ([], 2)


def test_deleting_the_report_lets_a_study_go_on_without_its_lost_results(shop, tables):
    shop.run("mixtures")
    shop.store().delete("losses.csv")
    shop.run("mixtures")
    shop.store(STUDY).delete("report.json")
    assert shop.run("mixtures")["study"].headline == "1 config in 1 round; 0 results"


def test_bad_candidates_hold_nothing_else_up(shop, tables):
    shop.put("shortlist.csv", "index,web,code,no\n1,much,0,0\n")
    configure(shop, **TABLES, candidates="shortlist.csv")
    shop.run("mixtures")
    assert "shortlist.csv: line 2: `web` is `much`" in shop.summary.findings[0].message
    assert outputs(shop) == ["best.yaml", "receipt.json", "report.json"]


def test_bare_numbers_are_not_taken_for_the_names_of_configs(shop, tables):
    configure(shop, losses="losses.csv", target="loss")
    assert "name its runs after their configs" in shop.run("mixtures")["study"].headline


def test_the_evals_of_proxy_runs_close_the_loop(shop):
    def evaluate(run, step, value):
        shop.put(f"runs/{run}/step{step}.json", {"results": {"pile": {"loss": value, "acc": 0.5}}})

    sections = {"evals": {"proxies": {"path": "runs/{run}"}}}
    configure(shop, sections=sections, count=20, explore=1, evals="proxies", target="pile/loss")
    shop.run("mixtures")
    for number in mixtures(shop):
        evaluate(f"n{number}", 500, 9.0 + number)
    shop.run("evals")
    shop.run("mixtures")
    assert (report(shop)["runs"]["unfinished"], len(report(shop)["rounds"])) == (20, 1)

    for number, weights in list(mixtures(shop).items())[1:]:
        evaluate(f"n{number}", 1000, math.nan if number == 2 else loss(weights))
    shop.store().delete("runs/n3/step1000.json")
    evaluate("n3", 500, math.nan)
    for other in ("n999", "baseline"):
        evaluate(other, 1000, 0.1)
    shop.run("evals")
    receipt = shop.run("mixtures")["study"]
    left_out = {run["name"]: run["state"] for run in report(shop)["runs"]["left_out"]}
    assert left_out == {"n1": "unfinished", "n2": "failed", "n3": "failed", "n999": "unmatched"}
    assert [item.path for item in receipt.left_out] == ["baseline/baseline_agg.json"]
    assert [one["results_in"] for one in report(shop)["rounds"]] == [17, 0]
    assert best(shop)["train"] == pytest.approx(BEST, abs=0.02)

    configure(shop, sections=sections, evals="proxies", target="pile/loss", step=500)
    shop.run("mixtures")
    assert report(shop)["runs"]["best"] == {"name": "n1", "value": 10.0}
    configure(shop, sections=sections, evals="proxies", target="pile/los")
    assert "did you mean `pile/loss`?" in shop.run("mixtures")["study"].headline
    shutil.rmtree(shop.root / "out/evals")
    assert "is now missing or empty" in shop.run("mixtures")["study"].headline


def test_a_run_between_two_evals_of_a_rarer_task_has_not_failed():
    curves = [
        ProxyCurves("n1", [500, 600, 1000], {"piqa/acc": [0.5, None, 0.6]}),
        ProxyCurves("n2", [500, 600], {"piqa/acc": [0.5, None]}),
        ProxyCurves("n3", [500], {"piqa/acc": [None]}),
    ]
    assert [run.state for run in runs_at(curves, 1000, ["piqa/acc"])] == ["used", "unfinished", "failed"]


@pytest.mark.slow
def test_a_study_in_s3(shop, s3):
    put_weights(shop, RUNS, f"{s3}/weights.csv")
    put_losses(shop, LOSSES)
    configure(shop, sections={"output": f"{s3}/out"}, **TABLES | {"weights": f"{s3}/weights.csv"}, evals="none-yet")
    shop.run("mixtures")
    assert best(shop)["train"] == pytest.approx(BEST, abs=0.01)
    assert (shop.kinds, shop.states("mixtures")) == (["mixture_no_results"], {"study": "current"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"losses": "l.csv"}, "`target` is required"),
        ({"weights": "w.csv"}, "`weights` needs `losses`"),
        ({"candidates": "c.csv"}, "need results"),
        ({"evals": "e", "target": "piqa/acc_norm"}, "set `goal: maximize`"),
        ({"evals": "e", "target": {"loss": 0}}, "a weight other than 0"),
        ({"trainer": {"max_step": "long"}}, "study.trainer: `max_step` must be a whole number"),
        ({"trainer": {"seed": 1}}, "cannot be set under `trainer`"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(shop, settings, message):
    configure(shop, **settings)
    with pytest.raises(UsageError, match=message):
        shop.run("mixtures")
