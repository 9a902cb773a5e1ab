"""What every reader of results produces: proxy runs, each with its mixture and what became of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from traintender.domain.reports.mixtures import ProxyRunState
from traintender.mixtures.bounds import Floats

_FEWEST_TO_JUDGE = 16
_GAP = 2.0


@dataclass(frozen=True)
class ProxyRun:
    """A small training on one mixture, and what became of it."""

    name: str
    state: ProxyRunState
    reason: str = ""  # why it is not used
    values: Sequence[float] = ()  # of the target's metrics
    weights: Floats | None = None  # in the prior's domains; rounded weights add up to about 1
    lacks_config: bool = False  # it goes by its name, which no config has
    launch_failed: bool = False  # it stands for a config whose launch brought no run


def config_number(name: str) -> int | None:
    """The number in a config's name, such as `n17`. None for any other name."""
    found = re.fullmatch(r"n([0-9]{1,9})(\.ya?ml)?", name, re.I)
    return int(found[1]) if found else None


def with_its_config(run: ProxyRun, configs: Floats) -> ProxyRun:
    """Give a run the weights of the config that it is named after."""
    number = config_number(run.name)
    if number is None or not 1 <= number <= len(configs):
        return replace(run, state="unmatched", reason="no config has this name", lacks_config=True)
    if configs[number - 1].sum() < 1 - 1e-10:
        return replace(run, state="unmatched", reason="its config has a domain that the prior no longer has")
    return replace(run, weights=configs[number - 1])


def without_diverged(runs: Sequence[ProxyRun], signs: Floats) -> list[ProxyRun]:
    """Count a run as failed if a metric of it is absurdly bad, since one such value would flatten the whole fit.

    That is a value in the worst tenth, beyond a gap twice as wide as the range of all better values.
    """
    values = np.array([run.values for run in runs if run.state == "used"])
    if len(values) < _FEWEST_TO_JUDGE:
        return list(runs)
    tail, limits = len(values) // 10, []
    for ordered in np.sort(values * signs, axis=0).T:
        below, above = ordered[-tail - 1 : -1], ordered[-tail:]
        limits.append(above[(above - below > _GAP * (below - ordered[0])) & (below > ordered[0])].min(initial=np.inf))
    return [
        replace(run, state="failed", reason="its result is far worse than all others, as if it had diverged")
        if run.state == "used" and (np.array(run.values) * signs >= limits).any()
        else run
        for run in runs
    ]
