"""Adds up the folders of a run's hosts, and tells what the folders without results are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from statistics import fmean

from traintender.domain.reports.io_benchmarks import FolderKind
from traintender.io_benchmarks.dlio import DIRECTIONS, Direction, DlioConfig, DlioSummary, TrainingSpeed, Transfer
from traintender.io_benchmarks.folders import OutputFolder, parent_of

_TIME_NAME = re.compile(r"(\d{4})\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)")
_HOST_NAME = re.compile(r"[a-z_-]*(host|node|client|worker|server)[-_]?\d+|(ip-)?\d+([-.]\d+){3}", re.I)


@dataclass(frozen=True)
class BenchmarkRun:
    """One finished run of DLIO, with its hosts added up."""

    folder: str
    config: DlioConfig | None
    summaries: list[DlioSummary]  # one, or one for each host
    accelerators: int | None
    start: datetime | None
    seconds: float | None
    training: TrainingSpeed | None
    epoch_seconds: list[float | None]
    transfers: dict[Direction, Transfer]  # means over its checkpoints
    ranks: int  # how many ranks' times the transfers cover
    is_mlperf_v2: bool

    @property
    def lowest_au(self) -> float | None:
        """The accelerator utilisation of the run, or of its worst host where each reports on its own."""
        return min((one.training.au_percent for one in self.summaries if one.training), default=None)


def assemble_runs(
    outputs: Iterable[OutputFolder], *, host_folders: bool | None
) -> tuple[list[BenchmarkRun], list[str]]:
    """Join the folders of each run's hosts into that run.

    Also returns the folders whose subfolders were taken for separate runs although they may be one run's hosts.
    """
    siblings: dict[tuple[str, str | None], list[OutputFolder]] = defaultdict(list)
    for output in outputs:
        siblings[parent_of(output.folder), output.config.identity if output.config else None].append(output)
    runs, ambiguous = [], []
    for (parent, _), members in siblings.items():
        summaries = [member.summary for member in members if member.summary]
        per_host_version = all(summary.hosts is None for summary in summaries)
        groups = _simultaneous(members)
        together = len(groups) < len(members)
        if host_folders and per_host_version and not together:
            groups = [members]
        elif not (per_host_version if host_folders is None else host_folders):
            groups = [[member] for member in members]
        runs += [_run(parent if len(group) == len(members) > 1 else group[0].folder, group) for group in groups]
        may_be_hosts = together or (per_host_version and summaries[0].hostname)
        if host_folders is None and may_be_hosts and len(groups) == len(members) > 1:
            ambiguous.append(parent)
    return sorted(runs, key=lambda run: (run.start or datetime.min, run.folder)), ambiguous  # noqa: DTZ901


def _simultaneous(members: Sequence[OutputFolder]) -> list[list[OutputFolder]]:
    """Group the folders that different hosts wrote at the same time."""
    groups: list[list[OutputFolder]] = []
    for member in members:
        fitting = (group for group in groups if _ran_together([one.summary for one in (*group, member) if one.summary]))
        if group := next(fitting, None):
            group.append(member)
        else:
            groups.append([member])
    return groups


def _ran_together(summaries: Sequence[DlioSummary]) -> bool:
    if any((summary.hosts or 1) > 1 for summary in summaries):  # such a summary already covers all its hosts
        return False
    starts, ends = [one.start for one in summaries if one.start], [one.end for one in summaries if one.end]
    hostnames = {one.hostname for one in summaries}
    return len(hostnames) == len(starts) == len(ends) == len(summaries) and max(starts) < min(ends)


def _run(folder: str, members: Sequence[OutputFolder]) -> BenchmarkRun:
    summaries = [member.summary for member in members if member.summary]
    ranks = [rank for member in members for rank in member.ranks]
    # An epoch lasts until its slowest rank is through, and so does a checkpoint.
    epochs = zip_longest(*(rank.epoch_seconds for rank in ranks))
    transfers = {}
    for direction in DIRECTIONS:
        keys = sorted({key for rank in ranks for key in rank.transfers if key[0] == direction})
        slowest = [max(rank.transfers[key] for rank in ranks if key in rank.transfers) for key in keys]
        from_summaries = [summary.transfers[direction] for summary in summaries if direction in summary.transfers]
        if slowest:
            transfers[direction] = Transfer(*map(fmean, zip(*slowest, strict=True)))
        elif from_summaries:
            transfers[direction] = max(from_summaries)
    return BenchmarkRun(
        folder=folder,
        config=members[0].config,
        summaries=summaries,
        accelerators=sum(summary.accelerators or 0 for summary in summaries) or None,
        start=min((summary.start for summary in summaries if summary.start), default=None),
        seconds=max(
            ((one.end - one.start).total_seconds() for one in summaries if one.start and one.end), default=None
        ),
        training=_sum_of_hosts(summaries),
        epoch_seconds=[max((seconds for seconds in epoch if seconds is not None), default=None) for epoch in epochs],
        transfers=transfers,
        ranks=sum(bool(rank.transfers) for rank in ranks) or len(summaries),
        is_mlperf_v2=members[0].is_mlperf_v2,
    )


def _sum_of_hosts(summaries: Sequence[DlioSummary]) -> TrainingSpeed | None:
    """The speed of a run's hosts together.

    Hosts' throughputs add up. Their utilisations are averaged over all accelerators.
    """
    hosts = [summary.training for summary in summaries if summary.training]
    if len(hosts) < 2:
        return hosts[0] if hosts else None
    weights = [summary.accelerators or 1 for summary in summaries if summary.training]

    def by_epoch(lists: list[list[float | None]], combine: Callable[[list[float]], float]) -> list[float | None]:
        epochs = ([value for value in epoch if value is not None] for epoch in zip_longest(*lists))
        return [combine(epoch) if len(epoch) == len(lists) else None for epoch in epochs]

    return TrainingSpeed(
        au_by_epoch=by_epoch([host.au_by_epoch for host in hosts], lambda au: fmean(au, weights)),
        samples_per_second_by_epoch=by_epoch([host.samples_per_second_by_epoch for host in hosts], sum),
        au_percent=fmean([host.au_percent for host in hosts], weights),
        samples_per_second=sum(host.samples_per_second for host in hosts),
        mib_per_second=sum(host.mib_per_second for host in hosts),
    )


def classify_folders(outputs: Iterable[OutputFolder], runs: Sequence[BenchmarkRun]) -> dict[str, FolderKind]:
    """What each folder without results is.

    In a run on several hosts, rank 0 alone writes results, and each other host leaves a copy of the configuration.
    """
    spare = {run.folder: max((run.summaries[0].hosts or 1) - 1, 0) for run in runs}
    kinds: dict[str, FolderKind] = {}
    for output in outputs:
        if output.config and output.config.only_generates_data:
            kinds[output.folder] = "data_generation"
            continue
        same = (run for run in runs if spare[run.folder] and output.config and run.config == output.config)
        owner = next((run.folder for run in same if not output.ranks and _is_host_of(run, output.folder)), None)
        if owner:
            spare[owner] -= 1
        kinds[output.folder] = "host" if owner else "unfinished"
    return kinds


def _is_host_of(run: BenchmarkRun, folder: str) -> bool:
    """Whether a folder is that of another host of this run.

    Their paths may differ in a host's name, or by a few seconds, and in nothing else.
    """
    hostname = (run.summaries[0].hostname or "").partition(".")[0]
    for mine, theirs in zip(run.folder.split("/"), folder.split("/"), strict=False):
        first, second = _TIME_NAME.search(mine), _TIME_NAME.search(theirs)
        if first and second:
            alike = (
                first.groups()[:3] == second.groups()[:3] and abs(_second_of_day(first) - _second_of_day(second)) <= 30
            )
        else:
            alike = mine in (theirs, hostname) or all(map(_HOST_NAME.fullmatch, (mine, theirs)))
        if not alike:
            return False
    return True


def _second_of_day(time: re.Match[str]) -> int:
    return int(time[4]) * 3600 + int(time[5]) * 60 + int(time[6])
