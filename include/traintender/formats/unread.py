"""Finds the folders that look like trainings but are not followed, and the `log` setting that would read each."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from traintender.core.locations import InputFile
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import LogSettings
from traintender.formats.checkpoints import find_checkpoints
from traintender.formats.logs import CONSOLE_FORMAT
from traintender.formats.logs.drafts import draft_settings, gives_steps

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".txt", ".log", ".out", ".err")
_HEAD = 1 << 18  # bytes
_MOST_IN_A_FOLDER, _MOST_OPENED = 8, 1000
_OF_A_SAVE = ("checkpoint", "checkpoints", "ckpt", "ckpts", "weights")
_DEEPEST_SHARD = 2  # folders below the one that holds its checkpoint
_TRAINER_ARGUMENTS = "training_args.bin"


@dataclass(frozen=True)
class UnreadTraining:
    """A folder that holds a log which no format knows, or else checkpoints and no log."""

    folder: str  # its address
    log: InputFile | None = None
    settings: LogSettings | None = None  # they were tried on the start of the log
    is_sure: bool = True  # if not, its log may as well be a table of eval results


def unread_trainings(files: Sequence[InputFile], followed: Sequence[WorkDir]) -> list[UnreadTraining]:
    """The trainings among the files of one store, apart from the runs that are followed."""
    known = {one.address for one in followed if not _lacks_steps(one)}
    read = {one.files[path].address for one in followed if one.address in known for path in one.logs}
    folders: dict[str, list[InputFile]] = defaultdict(list)
    for file in files:
        folders[posixpath.dirname(file.address)].append(file)
    left = {
        folder: [file for file in members if file.address not in read]
        for folder, members in folders.items()
        if folder not in known and posixpath.dirname(folder) not in known
    }
    found = list(_with_logs(left))
    explained = {one.folder for one in found} | {one.address for one in followed}
    found += [UnreadTraining(folder) for folder in _with_checkpoints(left) if not lies_in(folder, explained)]
    return sorted(found, key=lambda one: one.folder)


def lies_in(address: str, folders: set[str]) -> bool:
    """Whether an address is that of one of these folders, or lies below one."""
    parts = address.split("/")
    return any("/".join(parts[:depth]) in folders for depth in range(1, len(parts) + 1))


def has_only_console_logs(work_dir: WorkDir) -> bool:
    return set(work_dir.logs.values()) == {CONSOLE_FORMAT.name}


def _lacks_steps(work_dir: WorkDir) -> bool:
    """Whether a run has only console logs, in none of which a step can be read.

    A job's output may make a run, and tell how it ended, although its lines of steps are not understood.
    """
    if not has_only_console_logs(work_dir) or work_dir.logs_with_settings:
        return False
    with suppress(OSError):
        return not any(gives_steps(path, _head(work_dir.files[path])) for path in work_dir.logs)
    return False


def _with_logs(folders: Mapping[str, Sequence[InputFile]]) -> Iterator[UnreadTraining]:
    opened = 0
    for folder, files in folders.items():
        texts = sorted((file for file in files if file.name.lower().endswith(_SUFFIXES)), key=_unlikeliness)
        for file in texts[: min(_MOST_IN_A_FOLDER, _MOST_OPENED - opened)]:
            if file.name.endswith(".json") and _unlikeliness(file)[0]:  # there are many, and nearly all are documents
                continue
            opened += 1
            with suppress(OSError):
                if draft := draft_settings(file.name, _head(file)):
                    yield UnreadTraining(folder, file, draft.settings, draft.is_sure)
                    break


def _unlikeliness(file: InputFile) -> tuple[bool, int]:
    is_named_so = any(word in file.name.lower() for word in ("log", "train", "metric", "hist", "loss", "stat", "out"))
    return not is_named_so, -file.entry.size


def _with_checkpoints(folders: Mapping[str, Sequence[InputFile]]) -> set[str]:
    """The folders that hold numbered checkpoints, a folder of checkpoints, or the arguments that a Trainer saves."""
    below: dict[str, dict[str, InputFile]] = defaultdict(dict)
    found = set()
    for folder, files in folders.items():
        parts = folder.split("/")
        for depth in range(max(len(parts) - _DEEPEST_SHARD, 1), len(parts) + 1):
            below["/".join(parts[:depth])] |= {"/".join([*parts[depth:], file.name]): file for file in files}
        if _TRAINER_ARGUMENTS in below[folder] and not parts[-1].startswith("checkpoint-"):
            found.add(folder)
    for folder, inside in below.items():
        for _, checkpoint in find_checkpoints(WorkDir("", folder, inside, {})):
            holder = posixpath.dirname(posixpath.join(folder, checkpoint.name))
            if posixpath.basename(holder) in _OF_A_SAVE:
                found.add(posixpath.dirname(holder))
            elif checkpoint.position is not None:
                found.add(holder)
    return found


def _head(file: InputFile) -> bytes:
    return file.store.read_range(file.path, 0, min(file.entry.size, _HEAD))
