"""Consolidates the model in a distributed checkpoint to shards of safetensors, in bounded memory and without torch."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import IO

from traintender.core.documents import encode_json
from traintender.core.errors import BadInputError
from traintender.core.input_tracker import blaming
from traintender.core.locations import InputFile
from traintender.core.storage.scratch import scratch_file
from traintender.domain.checkpoints import SavedModel
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import Weights
from traintender.formats.checkpoints.dcp_chunks import Target, copy_chunk
from traintender.formats.checkpoints.dcp_metadata import ShardedTensor, read_metadata
from traintender.formats.checkpoints.element_types import element_type
from traintender.formats.checkpoints.packing import HashedFile, PackedFolder
from traintender.formats.checkpoints.safetensors_file import lay_out, read_safetensors
from traintender.formats.checkpoints.sharded import DCP_METADATA, DCP_SHARD
from traintender.formats.checkpoints.tensors import StoredTensor, check_and_digest
from traintender.formats.checkpoints.training_state import name_weights, outline, without_training_state

LARGEST_SHARD = 2_000_000_000  # bytes; a larger tensor gets a shard to itself


def consolidate(model: SavedModel, settings: TrainingSettings, scratch: ExitStack) -> Weights:
    """Put the model's tensors together and check them. No byte of the optimizer's is read."""
    metadata = model.files[DCP_METADATA]
    with blaming(metadata):
        items = read_metadata(metadata.read())
        tensors = {path: tensor for path in without_training_state(items) if (tensor := items[path])}
        paths = name_weights({path: len(tensor.shape) for path, tensor in tensors.items()})
        sharded = {name: tensors[path] for name, path in sorted(paths.items())}
        for name, tensor in sharded.items():
            _require_all_chunks(name, tensor, model.files)
        plan = _plan_shards(sharded)
    shards = {name: _write_shard(planned, sharded, model.files, scratch) for name, planned in plan.items()}
    with blaming(model):
        stored = [item for file in shards.values() for item in read_safetensors(file).items()]
        digest = check_and_digest(stored, settings.publish_allow_infinite)

    def pack() -> PackedFolder:
        others = {name: file for name, file in model.files.items() if name != DCP_METADATA}
        packed = {name: HashedFile.of_input(file) for name, file in others.items() if not name.endswith(DCP_SHARD)}
        packed |= {name: HashedFile.of(file) for name, file in shards.items()}
        if len(plan) > 1:
            total = sum(tensor.size for _, tensor in stored)
            places = {tensor: shard for shard, planned in plan.items() for tensor in planned}
            index = encode_json({"metadata": {"total_size": total}, "weight_map": places})
            packed["model.safetensors.index.json"] = HashedFile.holding(index)
        return PackedFolder(packed)

    left_out = outline(items.keys() - set(paths.values()), paths.values())
    return Weights(digest, pack, left_out=[f"{DCP_METADATA}: {'.'.join(path)}" for path in left_out])


def _require_all_chunks(name: str, tensor: ShardedTensor, files: Mapping[str, InputFile]) -> None:
    tensor.require_whole(name)
    for chunk in tensor.chunks:
        if chunk.shard not in files:
            raise BadInputError(f"the shard {chunk.shard} is missing; bring every rank's files into this folder")
        if files[chunk.shard].entry.size < chunk.span.stop:
            raise BadInputError(f"the shard {chunk.shard} is truncated")


def _plan_shards(sharded: Mapping[str, ShardedTensor]) -> dict[str, dict[str, StoredTensor]]:
    """The tensors of each file to be written, as yet without values, under the names that transformers gives."""
    shards: list[dict[str, StoredTensor]] = []
    room = 0
    for name, tensor in sharded.items():
        planned = StoredTensor(element_type(tensor.dtype, name), tensor.shape, lambda: iter(()))
        if not shards or planned.size > room:
            shards.append({})
            room = LARGEST_SHARD
        shards[-1][name], room = planned, room - planned.size
    for planned_shard in shards:
        lay_out(planned_shard)  # refuses a type that the format lacks
    if len(shards) == 1:
        return {"model.safetensors": shards[0]}
    return {f"model-{number:05}-of-{len(shards):05}.safetensors": one for number, one in enumerate(shards, 1)}


def _write_shard(
    planned: Mapping[str, StoredTensor],
    sharded: Mapping[str, ShardedTensor],
    files: Mapping[str, InputFile],
    scratch: ExitStack,
) -> IO[bytes]:
    start, offsets = lay_out(planned)
    file = scratch.enter_context(scratch_file())
    file.write(start)
    file.truncate(len(start) + sum(tensor.size for tensor in planned.values()))
    for name, offset in offsets.items():
        target = Target(file, offset, planned[name].shape, planned[name].type.bits // 8)
        for chunk in sharded[name].chunks:
            with blaming(files[chunk.shard]):
                copy_chunk(name, chunk, files[chunk.shard], target)
    file.flush()
    return file
