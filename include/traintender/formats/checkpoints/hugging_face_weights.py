"""Checks a model folder in Hugging Face's layout: whole, sharded, or an adapter. Only pickled weights need torch."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from traintender.core.documents import encode_json, parse_json, section
from traintender.core.errors import BadInputError
from traintender.core.input_tracker import blaming
from traintender.core.locations import InputFile
from traintender.domain.checkpoints import SavedModel
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import Weights
from traintender.formats.checkpoints.hugging_face_files import ENTRY_POINT, MODEL_FILE, MODULES, WEIGHTS
from traintender.formats.checkpoints.hugging_face_needs import needs_among
from traintender.formats.checkpoints.naming import COPY_SECONDS
from traintender.formats.checkpoints.packing import HashedFile, PackedFolder, open_on_disk
from traintender.formats.checkpoints.safetensors_file import lay_out, read_safetensors, write_safetensors
from traintender.formats.checkpoints.tensors import StoredTensor, check_and_digest, combined_digest
from traintender.formats.metadata import drop_keys

_OTHER_PICKLES = (".bin", ".pt", ".pth")  # such as a projector's weights, which are copied without being opened


@dataclass(frozen=True)
class _WeightsFile:
    name: str  # under which it is published
    tensors: Mapping[str, StoredTensor]
    pack: Callable[[], HashedFile]


def read_model_folder(
    model: SavedModel, settings: TrainingSettings, scratch: ExitStack, *, needs_config: bool = True
) -> Weights:
    """Check the weights of a model folder, and that nothing which it refers to is missing."""
    files = model.files
    entry, shards = _shards(model)
    with blaming(model):
        _require_complete(files, entry, needs_config)
    # A folder that was trained in before may hold other weights too, which `from_pretrained` might prefer.
    stale = sorted(name for name in files if WEIGHTS.match(name) and name != entry and name not in shards)
    further = [name for name in sorted(files.keys() - {entry, *shards, *stale}) if _holds_weights(name)]
    loaded = {name: _read_weights(name, files[name], settings, scratch) for name in (*shards, *further)}
    for name, wanted in shards.items():
        if missing := wanted - loaded[name].tensors.keys():
            raise BadInputError(f"{files[name].address}: it lacks `{min(missing)}`, which {entry} places in it")
    with blaming(model):
        tensors = (item for name in shards for item in loaded[name].tensors.items())
        main_digest = check_and_digest(tensors, settings.publish_allow_infinite)
    others = {name: files[name] for name in sorted(files.keys() - {*loaded, *stale})}
    parts = [f"{name} {HashedFile.of_input(others[name]).sha256}" for name in others if name.endswith(_OTHER_PICKLES)]
    for name in further:
        with blaming(files[name]):
            parts.append(f"{name} {check_and_digest(loaded[name].tensors.items(), settings.publish_allow_infinite)}")
    documents = {name: _cleaned(file, settings.publish_drop_meta) for name, file in others.items() if _is_config(name)}
    if is_converted := any(one.name != name for name, one in loaded.items()):
        parts.append("safetensors")
        if entry in documents:
            del others[entry]
            documents[_as_safetensors(entry)] = _index_of(documents.pop(entry), loaded)

    def pack() -> PackedFolder:
        packed = {name: HashedFile.of_input(file) for name, file in others.items() if name not in documents}
        packed |= {name: HashedFile.holding(data) for name, data in documents.items()}
        return PackedFolder(packed | {one.name: one.pack() for one in loaded.values()})

    digest = combined_digest(main_digest, *parts) if parts else main_digest
    return Weights(digest, pack, left_out=stale, digest_in_first_release=None if is_converted else main_digest)


def _shards(model: SavedModel) -> tuple[str, dict[str, set[str]]]:
    """The file that `from_pretrained` starts with, and the tensors that each file of weights must hold."""
    files = model.files
    entries = [name for name in files if ENTRY_POINT.fullmatch(name)]
    if not entries:
        raise BadInputError(f"{model.address}: it has shards but no index of them")
    # The latest save counts. Within a copy's minute, safetensors come before pickles.
    latest = max(files[name].entry.modified for name in entries)
    recent = (name for name in entries if files[name].entry.modified > latest - COPY_SECONDS)
    entry = min(recent, key=lambda name: ".bin" in name)
    if not entry.endswith(".index.json"):
        return entry, {entry: set()}
    shards: dict[str, set[str]] = {}
    with blaming(files[entry]):
        for tensor, shard in section(parse_json(files[entry].read()), "weight_map").items():
            if not isinstance(shard, str) or shard not in files:
                raise BadInputError(f"the shard {shard} is missing")
            shards.setdefault(shard, set()).add(tensor)
    return entry, shards


def _require_complete(files: Mapping[str, InputFile], entry: str, needs_config: bool) -> None:
    config = "adapter_config.json" if entry.startswith("adapter_") else "config.json"
    if needs_config and config not in files and MODULES not in files:
        raise BadInputError(f"it has no {config}, so `from_pretrained` could not load it")
    if missing := needs_among(files).missing:
        name = min(missing)
        raise BadInputError(f"its {missing[name]} refers to {name}, without which it cannot be loaded; copy that there")


def _holds_weights(name: str) -> bool:
    return name.endswith(".safetensors") or (name.endswith(".bin") and bool(WEIGHTS.match(posixpath.basename(name))))


def _is_config(name: str) -> bool:
    return name.endswith(".json") and bool(re.fullmatch(f"{MODEL_FILE}|{MODULES}", posixpath.basename(name)))


def _read_weights(name: str, file: InputFile, settings: TrainingSettings, scratch: ExitStack) -> _WeightsFile:
    with blaming(file):
        if name.endswith(".safetensors"):
            stream = scratch.enter_context(open_on_disk(file))
            return _WeightsFile(name, read_safetensors(stream), partial(HashedFile.of, stream))
        from traintender.formats.checkpoints.torch_file import TorchFile, save, stored_tensors

        content = TorchFile.load(file, scratch).verified()
        tensors, write = dict(stored_tensors(content)), partial(save, content)
        # A part's own shards stay as they are, since their index names them.
        if settings.publish_as == "safetensors" and ("/" not in name or "-of-" not in name):
            lay_out(tensors)  # refuses a type that the format lacks
            name, write = _as_safetensors(name), partial(write_safetensors, tensors)
        return _WeightsFile(name, tensors, partial(HashedFile.written_by, write, scratch))


def _as_safetensors(name: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, base.removeprefix("pytorch_").replace(".bin", ".safetensors"))


def _index_of(index: bytes, loaded: Mapping[str, _WeightsFile]) -> bytes:
    """An index of shards, with the names that the shards are published under."""
    document = parse_json(index)
    places = {tensor: loaded[shard].name for tensor, shard in section(document, "weight_map").items()}
    return encode_json({"metadata": section(document, "metadata"), "weight_map": places})


def _cleaned(file: InputFile, drop_meta: Sequence[str]) -> bytes:
    with blaming(file):
        document = parse_json(data := file.read())
    if file.name.endswith("config.json") and drop_keys(document, drop_meta):
        return json.dumps(document, indent=2).encode() + b"\n"
    return data
