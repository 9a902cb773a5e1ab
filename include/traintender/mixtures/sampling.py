"""Draws mixtures from Dirichlet distributions around the prior, as RegMix does. Weights are whole grid steps."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from traintender.core.errors import BadInputError
from traintender.mixtures.settings import MixtureSettings

Mixture = tuple[int, ...]

_STRENGTHS = 15
_MOST_DRAWS = 2_000_000


def sample(
    sizes: Sequence[float], settings: MixtureSettings, round_number: int, taken: Collection[Mixture]
) -> list[Mixture]:
    """`count` different mixtures, none of them in `taken`."""
    shares = np.asarray(sizes) / np.sum(sizes)
    caps = np.minimum(shares * settings.maximum_usage, 1.0)
    grid_caps = np.floor(caps * settings.grid + 1e-9)
    if grid_caps.sum() < settings.grid:
        raise BadInputError("the domains' caps add up to less than 1: raise `maximum_usage`")
    centre = shares**settings.temperature / np.sum(shares**settings.temperature)
    strengths = np.geomspace(settings.min_strength, settings.max_strength, _STRENGTHS)
    random = np.random.default_rng([settings.seed, round_number])

    # Choosing from a large pool of distinct mixtures thins out the corners, which low strengths hit again and again.
    pool: dict[Mixture, None] = {}
    draws, size = 0, settings.count * settings.sample_multiplier
    while len(pool) < settings.count:
        if draws >= _MOST_DRAWS:
            raise BadInputError(
                f"{draws:,} draws gave only {len(pool)} new mixtures within the caps, not {settings.count}: "
                "raise `maximum_usage` or `max_strength`, or lower `count` or `minimum`"
            )
        for strength, many in zip(strengths, random.multinomial(size, [1 / _STRENGTHS] * _STRENGTHS), strict=True):
            weights = random.dirichlet(centre * strength, many)
            steps = _onto_grid(weights[(weights <= caps).all(axis=1)], settings.grid)
            mixtures = map(tuple, steps[(steps <= grid_caps).all(axis=1)].tolist())
            pool.update(dict.fromkeys(mixture for mixture in mixtures if mixture not in taken))
        draws += size
        size = max(size, min(draws, 100_000))
    candidates = list(pool)
    return [candidates[index] for index in random.choice(len(candidates), settings.count, replace=False)]


def _onto_grid(weights: NDArray[np.float64], grid: int) -> NDArray[np.int64]:
    """Drop weights under one step, then round by largest remainder, so that each row adds up to exactly `grid`."""
    kept = np.where(weights * grid < 1, 0.0, weights)
    kept = kept[kept.any(axis=1)]
    exact = kept * (grid / kept.sum(axis=1, keepdims=True))
    steps = np.floor(exact).astype(np.int64)
    rank = np.argsort(np.argsort(steps - exact, axis=1, kind="stable"), axis=1)
    rounded: NDArray[np.int64] = steps + (rank < grid - steps.sum(axis=1, keepdims=True))
    return rounded
