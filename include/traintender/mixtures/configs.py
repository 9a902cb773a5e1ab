"""Configs as RegMix's trainer reads them."""

import re
from collections.abc import Mapping, Sequence

import yaml

# Such a name is a string to every YAML reader. PyYAML alone would leave `1e3` and `n` bare, which others convert.
_BARE = re.compile(r"(?![yn]$)[a-z_].*", re.I)


class _Dumper(yaml.SafeDumper):
    """A YAML writer that quotes each name which some reader would not take for text."""

    def represent_name(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if _BARE.fullmatch(text) else '"')


_Dumper.add_representer(str, _Dumper.represent_name)


class ConfigTemplate:
    """The text of a round's configs, with gaps for their weights.

    They differ in nothing else, so the rest passes through the slow YAML writer once.
    """

    def __init__(
        self, domains: Sequence[str], valid: Mapping[str, float], keys: Mapping[str, object], grid: int
    ) -> None:
        self._heads = [_dump({"train": {domain: 0}}).removeprefix("train:\n").removesuffix("0\n") for domain in domains]
        self._tail = _dump({"valid": dict(valid), **keys})
        self._grid = grid

    def render(self, mixture: Sequence[int]) -> bytes:
        """Write the config of a mixture that is given in steps of the grid."""
        lines = (f"{head}{decimal(steps / self._grid)}\n" for head, steps in zip(self._heads, mixture, strict=True))
        return f"train:\n{''.join(lines)}{self._tail}".encode()


def decimal(weight: float) -> str:
    """Write a weight without an exponent, since PyYAML reads `1e-05` as text."""
    text = repr(weight)
    return f"{weight:.18f}".rstrip("0") if "e" in text else text


def _dump(document: Mapping[str, object]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False)
