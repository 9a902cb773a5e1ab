"""Tells the meaning of a logged value from its name, for the formats in which users choose the names."""

import re
from collections.abc import Collection

from traintender.domain.log_entries import GRAD_NORM, LEARNING_RATE, LOSS, THROUGHPUT, TOKENS

_VALIDATION = {"val", "valid", "validation", "validate", "eval", "evaluation", "test"}
_TRAINING = {"train", "training"}
# With one of these words, a name that says "loss" is about something else, or repeats the loss on another axis.
_NOT_THE_LOSS = {"scale", "scaler", "weight", "coef", "ppl", "max", "min", "std", "vs", "time"}
_NAMES = {
    LEARNING_RATE: r"(train |epoch )?(lr|learning rate)( learning rate| pg0| 0| adamw?| sgd)?",
    GRAD_NORM: r"(train )?(grad|gradient) norm( grad norm)?",
    THROUGHPUT: r"(train )?(throughput( tps)?|tps|(tokens|samples) (per )?(s|sec|second))",
    TOKENS: r"(train )?((consumed|total|n|num input) )?tokens( seen)?",
}


def words_of(name: str) -> list[str]:
    """The words of a name in lower case, whatever parts them."""
    return re.findall(r"[a-z0-9]+", name.lower())


def is_validation(name: str) -> bool:
    """Whether a name such as `val/loss`, `eval_top1` or `Loss/test` is that of a validation metric."""
    return not _VALIDATION.isdisjoint(words_of(name))


def choose_loss(names: Collection[str]) -> str | None:
    """The training loss: of the names that say "loss" and no validation, the one with the fewest other words.

    "train" and "total" do not count as words. Of several that are equally short, the first in the alphabet is taken.
    """
    losses = [name for name in names if LOSS in words_of(name) and not is_validation(name)]
    losses = [name for name in losses if _NOT_THE_LOSS.isdisjoint(words_of(name))]
    return min(
        losses, key=lambda name: (len(set(words_of(name)) - _TRAINING - {"total"}), len(name), name), default=None
    )


def choose_series(names: Collection[str]) -> dict[str, str]:
    """The name that each known series is logged under, by series, where it is among these."""
    chosen = {LOSS: loss} if (loss := choose_loss(names)) else {}
    for series, pattern in _NAMES.items():
        if fitting := [name for name in names if re.fullmatch(pattern, " ".join(words_of(name)))]:
            chosen[series] = min(fitting, key=lambda name: (len(name), name))
    return chosen
