"""A copy of a source's receipts in one S3 object, so that a new process need not fetch them one by one."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from traintender.core.documents import CompactRecord
from traintender.core.receipts import Receipt
from traintender.core.records import load_derived
from traintender.core.storage.bucket import Bucket
from traintender.core.storage.store import PARALLEL_REQUESTS, Entry, Store

CACHE = ".receipts.json"  # no run's folder starts with a dot
_FEW = 16  # receipts that cost less to fetch than a new copy does to write


class _Copy(CompactRecord):
    """The stored copy."""

    receipts: dict[str, tuple[str, Receipt]]  # by path, with the version that was read


class ReceiptCache:
    """Reads a source's receipts, through the copy where that pays.

    An entry counts only while the listing shows its version, so the copy may be old, damaged or deleted.
    """

    def __init__(self, folder: Store, listing: Mapping[str, Entry], wanted: Iterable[str]) -> None:
        self._folder, self._listing = folder, listing
        self._known: dict[str, tuple[str, Receipt]] = {}
        self._fetched = 0
        entries = [listing[path] for path in wanted if path in listing]
        if not isinstance(folder, Bucket) or len(entries) <= _FEW:
            return
        if copy := load_derived(_Copy, folder, listing.get(CACHE)):
            self._known = {
                path: kept
                for path, kept in copy.receipts.items()
                if path in listing and listing[path].version == kept[0]
            }
        missing = [entry for entry in entries if entry.path not in self._known]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            receipts = pool.map(lambda entry: load_derived(Receipt, folder, entry), missing)
            # What could not be read is not passed on: another process, or a later release, may well read it.
            fetched = {entry.path: (entry.version, one) for entry, one in zip(missing, receipts, strict=True) if one}
        self._known |= fetched
        self._fetched = len(fetched)

    def receipt(self, path: str) -> Receipt | None:
        if path in self._known:
            return self._known[path][1]
        return load_derived(Receipt, self._folder, self._listing.get(path))

    def renew(self) -> None:
        """Write the copy anew, if it lacked many of the receipts."""
        if self._fetched > _FEW:
            with suppress(OSError):  # the next scan is only slower for it
                self._folder.write(CACHE, _Copy(receipts=self._known).encode())
