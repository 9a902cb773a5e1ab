"""The register of a source's runs, by which each keeps the name that it was first given.

A run's name is part of its findings' ids and of the addresses of its published models. So it must not change when a
neighbour of the same name appears, or when the run's work directory is moved.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from posixpath import basename

from traintender.core.documents import Record
from traintender.core.errors import UnavailableError
from traintender.core.locations import InputFile
from traintender.core.numbered_files import NumberedFiles
from traintender.core.prefixes import Prefix
from traintender.core.records import PermanentRecord, UnreadableRecordError, load_permanent
from traintender.core.storage.store import Store

_MOST_TRIES = 10
_TELLING_BYTES = 1024  # a shorter log may hold no more than a header, which other runs write too


@dataclass(frozen=True)
class ListedRun:
    """A work directory as one listing shows it, before it has a name."""

    folder: str  # below the fixed part of the source's path
    wanted_name: str  # what the source's path makes of it
    logs: Mapping[str, InputFile]  # by their paths in it
    growing_logs: frozenset[str]  # those that are only ever added to


class KnownLog(Record):
    """One of a run's logs, by which the run is recognised in another folder."""

    path: str  # in the work directory
    version: str | None = None  # these three are unknown for a run that only an earlier release has seen
    modified: float | None = None
    prefix: Prefix | None = None


class RegisteredRun(Record):
    """Where a run was last seen."""

    folder: str
    wanted_name: str | None  # unknown for a run that only an earlier release has seen
    log: KnownLog | None


Runs = dict[str, RegisteredRun]  # by name. A run that is gone stays, since it may come back.


class _Edition(PermanentRecord):
    """The whole register. Each change is a new file with the next number, which only one writer can create."""

    runs: Runs


@dataclass(frozen=True)
class Register:
    """One source's register, with the runs to begin with where none is stored."""

    folder: Store
    initial: Callable[[], Runs]

    def names(self, listed: Sequence[ListedRun]) -> dict[str, str]:
        """Each work directory's name, by its folder. This writes nothing, so a new name holds only once claimed."""
        return assign_names(self._read()[1], listed)

    def claim(self, listed: Sequence[ListedRun]) -> dict[str, str]:
        """Record each work directory's name, and return the names by folder.

        They differ from those of `names` where another process was first.
        """
        for _ in range(_MOST_TRIES):
            editions, runs = self._read()
            names = assign_names(runs, listed)
            updated = runs | {names[one.folder]: _registered(one, runs.get(names[one.folder])) for one in listed}
            if editions and updated == runs:
                return names
            files = NumberedFiles(self.folder)
            if files.create(max(editions, default=0) + 1, _Edition(runs=updated).encode()) is not None:
                for number in editions[:-1]:  # a reader may have just listed the last one
                    self.folder.delete(files.path(number))
            # A slow writer can create a number that was used and deleted meanwhile, so only reading again tells.
            runs = self._read()[1]
            names = assign_names(runs, listed)
            if all(_is_at(runs.get(names[one.folder]), one) for one in listed):
                return names
        raise UnavailableError(f"{self.folder.address} keeps being changed by another writer")

    def _read(self) -> tuple[list[int], Runs]:
        """The numbers of the stored editions, and the runs of the latest."""
        for _ in range(_MOST_TRIES):
            listed = NumberedFiles(self.folder).among(self.folder.index())
            editions = sorted(listed)
            if not editions:
                return [], self.initial()
            try:
                edition = load_permanent(_Edition, self.folder, listed[editions[-1]])
            except UnreadableRecordError as error:
                if error.is_newer:
                    raise
                raise UnavailableError(
                    f"{error}; delete it, and the runs take the names that they had before"
                ) from error
            if edition:
                return editions, edition.runs
        raise UnavailableError(f"{self.folder.address} keeps being changed by another writer")


