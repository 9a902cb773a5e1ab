"""What deleting a checkpoint would touch: its paths, and the links and pointers that lead to it."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from traintender.core.names import with_parents
from traintender.core.storage.folder import Folder
from traintender.core.storage.store import Entry, Store
from traintender.domain.checkpoints import Checkpoint

_POINTER = re.compile(r"(?<![a-z])(best|last|latest|final)(?![a-z])", re.I)
_LONGEST_POINTER = 1000  # bytes


@dataclass(frozen=True)
class Surroundings:
    """A fresh listing of a work directory's checkpoints and of all that lies beside them, hidden files too."""

    store: Store
    entries: Mapping[str, Entry]  # by their paths in the work directory
    unseen: Sequence[str]  # the paths that the listing could not follow

    @classmethod
    def of(cls, store: Store, checkpoints: Sequence[Checkpoint]) -> "Surroundings":
        names = {one.name for one in checkpoints}
        above = {folder for name in names for folder in with_parents(name)}
        listing = store.walk(lambda folder: folder in above or not names.isdisjoint(with_parents(folder)))
        unseen = [*listing.denied, *listing.stale, *listing.dangling]
        return cls(store, {entry.path: entry for entry in listing.entries}, unseen)

    @cached_property
    def _below(self) -> Mapping[str, list[Entry]]:
        below: dict[str, list[Entry]] = {}
        for path, entry in self.entries.items():
            for folder in with_parents(path):
                below.setdefault(folder, []).append(entry)
        return below

    @cached_property
    def _pointers(self) -> Mapping[str, set[str]]:
        """The words in each small file that is named like `latest` or `best_checkpoint.txt`, by its path."""
        return {
            path: set(re.split(r"""[\s/\\"',:]+""", self.store.read(path).decode("utf-8-sig", "replace")))
            for path, entry in self.entries.items()
            if entry.size <= _LONGEST_POINTER and _POINTER.search(posixpath.basename(path))
        }

    def files_at(self, checkpoint: Checkpoint) -> list[Entry]:
        """The checkpoint's file, or every file in its folder."""
        return self._below.get(checkpoint.name, [])

    def why_it_stays(self, checkpoint: Checkpoint, quiet_since: float) -> str | None:
        """What in its surroundings speaks against deleting a checkpoint."""
        there, own = self.files_at(checkpoint), _versions(checkpoint, self.store)
        if not own or not own.items() <= {entry.path: entry.version for entry in there}.items():
            return "its files are changing"
        if max(entry.changed for entry in there) > quiet_since:
            return "it changed a short while ago, and may still be being written"
        if any(checkpoint.name in with_parents(path) for path in self.unseen):
            return "a part of its folder cannot be listed"
        if isinstance(self.store, Folder) and (self.store.root / checkpoint.name).is_symlink():
            return "it is a link, and deleting that frees nothing"
        names = {posixpath.basename(checkpoint.name), str(checkpoint.position)}
        pointers = (path for path, words in self._pointers.items() if words & names and path not in own)
        return next((f"{path} names it" for path in pointers), None)

    def paths(self, checkpoint: Checkpoint, inputs: Collection[str]) -> dict[str, int]:
        """The addresses to delete, with their sizes. `inputs` are the real addresses of files that must stay.

        A folder stands for its files only if all of them are the checkpoint's. On S3 it never does, since the prefix
        `checkpoint-100` also covers `checkpoint-1000`.
        """
        own, there = _versions(checkpoint, self.store), self.files_at(checkpoint)
        base = real_address(self.store.address_of(checkpoint.name))
        files = {base + entry.path.removeprefix(checkpoint.name): entry.size for entry in there if entry.path in own}
        # A file behind a link lies elsewhere, and is not this checkpoint's to give up.
        sizes = {address: size for address, size in files.items() if real_address(address) == address}
        sizes = {address: size for address, size in sizes.items() if address not in inputs}
        is_all = len(files) == len(there) and files.keys().isdisjoint(inputs)
        return {base: sum(sizes.values())} if sizes and is_all and isinstance(self.store, Folder) else sizes


def link_targets(work_dir: str, checkpoints: Sequence[Checkpoint]) -> Iterator[tuple[str, str]]:
    """Each link in or beside a local work directory or its checkpoints, with the real path that it leads to."""
    roots = {os.path.realpath(os.path.join(work_dir, posixpath.dirname(one.name))) for one in checkpoints}
    real = os.path.realpath(work_dir)
    walks = [os.walk(root) for root in {real, *(root for root in roots if real not in with_parents(root))}]
    beside = next(os.walk(os.path.dirname(work_dir)), None)
    for folder, folders, files in (*(step for walk in walks for step in walk), *filter(None, [beside])):
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            if os.path.islink(path):
                yield path, os.path.realpath(path)


def real_address(address: str) -> str:
    """An address with all links resolved. S3 has none."""
    return address if address.startswith("s3://") else os.path.realpath(address)


def _versions(checkpoint: Checkpoint, work_dir: Store) -> dict[str, str]:
    start = work_dir.address_of("")
    return {file.address.removeprefix(start): file.entry.version for file in checkpoint.files}
