"""What the names of files, folders and models say: a step, the prefix before it, a time."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

_CLOCK = r"[-_T ]?(?P<H>[0-2]\d)[-:_]?(?P<M>[0-5]\d)[-:_]?(?P<S>[0-5]\d)(?P<f>\.\d+)?"
_TIMES = [
    # GPT-NeoX's order goes first, since the middle of `11-25-2022-07-21-28` also reads as a date.
    re.compile(rf"(?<!\d)(?P<m>[01]\d)-(?P<d>[0-3]\d)-(?P<y>20\d\d)(?:{_CLOCK})?(?!\d)"),
    re.compile(rf"(?<!\d)(?P<y>20\d\d)-?(?P<m>[01]\d)-?(?P<d>[0-3]\d)(?:{_CLOCK})?(?!\d)"),
]
_NAMED = re.compile(
    r"(?:global[-_]?)?(?:steps?|(?<![a-z])iter(?:ation)?|checkpoint|ckpt)[-_=]?([0-9]{1,9})(k?)(?![0-9a-z]|\.[0-9])",
    re.I,
)
_INSPECT_NAME = re.compile(
    r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d([-+]\d\d-\d\d)?_.+_[A-Za-z0-9]*[A-Za-z][A-Za-z0-9]*\.(json|eval)$"
)
_TRAILING = re.compile(r"(?:^|_)([0-9]{1,9})(k?)$")
_NOT_A_STEP = re.compile(r"(?:^|[-_])(?:seed|shard|rank|part|job|try|attempt|shots?|fewshot|epoch|version|v)$", re.I)
_ENDING_NUMBER = re.compile(r"(?<![0-9.])[0-9]{1,9}(?=$|/|_|\.[a-z])")
# Counts of tokens and epochs, as in `step1000-tokens5B`, `step-240k-503b` and `ep0-ba100`.
_ALONGSIDE = re.compile(r"tokens?[-_]?[0-9.]+[KMBT]?|(?<=\*[-_])[0-9.]+[BT]\b|\bep(?:och)?[-_=]?[0-9]+", re.I)


class StepInName(NamedTuple):
    """A step that a name holds, with the part of the name before it."""

    step: int
    prefix: str  # what the name says before the step; one training's files agree in it


@lru_cache(maxsize=4096)
def named_steps(name: str) -> tuple[StepInName, ...]:
    """The steps that a name calls so, as in `70m_step1000` or `checkpoint-500`.

    `anneal-from-step500_step10` names two.
    """
    return tuple(map(_step_in_name, _NAMED.finditer(name)))


def last_step(model: str) -> int | None:
    """The last step that a model's name or path calls so."""
    return next((mark.step for mark in reversed(named_steps(model))), None)


def is_inspect_name(name: str) -> bool:
    """Whether a file is named as Inspect names a log: by its time, its task and a random id, and never by its step."""
    return _INSPECT_NAME.match(name) is not None


@lru_cache(maxsize=4096)
def trailing_step(name: str) -> StepInName | None:
    """The bare number that ends a name, as in `tr3d_1000`. Times, and numbers such as `seed_7`, are no steps."""
    found = _TRAILING.search(without_time(name).rstrip("-_"))
    if found is None or found[2] or _NOT_A_STEP.search(found.string[: found.start()]):
        return None
    return _step_in_name(found)


def prefix_before(name: str, step: int) -> str | None:
    """The part of a name before this step. None if the step is not in the name."""
    for mark in (*named_steps(name), trailing_step(name)):
        if mark and mark.step == step:
            return mark.prefix
    found = re.search(rf"(?<![0-9])0*{step}(?![0-9])", without_time(name))
    return found.string[: found.start()].strip("-_") if found else None


@lru_cache(maxsize=4096)
def without_step(path: str, step: int) -> str:
    """A checkpoint's name or path, without the parts that differ from one checkpoint to the next."""
    masked, named = _NAMED.subn("*", without_time(path).rstrip("/"))
    if not named:
        last = [found for found in _ENDING_NUMBER.finditer(masked) if int(found[0]) == step][-1:]
        masked = "".join(f"{masked[: found.start()]}*{masked[found.end() :]}" for found in last) or masked
    return _ALONGSIDE.sub("", masked)


def time_in(name: str) -> float | None:
    """The date and time that a name holds, in seconds since 1970."""
    for pattern in _TIMES:
        if found := pattern.search(name):
            year, month, day, hour, minute, second = (int(found[part] or 0) for part in "ymdHMS")
            with suppress(ValueError):
                return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() + float(found["f"] or 0)
    return None


def _step_in_name(found: re.Match[str]) -> StepInName:
    return StepInName(
        int(found[1]) * (1000 if found[2] else 1), without_time(found.string[: found.start()]).strip("-_")
    )


@lru_cache(maxsize=4096)
def without_time(name: str) -> str:
    """A name with its dates and times removed."""
    for pattern in _TIMES:
        name = pattern.sub("", name)
    return name
