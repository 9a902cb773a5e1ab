"""From the paths in a fleet file to stores and input files."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from traintender.core.errors import BadInputError
from traintender.core.gaps import Gap
from traintender.core.limits import LARGEST_FILE, require_at_most
from traintender.core.patterns import Match, Pattern, split_fixed
from traintender.core.storage.bucket import Bucket, Connect
from traintender.core.storage.folder import Folder, is_empty_folder
from traintender.core.storage.store import Entry, Listing, Store

# Hidden files and folders, and what editors and copy tools leave behind. DLIO keeps its settings in
# `.hydra`, and `.metadata` marks a distributed checkpoint as whole.
_LEFTOVER = re.compile(
    r"(^|/)(\.(?!hydra(/|$)|metadata$)|__MACOSX(/|$))|(\.(tmp|part|partial|crdownload|swp|bak)|~)$", re.I
)


def is_leftover(path: str) -> bool:
    """Whether a path is hidden or temporary, and so no input."""
    return _LEFTOVER.search(path) is not None


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file that a source's path matched."""

    store: Store
    entry: Entry
    match: Match

    @property
    def path(self) -> str:
        return self.entry.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_named_as_run(self) -> bool:
        """Whether `{run}` took its whole name, as `evals/{run}` does of a file that lies beside the runs' folders."""
        return self.match.run == self.name and not self.match.inner

    @property
    def address(self) -> str:
        return self.store.address_of(self.path)

    def read(self, limit: int = LARGEST_FILE) -> bytes:
        require_at_most(self.entry.size, limit)
        return self.store.read(self.path)


@dataclass
class Locations:
    """Turns the paths of one fleet file into stores and files."""

    base: Path  # relative paths start here
    connect: Connect
    written: tuple[str, ...] = ()  # where traintender writes; listings leave these out
    reserved: tuple[str, ...] = ()  # the same, and no source may lie inside them
    gaps: dict[str, Gap] = field(default_factory=dict, init=False)  # what listings could not follow, by path

    def store(self, path: str) -> Store:
        if path.startswith("s3://"):
            bucket, _, prefix = path.removeprefix("s3://").partition("/")
            return Bucket(bucket, "", self.connect).at(prefix.strip("/"))
        return Folder(Path(os.path.realpath(self.base / os.path.expanduser(path))))

    def file(self, path: str) -> InputFile | None:
        """The file at a path without wildcards, if it is one."""
        if path.startswith("s3://") and "/" not in path.removeprefix("s3://"):
            return None
        parent, name = posixpath.split(path)
        store = self.store(parent)
        entry = store.stat(name) if name else None
        return InputFile(store, entry, Match(None, None, "")) if entry else None

    def files(self, path: str) -> list[InputFile]:
        """The files that a file's path, a folder's or a pattern stands for, sorted by path."""
        fixed, wild = split_fixed(path)
        if not wild and (only := self.file(path)):
            return [only]
        store, pattern = self.store(fixed), Pattern(wild)
        without = [self.store(target) for target in (*self.written, *self.reserved)]
        for own in (self.store(target).address for target in self.reserved):
            if f"{store.address}/".startswith(f"{own}/"):
                raise BadInputError(f"{own} is where traintender writes; give `output` a folder of its own")
        listing = store.walk(
            lambda folder: not is_leftover(folder) and pattern.may_match_below(folder), without, pattern.lead
        )
        self.gaps |= _gaps(store, listing)
        found = [
            InputFile(store, entry, match)
            for entry in listing.entries
            if (match := pattern.match(entry.path)) and not is_leftover(entry.path.rpartition("/")[2])
        ]
        return _once_each(found, listing.aliases) if listing.aliases else found


def _gaps(store: Store, listing: Listing) -> dict[str, Gap]:
    gaps = {path: Gap(store.address_of(path), "permission denied", is_denied=True) for path in listing.denied}
    gaps |= {path: Gap(store.address_of(path), "stale file handle", is_stale=True) for path in listing.stale}
    for path, target in listing.dangling.items():
        link = store.address_of(path)
        way = os.path.relpath(target, os.path.realpath(os.path.dirname(link)))
        # A target in plain view beside its link, like that of `latest.pth`, was deleted as any other file is.
        if way.startswith("..") or is_leftover(way) or _may_be_unmounted(target):
            gaps[path] = Gap(link, f"it is a link to {target}, which cannot be reached")
    return gaps


def _may_be_unmounted(target: str) -> bool:
    """Whether a link's target, or the last folder on the way to it, is empty, as an unmount leaves it."""
    while not os.path.isdir(target):
        target = os.path.dirname(target)
    return is_empty_folder(target)


def _once_each(files: list[InputFile], aliases: dict[str, str]) -> list[InputFile]:
    """Of the paths that lead to one file, keep the most direct."""
    chosen: dict[tuple[str, str], InputFile] = {}
    for file in sorted(files, key=lambda file: posixpath.dirname(file.path) in aliases):
        folder = posixpath.dirname(file.path)
        chosen.setdefault((aliases.get(folder, folder), file.name), file)
    return sorted(chosen.values(), key=lambda file: file.path)
