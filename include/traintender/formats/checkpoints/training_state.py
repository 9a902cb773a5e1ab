"""Tells what only training needs from what a model needs, by the names of files and by the keys of dictionaries."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any

from traintender.core.errors import BadInputError

KeyPath = tuple[str, ...]  # the keys that lead through nested dictionaries to a value

_STATE = (
    r"opt|optim|optimi[sz]ers?|(?:lr_?|param_)?sched(?:ulers?)?|(?:amp_|grad_|loss_)?scaler|amp"
    r"|(?:\w+_)?rng|random_states?|(?:train_)?data_?loaders?|sampler|train(?:er|ing)?_state"
)
_STATE_KEY = re.compile(
    rf"(?:{_STATE})(?:_?states?(?:_?dicts?)?)?(?:_?\d+)?|\w+_(?:optimi[sz]er|scheduler)|(?:optimi[sz]er|scheduler)_\w+"
    r"|loops|callbacks|\w*Precision(?:Plugin)?|current_model_state|averaging_state",  # Lightning's
    re.IGNORECASE,
)
_STATE_TENSOR = re.compile(r"optim(?:izers?)?(?:_\d+)?\.|(?:\w+_)?rng(?:_state)?\Z")
_MODEL_KEY = re.compile(r"(?:model|net|network|module)(?:_state(?:_dict)?)?|state_dict|weights", re.IGNORECASE)
_SETTINGS_KEY = re.compile(r"(?:datamodule_)?hyper_parameters|hparams|args|config|cfg|\w*DataModule")
_AVERAGE_KEY = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)
# What the Trainer, Accelerate, FSDP and DeepSpeed put into a checkpoint's folder, as the first part of a path there.
_STATE_FILE = re.compile(
    r"(?:rank\d+-of-\d+-)?(?:optimizer|scheduler|scaler|sampler|rng_state|random_states|dl_state_dict|custom_checkpoint)"
    r"(?:[-_]\w+)*(?:\.(?:pt|pth|bin|pkl|safetensors)(?:[._].*)?|(?<=\d))|optimizer"
    r"|trainer_state\.json|training_args\.bin|pytorch_model_fsdp.*|global_step\d+|latest|zero_to_fp32\.py"
)


def is_training_file(path: str) -> bool:
    """Whether a path in a checkpoint's folder is of the training's state. Hidden files are of no use either."""
    return bool(_STATE_FILE.fullmatch(path.partition("/")[0])) or "/." in f"/{path}"


def drop_training_state(content: dict[Any, Any]) -> list[KeyPath]:
    """Take the training's state out of a checkpoint's dictionary. Returns the keys that it had."""
    is_all = _is_optimizer(content)
    keys = [key for key, value in content.items() if is_all or _names_state(str(key), hasattr(value, "shape"))]
    for key in keys:
        del content[key]
    return [*((str(key),) for key in keys), *_drop_optimizers(content)]


def without_training_state(paths: Collection[KeyPath]) -> list[KeyPath]:
    """The paths in a flattened checkpoint that lead into no state of the training."""
    optimizers = {path[: path.index("param_groups")] for path in paths if "param_groups" in path}

    def is_state(path: KeyPath) -> bool:
        by_name = any(_names_state(key, at == len(path)) for at, key in enumerate(path, 1))
        return by_name or any(path[: len(start) + 1] in _parts_of(start) for start in optimizers)

    return [path for path in paths if not is_state(path)]


def is_a_setting(path: KeyPath) -> bool:
    """Whether a value lies among a training's settings, as class weights among its hyperparameters do."""
    return any(map(_SETTINGS_KEY.fullmatch, path[:-1]))


def name_weights(ranks: Mapping[KeyPath, int]) -> dict[str, KeyPath]:
    """The paths of a model's tensors by their names in one flat state dict, given each tensor's number of dimensions.

    Beside a state dict, loose tensors such as the last loss are not of the model, and neither is its moving average.
    Several state dicts, such as a GAN's, are all kept, with their keys in front of the names.
    """
    groups: dict[KeyPath, list[KeyPath]] = {}
    for path in filterfalse(is_a_setting, ranks):
        groups.setdefault(path[:-1], []).append(path)
    models = [group for group in groups if group and _MODEL_KEY.fullmatch(group[-1])]
    kept = [
        group
        for group, paths in groups.items()
        if group in models or (any(ranks[path] for path in paths) and not any(one[:-1] == group for one in models))
    ] or list(groups)
    kept = [group for group in kept if not any(map(_AVERAGE_KEY.search, group))] or kept
    shared = _shared_start(kept)
    names: dict[str, KeyPath] = {}
    for path in (path for group in kept for path in groups[group]):
        if names.setdefault(name := ".".join(path[shared:]), path) != path:
            raise BadInputError(f"two of its tensors would both be named `{name}`")
    return names


def outline(left_out: Iterable[KeyPath], kept: Iterable[KeyPath]) -> list[KeyPath]:
    """The shortest starts of the paths that are left out which lead to nothing that is kept."""
    leading = {path[:end] for path in kept for end in range(1, len(path) + 1)}
    starts = (next((path[:end] for end in range(1, len(path)) if path[:end] not in leading), path) for path in left_out)
    return sorted(set(starts))


def files_left_out(paths: Collection[str], kept: Collection[str]) -> list[str]:
    """The paths that are not kept. A folder of which nothing is kept stands for its files, and ends with a slash."""
    starts = outline(
        (tuple(one.split("/")) for one in paths if one not in kept), (tuple(one.split("/")) for one in kept)
    )
    return [name if (name := "/".join(start)) in paths else f"{name}/" for start in starts]


def _names_state(key: str, is_tensor: bool) -> bool:
    """A model's own tensor may well be called `amp`, so few names count for a tensor."""
    return bool(_STATE_TENSOR.match(key) if is_tensor else _STATE_KEY.fullmatch(key))


def _drop_optimizers(content: dict[Any, Any]) -> Iterator[KeyPath]:
    """Take out what has an optimizer's layout, under any key and at any depth."""
    for key, value in list(content.items()):
        if _is_optimizer(value):
            del content[key]
            yield (str(key),)
        elif isinstance(value, dict):
            yield from ((str(key), *inner) for inner in _drop_optimizers(value))


def _is_optimizer(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_optimizer, value))
    return isinstance(value, dict) and "param_groups" in value and "state" in value


def _parts_of(optimizer: KeyPath) -> tuple[KeyPath, KeyPath]:
    return (*optimizer, "state"), (*optimizer, "param_groups")


def _shared_start(groups: Collection[KeyPath]) -> int:
    columns = list(zip(*groups, strict=False))
    return next((at for at, keys in enumerate(columns) if len(set(keys)) > 1), len(columns))
