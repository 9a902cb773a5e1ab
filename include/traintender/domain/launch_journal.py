"""The permanent record of a run's or a study's launches, which keeps each from being started twice.

It is a row of numbered files, each holding the launches that changed. Only one writer can create the next file, and
whoever comes second reads it and decides again. So all passes, on any machine, agree on one order of changes.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from traintender.core.documents import digest
from traintender.core.errors import UnavailableError, UsageError
from traintender.core.events import Event, record_event
from traintender.core.names import job_name
from traintender.core.numbered_files import NumberedFiles
from traintender.core.records import PermanentRecord, UnreadableRecordError, load_derived, load_permanent
from traintender.core.storage.folder import Folder
from traintender.core.storage.store import Entry, Store
from traintender.domain.reports.launches import CommandLaunch, CommandLaunchesReport, LaunchSubject, latest_by_name

JOURNAL = ".journal"  # in the job's folder, where no run's folder starts with a dot
_REPORT = CommandLaunchesReport.file_name("")

Change = Callable[[Sequence[CommandLaunch]], Sequence[CommandLaunch]]


class JournalEntry(PermanentRecord):
    """One change: the launches that are new, or that replace those of the same number."""

    commands: list[CommandLaunch]


class LaunchJournal:
    """The launches of one run or study. Reading raises UnavailableError for an entry that is damaged or missing."""

    def __init__(self, output: Store, source: str, run: str | None, listing: Mapping[str, Entry] | None = None) -> None:
        """Read the journal. `listing` is that of the job's folder, for a caller that has it already."""
        self._folder = launches_folder(output, source, run)
        self._files = NumberedFiles(self._folder, JOURNAL, digits=6)
        listing = self._folder.index() if listing is None else listing
        report = load_derived(CommandLaunchesReport, self._folder, listing.get(_REPORT))
        listed = self._files.among(listing)
        count = max(0, report.journal_entries if report else 0, *listed)
        entries = [listed.get(number) or self._entry(number) for number in range(1, count + 1)]
        self.launches: list[CommandLaunch] = []
        self._versions: list[str] = []
        # The report spares a new process the reading of every entry.
        if report and report.journal_digest == digest([one.version for one in entries[: report.journal_entries]]):
            self.launches = list(report.commands)
            self._versions = [one.version for one in entries[: report.journal_entries]]
        self.reported = list(self.launches)
        for entry in entries[len(self._versions) :]:
            self._read(entry)

    @property
    def is_new(self) -> bool:
        """Whether no pass has seen the run or study yet."""
        return not self._versions

    def update(self, change: Change) -> Sequence[CommandLaunch]:
        """Store the launches that `change` makes of the present ones, and return them.

        If another writer was first, `change` is called again with what that one stored.
        """
        while (changed := change(self.launches)) or self.is_new:
            number = len(self._versions) + 1
            if (version := self._files.create(number, JournalEntry(commands=list(changed)).encode())) is None:
                self._read(self._entry(number))
                continue
            self.launches = with_changes(self.launches, changed)
            self._versions.append(version)
            self._make_durable()
            break
        return changed

    def report(self) -> CommandLaunchesReport:
        return CommandLaunchesReport(
            commands=self.launches, journal_entries=len(self._versions), journal_digest=digest(self._versions)
        )

    def _entry(self, number: int) -> Entry:
        if (entry := self._folder.stat(self._files.path(number))) is None:
            raise self._stuck(f"{self._folder.address_of(self._files.path(number))} is missing")
        return entry

    def _read(self, entry: Entry) -> None:
        try:
            stored = load_permanent(JournalEntry, self._folder, entry)
        except UnreadableRecordError as error:
            raise self._stuck(str(error), is_newer=error.is_newer) from error
        launches = with_changes(self.launches, stored.commands if stored else ())
        if stored is None or [one.number for one in launches] != list(range(1, len(launches) + 1)):
            raise self._stuck(f"{self._folder.address_of(entry.path)} does not follow from the entries before it")
        self.launches = launches
        self._versions.append(entry.version)

    def _stuck(self, cause: str, *, is_newer: bool = False) -> UnavailableError:
        afresh = f"restore it, or delete {self._folder.address} to begin as at first sight"
        return UnavailableError(f"{cause}, so nothing is launched; {'upgrade traintender' if is_newer else afresh}")

    def _make_durable(self) -> None:
        """Sync the journal's folder. A claim must outlast a power cut that its job, on another machine, outlasts."""
        if isinstance(self._folder, Folder):
            descriptor = os.open(self._folder.root / JOURNAL, os.O_RDONLY)
            with suppress(OSError):  # not every file system syncs folders
                os.fsync(descriptor)
            os.close(descriptor)


