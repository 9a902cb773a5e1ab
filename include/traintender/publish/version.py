"""Publishes one version of a model: its weights first, then its logs, and its manifest last. Overwrites nothing."""

import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from traintender.core.errors import ArchivedError, BadInputError
from traintender.core.locations import InputFile
from traintender.core.names import safe_name, safe_path
from traintender.core.storage.store import Store
from traintender.formats.checkpoints.base import Weights
from traintender.formats.checkpoints.packing import HashedFile
from traintender.publish.attachments import CONFIG_ENDING
from traintender.publish.candidate import Candidate
from traintender.publish.catalogue import (
    Manifest,
    StoredFile,
    manifest_ending,
    measure_stored,
    versions_in,
    versions_of_weights,
)
from traintender.publish.gate import require_unchanged
from traintender.publish.ledger import require_not_withdrawn
from traintender.publish.model_card import with_card


class DamagedError(Exception):
    """A published file is not what it should be, and only a person may remove it."""

    def __init__(self, path: str, message: str) -> None:
        super().__init__(message)
        self.path = path


@dataclass(frozen=True)
class Publication:
    """A run's model, with all that goes with it and where it goes."""

    run: str
    candidate: Candidate
    config: InputFile | None
    attachments: Callable[[], Mapping[str, HashedFile]]  # by the endings of their names
    destination: Store
    source: str | None = None  # in the fleet file

    @property
    def folder(self) -> str:
        """The run's folder in the destination."""
        return safe_path(self.config.path.removesuffix(CONFIG_ENDING) if self.config else self.run)

    def path(self, ending: str) -> str:
        """A path in that folder, of the run's name and an ending.

        It has no dots: torch.hub takes the first `-<hex>.` in a name for its hash, as it would in `r50-d8.v2`.
        """
        return f"{self.folder}/{safe_name((posixpath.basename(self.run) + ending).replace('.', '_'))}"

    def attachments_by_path(self, launch_name: str) -> dict[str, HashedFile]:
        files = {self.path(f"-{launch_name}") + ending: file for ending, file in self.attachments().items()}
        if self.config and CONFIG_ENDING in self.attachments():
            files[f"{self.folder}/{safe_name(self.config.name)}"] = self.attachments()[CONFIG_ENDING]
        return files

    def put(self, path: str, content: HashedFile) -> StoredFile:
        """Upload a file unless its path is taken. Returns what the path then holds, which may be another writer's."""
        if self.destination.stat(path) is None:
            with suppress(FileExistsError), content.open() as file:
                sources = self.candidate.model.files.values()
                self.destination.upload(path, file, lambda: require_unchanged(sources))
                return StoredFile(path=path, size=content.size, sha256=content.sha256)
        if (found := measure_stored(self.destination, path)) is None:
            raise InterruptedError(f"{self.destination.address_of(path)} was deleted while it was being published")
        return found


def publish(publication: Publication, weights: Weights, now: datetime) -> tuple[str, Manifest]:
    """Add whatever the destination lacks of this version. Returns its manifest, with that manifest's path."""
    candidate, destination = publication.candidate, publication.destination
    launch, training = candidate.launch, candidate.training
    for digest in weights.digests:
        require_not_withdrawn(destination, digest)
    if earlier := _published_before(publication, weights):
        _restore(publication, weights, earlier[1])
        return earlier
    if earlier := _published_before_a_move(publication, weights):
        return earlier
    attachments = publication.attachments_by_path(launch.name)  # a config that cannot be resolved stops the job here
    packed = with_card(weights.pack(), publication.run, training.unit, candidate.step, candidate.model.results)
    root = packed.root(f"{publication.path(f'_{launch.name}')}-{packed.sha256[:8]}")
    files = []
    for path, content in packed.files_at(root).items():
        files.append(publication.put(path, content))
        if files[-1].sha256 != content.sha256:
            raise _damaged(destination, path)
    manifest = Manifest(
        config=publication.run,
        raw_config=publication.config.path if publication.config else None,
        results=candidate.model.results,
        iters=training.position if training.unit == "iter" else None,
        epochs=training.position if training.unit == "epoch" else None,
        model_time=launch.name,
        log_json_path=launch.log,
        file=root,
        size=sum(stored.size for stored in files),
        sha256=packed.sha256,
        files=files,
        attachments=[publication.put(path, content) for path, content in attachments.items()],
        left_out=[*candidate.model.left_out, *weights.left_out],
        tensor_digest=weights.tensor_digest,
        checkpoint=candidate.model.address,
        checkpoint_size=sum(file.entry.size for file in candidate.model.files.values()),
        published_at=now,
        source=publication.source,
        step=candidate.step,
        unit=training.unit,
        chosen_by=candidate.chosen_by,
        reason=candidate.reason,
    )
    # Other launches are named after the time of a file, which two copies of one training do not share.
    stem = publication.path(f"_{launch.name}" if candidate.format.is_tied_to_launch else "")
    path = stem + manifest_ending(weights.tensor_digest)
    with suppress(FileExistsError):  # a twin was first, with the same weights
        destination.write(path, manifest.encode(), if_absent=True)
    return path, versions_in(destination, publication.folder)[path]