def assign_names(runs: Runs, listed: Sequence[ListedRun]) -> dict[str, str]:
    """Each work directory's name, by its folder: that of the run it is known as, or else a name that no run has had."""
    by_folder = {one.folder: one for one in listed}
    homes = {name: one for name, run in runs.items() if (one := by_folder.get(run.folder)) and _is_at(run, one)}
    # A folder can have been the home of several runs in turn.
    names = {home.folder: name for name, home in sorted(homes.items(), key=lambda item: _last_seen(runs[item[0]]))}
    away = {name: run for name, run in runs.items() if name not in homes or _has_left(run, homes[name])}
    # A run may also have moved into a folder that no longer holds the log of its last run, which is then away too.
    replaced = [one for one in listed if one.folder in names and _is_replaced(runs[names[one.folder]].log, one)]
    for one in [*replaced, *(one for one in listed if one.folder not in names)]:
        if name := next((name for name, run in away.items() if _has_moved_to(run, one)), None):
            if one.folder in names:
                away[names[one.folder]] = runs[names[one.folder]]
            del away[name]
            names = {folder: held for folder, held in names.items() if held != name} | {one.folder: name}

    new = [one for one in listed if one.folder not in names]
    wishes, taken = Counter(one.wanted_name for one in new), set(runs)
    for one in sorted(new, key=lambda one: wishes[one.wanted_name]):
        # In `teams/*/{run}`, two teams may use one name. Their whole paths tell them apart.
        usual = [one.wanted_name] if wishes[one.wanted_name] == 1 or not one.folder else []
        choices = chain(usual, filter(None, [one.folder]), (f"{one.wanted_name}-{number}" for number in count(2)))
        names[one.folder] = next(choice for choice in choices if choice not in taken)
        taken.add(names[one.folder])
    return names


def _last_seen(run: RegisteredRun) -> float:
    return (run.log.modified if run.log else None) or 0


def _is_at(run: RegisteredRun | None, one: ListedRun) -> bool:
    """Whether a run was last seen in this work directory. Under another `path`, the same folder may be another one."""
    return run is not None and run.folder == one.folder and run.wanted_name in (None, one.wanted_name)


def _has_left(run: RegisteredRun, home: ListedRun) -> bool:
    """Whether a run's folder holds nothing from its time, as when it was moved away and a new run took its place."""
    if run.log is None or run.log.modified is None:
        return False
    is_all_new = all(file.entry.modified > run.log.modified for file in home.logs.values())
    return is_all_new and not _could_hold(home, run.log)


def _is_replaced(log: KnownLog | None, home: ListedRun) -> bool:
    return log is not None and log.prefix is not None and not _could_hold(home, log)


def _could_hold(one: ListedRun, log: KnownLog) -> bool:
    """Whether a work directory may hold a known log, as far as its listing shows."""
    if log.prefix is None or log.path not in one.logs:
        return False
    size = one.logs[log.path].entry.size
    return size >= log.prefix.size if log.path in one.growing_logs else size == log.prefix.size


def _has_moved_to(run: RegisteredRun, one: ListedRun) -> bool:
    """Whether a work directory is a run's own in a new place, and not a repeat with the same seed and so the same log.

    A move keeps the folder's name, or else the log's time, unless the log has grown since.
    """
    if run.log is None or run.log.path not in one.logs:
        return False
    file, has_same_name = one.logs[run.log.path], basename(run.folder) == basename(one.folder)
    if run.log.prefix is None:
        return has_same_name
    has_grown = file.entry.size > run.log.prefix.size >= _TELLING_BYTES
    is_no_repeat = has_same_name or file.entry.modified == run.log.modified or has_grown
    return is_no_repeat and _could_hold(one, run.log) and _prefix(file, run.log.prefix.size) == run.log.prefix


def _registered(one: ListedRun, earlier: RegisteredRun | None) -> RegisteredRun:
    log = earlier.log if earlier and earlier.log and _is_current(earlier.log, one) else _newest_log(one)
    return RegisteredRun(folder=one.folder, wanted_name=one.wanted_name, log=log)


def _is_current(log: KnownLog, one: ListedRun) -> bool:
    """Whether a known log still serves. A growing one does until it has doubled, so that few passes write."""
    if log.prefix is None or not _could_hold(one, log):
        return False
    entry = one.logs[log.path].entry
    if log.path not in one.growing_logs and any(file.entry.modified > entry.modified for file in one.logs.values()):
        return False  # it is the next to be rotated away
    return entry.version == log.version or log.prefix.size < entry.size < 2 * log.prefix.size


def _newest_log(one: ListedRun) -> KnownLog | None:
    """The log that is the least likely to be rotated away. An empty one could be any run's."""
    filled = {path: file for path, file in one.logs.items() if file.entry.size}
    path = max(filled, key=lambda path: filled[path].entry.modified, default=None)
    if path is None or (prefix := _prefix(filled[path], filled[path].entry.size)) is None:
        return None
    return KnownLog(path=path, version=filled[path].entry.version, modified=filled[path].entry.modified, prefix=prefix)


def _prefix(file: InputFile, size: int) -> Prefix | None:
    """The first bytes of a log, or None if it cannot be read. Its own job reports that, and it holds up no other."""
    try:
        return Prefix.read(file, size)
    except OSError:
        return None
