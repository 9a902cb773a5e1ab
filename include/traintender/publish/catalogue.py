"""What a destination holds: a manifest for each published version, and `models.json`, which derives from them."""

from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field

from traintender.core.documents import Record, encode_json, parse_json
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.records import PermanentRecord, UnreadableRecordError, load_permanent
from traintender.core.storage.store import Entry, Store
from traintender.domain.reports.publish import ChosenBy, ModelVersion
from traintender.domain.runs import Metrics, Unit
from traintender.formats.checkpoints.packing import measure
from traintender.publish.ledger import read_ledger

INDEX = "models.json"
MANIFEST_SUFFIX = ".manifest.json"
_INDEX_FORMAT_VERSION = 1


class StoredFile(Record):
    """One published file."""

    path: str  # in the destination
    size: int
    sha256: str


class Manifest(PermanentRecord):
    """The record of one published version. It is written after the files that it names, and never changed."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    config: str
    raw_config: str | None
    results: Metrics
    iters: int | None
    epochs: int | None
    model_time: str
    log_json_path: str
    file: str  # the model: a file or a folder in the destination
    size: int
    sha256: str
    files: list[StoredFile]  # the model's
    attachments: list[StoredFile] = Field(validation_alias="companions", serialization_alias="companions")
    left_out: list[str] | None = None  # files, folders and keys of the checkpoint; the first release kept no list
    tensor_digest: str
    checkpoint: str  # the address that it was made from
    checkpoint_size: int
    published_at: datetime
    source: str | None = None
    step: int | None = None
    unit: Unit | None = None
    chosen_by: ChosenBy | None = None
    reason: str | None = None

    def is_of_inner_destination(self, path: str) -> bool:
        """Whether this manifest, found at a path, is of another `publish_to` that lies within the one listed."""
        return path.rpartition("/")[0].endswith("/" + self.file.rpartition("/")[0])

    def version_in(self, destination: Store) -> ModelVersion:
        """The version as the index and reports show it. The addresses of inputs stay in the manifest."""
        shared = self.model_dump(include=set(ModelVersion.model_fields), exclude_unset=True)
        return ModelVersion(**shared, model_path=destination.address_of(self.file))


def versions_in(destination: Store, folder: str) -> dict[str, Manifest]:
    """One run's manifests, by their paths. One that cannot be read raises, since it may be of the weights at hand."""
    versions = {}
    for name, entry in destination.at(folder).index().items():
        path = f"{folder}/{name}"
        is_own = name.endswith(MANIFEST_SUFFIX) and "/" not in name
        if is_own and (manifest := load_permanent(Manifest, destination, entry._replace(path=path))):
            versions[path] = manifest
    return versions


def manifest_ending(tensor_digest: str) -> str:
    return f"-{tensor_digest[:16]}{MANIFEST_SUFFIX}"


def versions_of_weights(destination: Store, tensor_digest: str) -> dict[str, Manifest]:
    """The manifests of these weights under any run's name, by their paths."""
    entries = [entry for path, entry in destination.index().items() if path.endswith(manifest_ending(tensor_digest))]
    return {entry.path: manifest for entry in entries if (manifest := load_permanent(Manifest, destination, entry))}


def measure_stored(destination: Store, path: str) -> StoredFile | None:
    """A published file's size and hash, from all of its bytes. None if it is gone."""
    try:
        with destination.open(path) as stream:
            size, sha256 = measure(stream)
    except FileNotFoundError:
        return None
    return StoredFile(path=path, size=size, sha256=sha256)


def rebuild_index(destination: Store, name: str = INDEX) -> dict[str, str]:
    """Write the index until it agrees with a fresh listing, so that a second writer loses no entry.

    Returns what is wrong with each manifest that cannot be read, by its path. Its entry stays as it was.
    """
    for _ in range(10):
        listing = destination.index()
        current = destination.read(name) if name in listing else None
        models, unreadable = _models(destination, listing, _entries_of(destination.address_of(name), current))
        withdrawn = read_ledger(destination).withdrawals
        models = [one for one in models if "manifest" not in one or one.get("sha256") not in withdrawn]
        index = encode_json({"format_version": _INDEX_FORMAT_VERSION, "models": models})
        if index == current:
            return unreadable
        destination.write(name, index)
    raise UnavailableError(f"{destination.address_of(name)} keeps being changed by another writer")


def _entries_of(address: str, index: bytes | None) -> list[dict[str, Any]]:
    if index is None:
        return []
    try:
        entries = [{**entry} for entry in parse_json(index)["models"]]
        encode_json(entries)
    except (BadInputError, KeyError, TypeError, ValueError) as error:
        message = f"{address} is not an index of models; move it away, and it is rebuilt"
        raise UnavailableError(message) from error
    return entries


def _models(
    destination: Store, listing: dict[str, Entry], current: list[dict[str, Any]]
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The index's entries, and the manifests that cannot be read."""
    # Models that something else listed here have no manifest, so only the index knows of them.
    models = [entry for entry in current if "manifest" not in entry]
    unreadable = {}
    for path, entry in listing.items():
        try:
            manifest = load_permanent(Manifest, destination, entry) if path.endswith(MANIFEST_SUFFIX) else None
        except UnreadableRecordError as error:
            unreadable[path] = str(error)
            models += [model for model in current if model.get("manifest") == path]
            continue
        if manifest and all(one.path in listing and listing[one.path].size == one.size for one in manifest.files):
            # An entry has only the keys of its manifest, so an upgrade does not rewrite an index that others watch.
            version = manifest.version_in(destination).model_dump(mode="json", exclude_unset=True)
            models.append({**version, "manifest": path})
    return models, unreadable
