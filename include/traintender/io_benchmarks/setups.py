"""Groups repeated runs into setups, and works out each setup's figures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any, Literal

from traintender.core.documents import digest
from traintender.core.names import counted
from traintender.domain.reports.io_benchmarks import CheckpointSetupFigures, TrainingSetupFigures
from traintender.io_benchmarks.dlio import DIRECTIONS
from traintender.io_benchmarks.folders import parent_of
from traintender.io_benchmarks.runs import BenchmarkRun

Figures = dict[str, float | None]
SetupKind = Literal["training", "checkpointing"]

_MLPERF_SERIES = 6  # a warm-up, and the five runs that are scored


@dataclass(frozen=True)
class Setup:
    """The repeats of one workload on the same number of accelerators and hosts."""

    id: str
    kind: SetupKind
    runs: list[BenchmarkRun]  # oldest first
    figures: list[Figures]  # each run's

    @property
    def label(self) -> str:
        """The setup's name in a message, such as `unet3d on 2 accelerators`."""
        first = self.runs[0]
        workload = (first.config and first.config.workload) or "a workload"
        return f"{workload} on {counted(first.accelerators, 'accelerator')}" if first.accelerators else workload

    @property
    def threshold(self) -> float | None:
        """The accelerator utilisation that the workload requires, in percent."""
        return self.runs[0].config.au_threshold_percent if self.runs[0].config else None

    @property
    def lowest_au(self) -> float | None:
        """The lowest accelerator utilisation in the setup.

        MLPerf asks each run, and each host that reports on its own, to reach the threshold.
        """
        return min((run.lowest_au for run in self.runs if run.lowest_au is not None), default=None)

    @property
    def failed_runs(self) -> list[BenchmarkRun] | None:
        """The runs that missed the threshold, the worst first. None if nothing tells.

        Without a configuration the threshold is unknown, but DLIO's summaries may hold its own verdict.
        """
        verdicts = {one.met_threshold for run in self.runs for one in run.summaries}
        if self.threshold is not None:
            failed = [run for run in self.runs if (run.lowest_au or 0) < self.threshold]
        elif self.runs[0].config is None and (False in verdicts or None not in verdicts):
            failed = [run for run in self.runs if any(one.met_threshold is False for one in run.summaries)]
        else:
            return None
        return sorted(failed, key=lambda run: run.lowest_au or 0)


def describe_training(setup: Setup) -> TrainingSetupFigures:
    """A training setup's entry in the report."""
    config, threshold, lowest = setup.runs[0].config, setup.threshold, setup.lowest_au
    margin = None if threshold is None or lowest is None else lowest - threshold
    return TrainingSetupFigures(
        **_common_fields(setup),
        batch_size=config.batch_size if config else None,
        read_threads=config.read_threads if config else None,
        au_threshold_percent=threshold,
        lowest_au_percent=lowest,
        au_margin_percent=margin,
        passed=None if setup.failed_runs is None else not setup.failed_runs,
    )


def describe_checkpointing(setup: Setup) -> CheckpointSetupFigures:
    """A checkpointing setup's entry in the report."""
    return CheckpointSetupFigures(**_common_fields(setup), ranks=min(run.ranks for run in setup.runs))


def _common_fields(setup: Setup) -> dict[str, Any]:
    """What names a setup, each run's figures, and each figure's mean and standard deviation."""
    first = setup.runs[0]
    fields: dict[str, Any] = {
        "id": setup.id,
        "workload": first.config.workload if first.config else None,
        "accelerators": first.accelerators,
        "runs": len(setup.runs),
        "history": [
            {"folder": run.folder, "start": run.start, **figures}
            for run, figures in zip(setup.runs, setup.figures, strict=True)
        ],
    }
    for name in setup.figures[0]:
        known = [value for figures in setup.figures if (value := figures[name]) is not None]
        fields |= {name: fmean(known) if known else None, f"{name}_std": pstdev(known) if known else None}
    return fields


