"""Evals beside the script that they replace: 200 runs of 50 files, each the size of one of Pythia's."""

import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RUNS, FILES, TASKS, REPEATS = 200, 50, 87, 3
SCRIPT = Path(__file__).parents[2] / "shared/reference/aggregate_evals.py"
PROGRAM = Path(sys.executable).with_name("traintender")


def write_results(root: Path, run: int, step: int) -> None:
    noise = random.Random(f"{run} {step}")
    results = {}
    for task in range(TASKS):
        results[f"synthetic-benchmark_subject_{task:03}"] = metrics = {}
        for metric in ("acc", "acc_norm"):
            score = 0.25 + 0.3 * (1 - math.exp(-step / 10_000)) + noise.gauss(0, 0.01)
            metrics |= {metric: score, f"{metric}_stderr": math.sqrt(score * (1 - score) / 1000)}
    config = {"model": "hf-causal", "model_args": f"pretrained=run{run},revision=step{step}", "num_fewshot": 0}
    document = {"results": results, "versions": dict.fromkeys(results, 0), "config": config}
    file = root / f"runs/run{run}/run{run}_{step}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(document, indent=2))


def timed(*commands: list[object]) -> float:
    started = time.perf_counter()
    for command in commands:
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


@contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def time_script(root: Path, output: Path) -> float:
    folders = [root / f"runs/run{run}" for run in range(RUNS)]
    seconds = timed(*([sys.executable, SCRIPT, "--experiment", one.name, "--result-dir", one] for one in folders))
    for folder in folders:
        theirs = folder / f"{folder.name}_agg.json"
        ours = json.loads((output / "evals/fleet" / folder.name / theirs.name).read_bytes())
        assert json.loads(theirs.read_bytes()) == {key: ours[key] for key in ("tokens", "checkpoints", "results")}
        theirs.unlink()  # the script cannot read a folder that holds its own output
    return seconds


def main(root: Path) -> None:
    for run in range(RUNS):
        for step in range(1, FILES + 1):
            write_results(root, run, step * 1000)
    source = {"path": "runs/{run}", "batch_size": 512, "sequence_length": 2048, "rampup": [32, 32, 2_000_000]}
    (root / "fleet.yaml").write_text(json.dumps({"settle": "0s", "evals": {"fleet": source}}))
    os.sync()
    full, one_core, script, after_one = [], [], [], []
    for repeat in range(REPEATS):
        output = root / f"out{repeat}"
        command: list[object] = [PROGRAM, "run", "evals", "--fleet", root / "fleet.yaml", "--output", output]
        full.append(timed(command))
        with on_one_core():
            one_core.append(timed([*command[:-1], root / f"one-core{repeat}"]))
        write_results(root, repeat, (FILES + 1) * 1000)
        after_one.append(timed(command))
        if SCRIPT.exists():
            script.append(time_script(root, output))
    print(f"Evals, {RUNS} runs of {FILES} files of {(root / 'runs/run0/run0_1000.json').stat().st_size:,} bytes")
    baseline = statistics.median(script) if script else None
    print(f"  the script, once for each run: {f'{baseline:.2f} s' if baseline else f'not at {SCRIPT}'}")
    for name, timings in {"in full": full, "in full, on one core": one_core, "after one new file": after_one}.items():
        seconds = statistics.median(timings)
        print(
            f"  traintender {name}: {seconds:.2f} s" + (f", {baseline / seconds:.1f} times faster" if baseline else "")
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
