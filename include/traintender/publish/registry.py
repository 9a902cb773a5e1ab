"""A destination as a registry: its versions and its ledger, read at one moment."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from traintender.core.errors import BadInputError, UsageError
from traintender.core.records import UnreadableRecordError, load_permanent
from traintender.core.storage.store import Entry, Store
from traintender.domain.reports.publish import ModelVersion
from traintender.publish.catalogue import MANIFEST_SUFFIX, Manifest
from traintender.publish.ledger import Ledger, Subject, read_ledger


@dataclass(frozen=True)
class StoredVersion:
    """One manifest of a destination, with what a listing shows of its weights."""

    path: str  # the manifest's
    manifest: Manifest
    entry: ModelVersion
    missing: list[str]  # the paths of its files that are gone
    resized: list[str]  # and of those that have another size

    @property
    def sha256(self) -> str:
        return self.manifest.sha256

    @property
    def looks_whole(self) -> bool:
        return not self.missing and not self.resized

    @property
    def subject(self) -> Subject:
        file, digest = self.manifest.file, self.manifest.tensor_digest
        return Subject(version=self.entry, manifest=self.path, file=file, tensor_digest=digest)


@dataclass(frozen=True)
class Registry:
    """The versions and decisions of one destination."""

    destination: Store
    listing: Mapping[str, Entry]
    versions: list[StoredVersion]  # newest first, with those that are withdrawn
    ledger: Ledger

    @cached_property
    def offered(self) -> list[StoredVersion]:
        """The versions that are not withdrawn."""
        return [one for one in self.versions if one.sha256 not in self.ledger.withdrawals]

    def state_of(self, version: StoredVersion) -> str:
        """`published`, `withdrawn`, `missing` or `damaged`, as far as a listing shows."""
        if version.sha256 in self.ledger.withdrawals:
            return "withdrawn"
        return "missing" if version.missing else "damaged" if version.resized else "published"

    def find(self, start: str) -> Subject:
        """The version whose SHA-256 starts so, among the manifests and in the ledger.

        Of two runs that published the same bytes, it is the first whose files are whole.
        """
        if not (start := start.strip().lower()):
            raise UsageError("name a version by the start of its SHA-256")
        stored = sorted(self.versions, key=lambda one: (not one.looks_whole, one.manifest.published_at, one.path))
        known = [*(one.subject for one in stored), *self.ledger.decisions]
        if not (fitting := [one for one in known if one.sha256.startswith(start)]):
            raise BadInputError(
                f"{self.destination.address} has no readable manifest of a version whose SHA-256 starts with "
                f"`{start}`; `traintender models list` shows the versions"
            )
        if len(hashes := sorted({one.sha256 for one in fitting})) > 1:
            choices = ", ".join(one[: len(start) + 8] for one in hashes[:5])
            raise UsageError(f"`{start}` starts several versions, such as {choices}; give more of it")
        return fitting[0]


def read_registry(destination: Store) -> Registry:
    """Read a destination. A manifest that cannot be read is left out; rebuilding the index reports it."""
    ledger = read_ledger(destination)  # first, so that the listing has each version that it names
    listing, versions = destination.index(), []
    for path, entry in listing.items():
        with suppress(UnreadableRecordError):
            manifest = load_permanent(Manifest, destination, entry) if path.endswith(MANIFEST_SUFFIX) else None
            if manifest and not manifest.is_of_inner_destination(path):
                missing = [one.path for one in manifest.files if one.path not in listing]
                present = [one for one in manifest.files if one.path in listing]
                resized = [one.path for one in present if listing[one.path].size != one.size]
                versions.append(StoredVersion(path, manifest, manifest.version_in(destination), missing, resized))
    versions.sort(key=lambda one: (one.manifest.published_at, one.path), reverse=True)
    return Registry(destination, listing, versions, ledger)
