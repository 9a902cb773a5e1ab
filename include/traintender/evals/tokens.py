"""Training steps to tokens, by Megatron's batch ramp-up, in integer arithmetic."""

from typing import NamedTuple


class RampUp(NamedTuple):
    start: int
    increment: int
    samples: int


def consumed_samples(step: int, batch_size: int, rampup: RampUp | None) -> int:
    """Samples consumed by the first `step` steps."""
    consumed = 0
    if rampup:
        increments = (batch_size - rampup.start) // rampup.increment
        while step and increments and (stage := consumed * increments // rampup.samples) < increments:
            batch = rampup.start + rampup.increment * stage
            stage_end = _divide_up((stage + 1) * rampup.samples, increments)
            taken = min(step, _divide_up(stage_end - consumed, batch))
            consumed += taken * batch
            step -= taken
    return consumed + step * batch_size


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
