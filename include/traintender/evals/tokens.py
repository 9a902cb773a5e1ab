"""Turns training steps into consumed samples by Megatron's batch schedules, in integer arithmetic."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import pairwise

Stage = tuple[int, int]  # from this many consumed samples on, this batch size

MOST_INCREMENTS = 100_000  # of a ramp-up; real ones have a few hundred

_SUFFIXES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


def ramp_up(start: int, increment: int, samples: int, batch_size: int) -> list[Stage]:
    """The stages of a linear ramp-up of the batch size.

    With c samples consumed, the batch is start + increment * floor(c * increments / samples).
    """
    increments = (batch_size - start) // increment
    return [
        (0, start),
        *((_divide_up(k * samples, increments), start + k * increment) for k in range(1, increments + 1)),
    ]


def step_schedule(text: str, sequence_length: int) -> list[Stage]:
    """The stages of a schedule such as `0:768 250B:1536`. Like Megatron, this rounds tokens down to whole samples."""
    stages = []
    for entry in text.upper().replace(",", " ").split():
        found = re.fullmatch(r"(\d+(?:\.\d+)?)([KMBT]?):(\d+(?:\.\d+)?)([KMBT]?)", entry)
        if found is None or (batch := int(Decimal(found[3]) * _SUFFIXES[found[4]])) < 1:
            raise ValueError("`batch_schedule` must be pairs of tokens and batch size, such as `0:768 250B:1536`")
        stages.append((int(Decimal(found[1]) * _SUFFIXES[found[2]]) // sequence_length, batch))
    stages.sort()
    if not stages or stages[0][0] or any(first[0] == second[0] for first, second in pairwise(stages)):
        raise ValueError("`batch_schedule` must start at 0 tokens, and name no threshold twice")
    return stages


def sample_counter(stages: Sequence[Stage]) -> Callable[[int], int]:
    """A function that says how many samples a training has consumed after so many steps.

    It goes through the stages once, and not again for each step.
    """
    first_steps, consumed = [0], [0]  # at the start of each stage
    for (_, batch), (end, _) in pairwise(stages):
        taken = max(0, _divide_up(end - consumed[-1], batch))
        first_steps.append(first_steps[-1] + taken)
        consumed.append(consumed[-1] + taken * batch)

    def count(step: int) -> int:
        stage = bisect_right(first_steps, step) - 1
        return consumed[stage] + (step - first_steps[stage]) * stages[stage][1]

    return count


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
