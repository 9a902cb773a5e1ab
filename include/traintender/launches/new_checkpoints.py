"""Tells which of a run's checkpoints are new: whole, at rest, and either unseen or written again."""

import posixpath
import re
from collections.abc import Container, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from traintender.core.storage.store import Store
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.reports.launches import LaunchSubject
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints import find_checkpoints
from traintender.launches.subjects import Noticed

_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".distcp")
_MOST_VERSIONS = 4
_ONE_SAVE = timedelta(minutes=1)  # the files of one save lie so close together

Presence = Literal["same", "rewritten", "gone"]


class RunCheckpoints:
    """The checkpoints in one listing of a work directory. `store` is that directory, for a look at it as it is now."""

    def __init__(self, work_dir: WorkDir, store: Store, settle: timedelta, now: datetime) -> None:
        self._work_dir, self._store, self._settle, self._now = work_dir, store, settle, now
        self._found = {one.name: (kind, one) for kind, one in find_checkpoints(work_dir) if one.files}
        self._paths = {file.path: path for path, file in work_dir.files.items()}
        self.settles_at: datetime | None = None  # the next of those that were held back

    def address_of(self, name: str) -> str:
        """The absolute path or `s3://` address of a checkpoint."""
        return self._work_dir.address if name == "." else f"{self._work_dir.address}/{name}"

    def new(
        self,
        known: Mapping[str, LaunchSubject],
        passed_over: Container[str],
        every: int | None,
        *,
        at_first_sight: bool,
    ) -> list[Noticed]:
        """The checkpoints that `known` lacks, or has as they were before a resume wrote them again, oldest first.

        Some come with a reason to pass them over. At first sight, that is all but the newest.
        """
        fresh = [
            self._subject(one, known.get(name)) for name, (_, one) in self._found.items() if self._is_new(one, known)
        ]
        fresh = sorted((one for one in fresh if self.is_whole(one.name)), key=_order)
        replaced = {one.name for one in fresh}
        taken = [one for name, one in known.items() if name not in replaced and name not in passed_over]
        has_steps = any(one.position is not None for _, one in self._found.values())
        noticed: list[Noticed] = []
        for subject in fresh:
            why = self._why_no_model(subject.name) or _why_redundant(subject, taken, has_steps=has_steps)
            why = why or _why_between(subject, [*known.values(), *fresh], every)
            noticed.append((subject, why))
            taken += [] if why else [subject]
        if at_first_sight:
            noticed = _only_the_newest(noticed)
        # The listing may be older than what another pass has noticed, so the files are looked at once more.
        return [
            (one, why)
            for one, why in noticed
            if (why and at_first_sight) or (self._has_settled(one.name) and self.presence(one) == "same")
        ]

    def is_whole(self, name: str) -> bool:
        """Whether a checkpoint is whole. One whose format cannot tell counts, since it must also have settled."""
        if name not in self._found:
            return False
        checkpoint_format, checkpoint = self._found[name]
        try:
            return checkpoint_format.is_whole(checkpoint) is not False
        except FileNotFoundError:
            return False
        except PermissionError:  # the job that is submitted may have the right
            return True

    def presence(self, subject: LaunchSubject) -> Presence:
        """What has become of a checkpoint, by a fresh look at its files."""
        entries = {path: self._store.stat(path) for path in subject.versions}
        return _compare(subject, {path: entry.version for path, entry in entries.items() if entry})

    def listed_presence(self, subject: LaunchSubject) -> Presence:
        """What has become of a checkpoint, by the listing."""
        files = self._work_dir.files
        return _compare(subject, {path: files[path].entry.version for path in subject.versions if path in files})

    def saved_at(self, name: str) -> datetime | None:
        """When a checkpoint's newest file was written. None for one that the listing lacks."""
        moment = self._found[name][1].saved_at if name in self._found else None
        return None if moment is None else datetime.fromtimestamp(moment, UTC)

    def _why_no_model(self, name: str) -> str | None:
        checkpoint_format, checkpoint = self._found[name]
        return None if checkpoint_format.holds_a_model(checkpoint) else "it holds no model, only training state"

    def _is_new(self, checkpoint: Checkpoint, known: Mapping[str, LaunchSubject]) -> bool:
        if (earlier := known.get(checkpoint.name)) is None:
            return True
        if (presence := self.listed_presence(earlier)) == "gone":
            # It has other files now. They are not new if they are only the rest of a folder that is being deleted.
            saved_at = self.saved_at(checkpoint.name)
            return saved_at is not None and earlier.saved_at is not None and saved_at > earlier.saved_at
        return presence == "rewritten"

    def _subject(self, checkpoint: Checkpoint, earlier: LaunchSubject | None) -> LaunchSubject:
        """A checkpoint is known by its largest files of weights, and by the same ones when it is written again.

        So it does not become new through what a launched job adds to it, such as results or converted weights.
        """
        files = [file for file in checkpoint.files if earlier and self._paths[file.path] in earlier.versions]
        files = files or [file for file in checkpoint.files if file.path.endswith(_WEIGHTS)] or list(checkpoint.files)
        files.sort(key=lambda file: (file.path.count("/"), -file.entry.size, file.path))
        return LaunchSubject(
            name=checkpoint.name,
            unit=checkpoint.unit,
            step=checkpoint.position,
            saved_at=self.saved_at(checkpoint.name),
            versions={self._paths[file.path]: file.entry.version for file in files[:_MOST_VERSIONS]},
        )

    def _has_settled(self, name: str) -> bool:
        """Whether its files are at rest. One that is being overwritten still has its old marker, and looks whole."""
        changes = (datetime.fromtimestamp(file.entry.changed, UTC) for file in self._found[name][1].files)
        # A time far ahead comes from a file server's wrong clock, and must not hold the checkpoint until then.
        recent = [moment + self._settle for moment in changes if abs(self._now - moment) < self._settle]
        if recent:
            self.settles_at = min(max(recent), self.settles_at or max(recent))
        return not recent


