"""One job for each storage system's benchmark results."""

import re
from collections import defaultdict
from dataclasses import asdict
from itertools import zip_longest

from traintender.core.findings import Concern
from traintender.core.jobs import Found, Pipeline, Result, Work, by_run
from traintender.core.names import counted
from traintender.core.places import Input, Places
from traintender.core.settings import PathPattern, Settings
from traintender.io_benchmarks.dlio import read_config, read_epoch_seconds, read_summary
from traintender.io_benchmarks.setups import Run, Setup, setups

_RUN_FILE = re.compile(
    r"(?:(?P<folder>.*?)/)??(?:summary\.json|(?:\d+_)?per_epoch_stats\.json|(?:configs|\.hydra)/config\.yaml)",
    re.DOTALL,
)


class BenchmarkSettings(Settings):
    path: PathPattern


def find(settings: BenchmarkSettings, places: Places) -> list[Found]:
    return by_run(file for file in places.files(settings.path) if _RUN_FILE.fullmatch(file.path))


def do(work: Work[BenchmarkSettings]) -> Result:
    folders: dict[str, list[Input]] = defaultdict(list)
    for file in work.files:
        if found := _RUN_FILE.fullmatch(file.path):
            folders[found["folder"] or "."].append(file)
    runs = [run for folder, files in folders.items() if (run := _read_run(work, folder, files))]
    if not runs:
        if any(item.unreadable for item in work.left_out):
            raise work.nothing_usable("DLIO results", work.files[0].store)
        return Result("no finished training benchmark yet", outcome="waiting")
    measured = setups(runs)
    work.write_report("report.json", {"setups": [asdict(setup) for setup in measured]})
    concerns = [_below_threshold(setup) for setup in measured if setup.passed is False]
    return Result(f"{counted(len(runs), 'run')} in {counted(len(measured), 'setup')}", concerns)


def _read_run(work: Work[BenchmarkSettings], folder: str, files: list[Input]) -> Run | None:
    summary_file = next((file for file in files if file.name == "summary.json"), None)
    if summary_file is None:
        for file in files:
            work.leave_out(file, "its run has no summary.json: it is unfinished, or it only generated data")
        return None
    summary = config = None
    with work.reading(summary_file):
        if (summary := read_summary(summary_file.read())) is None:
            work.leave_out(summary_file, "not a summary of a DLIO training benchmark")
    if summary is None:
        return None
    if config_file := next((file for file in files if file.name == "config.yaml"), None):
        with work.reading(config_file):
            config = read_config(config_file.read())
        if config is None:
            work.leave_out(summary_file, "its setup cannot be told while its config.yaml is unreadable")
            return None
    ranks = []
    for file in files:
        if file.name.endswith("per_epoch_stats.json"):
            with work.reading(file):
                ranks.append(read_epoch_seconds(file.read()))
    # An epoch lasts until its slowest rank is through.
    return Run(folder, summary, [max(epoch) for epoch in zip_longest(*ranks, fillvalue=0.0)], config)


def _below_threshold(setup: Setup) -> Concern:
    message = (
        f"{setup.workload or 'a workload'} on {counted(setup.accelerators or 0, 'accelerator')} "
        f"({setup.folders[0]}): accelerator utilisation is {setup.lowest_au_percent:.2f}% in its worst run, "
        f"under the required {setup.au_threshold_percent:g}%"
    )
    return Concern("au_below_threshold", "warning", message, subject=setup.id)


IO_BENCHMARKS = Pipeline("io_benchmarks", 1, "DLIO results", find, do)
