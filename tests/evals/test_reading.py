import csv
import io
import json

import pytest

from tests.samples import results


def aggregate(shop, files, path="in", **settings):
    shop.configure(evals={"lm": {"path": path, **settings}})
    shop.put_all("in", files)
    receipt = shop.run("evals")["lm"]
    return receipt, shop.report("evals/lm/lm_agg.json") if receipt.outcome == "done" else None


def recorded(acc, model="org/gpt", shots=0, revision="main", task="piqa"):
    return results(acc, task) | {
        "config": {"model_args": f"pretrained={model},revision={revision}", "num_fewshot": shots}
    }


def curve(report, task="piqa"):
    return dict(zip(report["checkpoints"], report["results"][task]["acc"], strict=True))


def test_results_are_lists_by_step_with_null_for_what_is_missing(shop):
    files = {
        "gpt_10.json": {"results": {"piqa": {"acc": 0.6}, "=lambada": {"ppl": float("nan"), "acc": "0.25"}}},
        "gpt_002.json": json.dumps({"results": {"piqa": {"acc": 0.5}}}).encode("utf-8-sig"),
    }
    _, report = aggregate(shop, files, batch_size=8, sequence_length=100, rampup=[4, 4, 12])
    assert (report["tokens"], report["checkpoints"]) == ([2 * 4 * 100, (3 * 4 + 7 * 8) * 100], [2, 10])
    assert report["results"] == {"=lambada": {"ppl": [None, None], "acc": [None, 0.25]}, "piqa": {"acc": [0.5, 0.6]}}
    assert list(csv.reader(io.StringIO(shop.fleet.output.read("evals/lm/lm_agg.csv").decode()))) == [
        ["step", "tokens", "'=lambada/ppl", "'=lambada/acc", "piqa/acc"],
        ["2", "800", "", "", "0.5"],
        ["10", "6800", "", "0.25", "0.6"],
    ]
    assert shop.kinds == []


def test_harness_0_4(shop):
    document = {
        "results": {
            "suite": {" ": " ", "alias": "suite"},
            "mmlu": {"acc,none": 0.3, "acc_stderr,none": "N/A", "alias": "mmlu"},
            "mmlu_law": {"alias": " - law", "acc,none": 0.4, "acc_stderr,none": 0.02},
            "gsm8k": {"exact_match,strict": 0.1, "exact_match_stderr,strict": 0.01, "exact_match,loose": 0.2},
            "odd": {"distance,none": 3.0},
        },
        "group_subtasks": {"mmlu": ["mmlu_law"], "gsm8k": []},
        "higher_is_better": {"odd": {"distance": False}},
        "n-shot": {"gsm8k": 5},
        "config": {"model_args": "pretrained=org/gpt", "model_revision": "step700"},
    }
    _, report = aggregate(shop, {"org__gpt/results_2025-07-28T08-22-16.491768.json": document})
    assert (report["checkpoints"], report["groups"], report["shots"]) == ([700], ["mmlu"], {"gsm8k": 5})
    assert report["results"]["mmlu"] == {"acc": [0.3], "acc_stderr": [None]}
    assert {task: (one["metric"], one["higher_is_better"]) for task, one in report["watched"].items()} == {
        "gsm8k": ("exact_match,strict", True),
        "mmlu_law": ("acc", True),
        "odd": ("distance", False),
    }


def test_bigscience_rows(shop):
    rows = [
        {"task_name": "rte", "prompt_name": "imply", "acc": 0.5, "prompt_original_task": True, "subset": None},
        {"task_name": "rte", "prompt_name": "imply", "acc_norm": 0.6},
        {"task_name": "flores", "prompt_name": None, "bits_per_byte": 2.0},
    ]
    _, report = aggregate(shop, {"global_step5_2022-07-13-19-23-37.json": {"results": rows}})
    assert report["results"] == {"flores": {"bits_per_byte": [2.0]}, "rte+imply": {"acc": [0.5], "acc_norm": [0.6]}}


