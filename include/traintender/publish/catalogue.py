"""What a destination holds: a manifest for each published version, and `models.json`, which derives from them."""

from datetime import datetime

from traintender.core.documents import Record, encode_json, parse_json
from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.receipts import recall
from traintender.core.storage.store import Entry, Store

INDEX = "models.json"
MANIFEST_SUFFIX = ".manifest.json"
FORMAT_VERSION = 1


class Manifest(Record):
    """Written after the files that it names, and never changed."""

    format_version: int = FORMAT_VERSION
    config: str
    raw_config: str | None
    results: dict[str, int | float | None]
    iters: int | None
    epochs: int | None
    model_time: str
    log_json_path: str
    file: str  # in the destination
    size: int
    sha256: str
    tensor_digest: str
    checkpoint: str  # the address that it was made from
    published_at: datetime


def read_manifest(destination: Store, entry: Entry) -> Manifest:
    manifest = recall(Manifest, destination, entry)
    if manifest is None:
        raise UnavailableError(f"{destination.address_of(entry.path)} is damaged; delete it to publish it afresh")
    return manifest


def rebuild_index(destination: Store) -> None:
    """Write `models.json` until it agrees with a fresh listing, so that a second writer loses no entry."""
    for _ in range(10):
        listing = destination.index()
        current = destination.read(INDEX) if INDEX in listing else None
        index = _index(destination, listing, _foreign_entries(destination, current))
        if index == current:
            return
        destination.write(INDEX, index)
    raise UnavailableError(f"{destination.address_of(INDEX)} keeps being changed by another writer")


def _foreign_entries(destination: Store, index: bytes | None) -> list[object]:
    """Models that something else listed here before. They have no manifest, so only the index knows of them."""
    if index is None:
        return []
    try:
        models = parse_json(index)["models"]
        foreign = [model for model in models if "manifest" not in model]
        encode_json(foreign)
    except (BadInputError, KeyError, TypeError, ValueError) as error:
        message = f"{destination.address_of(INDEX)} is not an index of models; move it away, and it is rebuilt"
        raise UnavailableError(message) from error
    return foreign


def _index(destination: Store, listing: dict[str, Entry], foreign: list[object]) -> bytes:
    models = list(foreign)
    for path, entry in listing.items():
        manifest = recall(Manifest, destination, entry) if path.endswith(MANIFEST_SUFFIX) else None
        if manifest and manifest.file in listing and listing[manifest.file].size == manifest.size:
            fields = manifest.model_dump(mode="json", exclude={"format_version", "file", "tensor_digest", "checkpoint"})
            models.append({**fields, "model_path": destination.address_of(manifest.file), "manifest": path})
    return encode_json({"format_version": FORMAT_VERSION, "models": models})
