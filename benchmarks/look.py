"""What watching costs: a look at a folder in which nothing is new."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from traintender.core.jobs import Request
from traintender.core.look import look
from traintender.core.runner import run_job
from traintender.fleet import load_fleet

FILES_PER_RUN = 100


def measure(root: Path, runs: int) -> float:
    results = json.dumps({"results": {"task": {"acc": 0.5}}})
    for run in range(runs):
        folder = root / f"runs/run{run}"
        folder.mkdir(parents=True)
        for step in range(FILES_PER_RUN):
            (folder / f"step{step}.json").write_text(results)
    (root / "fleet.yaml").write_text("output: out\nsettle: 0s\nevals: {fleet: {path: 'runs/{run}'}}\n")
    section = load_fleet(root / "fleet.yaml").section("evals")
    for standing in look(section).standings:
        run_job(standing, Request())
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        states = [standing.state for standing in look(section).standings]
        seconds.append(time.perf_counter() - started)
        assert states == ["current"] * runs
    return statistics.median(seconds)


if __name__ == "__main__":
    for runs in (100, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{runs:>5,} runs, {runs * FILES_PER_RUN:>7,} files: {measure(Path(scratch), runs):.2f} s for a look")