def _published_before_a_move(publication: Publication, weights: Weights) -> tuple[str, Manifest] | None:
    """The same weights under another run's name, from a checkpoint that is gone.

    A move that outlasts a pass, as one on S3 may, looks like a copy at first, and so gives its run a new name.
    """
    candidate = publication.candidate
    store = next(iter(candidate.model.files.values())).store
    versions = (
        one for digest in weights.digests for one in versions_of_weights(publication.destination, digest).items()
    )
    for path, manifest in (one for one in versions if _is_of(one[1], weights)):
        origin = manifest.checkpoint.removeprefix(store.address_of("").rstrip("/") + "/")
        is_same = manifest.model_time == candidate.launch.name or not candidate.format.is_tied_to_launch
        if is_same and origin != manifest.checkpoint and not (store.stat(origin) or store.at(origin).index()):
            return path, manifest
    return None


def _published_before(publication: Publication, weights: Weights) -> tuple[str, Manifest] | None:
    candidate = publication.candidate
    versions = versions_in(publication.destination, publication.folder).items()
    same = [(path, one) for path, one in versions if _is_of(one, weights)]
    if not same or not candidate.format.is_tied_to_launch:
        return next(iter(same), None)
    if own := next(((path, one) for path, one in same if one.model_time == candidate.launch.name), None):
        return own
    if weights.names_its_launch:
        return None  # it is paired with its log, so a retraining gave the very same weights
    # A retraining's log may arrive before its checkpoint, and must not lend its metrics to the old weights.
    raise BadInputError(
        f"{candidate.model.address}: it holds the weights already published for the training of "
        f"{same[0][1].model_time}; those of {candidate.launch.name} are published when they replace it"
    )


def _is_of(manifest: Manifest, weights: Weights) -> bool:
    """Only the first release wrote manifests without `left_out`."""
    return manifest.tensor_digest in (weights.digests if manifest.left_out is None else [weights.tensor_digest])


def _restore(publication: Publication, weights: Weights, manifest: Manifest) -> None:
    """Bring deleted files back, if they come out as the manifest has them, and add attachments asked for since."""
    destination = publication.destination

    @cache
    def by_hash() -> dict[str, HashedFile]:
        packed = with_card(weights.pack(), manifest.config, manifest.unit, manifest.step, manifest.results)
        return {one.sha256: one for one in packed.files_at(manifest.file).values()}

    for wanted in manifest.files:
        try:
            found = measure_stored(destination, wanted.path)
        except ArchivedError:  # it is there, and must not hold up what else is missing
            continue
        if found is None and wanted.sha256 not in by_hash():
            message = "is gone, and its bytes cannot be made again; delete its manifest to publish it under a new hash"
            raise DamagedError(wanted.path, f"{destination.address_of(wanted.path)} {message}")
        if (found or publication.put(wanted.path, by_hash()[wanted.sha256])) != wanted:
            raise _damaged(destination, wanted.path)
    known = {stored.path: stored.sha256 for stored in manifest.attachments}
    for path, content in publication.attachments_by_path(manifest.model_time).items():
        if destination.stat(path) is None and known.get(path) in (None, content.sha256):
            publication.put(path, content)


def _damaged(destination: Store, path: str) -> DamagedError:
    return DamagedError(path, f"{destination.address_of(path)} is damaged; delete it, and it is published again")
