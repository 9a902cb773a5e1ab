import json
import os
import pty
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.samples import dlio_run, lines, results, word_tokenizer

PROGRAM = Path(sys.executable).with_name("traintender")


@pytest.fixture
def call(shop):
    shop.configure(evals={"lm": {"path": "in/{run}"}})
    shop.put_all("in", {"good/g_1.json": results(0.5), "[bold]x/x_1.json": results(0.5)})

    def call(*arguments):
        environment = os.environ | {"TRAINTENDER_FLEET": str(shop.fleet_file)}
        ended = subprocess.run(
            [PROGRAM, *arguments], capture_output=True, text=True, check=False, cwd=shop.root, env=environment
        )
        assert "Traceback" not in ended.stderr
        return ended.returncode, ended.stdout + ended.stderr

    return call


def test_run_says_what_it_did(call, shop):
    status, text = call("run")
    assert status == 0
    assert "evals/lm/[bold]x: 1 checkpoint up to step 1" in text
    assert text.endswith(f"Jobs: 2 done. 0 open findings. Output: {shop.root / 'out'}\n")
    assert "Jobs: 2 up to date." in call("run")[1]
    assert "Jobs: 1 done." in call("run", "evals", "--source", "lm", "--run", "good", "--force")[1]


def test_a_terminal_gets_a_progress_bar(call, shop):
    screen, terminal = pty.openpty()
    command = [PROGRAM, "run", "--fleet", shop.fleet_file]
    with subprocess.Popen(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"2/2" in shown


@pytest.mark.slow
def test_an_unreadable_file_gives_status_1_until_it_is_mended(call, shop):
    shop.put("in/good/g_2.json", "{")
    status, text = call("run")
    assert status == 1
    assert f"{shop.root}/in/good/g_2.json: not valid JSON" in text
    assert (call("run")[0], call("run", "--run", "[bold]x")[0]) == (1, 0)
    (finding,) = json.loads(call("status", "--json")[1])["findings"]
    assert list(finding) == ["id", "kind", "severity", "since", "pipeline", "source", "run", "step", "message"]
    assert f"unreadable {shop.root}/in/good/g_2.json: not valid JSON" in call("plan")[1]
    shop.put("in/good/g_2.json", results(0.6))
    assert call("run")[0] == 0
    assert call("status") == (0, "No open findings.\n")


def test_plan_writes_nothing(call, shop):
    assert [job["state"] for job in json.loads(call("plan", "--json")[1])["jobs"]] == ["pending"] * 2
    assert not (shop.root / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "eval"], "did you mean `evals`?"),
        (["run", "--source", "llm"], "did you mean `lm`?"),
        (["run", "--run", "god"], "did you mean `good`?"),
        (["run", "--fleet", "nowhere.yaml"], "cannot read the fleet file nowhere.yaml"),
        (["up", "--fleet", "nowhere.yaml"], "cannot read the fleet file nowhere.yaml"),
        (["up", "--fleet", "fleet.yaml", "--demo"], "either --fleet FILE or --demo"),
    ],
)
def test_a_wrong_call_gives_status_2(call, arguments, message):
    status, text = call(*arguments)
    assert status == 2
    assert message in text


def test_up_says_that_the_port_is_taken(call):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        status, text = call("up", "--port", str(port))
    assert status == 2
    assert f"port {port} is taken" in text


@pytest.mark.slow
def test_evals_aggregates_one_experiment_and_can_be_run_again(call, shop):
    names = ("160m_19500.json", "160m_000002.json", "160m_3.json.tmp", "160m-deduped_4.json", "old/160m_5.json")
    shop.put_all("results", dict.fromkeys(names, results(0.5)))
    command = ("evals", "--experiment", "160m", "--result-dir", "results")
    assert call(*command)[0] == 0
    assert json.loads(shop.store().read("results/160m_agg.json"))["tokens"] == [2 * 32 * 2048, 10_044_178_432]
    shop.store().delete("results/160m_19500.json")
    shop.put("results/160m_9.json", "{")
    status, text = call(*command, "--batch-size", "10", "--sequence_length", "3", "--rampup-batch-size", "none")
    assert status == 1
    assert "left out 160m_9.json: not valid JSON" in text
    assert "such as 160m-deduped_4.json" in text
    (kept,) = (shop.root / "results").glob("*.bak")
    assert json.loads(kept.read_text())["checkpoints"] == [2, 19500]
    assert shop.store().read("results/160m_agg.csv") == b"step,tokens,piqa/acc,piqa/acc_stderr\n2,60,0.5,0.01\n"
    assert "did you mean `160m`?" in call("evals", "--experiment", "160", "--result-dir", "results")[1]
    assert call(*command, "--batch-size", "100")[0] == 2


