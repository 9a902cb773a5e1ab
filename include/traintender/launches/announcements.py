"""The new checkpoints of every training, for Airflow to announce. This needs no `on_checkpoint`, and starts nothing."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from traintender.core.documents import CompactRecord, Record
from traintender.core.jobs import Job
from traintender.core.records import load_derived
from traintender.core.scan import Scan
from traintender.core.storage.store import Store
from traintender.domain.reports.launches import CommandLaunchesReport, LaunchSubject
from traintender.formats.work_dirs import work_dir_of
from traintender.launches.new_checkpoints import RunCheckpoints

_PATH = f"{CommandLaunchesReport.pipeline}/.announced.json"
_MOST_AT_ONCE = 200  # the runs that are left wait for the next pass


class _Seen(Record):
    """Those of a run's present checkpoints that have been announced or passed over."""

    checkpoints: list[LaunchSubject] = Field(default_factory=list)
    passed_over: list[str] = Field(default_factory=list)


class _Announced(CompactRecord):
    """What has been seen of each run, by its job's name. Without it, each run is seen for the first time."""

    format_version: int = 1
    runs: dict[str, _Seen] = Field(default_factory=dict)


@dataclass(frozen=True)
class Announcements:
    """What there is to announce. It comes up again until `mark_as_made` is called."""

    checkpoints: list[dict[str, Any]]  # each is the `extra` of one event
    _output: Store
    _after: _Announced | None  # None: as it is stored

    def mark_as_made(self) -> None:
        """Store that the events were sent."""
        if self._after is not None:
            self._output.write(_PATH, self._after.encode())


def announcements(scan: Scan) -> Announcements:
    """The checkpoints that are new in a scan of the pipeline `trainings`, by the rules of `on_checkpoint`."""
    output = scan.section.output
    before = load_derived(_Announced, output, output.stat(_PATH)) or _Announced()
    runs = dict(before.runs)
    checkpoints: list[dict[str, Any]] = []
    for status in scan.statuses:
        if status.state == "blocked" or len(checkpoints) >= _MOST_AT_ONCE:
            continue
        try:
            runs[status.job.name], new = _look_at(status.job, runs.get(status.job.name), scan)
        except OSError:  # the run's own job reports that, and the next pass looks again
            continue
        checkpoints += new
    return Announcements(checkpoints, output, None if runs == before.runs else _Announced(runs=runs))


def _look_at(job: Job[Any], seen: _Seen | None, scan: Scan) -> tuple[_Seen, list[dict[str, Any]]]:
    work_dir = work_dir_of(job.found)
    found = RunCheckpoints(work_dir, job.section.locations.store(work_dir.address), job.section.settle, scan.now)
    known = {one.name: one for one in seen.checkpoints} if seen else {}
    passed_over = set(seen.passed_over if seen else ())
    new = []
    for subject, why_not in found.new(known, passed_over, None, at_first_sight=seen is None):
        known[subject.name] = subject
        if why_not:
            passed_over.add(subject.name)
            continue
        passed_over.discard(subject.name)
        names = {"source": job.source, "run": work_dir.run, "checkpoint": found.address_of(subject.name)}
        # Airflow cannot store a name that is not UTF-8, and would then fail every review.
        place = {key: name.encode(errors="backslashreplace").decode() for key, name in names.items()}
        saved_at = subject.saved_at and subject.saved_at.isoformat()
        new.append({**place, "step": subject.step, "unit": subject.unit, "saved_at": saved_at})
    present = [one for one in known.values() if found.saved_at(one.name)]
    return _Seen(checkpoints=present, passed_over=[one.name for one in present if one.name in passed_over]), new
