"""What the harnesses record alike about an evaluation: its model, and its limit on samples."""

import math
import os
from typing import Any

from traintender.core.documents import number
from traintender.evals.naming import named_steps

_ON_TOP_OF = " + "


def model_name(*parts: object) -> str:
    """One name for a model, from its base to what was put on top of it. Parts that are not given are left out."""
    return _ON_TOP_OF.join(str(part) for part in parts if part)


def model_path(model: str) -> str:
    """The path of the weights that a recorded model adds to all others, as an adapter does, with links resolved."""
    path = model.rpartition(_ON_TOP_OF)[2]
    if "://" in path or "\0" in path:
        return path
    return os.path.realpath(path) if path.startswith("/") else os.path.normpath(path)


def revision_with_step(*revisions: object) -> str | None:
    """The first revision that names a step of training. One such as `main` says nothing of the checkpoint."""
    return next(filter(named_steps, map(str, revisions)), None)


def sample_limit(config: dict[str, Any], key: str) -> float | None:
    """The limit on samples under a key. It is infinite where all were used, and None where it is not recorded."""
    return (number(config[key]) or math.inf) if key in config else None
