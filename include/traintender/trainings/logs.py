"""Reads a work directory's logs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from traintender.core.documents import digest
from traintender.core.errors import BadInputError
from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import LogSettings
from traintender.formats.logs import claim_log, log_format_named
from traintender.formats.logs.base import GrowingLogFormat, LogFormat, SnapshotLogFormat
from traintender.trainings.cache import CondensedSnapshot, RunCache, files_digest
from traintender.trainings.condensed_log import CondensedLog
from traintender.trainings.following import follow, whole_log


@dataclass(frozen=True, eq=False)
class RunLog:
    """One of a run's logs, with what it says."""

    path: str  # the log's, in the work directory
    file: InputFile
    format: LogFormat
    log: CondensedLog
    copies: Sequence[str] = ()  # other files that say what the log says
    is_named: bool = False  # by the setting `log.file`

    @cached_property
    def began_at(self) -> datetime | None:
        return self.format.began_at(self.path)

    @property
    def name(self) -> str:
        return self.format.launch_name(self.path, self.file)

    def saved_checkpoints(self, work_dir: WorkDir) -> list[Checkpoint]:
        """The regular saves of the training that this log leaves, in the order of their positions."""
        checkpoint_format = self.format.checkpoints_in(work_dir)
        return checkpoint_format.saved_by(work_dir, self.last_step) if checkpoint_format else []

    def last_checkpoint(self, work_dir: WorkDir) -> Checkpoint | None:
        checkpoint_format = self.format.checkpoints_in(work_dir)
        return checkpoint_format.last(work_dir, self.last_step) if checkpoint_format else None

    @property
    def format_name(self) -> str:
        return self.log.dialect or self.format.name

    @property
    def stepped_at(self) -> float:
        """When its last step was logged at the latest, in seconds since 1970."""
        own_time = self.log.time_range[1] if self.format.has_utc_times else None
        return min(own_time or self.file.entry.modified, self.file.entry.modified)

    @property
    def last_step(self) -> int:
        return self.log.last.step if self.log.last else 0


def read_logs(
    work_dir: WorkDir,
    settings: LogSettings | None,
    tracker: InputTracker,
    cache: RunCache,
    *,
    writing_since: float | None = None,
) -> list[RunLog]:
    """Read what is new in each of a run's logs.

    A snapshot that does not parse is no fault if it changed after `writing_since`.
    """
    logs = []
    snapshots: dict[SnapshotLogFormat, dict[str, InputFile]] = defaultdict(dict)
    for path, name in work_dir.logs.items():
        file, log_format = work_dir.files[path], log_format_named(name)
        if isinstance(log_format, GrowingLogFormat):
            with tracker.reading(file):
                its_settings = settings if path in work_dir.logs_with_settings else None
                logs.append(_read_growing(path, file, log_format, its_settings, cache))
        elif isinstance(log_format, SnapshotLogFormat):
            snapshots[log_format][path] = file
    for snapshot_format, files in snapshots.items():
        if any(claim_log(one.path) for one in logs):
            break  # the folder is another trainer's now
        if snapshot := _read_snapshot(files, snapshot_format, tracker, cache, writing_since):
            logs.append(RunLog(snapshot.path, files[snapshot.path], snapshot_format, snapshot.log, snapshot.copies))
    tells_something = any(one.log.launches or not one.format.tells_endings for one in logs)
    if not tells_something and any(item.unreadable for item in tracker.left_out):
        raise tracker.nothing_usable("training log", next(iter(work_dir.files.values())).store)
    return logs


def _read_growing(
    path: str, file: InputFile, log_format: GrowingLogFormat, settings: LogSettings | None, cache: RunCache
) -> RunLog:
    key = digest([log_format.name, path, settings and settings.model_dump()])
    parser = log_format.new_parser(path, settings)
    bookmark, rest = follow(file, parser, cache.earlier.bookmarks.get(key))
    cache.kept.bookmarks[key] = bookmark
    is_named = settings is not None and settings.file is not None
    return RunLog(path, file, log_format, whole_log(bookmark, rest, parser), is_named=is_named)


def _read_snapshot(
    files: Mapping[str, InputFile],
    log_format: SnapshotLogFormat,
    tracker: InputTracker,
    cache: RunCache,
    writing_since: float | None,
) -> CondensedSnapshot | None:
    @contextmanager
    def reading(file: InputFile) -> Iterator[None]:
        with tracker.reading(file):
            try:
                yield
            except BadInputError:
                if writing_since is None or file.entry.changed <= writing_since:
                    raise
                tracker.leave_out(file, "still being written")

    key, left_out = files_digest(list(files.values())), len(tracker.left_out)
    condensed = cache.earlier.snapshots.get(key)
    if condensed is None and (snapshot := log_format.read_latest(files, reading)):
        log = CondensedLog().extended(snapshot.entries)
        condensed = CondensedSnapshot(path=snapshot.path, copies=list(snapshot.copies), log=log)
    if condensed and len(tracker.left_out) == left_out:  # or the next pass must find the same faults again
        cache.kept.snapshots[key] = condensed
    return condensed
