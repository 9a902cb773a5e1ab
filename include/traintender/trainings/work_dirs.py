"""Finds work directories by the logs in them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable

from traintender.core.errors import BadInputError
from traintender.core.places import Input


def is_log(file: Input) -> bool:
    return file.name.endswith(".log.json")


def work_dirs(files: Iterable[Input]) -> dict[str, list[Input]]:
    """Each work directory's own files, by the run's name."""
    folders: dict[str, list[Input]] = defaultdict(list)
    for file in files:
        folders[posixpath.dirname(file.path)].append(file)
    runs: dict[str, list[Input]] = {}
    for folder, members in folders.items():
        if log := next(filter(is_log, members), None):
            name = _run_name(log, folder)
            if name in runs:
                other = posixpath.dirname(runs[name][0].address)
                raise BadInputError(
                    f"{other} and {posixpath.dirname(log.address)} would both be the run `{name}`; "
                    "end `path` at the folder that holds them all"
                )
            runs[name] = members
    return runs


def _run_name(log: Input, folder: str) -> str:
    if log.match.run:
        return posixpath.join(log.match.run, posixpath.dirname(log.match.inner)).rstrip("/")
    return folder or posixpath.basename(log.store.address)
