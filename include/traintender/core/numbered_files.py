"""A row of numbered files, of which only one writer can create the next.

It gives writers on any machine one order of changes, with no lock. It also needs no `If-Match`, which S3 servers
disagree on and folders lack.
"""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from traintender.core.storage.store import Entry, Store


@dataclass(frozen=True)
class NumberedFiles:
    """The files `1.json`, `2.json` and so on in one folder of a store, with their numbers padded with zeros."""

    store: Store
    folder: str = ""
    digits: int = 9

    def path(self, number: int) -> str:
        return posixpath.join(self.folder, f"{number:0{self.digits}d}.json")

    def among(self, listing: Mapping[str, Entry]) -> dict[int, Entry]:
        """The row's files in a listing of the store, by number. Whatever else lies there is left out."""
        pattern = re.compile(rf"{re.escape(posixpath.join(self.folder, ''))}(\d{{{self.digits},9}})\.json")
        return {int(found[1]): entry for path, entry in listing.items() if (found := pattern.fullmatch(path))}

    def create(self, number: int, content: bytes) -> str | None:
        """Write the file of this number, and return its version. None means that another writer has the number."""
        path = self.path(number)
        try:
            return self.store.write(path, content, if_absent=True)
        except OSError as error:
            # S3 may answer a race with a conflict, and a repeated request meets the file that the first one made.
            entry = self.store.stat(path)
            if entry is None and not isinstance(error, FileExistsError):
                raise
        with suppress(FileNotFoundError):  # a writer that is further ahead has deleted it
            if entry and self.store.read(path) == content:
                return entry.version
        return None
