"""The domains to mix, and each one's natural share."""

import re
from dataclasses import dataclass

from traintender.core.documents import number
from traintender.core.errors import BadInputError
from traintender.core.input_tracker import blaming
from traintender.core.locations import InputFile
from traintender.core.yaml_documents import parse_yaml

# Each domain's share of the Pile's tokens, as measured by RegMix (Liu et al., arXiv 2407.01492).
_PILE = {
    "arxiv": 0.113285273,
    "freelaw": 0.079608651,
    "nih_exporter": 0.003913491,
    "pubmed_central": 0.185375901,
    "wikipedia_en": 0.051081359,
    "dm_mathematics": 0.015962925,
    "github": 0.101750772,
    "philpapers": 0.003707518,
    "stackexchange": 0.066529351,
    "enron_emails": 0.001750772,
    "gutenberg_pg_19": 0.027085479,
    "pile_cc": 0.236869207,
    "ubuntu_irc": 0.01184346,
    "europarl": 0.007929969,
    "hackernews": 0.008032956,
    "pubmed_abstracts": 0.038825953,
    "uspto_backgrounds": 0.046446962,
}
_UNITS = {"": 1, "%": 0.01, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}


@dataclass(frozen=True)
class Prior:
    """The training domains with their natural sizes, and the validation sets with their weights."""

    train: dict[str, float]  # shares or token counts
    valid: dict[str, float]

    @property
    def domains(self) -> list[str]:
        return list(self.train)

    @property
    def shares(self) -> list[float]:
        total = sum(self.train.values())
        return [size / total for size in self.train.values()]


PILE = Prior(
    {f"train_the_pile_{domain}": share for domain, share in _PILE.items()},
    {f"valid_the_pile_{domain}": 1.0 for domain in sorted(_PILE)},
)


def load_prior(file: InputFile | None) -> Prior:
    """Read a prior's file. Without one, the prior is the Pile's."""
    if file is None:
        return PILE
    with blaming(file):
        return read_prior(file.read())


def read_prior(data: bytes) -> Prior:
    """Read `domain: size` lines, alone or under `train:` with validation sets under `valid:`."""
    document = parse_yaml(data)
    nested = isinstance(document, dict) and isinstance(document.get("train"), dict)
    sizes, valid = (document["train"], document.get("valid")) if nested else (document, None)
    if not isinstance(sizes, dict) or len(sizes) < 2:
        raise BadInputError("expected at least two `domain: size` lines, alone or under `train:`")
    train = {_name(domain): _size(domain, given) for domain, given in sizes.items()}
    if valid is None:
        valid = [re.sub(r"^train_", "valid_", domain) for domain in train]
    if not isinstance(valid, dict | list):
        raise BadInputError("`valid` must list the validation sets")
    weights = valid.items() if isinstance(valid, dict) else ((name, None) for name in valid)
    return Prior(train, {_name(name): 1.0 if given is None else _size(name, given) for name, given in weights})


def _name(key: object) -> str:
    if not isinstance(key, str):
        raise BadInputError("a domain's name must be text; put `null` or `~` in quotes")
    return key


def _size(domain: str, given: object) -> float:
    digits, unit = re.split(r" ?([%kmbgt]?)$", str(given).lower(), maxsplit=1)[:2]
    # With a single comma, `1,250` may be a thousand times more or less than was meant.
    size = number(digits.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3}){2,}", digits) else digits)
    if size is None or not 0 < size < 1e100:
        raise BadInputError(
            f"`{domain}` needs a share or token count above 0, such as 0.25, 25% or 1.2B, not `{given or ''}`"
        )
    return size * _UNITS[unit]