KILLS_ONE_WORKER = """
import os, signal, sys
sys.addaudithook(lambda event, args: event == "os.rename" and str(args[1]).endswith("/r07_agg.json")
                 and os.kill(os.getpid(), signal.SIGKILL))
from traintender.cli.app import main
main()
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores")
@pytest.mark.slow
def test_many_jobs_run_side_by_side_and_a_workers_death_loses_none(call, shop):
    shop.put_all("in", {f"r{run:02}/r_{run}.json": results(0.5) for run in range(20)})
    command = [sys.executable, "-c", KILLS_ONE_WORKER, "run", "--fleet", shop.fleet_file]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (1, "")
    assert "evals/lm/r07: a worker process died" in ended.stdout
    assert call("run")[0] == 0
    status, text = call("run", "--force")
    assert status == 0
    assert "Jobs: 22 done." in text
    for run in range(20):
        assert f"evals/lm/r{run:02}: 1 checkpoint up to step {run}," in text


def test_io_prints_the_figures_of_the_folder_tmp(call, shop):
    assert call("io") == (2, f"Error: {shop.root / 'tmp'} does not exist\n")
    shop.put_all("tmp/run1", dlio_run())
    status, text = call("io")
    assert status == 0
    assert "1 run: passed by 5.000 points of AU" in text
    assert ["Later", "epochs,", "s", "4.0000", "0.0000"] in [line.split() for line in text.splitlines()]
    assert json.loads(call("io", "tmp/run1", "--json")[1])["setups"][0]["mib_per_second"] == 2800


@pytest.mark.slow
def test_responses_prints_lengths_and_draws_into_the_working_directory(call, shop):
    shop.put("tokenizer.json", word_tokenizer())
    shop.put_all("out", {f"{seed}.jsonl": lines({"id": 1, "t": "I/O", "text": "a " * seed}) for seed in (1, 2)})
    command = ("responses", "-t", "tokenizer.json", "--key_field", "text", "--topic_field", "t", "--input_file")
    status, text = call(*command, "out/*.jsonl", "--ks", "2,1", "--num_workers", "1")
    assert status == 0
    assert [line.partition(", median")[0] for line in text.splitlines()] == [
        "k=1, len=1, average=1.0",
        "k=2, len=2, average=1.5",
        "topic=I/O, len=2, average=1.5",
        "overall, len=2, average=1.5",
    ]
    assert (shop.root / "I%2FO_histogram.png").read_bytes().startswith(b"\x89PNG")
    assert call(*command, "out/*.csv") == (2, "Error: --input_file: out/*.csv matches no file of responses\n")


@pytest.mark.slow
def test_plan_gives_every_file_one_status(call, shop):
    shop.put_all("in/good", {"notes.txt": "", "._g_1.json": "", "g_9.json.part": "", "config.json": {"seed": 1}})
    call("run")
    files = json.loads(call("plan", "--json")[1])["files"]
    assert sorted(file_status["address"] for file_status in files) == sorted(
        str(path) for path in (shop.root / "in").rglob("*") if path.is_file()
    )
    verdicts = {file_status["address"].rpartition("/")[2]: file_status["verdict"] for file_status in files}
    assert [verdicts[name] for name in ("g_1.json", "config.json", "notes.txt", "._g_1.json")] == [
        "processed",
        "left_out",
        "unmatched",
        "unmatched",
    ]
    assert all(file_status["address"] in call("plan", "--files")[1] for file_status in files)
