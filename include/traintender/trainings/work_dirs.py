"""Finds work directories by the logs in them."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable

from traintender.core.places import Input


def is_log(file: Input) -> bool:
    return file.name.endswith(".log.json")


def work_dirs(files: Iterable[Input]) -> dict[str, list[Input]]:
    """Each work directory's own files, by the run's name."""
    folders: dict[str, list[Input]] = defaultdict(list)
    for file in files:
        folders[posixpath.dirname(file.path)].append(file)
    names = {
        folder: _run_name(log, folder)
        for folder, members in folders.items()
        if (log := next(filter(is_log, members), None))
    }
    # In `teams/*/{run}`, two teams may use one name. Their whole paths tell them apart.
    uses = Counter(names.values())
    return {name if uses[name] == 1 or not folder else folder: folders[folder] for folder, name in names.items()}


def _run_name(log: Input, folder: str) -> str:
    if log.match.run:
        return posixpath.join(log.match.run, posixpath.dirname(log.match.inner)).rstrip("/")
    return folder or posixpath.basename(log.store.address)
