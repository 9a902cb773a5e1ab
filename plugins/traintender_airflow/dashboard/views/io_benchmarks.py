"""Each IO setup against its threshold, and its runs over time."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, TypeVar

from traintender.core.names import counted
from traintender.domain.reports.io_benchmarks import BenchmarkReport, CheckpointSetupFigures, TrainingSetupFigures
from traintender_airflow.dashboard.panels import (
    COLOURS,
    GREY,
    RED,
    Cell,
    Chart,
    Panel,
    PanelTable,
    ReportedJob,
    Value,
    View,
    by_category,
    line,
    plot,
)

S = TypeVar("S", bound=TrainingSetupFigures | CheckpointSetupFigures)

_VERDICTS = {True: Cell("passed", "good"), False: Cell("failed", "critical"), None: Cell("no threshold", "quiet")}
_TRAINING: dict[str, Callable[[TrainingSetupFigures], Value]] = {
    "Verdict": lambda setup: _VERDICTS[setup.passed],
    "Margin": lambda setup: setup.au_margin_percent,
    "Runs": lambda setup: setup.runs,
    "Samples/s": lambda setup: setup.samples_per_second,
    "MiB/s": lambda setup: setup.mib_per_second,
    "Mean AU %": lambda setup: setup.au_percent,
    "Lowest AU %": lambda setup: setup.lowest_au_percent,
    "Required %": lambda setup: setup.au_threshold_percent,
}
_CHECKPOINTING: dict[str, Callable[[CheckpointSetupFigures], Value]] = {
    "Runs": lambda setup: setup.runs,
    "GiB": lambda setup: setup.checkpoint_gib,
    "Saving, s": lambda setup: setup.save_seconds,
    "Saving, GiB/s": lambda setup: setup.save_gib_per_second,
    "Loading, s": lambda setup: setup.load_seconds,
    "Loading, GiB/s": lambda setup: setup.load_gib_per_second,
}


def panels(systems: Sequence[ReportedJob[BenchmarkReport]], query: Mapping[str, str]) -> Iterator[Panel]:
    """Tables across the systems, and then panels of each one's training and checkpointing setups."""
    if len(systems) > 1:
        yield from _across("Systems compared", {one.name: one.report.setups for one in systems}, _TRAINING)
        checkpoints = {one.name: one.report.checkpoint_setups for one in systems}
        yield from _across("Checkpointing compared", checkpoints, _CHECKPOINTING)
    for system in systems:
        training, checkpointing = _named(system.report.setups), _named(system.report.checkpoint_setups)
        if training:
            yield _training_panel(system.job.label, training)
        if checkpointing:
            yield _checkpointing_panel(system.job.label, checkpointing)
        if not (training or checkpointing):
            yield Panel(system.job.label, "No benchmark run has finished yet.")


def _across(
    title: str, by_system: Mapping[str, Sequence[S]], columns: Mapping[str, Callable[[S], Value]]
) -> Iterator[Panel]:
    """The panel of all the systems' setups, if they have any, with like setups side by side."""
    every = [(name, system, setup) for system, setups in by_system.items() for name, setup in _named(setups).items()]
    every.sort(key=lambda row: (row[2].workload or "", row[2].accelerators or 0, row[1], row[0]))
    rows: list[list[Value]] = []
    for name, system, setup in every:
        rows.append([name, system, *(cell(setup) for cell in columns.values())])
    if rows:
        yield Panel(title, table=PanelTable(["Setup", "System", *columns], rows))


def _training_panel(system: str, setups: Mapping[str, TrainingSetupFigures]) -> Panel:
    utilisation = _over_time(setups, lambda setup: [run.au_percent for run in setup.history], "AU, %")
    throughput = _over_time(setups, lambda setup: [run.mib_per_second for run in setup.history], "MiB/s")
    charts = [
        Chart("Accelerator utilisation against the threshold", _against_threshold(setups), is_wide=True),
        Chart("Utilisation over time", utilisation),
        Chart("Throughput over time", throughput),
    ]
    note = (
        "A setup passes when accelerator utilisation (AU) reaches the threshold in each run, on every host."
        " The margin is the lowest AU less the required, in points."
    )
    return Panel(f"Setups of {system}", note, table=_table(setups, _TRAINING), charts=charts)


