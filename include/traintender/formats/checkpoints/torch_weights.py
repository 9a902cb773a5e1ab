"""Makes a model of a checkpoint that is one file of `torch.save`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from traintender.core.input_tracker import blaming
from traintender.core.locations import InputFile
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.base import Weights
from traintender.formats.checkpoints.packing import HashedFile, PackedFile
from traintender.formats.checkpoints.safetensors_file import lay_out, write_safetensors
from traintender.formats.checkpoints.stand_ins import require_no_module
from traintender.formats.checkpoints.tensors import StoredTensor, check_and_digest, combined_digest
from traintender.formats.checkpoints.torch_file import TorchFile, leaves, save, stored_tensors
from traintender.formats.checkpoints.training_state import KeyPath, is_a_setting, name_weights, outline

# Takes out of a checkpoint's dictionary what is not published, and returns the keys of the training's state.
Prune = Callable[[dict[str, Any]], Sequence[KeyPath]]


def read_torch_checkpoint(
    file: InputFile, prune: Prune, suffix: str, settings: TrainingSettings, scratch: ExitStack
) -> Weights:
    """Check what is left of a file once it is pruned. It is published with this suffix, or else as safetensors."""
    with blaming(file):
        loaded = TorchFile.load(file, scratch, prune)
        dropped = list(prune(loaded.content))
        if settings.publish_as == "safetensors":
            tensors, others = _state_dict(loaded)
            dropped += others
            lay_out(tensors)  # refuses a type that the format lacks
            digest = combined_digest(check_and_digest(tensors.items(), settings.publish_allow_infinite), "safetensors")
            suffix, write = ".safetensors", partial(write_safetensors, tensors)
        else:
            kept = loaded.verified()
            digest = check_and_digest(stored_tensors(kept), settings.publish_allow_infinite)
            write = partial(save, kept)
    left_out = [f"{file.name}: {'.'.join(path)}" for path in sorted(set(dropped))]
    return Weights(digest, lambda: PackedFile(HashedFile.written_by(write, scratch), suffix), left_out=left_out)


def _state_dict(loaded: TorchFile) -> tuple[dict[str, StoredTensor], list[KeyPath]]:
    """The model's tensors under the names that `load_state_dict` expects, and the keys of all else."""
    values = dict(leaves(loaded.content))
    for path, value in values.items():
        if not is_a_setting(path):
            require_no_module(value, ".".join(path))
    paths = name_weights({path: value.dim() for path, value in values.items() if isinstance(value, torch.Tensor)})
    chosen = replace(loaded, content={name: values[path] for name, path in paths.items()})
    return dict(stored_tensors(chosen.verified())), outline(values.keys() - set(paths.values()), paths.values())
