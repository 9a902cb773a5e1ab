"""How long the dashboard's first page takes in Chromium, from a running Airflow, for a fleet of 200 runs.

Run it as `python -m benchmarks.dashboard`: it borrows the tests' servers. With the argument `runs`, it measures instead
the CPU time of the table of runs, a run's page and the history, for 1,000 runs.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import DashboardTab
from tests.dashboard.host import serving, stand_in_for_airflow
from tests.e2e.browser import Tab, chromium
from tests.e2e.local_airflow import running
from tests.servers import client_environment, s3_server
from tests.workshop import Workshop
from traintender.core.summaries import read_summary
from traintender.demo import files

RUNS = 200
STALLED = 20
LOADS = 15
MANY_RUNS, RUNS_LOADS = 1000, 5


def fill(shop: Workshop) -> None:
    for number in range(RUNS):
        run = f"run{number:03}"
        log = f"work_dirs/{run}/20250101_000000.log.json"
        shop.put(log, files.training_log(run, 1000 + 10 * number, 8000))
        if number < STALLED:
            os.utime(shop.root / log, (time.time() - 7200,) * 2)
        shop.put_all(f"evals/{run}", {f"{run}_{step}.json": files.eval_results(run, step, 1) for step in (1000, 2000)})


def configure(shop: Workshop, output: str) -> None:
    trainings = {"seg": {"path": "work_dirs", "stall_after": "1h"}}
    shop.configure(output=output, trainings=trainings, evals={"lm": {"path": "evals/{run}"}})


def load(tab: Tab, address: str) -> float:
    """From the start of the navigation to the load event, by the browser's clock."""
    tab.page.goto(f"{address}/traintender/")
    assert tab.page.locator("#trainings tbody tr").count() == RUNS
    assert tab.page.locator("#trainings .badge", has_text="stalled").count() == STALLED
    return tab.page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart") / 1000


def outdate_caches(shop: Workshop) -> None:
    """The server keeps what it has read. New versions make it read every summary and heartbeat again."""
    output = shop.fleet.output
    for folder in (output.at("summaries"), output.at("heartbeats")):
        for path in folder.index():
            folder.write(path, folder.read(path) + b" ")


def measure(root: Path) -> dict[str, list[float]]:
    (root / "s3").mkdir()
    with s3_server(root / "s3") as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(client_environment(endpoint))
        shop, outputs, seconds = Workshop(root), {"a folder": "out", "S3": "s3://fleet/out"}, {}
        fill(shop)
        for output in outputs.values():
            configure(shop, output)
            for pipeline in ("trainings", "evals"):
                shop.run(pipeline)
                assert len(read_summary(shop.fleet.output, pipeline).jobs) == RUNS
        with running(root, "--fleet", "fleet.yaml") as airflow, chromium() as browser:
            airflow.wait(lambda: len(airflow.runs(state="success")) >= 7, "the first sweeps")
            started = time.perf_counter()
            airflow.fetch("/traintender/", "admin")
            seconds["S3, the first request after a start (no browser)"] = [time.perf_counter() - started]
            tab = Tab(browser, airflow, "admin")
            for name, output in outputs.items():
                configure(shop, output)
                seconds[name] = []
                for _ in range(LOADS):
                    outdate_caches(shop)
                    seconds[name].append(load(tab, airflow.address))
    return seconds


def measure_runs(root: Path) -> dict[str, tuple[float, float]]:
    """The median CPU time of the server, and of the browser's main thread, for each page."""
    shop = Workshop(root)
    shop.configure(trainings={"llm": {"path": "llm"}})
    for number in range(MANY_RUNS):
        log = files.pretraining_log(datetime(2025, 1, 1, tzinfo=UTC), 10, 100 + 10 * (number % 20), 800)
        shop.put(f"llm/run{number}/slurm-1.out", log.replace(b". 0.0003", b". 0.000%d" % (1 + number % 9)))
    shop.run("trainings")
    os.environ["TRAINTENDER_FLEET"] = str(shop.fleet_file)
    ticked = "&".join(f"job=llm/run{number}" for number in range(20))
    pages = {  # each with what it must show, and how many of them
        "The table": ("runs", "td.run", 100),
        "Filtered and sorted": ("runs?progress=>35&sort=-loss", "td.run", 50),
        "With 20 runs compared": (f"runs?{ticked}", "#comparison td", 20),
        "With all rows": ("runs?all=1", "td.run", MANY_RUNS),
        "A run's page": ("run?source=llm&run=run7", "[data-plot] .js-line", 3),
        "The history": ("history", ".event", 200),
    }
    seconds = {}
    with pytest.MonkeyPatch.context() as patch, serving() as address, chromium() as browser:
        stand_in_for_airflow(patch)
        tab = DashboardTab(browser.new_page(), address)
        tab.sign_in("admin")
        tools = tab.page.context.new_cdp_session(tab.page)
        for name, (path, selector, count) in pages.items():
            times = []
            for _ in range(RUNS_LOADS):
                outdate_caches(shop)
                tools.send("Performance.enable", {"timeDomain": "threadTicks"})
                before = time.process_time() - time.thread_time()  # the server has threads of its own
                expect(tab.open(path).locator(selector)).to_have_count(count)
                metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
                times.append((time.process_time() - time.thread_time() - before, metrics["TaskDuration"]))
                tools.send("Performance.disable")
            server, drawing = zip(*times, strict=True)
            seconds[name] = statistics.median(server), statistics.median(drawing)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["runs"]:
            for name, (server, drawing) in measure_runs(Path(scratch)).items():
                print(f"{MANY_RUNS:,} runs. {name}: {server:.2f} s in the server, {drawing:.2f} s in the browser")
            return
        with redirect_stdout(StringIO()):
            measured = measure(Path(scratch))
    for name, times in measured.items():
        print(f"{RUNS} runs, output in {name}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
