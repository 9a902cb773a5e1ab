"""Texts from an OpenMMLab checkpoint's `meta`, read without torch."""

from itertools import pairwise

from traintender.core.locations import InputFile
from traintender.formats.checkpoints.pickle_peek import values_in

_WANTED = ("experiment_name", "time", "cfg", "config")


def peek_at_meta(checkpoint: InputFile) -> dict[str, str]:
    """The launch's name, the time of saving and the config, by their keys, as far as the file has them."""
    texts: dict[str, str] = {}
    for key, value in pairwise(values_in(checkpoint)):
        if key in _WANTED and isinstance(value, str):
            texts.setdefault(str(key), value)
    return texts
