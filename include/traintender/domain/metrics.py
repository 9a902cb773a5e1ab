"""What a metric's name says: which way is better, and whether it is a standard error."""

import re
from functools import lru_cache

_LOWER = re.compile(
    r"loss|perplexity|bits_per|entropy|error|brier|(^|[^a-z])(ppl|bpb|nll|wer|cer|ter|mse|mae|rmse)($|[^a-z])"
)
_HIGHER = re.compile(
    r"match|accuracy|bleu|rouge|chrf|pass[@_]|len_norm|win_?rate|(^|[^a-z])(acc|f1|q?em|exact|mc[12]|mcc|score|maj)($|[^a-z])"
)


@lru_cache(maxsize=1024)
def direction_by_name(name: str) -> bool | None:
    """Whether higher is better for a metric of this name. None if the name does not tell."""
    return False if _LOWER.search(name.lower()) else True if _HIGHER.search(name.lower()) else None


def is_stderr(name: str) -> bool:
    """Whether a name such as `acc_stderr,none` is that of another metric's standard error."""
    return "_stderr" in name