def _only_the_newest(noticed: Sequence[Noticed]) -> list[Noticed]:
    """Pass over all but the last of those that are not passed over already."""
    newest = next((one for one, why in reversed(noticed) if why is None), None)
    older = "at first sight of a run, only its newest checkpoint is launched"
    return [(one, why or (None if one is newest else older)) for one, why in noticed]


def _compare(subject: LaunchSubject, versions: Mapping[str, str]) -> Presence:
    """Compare a checkpoint's files with those it had. Deleting some, such as the optimizer's, changes nothing."""
    if not versions:
        return "gone"
    return "same" if versions.items() <= subject.versions.items() else "rewritten"


def _order(subject: LaunchSubject) -> tuple[int, bool, float, str]:
    moment = subject.saved_at.timestamp() if subject.saved_at else 0
    return subject.step or 0, _is_best(subject), moment, subject.name


def _is_best(subject: LaunchSubject) -> bool:
    return "best" in posixpath.basename(subject.name)


def _why_redundant(subject: LaunchSubject, others: Sequence[LaunchSubject], *, has_steps: bool) -> str | None:
    """Why a checkpoint adds nothing to the others, as `last.ckpt` and `best_iter_100.pth` often do not."""
    if subject.step is None and has_steps:
        return "its name gives no step, and the run has checkpoints whose names do"
    for other in others:
        if (other.unit, other.step) == (subject.unit, subject.step) and _is_copy(subject, other):
            return f"{other.name} is of the same save"
    return None


def _is_copy(subject: LaunchSubject, other: LaunchSubject) -> bool:
    """Of two checkpoints at one step, whether the first holds the other's weights. If not, a resume has written it.

    A resume names its saves as before. Under another kind of name lies an export, which a launched job may have made.
    """
    if _is_best(subject) or subject.step is None:
        return _is_best(subject) and not _is_best(other)
    if _kind_of_name(subject) != _kind_of_name(other):
        return True
    return bool(subject.saved_at and other.saved_at and abs(subject.saved_at - other.saved_at) < _ONE_SAVE)


def _kind_of_name(subject: LaunchSubject) -> str:
    """A name without its numbers, and without the `-v1` by which Lightning tells a second writing from the first."""
    return re.sub(r"-v\d+|[\d.-]", "", subject.name)


def _why_between(subject: LaunchSubject, seen: Sequence[LaunchSubject], every: int | None) -> str | None:
    """Why `every` passes a checkpoint over. It takes the first at or past each multiple, which saves may miss."""
    if every is None or subject.step is None:
        return None
    multiple = subject.step - subject.step % every
    steps = (one.step for one in seen if one.unit == subject.unit and one.step is not None)
    is_first = multiple > 0 and not any(multiple <= step < subject.step for step in steps)
    return None if is_first or subject.step == multiple else f"`every` is {every:,}"