def _checkpointing_panel(system: str, setups: Mapping[str, CheckpointSetupFigures]) -> Panel:
    saving = _over_time(setups, lambda setup: [run.save_gib_per_second for run in setup.history], "GiB/s")
    loading = _over_time(setups, lambda setup: [run.load_gib_per_second for run in setup.history], "GiB/s")
    charts = [Chart("Saving over time", saving), Chart("Loading over time", loading)]
    return Panel(f"Checkpointing on {system}", table=_table(setups, _CHECKPOINTING), charts=charts)


def _table(setups: Mapping[str, S], columns: Mapping[str, Callable[[S], Value]]) -> PanelTable:
    rows: list[list[Value]] = []
    for name, setup in setups.items():
        rows.append([name, *(cell(setup) for cell in columns.values())])
    return PanelTable(["Setup", *columns], rows)


def _named(setups: Sequence[S]) -> dict[str, S]:
    """Give each setup a name that tells it from the others."""
    named, uses = {}, Counter[str]()
    for setup in setups:
        name = setup.workload or "workload"
        name += f", {counted(setup.accelerators, 'accelerator')}" if setup.accelerators else ""
        alike = [one for one in setups if (one.workload, one.accelerators) == (setup.workload, setup.accelerators)]
        for words, value in _reader_settings(setup).items():
            if value is not None and len({_reader_settings(one)[words] for one in alike}) > 1:
                name += f", {words} {value}"
        uses[name] += 1
        named[name if uses[name] == 1 else f"{name} ({uses[name]})"] = setup
    return named


def _reader_settings(setup: TrainingSetupFigures | CheckpointSetupFigures) -> dict[str, int | None]:
    if isinstance(setup, CheckpointSetupFigures):
        return {}
    return {"batch size": setup.batch_size, "read threads": setup.read_threads}


def _against_threshold(setups: Mapping[str, TrainingSetupFigures]) -> dict[str, Any]:
    runs = [
        (row, run.au_percent, setup.au_threshold_percent or 0)
        for row, setup in enumerate(setups.values())
        for run in setup.history
    ]
    traces = [
        {
            "name": name,
            "x": [au for _, au, least in runs if (au >= least) == passed],
            "y": [row for row, au, least in runs if (au >= least) == passed],
            "mode": "markers",
            "marker": {"color": colour, "size": 10, "opacity": 0.75},
            "hoverinfo": "x+name",
        }
        for name, passed, colour in (("Run", True, COLOURS[0]), ("Run under the threshold", False, RED))
    ]
    threshold = {
        "name": "Threshold",
        "x": [setup.au_threshold_percent for setup in setups.values()],
        "y": list(range(len(setups))),
        "mode": "markers",
        "marker": {"symbol": "line-ns-open", "size": 22, "color": GREY, "line": {"width": 3}},
        "hoverinfo": "x+name",
    }
    return plot([threshold, *traces], "AU, %", "", showlegend=True, **by_category(list(setups), 30))


def _over_time(setups: Mapping[str, S], values_of: Callable[[S], Sequence[float | None]], unit: str) -> dict[str, Any]:
    is_dated = all(run.start for setup in setups.values() for run in setup.history)
    traces = [
        line(
            name,
            [
                run.start.isoformat() if is_dated and run.start else number
                for number, run in enumerate(setup.history, 1)
            ],
            values_of(setup),
            colour,
        )
        for (name, setup), colour in zip(setups.items(), cycle(COLOURS))
    ]
    return plot(traces, "" if is_dated else "Run", unit, showlegend=True, height=300 + 10 * min(len(setups), 12))


VIEW = View(BenchmarkReport, panels)
