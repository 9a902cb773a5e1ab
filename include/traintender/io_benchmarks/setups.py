"""Groups repeated runs into setups, and works out each setup's figures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from traintender.core.documents import digest
from traintender.io_benchmarks.dlio import Config, Summary


@dataclass(frozen=True)
class Run:
    folder: str
    summary: Summary
    epoch_seconds: list[float]
    config: Config | None


@dataclass(frozen=True)
class Setup:
    id: str
    workload: str | None
    accelerators: int | None
    batch_size: int | None
    read_threads: int | None
    runs: int
    samples_per_second: float
    samples_per_second_std: float
    mib_per_second: float
    au_percent: float
    total_seconds: float | None
    first_epoch_seconds: float | None
    first_epoch_au_percent: float
    first_epoch_samples_per_second: float
    later_epochs_seconds: float | None
    later_epochs_au_percent: float | None
    later_epochs_samples_per_second: float | None
    au_threshold_percent: float | None
    lowest_au_percent: float
    passed: bool | None
    folders: list[str]


def setups(runs: Iterable[Run]) -> list[Setup]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[_identity(run)].append(run)
    found = [_figures(identity, members) for identity, members in groups.items()]
    return sorted(found, key=lambda s: (s.workload or "", s.accelerators or 0, s.batch_size or 0, s.read_threads or 0))


def _identity(run: Run) -> str:
    summary = run.summary
    if run.config:
        return digest([summary.accelerators, run.config.identity])
    # Without a configuration, the data set's shape is all that tells workloads apart.
    sample_mib = summary.mib_per_second / summary.samples_per_second if summary.samples_per_second else 0
    return digest([summary.accelerators, len(summary.au_by_epoch), summary.files, f"{sample_mib:.3g}"])


def _figures(identity: str, runs: Sequence[Run]) -> Setup:
    config, summaries = runs[0].config, [run.summary for run in runs]
    threshold = config.au_threshold_percent if config else None
    lowest = min(summary.au_percent for summary in summaries)
    return Setup(
        id=identity,
        workload=config.workload if config else None,
        accelerators=summaries[0].accelerators,
        batch_size=config.batch_size if config else None,
        read_threads=config.read_threads if config else None,
        runs=len(runs),
        samples_per_second=fmean(s.samples_per_second for s in summaries),
        samples_per_second_std=pstdev(s.samples_per_second for s in summaries),
        mib_per_second=fmean(s.mib_per_second for s in summaries),
        au_percent=fmean(s.au_percent for s in summaries),
        total_seconds=_mean(s.seconds for s in summaries),
        first_epoch_seconds=_mean(_mean(run.epoch_seconds[:1]) for run in runs),
        first_epoch_au_percent=fmean(s.au_by_epoch[0] for s in summaries),
        first_epoch_samples_per_second=fmean(s.samples_per_second_by_epoch[0] for s in summaries),
        later_epochs_seconds=_mean(_mean(run.epoch_seconds[1:]) for run in runs),
        later_epochs_au_percent=_mean(_mean(s.au_by_epoch[1:]) for s in summaries),
        later_epochs_samples_per_second=_mean(_mean(s.samples_per_second_by_epoch[1:]) for s in summaries),
        au_threshold_percent=threshold,
        lowest_au_percent=lowest,
        passed=None if threshold is None else lowest >= threshold,
        folders=[run.folder for run in runs],
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