def test_lighteval_below_the_folder_that_names_its_step(shop):
    scores = {"custom|aime|0": {"extractive_match": 0.3}, "all": {"extractive_match": 0.3}}
    files = {"Exp_100/results/org/m/results_2025-03-15T02-14-11.1.json": {"results": scores, "config_general": {}}}
    _, report = aggregate(shop, files, "in/Exp_100/results/org/m")
    assert (report["checkpoints"], list(report["results"])) == ([100], ["custom|aime|0"])


@pytest.mark.parametrize(
    "text",
    [
        "_step,eval/piqa/acc,train/loss,throughput/total_tokens,lr\n500,,2.5,,0.1\n1000,0.5,2.4,4096.0,0.1\n",
        "\ufeffMy export\r\n\r\nStep;piqa_acc;Tokens;Note\r\n1000;0,5;4096;fine\r\n;;;\r\n",
        'global_step, piqa/acc, tokens, _step\n"1,000", 0.5, "4,096", 3\n',
        "step\tpiqa acc\ttokens\n1000\t0.5\t\n1000\tNaN\t4096\n",
    ],
)
def test_wide_tables(shop, text):
    _, report = aggregate(shop, {"run.csv": text})
    assert (report["checkpoints"], report["tokens"], report["results"]) == ([1000], [4096], {"piqa": {"acc": [0.5]}})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step,piqa\n1,0.5\n2,51%\n", "line 3: `piqa` is `51%`"),
        ("step,piqa,arc\n1,0.5,0.4\n2,0.", "line 3 has 2 cells"),
        ("step,piqa\n1.000,0.5\n", "without separators"),
        ("run,step,piqa\na,1,0.5\nb,1,0.6\n", "names several runs"),
        ("step,piqa_acc,piqa/acc\n1,0.5,0.6\n", "are one metric"),
    ],
)
def test_an_ambiguous_table_is_refused(shop, text, cause):
    assert cause in aggregate(shop, {"run.csv": text})[0].headline


@pytest.mark.parametrize("ending", ["json", "csv"])
def test_our_own_output_reads_back(shop, ending):
    files = {"a_1.json": results(0.5, "a/b"), "a_2.json": results(0.25, "date_understanding")}
    _, first = aggregate(shop, files, batch_size=2, sequence_length=3)
    name = f"lm_agg.{ending}"
    _, second = aggregate(shop, {f"history/{name}": shop.fleet.output.read(f"evals/lm/{name}")}, "in/history")
    assert [second[key] for key in ("tokens", "checkpoints", "results")] == [[6, 12], [1, 2], first["results"]]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("tr3d-1B3_001500.json", {}),
        ("70m_step1500.json", {}),
        ("pythia-5shot-global_step1500_eval_results_12-31-2022-01-00-06.json", {}),
        ("checkpoint-1500/model/results_20240501.json", {}),
        ("gpt_1500/results_20240501_120000.json", {}),
        ("seed_7/1500-final_3.json", {"path": "in/*/{step}-*.json"}),
        ("seed_7/results_20250923_192433.json", {"step": 1500}),
    ],
)
def test_where_the_step_comes_from(shop, name, settings):
    _, report = aggregate(shop, {name: results(0.5)}, **settings)
    assert (report["checkpoints"], report["tokens"]) == ([1500], [None])


def test_the_files_own_revision_settles_an_ambiguous_name(shop):
    files = {"warmup_step500_1000.json": recorded(0.5, revision="step1000"), "warmup_step500_2000.json": results(0.5)}
    receipt, report = aggregate(shop, files)
    assert report["checkpoints"] == [1000]
    assert "may be 500 or 2000; mark it with {step}" in receipt.left_out[0].reason


