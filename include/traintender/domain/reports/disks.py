"""What the review of `trainings` says of the file systems that its runs write to."""

from typing import Literal

from pydantic import AwareDatetime, Field

from traintender.core.documents import CompactRecord, Record
from traintender.core.records import load_derived
from traintender.core.storage.store import Store

DISKS = "alerts/disks.json"  # in the output location

Reading = tuple[float, int]  # a time in seconds since 1970, and the bytes that were free then
DiskSeverity = Literal["critical", "warning"]


class DiskHolder(Record):
    """A run, and the bytes that its checkpoints hold."""

    source: str
    run: str | None
    size: int


class DiskAlarm(Record):
    """An open `disk_filling`, and the last reading that called for its severity."""

    severity: DiskSeverity
    reading: Reading
    message: str


class Disk(Record):
    """One file system. Sizes are in bytes, and docs/disk.md explains each key."""

    path: str  # where it is mounted
    sources: list[str]
    measured_at: AwareDatetime
    size: int
    free: int
    growth_per_hour: int | None  # None: the readings are too few to tell
    seconds_until_full: int | None  # None: it does not grow
    next_checkpoint: int | None  # the largest that a run is still to save
    holders: list[DiskHolder]  # those that hold most, largest first


class WatchedDisk(Record):
    """A file system, with what the next review needs to know of it."""

    disk: Disk
    readings: list[Reading]  # oldest first
    alarm: DiskAlarm | None


class WatchedDisks(CompactRecord):
    """The stored state of all file systems. If it is lost, growth is unknown until there are new readings."""

    format_version: int = 1
    disks: list[WatchedDisk] = Field(default_factory=list)

    @classmethod
    def load(cls, output: Store) -> "WatchedDisks":
        return load_derived(cls, output, output.stat(DISKS)) or cls()


def read_disks(output: Store) -> list[Disk]:
    """Each file system as the last review measured it."""
    return [one.disk for one in WatchedDisks.load(output).disks]


def describe_size(size: float) -> str:
    """A number of bytes in decimal units, as in `1.2 GB`."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} PB"


def describe_growth(disk: Disk) -> str:
    """A disk's growth, and the time until it is full, as in `grows by 2 GB an hour, full in 5 h`."""
    if not disk.growth_per_hour or disk.seconds_until_full is None:
        return "growth not known yet" if disk.growth_per_hour is None else "not growing"
    hours = disk.seconds_until_full / 3600
    left = f"{hours * 60:.0f} min" if hours < 2 else f"{hours:.0f} h" if hours < 72 else f"{hours / 24:,.0f} days"
    return f"grows by {describe_size(disk.growth_per_hour)} an hour, full in {left}"
