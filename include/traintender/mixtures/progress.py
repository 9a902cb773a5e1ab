"""How far each round's runs have got, and whether it is time for the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from traintender.core.jobs import Request
from traintender.domain.reports.launches import CommandLaunch
from traintender.domain.reports.mixtures import ConfigState, RoundCause, RoundOverview
from traintender.mixtures.bounds import Floats
from traintender.mixtures.proxy_runs import ProxyRun, config_number, with_its_config
from traintender.mixtures.rounds import Round, all_weights
from traintender.mixtures.settings import MixtureSettings

_TOLERANCE = 0.001  # tables often give three decimals


@dataclass(frozen=True)
class RoundProgress:
    """A round, with how many of its configs have a result or have failed."""

    round: Round
    finished: list[ProxyRun]  # with a result; a config may have several
    states: Mapping[int, ConfigState]  # of the configs whose runs have ended, by number

    @property
    def results_in(self) -> int:
        """How many configs have a result."""
        return sum(state == "done" for state in self.states.values())

    @property
    def failed(self) -> int:
        """How many configs have none, and a run that failed."""
        return len(self.states) - self.results_in

    def has_enough(self, share: float) -> bool:
        """Whether this share of the round's runs has ended, mostly with a result.

        Failed runs are not waited for. But where most fail, more configs would only fail too.
        """
        ended = self.results_in + self.failed
        return ended / len(self.round.mixtures) >= share and self.results_in > self.failed

    def has_advanced_since(self, earlier: RoundOverview) -> bool:
        """Whether more of the round's configs have a result, or have ended, than in an earlier report."""
        ended, ended_earlier = self.results_in + self.failed, earlier.results_in + earlier.failed
        return self.results_in > earlier.results_in or ended > ended_earlier


def progress_of(rounds: Sequence[Round], runs: Sequence[ProxyRun], domains: Sequence[str]) -> list[RoundProgress]:
    """Match the runs that have ended to the configs of each round."""
    configs = all_weights(rounds, domains)
    ended = [(_config_of(run, configs), run) for run in runs if run.state in ("used", "failed")]
    found = []
    for one in rounds:
        own = [(number, run) for number, run in ended if number is not None and number in one.numbers]
        done = {number for number, run in own if run.state == "used"}
        finished = [run for _, run in own if run.state == "used"]
        states: dict[int, ConfigState] = {number: "done" if number in done else "failed" for number, _ in own}
        found.append(RoundProgress(one, finished, states))
    return found


def runs_that_never_began(
    launches: Sequence[CommandLaunch], rounds: Sequence[Round], runs: Sequence[ProxyRun], domains: Sequence[str]
) -> list[ProxyRun]:
    """A failed run for each of these launches whose config has no run at all, so that its round does not wait."""
    configs, drawn_at = all_weights(rounds, domains), {one.number: one.created_at for one in rounds}
    begun = {config_number(run.name) if run.weights is None else _config_of(run, configs) for run in runs}
    return [
        with_its_config(
            ProxyRun(one.name, "failed", f"its launch brought no run: {one.note}", launch_failed=True), configs
        )
        for one in launches
        # A study that was deleted and has drawn anew gives its names to other mixtures.
        if config_number(one.name) not in begun and one.saved_at == drawn_at.get(one.round or 0)
    ]


def _config_of(run: ProxyRun, configs: Floats) -> int | None:
    """The number of the config that a run trained on.

    It goes by the weights, since another study's table has an index 17 too. The name only settles a close call.
    """
    if run.weights is None or not len(configs):
        return None
    named = config_number(run.name) or config_number(f"n{run.name}")
    if named and named <= len(configs) and np.abs(configs[named - 1] - run.weights).max() < _TOLERANCE:
        return named
    gaps = np.abs(configs - run.weights).max(axis=1)
    return int(gaps.argmin()) + 1 if gaps.min() < _TOLERANCE else None


def due_at(rounds: Sequence[RoundProgress], settings: MixtureSettings) -> datetime | None:
    """When `every` calls for the next round, if it does."""
    if not rounds or settings.every is None or _is_over(rounds, settings):
        return None
    return rounds[-1].round.created_at + settings.every


def cause_for_another(
    rounds: Sequence[RoundProgress],
    judged: Sequence[RoundOverview],
    settings: MixtureSettings,
    request: Request,
    now: datetime,
) -> RoundCause | None:
    """Why another round is to be drawn now, if one is.

    `judged` is the rounds as they stood when it was last decided that none was.
    """
    if not rounds:
        return "start"
    if any(one.round.pass_id == request.id for one in rounds):
        return None
    if request.new_round:
        return "request"
    # Deleting a failed run can tip the balance, but is no news about any mixture.
    has_news = len(judged) != len(rounds) or rounds[-1].has_advanced_since(judged[-1])
    if has_news and rounds[-1].has_enough(settings.enough) and not _is_over(rounds, settings):
        return "results"
    due = due_at(rounds, settings)
    return "period" if due and due <= now else None


def _is_over(rounds: Sequence[RoundProgress], settings: MixtureSettings) -> bool:
    return settings.max_rounds is not None and len(rounds) >= settings.max_rounds
