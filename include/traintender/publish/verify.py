"""Checks what a destination holds against its manifests."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from traintender.core.documents import parse_json
from traintender.core.errors import BadInputError
from traintender.core.records import UnreadableRecordError, load_permanent
from traintender.core.storage.store import Store
from traintender.publish.aliases import alias_path, shows_move
from traintender.publish.catalogue import MANIFEST_SUFFIX, Manifest, StoredFile, measure_stored
from traintender.publish.ledger import read_ledger


@dataclass(frozen=True)
class CheckedVersion:
    """One published version, with all that is wrong with it."""

    address: str
    faults: list[str]


def verify(destination: Store, index: str) -> Iterator[CheckedVersion]:
    """Check each version that is not withdrawn, its entry in the index, and the aliases. This reads every byte."""
    ledger, sound = read_ledger(destination), set()
    for path, checked in _versions(destination, index, ledger.withdrawals):
        sound |= set() if checked.faults else {path}
        yield checked
    for alias, move in ledger.aliases.items():
        faults = [] if move.manifest in sound else [f"it points at {move.version.label}, which is broken or gone"]
        faults += [] if shows_move(destination, alias, move) else [f"it does not show its last move: {move.summary}"]
        if faults:
            yield CheckedVersion(destination.address_of(alias_path(alias)), faults)


def faults_of_weights(destination: Store, manifest: Manifest, paths: Iterable[str]) -> list[str]:
    """What is wrong with a version's model, from all of its bytes. `paths` are those of the destination's files."""
    known = {stored.path for stored in manifest.files}
    faults = [fault for stored in manifest.files if (fault := _fault(destination, stored))]
    strangers = [path for path in paths if path.startswith(f"{manifest.file}/") and path not in known]
    return faults + [f"{path} is not in the manifest" for path in strangers]


def _versions(destination: Store, index: str, withdrawn: Container[str]) -> Iterator[tuple[str, CheckedVersion]]:
    """Each check, with the path of the manifest or index that it is of."""
    listing = destination.index()
    manifests = {path: entry for path, entry in listing.items() if path.endswith(MANIFEST_SUFFIX)}
    listed: dict[str, object] | None  # None: the index cannot be read
    try:
        models = parse_json(destination.read(index))["models"] if index in listing else []
        listed = {model["manifest"]: model.get("sha256") for model in models if "manifest" in model}
    except (BadInputError, LookupError, TypeError):
        yield index, CheckedVersion(destination.address_of(index), ["it is not an index of models"])
        listed = {}
    except PermissionError as error:
        yield index, CheckedVersion(destination.address_of(index), [_unchecked("it", error)])
        listed = None
    for path in sorted((listed or {}).keys() - manifests.keys()):
        yield path, CheckedVersion(destination.address_of(path), [f"{index} lists it, but it is gone"])
    for path, entry in manifests.items():
        try:
            manifest = load_permanent(Manifest, destination, entry)
        except UnreadableRecordError as error:
            yield path, CheckedVersion(destination.address_of(path), [f"the manifest {error.cause}"])
            continue
        except PermissionError as error:
            yield path, CheckedVersion(destination.address_of(path), [_unchecked("the manifest", error)])
            continue
        # None: deleted just now
        if manifest is None or manifest.sha256 in withdrawn or manifest.is_of_inner_destination(path):
            continue
        faults = faults_of_weights(destination, manifest, listing)
        faults += [fault for stored in manifest.attachments if (fault := _fault(destination, stored))]
        if listed is not None and listed.get(path) != manifest.sha256:
            faults.append(f"{index} does not list it with its hash")
        yield path, CheckedVersion(destination.address_of(manifest.file), faults)


def _unchecked(what: str, error: PermissionError) -> str:
    return f"{what} could not be checked: {error.strerror}"


def _fault(destination: Store, wanted: StoredFile) -> str | None:
    try:
        found = measure_stored(destination, wanted.path)
    except PermissionError as error:
        return _unchecked(wanted.path, error)
    if found is None:
        return f"{wanted.path} is gone"
    if found.size != wanted.size:
        return f"{wanted.path} has {found.size:,} bytes, not {wanted.size:,}"
    return None if found == wanted else f"{wanted.path} has another SHA-256 than its manifest gives"
