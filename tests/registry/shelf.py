"""A destination with published versions, made without torch: the registry reads only manifests and bytes."""

import hashlib
from datetime import UTC, datetime, timedelta

from tests.workshop import strict_json
from traintender.publish.catalogue import Manifest, StoredFile, rebuild_index
from traintender.publish.moves import Author

OWNER, ADMIN = Author("owner", "it reads better"), Author("admin", "it is faster")


def shelve(store, run, source="seg", tensors=None, **results):
    """Publish a run's model, later than all before it, and return its SHA-256."""
    weights = f"the weights of {run}".encode()
    sha256, path = hashlib.sha256(weights).hexdigest(), f"{run}/model.pth"
    manifest = Manifest(
        config=run,
        raw_config=None,
        results=results,
        iters=200,
        epochs=None,
        model_time="20240101_120000",
        log_json_path="log.json",
        file=path,
        size=len(weights),
        sha256=sha256,
        files=[StoredFile(path=path, size=len(weights), sha256=sha256)],
        attachments=[],
        tensor_digest=tensors or sha256[::-1],
        checkpoint=f"/gone/{run}/iter_200.pth",
        checkpoint_size=1,
        published_at=datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=len(store.index())),
        source=source,
    )
    store.write(path, weights)
    store.write(f"{run}/model.manifest.json", manifest.encode())
    rebuild_index(store)
    return sha256


def served(store, alias="production"):
    """The run whose model a consumer finds at an alias's address."""
    path = f"aliases/{alias}.json"
    return strict_json(store.read(path))["config"] if store.stat(path) else None


def indexed(store):
    return [model["config"] for model in strict_json(store.read("models.json"))["models"]]
