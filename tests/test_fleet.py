import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from traintender.core.errors import UsageError
from traintender.fleet import load_fleet

ROOT = Path(__file__).parents[1]


def load(shop, text):
    shop.put("fleet.yaml", text)
    return shop.fleet


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evls: {}", "evls: unknown key; did you mean `evals`?"),
        ("evals: {lm: {path: a, batchsize: 1}}", "evals.lm.batchsize: unknown key; did you mean `batch_size`?"),
        ("evals: {lm: {}}", "evals.lm.path: required"),
        ("evals: {lm: a/b}", "evals.lm: expected `key: value` lines, with keys such as `path`"),
        ("evals: {lm: {path: 'a/{runs}'}}", "unknown placeholder {runs}; did you mean `run`?"),
        ("evals: {lm: {path: 'gs://a/b'}}", "evals.lm.path: expected a local path or s3://"),
        ("evals: {lm: {path: a, batch_size: -1}}", "evals.lm.batch_size: Input should be greater than or equal to 1"),
        ("evals: {lm: {path: a, batch_size: 8}}", "needs `sequence_length`"),
        ("evals: {lm: {path: a, batch_size: 8, sequence_length: 1, rampup: [3, 2, 9]}}", "whole increments"),
        ("evals: {lm: {path: a, sequence_length: 8, batch_schedule: '1B:8'}}", "must start at 0 tokens"),
        ("evals: {lm: {path: a, sequence_length: 8, batch_schedule: '0-8'}}", "pairs of tokens and batch size"),
        (
            "evals: {lm: {path: a, thresholds: {task: 2}}}",
            "evals.lm.thresholds.task: unknown key; did you mean `tasks`?",
        ),
        ("responses: {r: {path: a, tokenizer: t, ks: 4}}", "responses.r.ks: expected a list"),
        ("trainings: {t: {path: a, publish_to: 'b/{run}'}}", "belong in a source's `path` only"),
        ("mixtures: {m: {minimum: 0.3}}", "must divide 1"),
        ("settle: 30", "settle: expected a number with a unit"),
        ("evals:\n  lm: {path: a}\n  lm: {path: b}", "line 3: `lm` appears twice"),
        ("evals:\n\tlm: 1", "not valid YAML: line 2"),
        ("settle:\xa030s\nevals: {}", "line 1: it has a non-breaking space"),
        ("evals:\n\xa0\xa0lm: {path: a}", "line 2: it has a non-breaking space"),
        ("trainings: {a: {path: a, best_by: {loss\xa0: min}}}", "line 1: it has a non-breaking space"),
        ("trainings: {a: {path: a, on_checkpoint: {command: [sh,\xa0x]}}}", "line 1: it has a non-breaking space"),
        ("trainings: {a: {path: a, best_by: loss}}", "trainings.a.best_by: expected `key: value` lines"),
        ("trainings: {a: {path: a, keep: {every: 10k}}}", "trainings.a.keep.every: expected a whole number"),
        ("trainings: {a: {path: a, promote: {alias: b, approval: ask}}}", "approval: expected true or false"),
        ("output: ${NOT_SET_ANYWHERE}", "output: the environment variable NOT_SET_ANYWHERE is not set"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(shop, text, message):
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        load(shop, text)
    assert str(caught.value).startswith(str(shop.fleet_file))


def test_the_environment_is_read_and_never_quoted(shop, monkeypatch):
    monkeypatch.setenv("SIZE", "512")
    monkeypatch.setenv("SECRET", "hunter2: {")
    text = "evals:\n  lm:\n    path: a\n    sequence_length: 8\n    batch_size: ${SIZE}"
    assert load(shop, text).file.evals["lm"].batch_size == 512
    with pytest.raises(UsageError, match="batch_size") as caught:
        load(shop, text.replace("SIZE", "SECRET"))
    assert "hunter2" not in str(caught.value)
    assert caught.value.__suppress_context__


def test_a_file_as_people_save_it(shop):
    studies = "  no: &base\n    count: 1_000\n  1.10: {<<: *base, minimum: 1e-4}\n  pile:\n"
    text = f"settle: 2m\nevals:\nmixtures:\n{studies}".replace("\n", "\r\n")
    file = load(shop, text.encode("utf-8-sig")).file
    assert file.settle == timedelta(minutes=2)
    assert {name: study.count for name, study in file.mixtures.items()} == {"no": 1000, "1.10": 1000, "pile": 512}


def test_where_output_goes(shop, tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    assert shop.fleet.output.address == str(tmp_path / "out")
    assert load_fleet(shop.fleet_file, output="here").output.address == str(tmp_path / "cwd/here")
    assert load(shop, "").output.address == str(tmp_path / "cwd/.traintender/output")


def test_the_starter_file_validates_as_it_is_and_uncommented(shop):
    text = (ROOT / "include/fleet.yaml").read_text()
    assert load(shop, text).file.evals == {}
    _, body = text.split("\n\n", 1)
    assert list(load(shop, re.sub(r"^# ", "", body, flags=re.M)).file.publish) == ["segmentation"]


def test_scanning_imports_nothing_heavy(shop):
    source = {"s": {"path": "."}}
    shop.configure(
        evals=source,
        io_benchmarks=source,
        responses={"s": {"path": ".", "tokenizer": "gpt2"}},
        trainings={"s": {"path": ".", "publish_to": "models"}},
        mixtures={"s": {}},
    )
    shop.put_all("in", {"summary.json": "", "1.log.json": ""})
    program = (
        "import sys, pathlib, traintender_airflow.cli\n"
        "from traintender.fleet import PIPELINES, Request, load_fleet\n"
        "scans = load_fleet(pathlib.Path(sys.argv[1])).scan(PIPELINES, Request())\n"
        "heavy = {'torch', 'transformers', 'tokenizers', 'numpy', 'matplotlib', 'boto3', 'airflow'}\n"
        "print(sum(len(scan.statuses) for scan in scans), heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, shop.fleet_file], text=True) == "6 set()\n"


@pytest.mark.parametrize(("written", "path"), [("my\xa0runs", "my\xa0runs"), ("'runs\xa0'", "runs\xa0")])
def test_a_non_breaking_space_within_a_value_or_in_quotes_is_kept(shop, written, path):
    shop.put("fleet.yaml", f"evals:\n  lm:\n    path: {written}\n")
    assert load_fleet(shop.fleet_file).file.evals["lm"].path == path