def launches_folder(output: Store, source: str, run: str | None) -> Store:
    """The folder of a run's or a study's job in `launches`, which holds its journal and its report."""
    return CommandLaunchesReport.job_folder(output, job_name(source, run))


def with_changes(launches: Sequence[CommandLaunch], changed: Sequence[CommandLaunch]) -> list[CommandLaunch]:
    """The launches, with the changed ones in place of those of the same numbers, and the new ones at the end."""
    return list({one.number: one for one in (*launches, *changed)}.values())


def read_command_launches(output: Store, source: str, run: str | None) -> list[CommandLaunch]:
    """A run's launches or, without `run`, a study's, oldest first. Raises OSError where they cannot be read."""
    return LaunchJournal(output, source, run).launches


def ask_again(output: Store, source: str, run: str | None, number: int, asked_by: str, now: datetime) -> CommandLaunch:
    """Record a person's request to repeat the launch of this number, and return the new launch, which is due.

    The next pass starts it with the fleet file's command. Raises UsageError for a launch that cannot be repeated,
    as when it has been already: a request that is sent twice launches once.
    """

    def repeated(launches: Sequence[CommandLaunch]) -> list[CommandLaunch]:
        if not 1 <= number <= len(launches):
            raise UsageError(f"`{run or source}` has no launch {number}")
        old = launches[number - 1]
        if (latest := latest_by_name(launches)[old.name]).number != number:
            raise UsageError(f"{old.name} has a later launch, number {latest.number}, which is {latest.state}")
        if not old.may_ask_again:
            raise UsageError(f"{old.name} was rotated away" if old.gone_at else f"{old.name} is {old.state} already")
        subject = old.model_dump(include=set(LaunchSubject.model_fields))
        new = CommandLaunch(**subject, number=len(launches) + 1, state="due", noticed_at=now, asked_by=asked_by)
        return [*superseded(old, f"{asked_by} asked for it again"), new]

    new = LaunchJournal(output, source, run).update(repeated)[-1]
    record_launch_events(output, source, run, new)
    return new


def superseded(launch: CommandLaunch, why: str) -> list[CommandLaunch]:
    """What changes in a launch when a later one takes its place. It then no longer counts towards `max_waiting`."""
    if launch.state in ("due", "waiting"):
        return [launch.model_copy(update={"state": "superseded", "note": why})]
    return [launch.model_copy(update={"results_by": None})] if launch.state == "unknown" else []


def record_launch_events(output: Store, source: str, run: str | None, launch: CommandLaunch) -> None:
    """Record what has happened to a launch so far. Calling it again is safe."""
    ending, how = (
        ("launch_ended", "the command succeeded") if launch.exit_status == 0 else ("launch_failed", launch.note)
    )
    happened = (
        ("launch_asked", launch.asked_by and launch.noticed_at, f"{launch.asked_by} asked to launch {launch.name}"),
        ("launch_started", launch.started_at, f"launched the command for {launch.name}"),
        (ending, launch.ended_at, f"{launch.name}: {how}"),
    )
    details = launch.model_dump(include={"number", "name", "step", "asked_by"})
    for kind, at, message in happened:
        if at:
            pipeline = CommandLaunchesReport.pipeline
            event = Event(at=at, type=kind, pipeline=pipeline, source=source, run=run, message=message, details=details)
            record_event(output, event, f"{kind}/{source}/{run or ''}/{launch.number}/{launch.noticed_at.timestamp()}")
