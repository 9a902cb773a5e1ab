"""Measures the file systems that trainings write to, at each review, and warns before one is full."""

import logging
import os
import posixpath
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from traintender.core.findings import RANK, FindingDraft
from traintender.core.jobs import ReviewedJob, Section
from traintender.core.names import joined
from traintender.domain.finding_kinds import TrainingFinding
from traintender.domain.reports.disks import (
    DISKS,
    Disk,
    DiskAlarm,
    DiskHolder,
    WatchedDisk,
    WatchedDisks,
    describe_growth,
    describe_size,
)
from traintender.domain.reports.trainings import UNDER_WAY, DiskUse, TrainingFacts, TrainingReport
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import work_dir_of
from traintender.trainings.disk_forecast import HOUR, Demand, growth_per_second, severity_of, still_holds, with_reading

log = logging.getLogger(__name__)

_MOST_HOLDERS = 3


@dataclass
class _FileSystem:
    """The runs whose checkpoints lie on one device."""

    folders: dict[str, Path] = field(default_factory=dict)  # one for each source
    uses: list[tuple[DiskHolder, DiskUse]] = field(default_factory=list)

    @property
    def demand(self) -> Demand:
        sizes = [use.next_size for _, use in self.uses]
        rotating = sum(use.next_size for _, use in self.uses if use.rotates)
        return Demand(max(sizes, default=0), sum(sizes), rotating)


def disk_use(
    report: TrainingReport, earlier: TrainingReport | None, earlier_use: DiskUse | None, *, is_of_interest: bool
) -> DiskUse | None:
    """What a run's checkpoints hold, and what its next one will. None for a run that has none."""
    saved = sorted((one for one in report.checkpoints if one.saved_at), key=lambda one: one.saved_at or 0)
    if not saved:
        return None
    names = {one.name for one in saved}
    has_lost_one = earlier is not None and any(one.whole and one.name not in names for one in earlier.checkpoints)
    positions = sorted({one.position for one in saved if one.position and one.unit == saved[-1].unit})
    lacks_the_first = len(positions) > 1 and positions[0] > 1.5 * max(b - a for a, b in pairwise(positions))
    may_resume = report.state == "interrupted" or (report.cause is not None and report.cause.kind == "disk_full")
    saves_again = is_of_interest and (report.state in UNDER_WAY or may_resume)
    return DiskUse(
        size=sum(one.size for one in saved),
        # The latest may be half written, and the one before it a small export.
        next_size=max(one.size for one in saved[-3:]) if saves_again else 0,
        folder=posixpath.dirname(saved[-1].name),
        rotates=(earlier_use is not None and earlier_use.rotates) or has_lost_one or lacks_the_first,
    )


def watch_disks(
    section: Section[TrainingSettings], runs: Sequence[ReviewedJob], now: datetime
) -> list[tuple[str, FindingDraft]]:
    """Measure and store each file system's state, and give its finding with the first of its sources.

    One that cannot be measured, as when its sources cannot be listed, stays as it was.
    """
    stored = WatchedDisks.load(section.output)
    earlier = {one.disk.path: one for one in stored.disks}
    watched = list(_measure_all(_file_systems(runs), earlier, now))
    paths, seen = {one.disk.path for one in watched}, {source for one in watched for source in one.disk.sources}
    unseen = {name for name, source in section.sources.items() if not source.path.startswith("s3://")} - seen
    watched += [one for path, one in earlier.items() if path not in paths and unseen & set(one.disk.sources)]
    if (state := WatchedDisks(disks=sorted(watched, key=lambda one: one.disk.path))) != stored:
        try:
            section.output.write(DISKS, state.encode())
        except OSError as error:  # the output may lie on the very disk that is full
            log.warning("cannot store the readings of disks: %s", error)
    kind = TrainingFinding.DISK_FILLING
    return [
        (one.disk.sources[0], FindingDraft(kind, one.alarm.message, one.disk.path, milder=one.alarm.severity))
        for one in watched
        if one.alarm
    ]