def test_other_files_are_left_out_with_their_reason(shop):
    files = {
        "gpt_1.json": results(0.5),
        "gpt_2.json": '{"results": {"piq',
        "gpt_3.json.tmp": results(0.5),
        "config.json": {"hidden_size": 8},
        "notes.csv": "a,b\n1,2\n",
        "final.json": results(0.5),
        "old_agg.json": {"checkpoints": [1, 2], "results": {"piqa": {"acc": [0.1]}}},
    }
    receipt, report = aggregate(shop, files)
    assert report["checkpoints"] == [1]
    left_out = {item.path: item for item in receipt.left_out}
    assert {path for path, item in left_out.items() if not item.unreadable} == {"notes.csv", "config.json"}
    assert "{step}" in left_out["final.json"].reason
    assert shop.kinds == ["unreadable_file"] * 3


def test_files_of_one_step_merge_by_task_and_the_newest_raw_result_wins(shop):
    files = {
        "z_agg.json": {"checkpoints": [1, 5], "tokens": [7, 9], "results": {"piqa": {"acc": [0.05, 0.9]}}},
        "step5_12-31-2022-23-00-00.json": results(0.1),
        "step5_01-01-2023-01-00-00.json": results(0.2),
        "step5_arc.json": results(0.3, "arc"),
        "step6_a.json": results(0.4) | {"date": 2e9},
        "step6_b.json": results(0.5) | {"date": 1e9},
        "step7_a.json": results(0.6),
        "step7_b.json": results(0.7),
    }
    receipt, report = aggregate(shop, files, batch_size=1, sequence_length=7)
    assert (curve(report), curve(report, "arc")[5]) == ({1: 0.05, 5: 0.2, 6: 0.4, 7: 0.7}, 0.3)
    assert receipt.notes[0].startswith("step 5 merges 4 files by task: 1 of 1 from step5_01-01-2023")
    assert (report["tokens"], shop.kinds) == ([7, 35, 42, 49], [])


def test_logged_tokens_come_before_computed_ones(shop):
    _, report = aggregate(
        shop, {"r.csv": "step,tokens,piqa\n1,5,0.5\n2,,0.5\n"}, batch_schedule="0:1 4:3", sequence_length=4
    )
    assert (report["tokens"], shop.kinds) == ([5, 16], ["tokens_disagree"])


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"160m_1.json": results(0.1), "160m_2.json": results(0.2), "160m-deduped_3.json": results(0.9)}, "mixed_runs"),
        (
            {"r_1.json": recorded(0.1), "r_2.json": recorded(0.2), "r_3.json": recorded(0.9, model="org/b")},
            "mixed_runs",
        ),
        ({"a_1/r.json": recorded(0.1), "a_2/r.json": recorded(0.2), "b_3/r.json": recorded(0.9)}, "mixed_runs"),
        ({"r_1.json": recorded(0.1), "r_2.json": recorded(0.2), "s_2.json": recorded(0.9, shots=5)}, "mixed_shots"),
    ],
    ids=["by name", "by model", "by folder", "by shots"],
)
def test_other_models_and_shots_stay_out_of_the_curve(shop, files, kind):
    receipt, report = aggregate(shop, files)
    assert (curve(report), shop.kinds) == ({1: 0.1, 2: 0.2}, [kind])
    assert [item.path for item in receipt.left_out] == [list(files)[-1]]
    _, report = aggregate(shop, {}, same_model=True)
    assert len(report["checkpoints"]) == (3 if kind == "mixed_runs" else 2)


def test_checkpoint_paths_of_one_run_are_one_model_and_tasks_may_differ_in_shots(shop):
    files = {
        "a.json": recorded(0.1, "/ckpt/160m/step160-tokens1B/hf"),
        "b.json": recorded(0.2, "/ckpt/160m/step2000-tokens9B/hf/"),
        "c.json": recorded(0.3, "/ckpt/160m/step2000-tokens9B/hf", shots=5, task="mmlu"),
    }
    _, report = aggregate(shop, files)
    assert (curve(report), report["shots"], shop.kinds) == ({160: 0.1, 2000: 0.2}, {"mmlu": 5, "piqa": 0}, [])
