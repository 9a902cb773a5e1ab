"""Silences that people set from a page or the command line. Each is a file in `<output>/alerts/silences/`.

A silence that has ended or expired is removed, and lives on in the history, so reading them does not get slower.
"""

import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, Field

from traintender.alerts.health import ALERTS
from traintender.alerts.settings import Silence, is_named
from traintender.core.errors import UsageError
from traintender.core.events import Event, is_recorded, record_event
from traintender.core.findings import Finding, FindingDraft
from traintender.core.names import length_of_time
from traintender.core.records import PermanentRecord, UnreadableRecordError, load_permanent
from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary
from traintender.domain.finding_kinds import AlertFinding
from traintender.domain.reports.trainings import TrainingFacts

SILENCE_SET, SILENCE_ENDED = "silence_set", "silence_ended"

_FOLDER = f"{ALERTS}/silences"
_LONGEST_REASON = 500


class StoredSilence(Silence):
    """A silence with who set it. Unlike one in the fleet file, it can be ended by its `key`."""

    key: str
    by: str
    set_at: AwareDatetime
    # Where the finding that `id` names belongs, so that the silence shows in the history of its run.
    pipeline: str = ""
    source: str = ""
    run: str | None = None
    # The pipeline, source and run of further jobs that it covers. They are not stored, since more may appear.
    results: frozenset[tuple[str, str, str | None]] = Field(default=frozenset(), exclude=True)

    def names(self, source: str, run: str | None) -> bool:
        """Whether it is about a run. A source that is one run goes by the source's name, as it does on the pages."""
        if self.sources:  # it was set for one run, whose name may only look like a glob
            return source in self.sources and (run or source) in self.runs
        return any(is_named(run, glob) if run else glob == source for glob in self.runs)

    def selects(self, finding: Finding) -> bool:
        place = finding.pipeline, finding.source, finding.run
        is_of_run = not self.runs or self.names(finding.source, finding.run) or place in self.results
        return is_of_run and self.id in (None, finding.id) and (not self.kinds or finding.kind in self.kinds)

    def with_results(self, trainings: Iterable[JobSummary]) -> "StoredSilence":
        """This silence, extended to the evals and responses that belong to the trainings that it names."""
        named = (TrainingFacts.model_validate(job.facts) for job in trainings if self.names(job.source, job.run))
        links = (link for facts in named for link in facts.linked or ())
        return self.model_copy(update={"results": frozenset((one.pipeline, one.source, one.run) for one in links)})


class _SilenceFile(PermanentRecord):
    """The file of one stored silence."""

    silence: StoredSilence


def set_silence(
    output: Store,
    *,
    finding: Finding | None = None,
    runs: Sequence[str] = (),
    kinds: Sequence[str] = (),
    sources: Sequence[str] = (),
    length: timedelta,
    reason: str,
    by: str,
    now: datetime,
) -> StoredSilence:
    """Store a silence of one finding, or of all that fit every list that is given. Raises UsageError for a bad one.

    `sources` tell a run from its namesakes.
    """
    if not (finding or runs or kinds) or not all((*runs, *kinds, *sources)):
        raise UsageError("say what to silence: a finding, a run or a kind")
    if not 0 < len(reason := reason.strip()) <= _LONGEST_REASON:
        raise UsageError(f"a silence needs a reason, of {_LONGEST_REASON} characters at most")
    if length <= timedelta():
        raise UsageError("a silence needs a length above zero, such as 2h")
    place = finding.model_dump(include={"id", "pipeline", "source", "run"}) if finding else {}
    silence = StoredSilence(
        key=uuid.uuid4().hex[:12],
        by=by,
        set_at=now,
        until=now + length,
        reason=reason,
        runs=tuple(runs),
        kinds=tuple(kinds),
        sources=tuple(sources),
        **place,
    )
    output.write(_path(silence), _SilenceFile(silence=silence).encode(), if_absent=True)
    _record_start(output, silence)
    return silence


def end_silence(output: Store, silence: StoredSilence, *, by: str, now: datetime) -> None:
    """End a silence before its time. Ending it again does nothing."""
    _remove(output, silence, now, f"{by} ended the silence of {silence.scope}", by)


def read_silences(output: Store, now: datetime) -> tuple[list[StoredSilence], list[Finding]]:
    """The stored silences that are in force, the first to expire first, and a finding for each unreadable file."""
    silences, unreadable = _read(output)
    return sorted((one for one in silences if now < one.until), key=lambda one: (one.until, one.key)), unreadable


def tidy_silences(output: Store, now: datetime) -> None:
    """Remove the silences that have expired, and complete what a killed process began to set or end."""
    for silence in _read(output)[0]:
        if silence.until <= now or is_recorded(output, _end_key(silence)):
            _remove(output, silence, silence.until, f"the silence of {silence.scope} expired", None)
        else:
            _record_start(output, silence)


def _read(output: Store) -> tuple[list[StoredSilence], list[Finding]]:
    folder, silences, unreadable = output.at(_FOLDER), [], []
    for entry in folder.index().values():
        try:
            if entry.path.endswith(".json") and (file := load_permanent(_SilenceFile, folder, entry)):
                silences.append(file.silence)
        except UnreadableRecordError as error:
            remedy = "upgrade traintender" if error.is_newer else "restore it"
            message = f"{error}, so it silences nothing; {remedy}, or delete it"
            draft = FindingDraft(AlertFinding.SILENCE_UNREADABLE, message, subject=entry.path)
            unreadable.append(draft.about(ALERTS, "", None, datetime.fromtimestamp(entry.changed, UTC)))
    return silences, unreadable


def _path(silence: StoredSilence) -> str:
    return f"{_FOLDER}/{silence.key}.json"


def _end_key(silence: StoredSilence) -> str:
    return f"silences/{silence.key}/ended"


def _record_start(output: Store, silence: StoredSilence) -> None:
    length = length_of_time((silence.until - silence.set_at).total_seconds())
    message = f"{silence.by} silenced {silence.scope} for {length}: {silence.reason}"
    event = _event(SILENCE_SET, silence, silence.set_at, message, silence.by)
    record_event(output, event, f"silences/{silence.key}/set")


def _remove(output: Store, silence: StoredSilence, at: datetime, message: str, by: str | None) -> None:
    _record_start(output, silence)
    record_event(output, _event(SILENCE_ENDED, silence, at, message, by), _end_key(silence))
    output.delete(_path(silence))


def _event(event_type: str, silence: StoredSilence, at: datetime, message: str, by: str | None) -> Event:
    details = silence.model_dump(mode="json", include={"id", "runs", "kinds", "sources", "reason", "until"})
    return Event(
        at=at,
        type=event_type,
        pipeline=silence.pipeline,
        source=silence.source or (silence.sources[0] if len(silence.sources) == 1 else ""),
        run=silence.run or (silence.runs[0] if len(silence.runs) == 1 else None),
        message=message,
        details={**details, "silence": silence.key, "by": by},
    )
