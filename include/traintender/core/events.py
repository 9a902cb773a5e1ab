"""Events: the append-only record of what happened, kept under `<output>/history/`.

Events are recorded under a key, in a file of `keys/` that only one writer can create. That file decides what happened.
It is then copied to `days/<date>/` and `runs/<name>/`, so that a reader lists only what it asks for. Whoever repeats a
key makes the copies that a killed writer left undone.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import TypeVar

from pydantic import AwareDatetime, Field, JsonValue

from traintender.core.documents import Record, digest
from traintender.core.names import joined, safe_name
from traintender.core.records import PermanentRecord, UnreadableRecordError, load_permanent
from traintender.core.storage.store import PARALLEL_REQUESTS, Entry, Store

T = TypeVar("T")
U = TypeVar("U")

EVENTS = "history"  # their folder in the output location
UNREADABLE = "record_unreadable"  # the type of the event that a reader gets in place of a file that it cannot use

_MOST_DAYS_LISTED_APART = 40


class Event(Record):
    """One thing that happened, as it is stored and shown."""

    at: AwareDatetime
    type: str  # a few words in the past tense, such as `finding_opened`
    pipeline: str = ""
    source: str = ""
    run: str | None = None
    message: str  # says what happened without the place, which is shown beside it
    details: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def place(self) -> str:
        return joined(self.pipeline, self.source, self.run)

    @property
    def title(self) -> str:
        """The run's name or, for a source that is one run, the source's. Empty for an event about neither."""
        return self.run or self.source


class EventFile(PermanentRecord):
    """The events of one key, or those of them that belong to one day or one run."""

    key: str
    recorded_at: AwareDatetime
    events: list[Event]


def record_event(output: Store, event: Event, key: str) -> None:
    """Record an event, unless one has been recorded under this key. Calling it again is always safe.

    The key names the occurrence in the whole fleet, as in `published/<source>/<run>/<sha256>`.
    """
    record_events(output, [event], key, event.at)


def record_events(output: Store, events: Sequence[Event], key: str, now: datetime) -> EventFile | None:
    """Record several events, all or none, and return those that stand under the key, as `recorded_under` does."""
    if output.stat(_key_path(key)) is None:
        file = EventFile(key=key, recorded_at=now, events=list(events))
        try:
            output.write(_key_path(key), file.encode(), if_absent=True)
        except FileExistsError:
            pass
        else:
            _make_copies(output, file, may_exist=False)
            return file
    return recorded_under(output, key)


def is_recorded(output: Store, key: str) -> bool:
    """Whether any writer has recorded events under this key."""
    return output.stat(_key_path(key)) is not None


def recorded_under(output: Store, key: str) -> EventFile | None:
    """The events of a key, whose copies this completes. None if there are none, or if their file is unreadable."""
    try:
        file = load_permanent(EventFile, output, output.stat(_key_path(key)))
    except UnreadableRecordError:  # it still holds the key's place, and readers go by the copies
        return None
    if file:
        _make_copies(output, file, may_exist=True)
    return file


def read_events(
    output: Store, since: datetime | None = None, until: datetime | None = None, *, run: str | None = None
) -> list[Event]:
    """The events from `since` on and before `until`, oldest first. Only the days in between are read.

    With `run`, only the events whose `title` it is are read, in all pipelines and sources. A file that is damaged, or
    of a later release, gives an event of the type `record_unreadable`.
    """
    entries = _listed(output, _run_folder(run)) if run else _listed_days(output, since, until)
    files = _in_threads(lambda entry: _read(output, entry), entries)
    events = [
        event
        for file in sorted(files, key=lambda file: (file.recorded_at, file.key))
        for event in file.events
        if event.type == UNREADABLE
        or ((not since or since <= event.at) and (not until or event.at < until) and (not run or run == event.title))
    ]
    return sorted(events, key=lambda event: event.at)


def _key_path(key: str) -> str:
    name = digest(key)
    return f"{EVENTS}/keys/{name[:2]}/{name}.json"


def _day_folder(day: date) -> str:
    return f"{EVENTS}/days/{day.isoformat()}"


def _run_folder(title: str) -> str:
    return f"{EVENTS}/runs/{safe_name(title)}"


def _day(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def _make_copies(output: Store, file: EventFile, *, may_exist: bool) -> None:
    by_folder: dict[str, list[Event]] = defaultdict(list)
    for event in file.events:
        by_folder[_day_folder(_day(event.at))].append(event)
        if event.title:
            by_folder[_run_folder(event.title)].append(event)

    def copy(folder: str) -> None:
        # The folder is part of the name, since some file systems take `Base` and `base` for one folder.
        path = f"{folder}/{digest([file.key, folder])}.json"
        if not (may_exist and output.stat(path)):
            with suppress(FileExistsError):
                output.write(path, file.model_copy(update={"events": by_folder[folder]}).encode(), if_absent=True)

    _in_threads(copy, list(by_folder))


def _listed(output: Store, folder: str) -> list[Entry]:
    """The files of events below a folder, without the drafts of writers, with their paths in the output location."""
    entries = output.at(folder).index().values()
    return [entry._replace(path=f"{folder}/{entry.path}") for entry in entries if entry.path.endswith(".json")]


def _listed_days(output: Store, since: datetime | None, until: datetime | None) -> list[Entry]:
    first = _day(since) if since else date.min
    # Another machine's clock may already be in tomorrow.
    last = _day(until) if until else max(first, _day(datetime.now(UTC))) + timedelta(days=1)
    if (last - first).days < _MOST_DAYS_LISTED_APART:
        days = (first + timedelta(days=count) for count in range((last - first).days + 1))
        return [entry for day in days for entry in _listed(output, _day_folder(day))]
    start, end = _day_folder(first), _day_folder(last if until else date.max)
    return [entry for entry in _listed(output, f"{EVENTS}/days") if start <= entry.path.rpartition("/")[0] <= end]


def _read(output: Store, entry: Entry) -> EventFile:
    at, events = datetime.fromtimestamp(entry.modified, UTC), []
    try:
        if file := load_permanent(EventFile, output, entry):
            return file
    except UnreadableRecordError as error:
        remedy = "upgrade traintender" if error.is_newer else "restore or delete it"
        events.append(Event(at=at, type=UNREADABLE, message=f"{error}, so its events are missing here; {remedy}"))
    return EventFile(key=entry.path, recorded_at=at, events=events)


def _in_threads(call: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Call a function that mostly waits for storage on each item, in several threads if there are many."""
    if len(items) <= 4 * PARALLEL_REQUESTS:
        return [call(item) for item in items]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return list(pool.map(call, items))