def _file_systems(runs: Sequence[ReviewedJob]) -> list[_FileSystem]:
    """Group the runs by where their checkpoints go, which a link may put on another disk than their logs."""
    by_device: dict[int, _FileSystem] = {}
    for run in runs:
        work_dir = work_dir_of(run.job.found)
        if work_dir.address.startswith("s3://"):
            continue
        use = TrainingFacts.model_validate(run.receipt.facts).disk
        folder = Path(work_dir.address, use.folder if use else "")
        try:
            folder = folder if folder.exists() else folder.parent  # a run that is a single log has no folder
            found = by_device.setdefault(folder.stat().st_dev, _FileSystem())
        except OSError:  # the next listing says what became of it
            continue
        found.folders.setdefault(run.job.source, folder)
        if use:
            found.uses.append((DiskHolder(source=run.job.source, run=run.job.run, size=use.size), use))
    return list(by_device.values())


def _measure_all(
    file_systems: Sequence[_FileSystem], earlier: dict[str, WatchedDisk], now: datetime
) -> Iterator[WatchedDisk]:
    for one in file_systems:
        try:
            # A quota on a folder shows as a smaller file system, and a container may mount one several times.
            usage = min(map(shutil.disk_usage, one.folders.values()), key=lambda it: it.free)
            path = min(map(_mount_point, one.folders.values()))
        except OSError as error:
            log.warning("cannot measure a file system: %s", error)
            continue
        if usage.total:  # those that mount a bucket may state no size
            yield _judge(path, one, usage.total, usage.free, earlier.get(path), now)


def _mount_point(folder: Path) -> str:
    real = folder.resolve()
    return str(next(one for one in (real, *real.parents) if os.path.ismount(one)))


def _judge(
    path: str, found: _FileSystem, size: int, free: int, earlier: WatchedDisk | None, now: datetime
) -> WatchedDisk:
    reading, demand = (now.timestamp(), free), found.demand
    readings, alarm = with_reading(earlier.readings if earlier else (), reading), earlier.alarm if earlier else None
    holds = alarm is not None and still_holds(alarm, reading, size, demand)
    if alarm and alarm.severity == "critical" and not holds and free > 2 * max(alarm.reading[1], demand.largest):
        readings = [reading]  # growth would otherwise show only once the disk is that full again
    growth = growth_per_second(readings, demand)
    holders = sorted((holder for holder, _ in found.uses), key=lambda one: -one.size)
    disk = Disk(
        path=path,
        sources=sorted(found.folders),
        measured_at=now,
        size=size,
        free=free,
        growth_per_hour=None if growth is None else round(growth * HOUR),
        seconds_until_full=round(free / growth) if growth else None,
        next_checkpoint=demand.largest or None,
        holders=holders[:_MOST_HOLDERS],
    )
    severity = severity_of(readings, size, demand, growth, alarm)
    if alarm and holds and (severity is None or RANK[severity] > RANK[alarm.severity]):
        alarm = alarm.model_copy(update={"message": _message(disk, "it was short of room within the last hour")})
    elif severity:
        alarm = DiskAlarm(severity=severity, reading=reading, message=_message(disk, _shortage(found, severity)))
    else:
        alarm = None
    return WatchedDisk(disk=disk, readings=readings, alarm=alarm)


def _shortage(found: _FileSystem, severity: str) -> str | None:
    if severity != "critical":
        return None
    holder, use = max(found.uses, key=lambda pair: pair[1].next_size)
    return f"the next checkpoint of {joined(holder.source, holder.run)} ({describe_size(use.next_size)}) will not fit"


def _message(disk: Disk, remark: str | None) -> str:
    held = ", ".join(f"{joined(one.source, one.run)} ({describe_size(one.size)})" for one in disk.holders)
    parts = (
        f"{disk.path} has {describe_size(disk.free)} free of {describe_size(disk.size)}",
        remark,
        f"its use {describe_growth(disk)}" if disk.growth_per_hour else None,
        held and f"the runs whose checkpoints hold most: {held}",
    )
    return "; ".join(filter(None, parts))
