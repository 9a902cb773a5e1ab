import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import results
from traintender.evals.tokens import RampUp, consumed_samples


def aggregate(shop, files, path="in", **settings):
    shop.configure(evals={"lm": {"path": path, **settings}})
    shop.put_all("in", files)
    return shop.run("evals")["lm"], shop.report("evals/lm/lm_agg.json")


def test_results_are_lists_by_step_with_null_for_what_is_missing(shop):
    files = {
        "gpt_10.json": {"results": {"piqa": {"acc": 0.6}, "lambada": {"ppl": float("nan"), "acc": "0.25"}}},
        "gpt_002.json": json.dumps({"results": {"piqa": {"acc,none": 0.5, "alias": "piqa"}}}).encode("utf-8-sig"),
    }
    _, report = aggregate(shop, files, batch_size=8, sequence_length=100, rampup=[4, 4, 12])
    assert report == {
        "format_version": 1,
        "tokens": [2 * 4 * 100, (3 * 4 + 7 * 8) * 100],
        "checkpoints": [2, 10],
        "results": {"lambada": {"ppl": [None, None], "acc": [None, 0.25]}, "piqa": {"acc": [0.5, 0.6]}},
    }
    assert shop.kinds == []


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("tr3d-1B3_1500.json", "in"),
        ("70m_step1500.json", "in"),
        ("pythia-5shot-global_step1500_eval_results_12-31-2022.json", "in"),
        ("checkpoint-1500/model/results.json", "in"),
        ("seed_7/1500-final_3.json", "in/*/{step}-*.json"),
    ],
)
def test_where_the_step_comes_from(shop, name, path):
    _, report = aggregate(shop, {name: results(0.5)}, path)
    assert (report["checkpoints"], report["tokens"]) == ([1500], [None])


def test_other_files_are_left_out_with_their_reason(shop):
    files = {
        "gpt_1.json": results(0.5),
        "gpt_2.json": '{"results": {"piq',
        "gpt_agg.json": {"checkpoints": [1], "results": {}},
        "config.json": {"hidden_size": 8},
        "gpt_step2k.json": results(0.5),
    }
    receipt, report = aggregate(shop, files)
    assert report["checkpoints"] == [1]
    left_out = {item.path: item for item in receipt.left_out}
    assert {path for path, item in left_out.items() if not item.unreadable} == {"gpt_agg.json", "config.json"}
    assert "{step}" in left_out["gpt_step2k.json"].reason
    assert shop.kinds == ["unreadable_file"] * 2


def test_files_of_one_step_merge_by_task(shop):
    files = {"step5_a.json": results(0.1), "step5_b.json": results(0.2), "step5_c.json": results(0.3, "arc")}
    receipt, report = aggregate(shop, files)
    assert {task: metrics["acc"] for task, metrics in report["results"].items()} == {"piqa": [0.2], "arc": [0.3]}
    assert [(item.path, "step5_b.json" in item.reason) for item in receipt.left_out] == [("step5_a.json", True)]
    assert shop.kinds == []


def test_two_models_in_one_folder_are_not_blended_unnoticed(shop):
    aggregate(shop, {"160m_1.json": results(0.1), "160m-deduped_2.json": results(0.2)})
    assert shop.kinds == ["mixed_runs"]
    shop.configure(evals={"lm": {"path": "in/{run}_{step}.json"}})
    assert (set(shop.run("evals")), shop.kinds) == ({"lm/160m", "lm/160m-deduped"}, [])


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 9), st.integers(1, 900), st.integers(0, 300))
def test_consumed_samples_equal_a_step_by_step_count(start, increment, increments, ramp, steps):
    full, consumed = start + increment * increments, 0
    for _ in range(steps):
        consumed += min(full, start + increment * (consumed * increments // ramp))
    assert consumed_samples(steps, full, RampUp(start, increment, ramp)) == consumed
