"""The domains to mix, and each one's natural share."""

from dataclasses import dataclass

from traintender.core.documents import number, parse_yaml
from traintender.core.errors import BadInputError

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


@dataclass(frozen=True)
class Prior:
    train: dict[str, float]  # shares or token counts
    valid: list[str]


PILE = Prior(
    {f"train_the_pile_{domain}": share for domain, share in _PILE.items()},
    [f"valid_the_pile_{domain}" for domain in sorted(_PILE)],
)


def read_prior(data: bytes) -> Prior:
    """Read `domain: size` lines, alone or under `train:` with validation sets under `valid:`."""
    document = parse_yaml(data)
    nested = isinstance(document, dict) and isinstance(document.get("train"), dict)
    sizes, valid = (document["train"], document.get("valid")) if nested else (document, None)
    if not isinstance(sizes, dict) or len(sizes) < 2:
        raise BadInputError("expected at least two `domain: size` lines, alone or under `train:`")
    train = {}
    for domain, given in sizes.items():
        if (size := number(given)) is None or size <= 0:
            raise BadInputError(f"`{domain}` needs a share or token count above 0, not `{given}`")
        train[str(domain)] = size
    if valid is None:
        valid = [
            f"valid_{domain.removeprefix('train_')}" if domain.startswith("train_") else domain for domain in train
        ]
    if not isinstance(valid, dict | list):
        raise BadInputError("`valid` must list the validation sets")
    return Prior(train, [str(name) for name in valid])