def training_setups(runs: Iterable[BenchmarkRun]) -> list[Setup]:
    """Group the runs that trained into setups."""
    return _group("training", [(run, figures) for run in runs if (figures := _training_figures(run))])


def warm_up_folders(runs: Iterable[BenchmarkRun], *, warm_up: bool | None) -> set[str]:
    """The folders of the runs that only warmed up. Each is the first of a training setup's runs in one folder.

    Unless the setting `warm_up` decides, that takes a whole series of MLPerf Storage v2, as its rules describe it.
    """
    series: dict[tuple[str, str], list[BenchmarkRun]] = defaultdict(list)
    for setup in training_setups(runs):
        for run in setup.runs:
            series[setup.id, parent_of(run.folder)].append(run)
    if warm_up is None:
        return {one[0].folder for one in series.values() if one[0].is_mlperf_v2 and len(one) >= _MLPERF_SERIES}
    return {one[0].folder for one in series.values() if warm_up and len(one) > 1}


def checkpoint_setups(runs: Iterable[BenchmarkRun]) -> list[Setup]:
    """Group the runs that saved or loaded checkpoints into setups."""
    return _group("checkpointing", [(run, _checkpoint_figures(run)) for run in runs if run.transfers])


def _group(kind: SetupKind, measured: Sequence[tuple[BenchmarkRun, Figures]]) -> list[Setup]:
    groups: dict[str, list[tuple[BenchmarkRun, Figures]]] = defaultdict(list)
    for run, figures in measured:
        hosts = run.summaries[0].hosts or len(run.summaries)
        groups[digest([kind, run.accelerators, hosts, _workload(run)])].append((run, figures))
    setups = [
        Setup(key, kind, [run for run, _ in members], [one for _, one in members]) for key, members in groups.items()
    ]
    return sorted(setups, key=_order)


def _workload(run: BenchmarkRun) -> object:
    """What is equal for the repeats of one workload."""
    if run.config:
        return run.config.identity
    # Without a configuration, the shape of the data is all that tells workloads apart.
    summary, training = run.summaries[0], run.training
    if training is None:
        return [summary.checkpoint_gib, sorted(run.transfers)]
    sample_mib = training.mib_per_second / training.samples_per_second if training.samples_per_second else 0
    return [len(training.au_by_epoch), summary.files, f"{sample_mib:.3g}"]


def _order(setup: Setup) -> tuple[str, int, int, int, str]:
    run = setup.runs[0]
    if run.config is None:
        return "", run.accelerators or 0, 0, 0, run.folder
    return (
        run.config.workload or "",
        run.accelerators or 0,
        run.config.batch_size or 0,
        run.config.read_threads or 0,
        run.folder,
    )


def _training_figures(run: BenchmarkRun) -> Figures:
    if run.training is None:
        return {}
    by_epoch: Mapping[str, list[float | None]] = {
        "seconds": run.epoch_seconds,
        "au_percent": run.training.au_by_epoch,
        "samples_per_second": run.training.samples_per_second_by_epoch,
    }
    return {
        "samples_per_second": run.training.samples_per_second,
        "mib_per_second": run.training.mib_per_second,
        "au_percent": run.training.au_percent,
        "total_seconds": run.seconds,
        **{f"first_epoch_{name}": _mean(values[:1]) for name, values in by_epoch.items()},
        **{f"later_epochs_{name}": _mean(values[1:]) for name, values in by_epoch.items()},
    }


def _checkpoint_figures(run: BenchmarkRun) -> Figures:
    figures: Figures = {"checkpoint_gib": run.summaries[0].checkpoint_gib}
    for direction in DIRECTIONS:
        transfer = run.transfers.get(direction)
        figures[f"{direction}_seconds"] = transfer.seconds if transfer else None
        figures[f"{direction}_gib_per_second"] = transfer.gib_per_second if transfer else None
    return figures


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
