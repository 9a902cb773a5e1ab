"""A round: one file that holds all its mixtures and is never changed. Its configs derive from it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import yaml

from traintender.core.documents import Record
from traintender.mixtures.prior import Prior
from traintender.mixtures.settings import MixtureSettings, Sampling

# The proxy model and its schedule, under the keys that RegMix's trainer reads.
_TRAINER: dict[str, int | float | str] = {
    "model_name": "tinyllama_1M",
    "total_devices": 1,
    "num_of_devices": 1,
    "global_batch_size": 512,
    "micro_batch_size": 16,
    "max_step": 1001,
    "save_step_interval": 2000,
    "eval_step_interval": 100,
    "learning_rate": 0.0004,
    "min_lr": 0.0004,
    "warmup_steps": 100,
}


class Round(Record):
    format_version: int = 1
    number: int
    first: int  # the number of its first config
    created_at: datetime
    pass_id: str
    domains: list[str]
    valid: list[str]
    keys: dict[str, int | float | str]  # what every config holds besides `train` and `valid`
    grid: int
    mixtures: list[tuple[int, ...]]  # in steps of 1 / grid

    def configs(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        for offset, mixture in enumerate(self.mixtures):
            yield f"{folder(self.number)}/n{self.first + offset}.yaml", mixture

    def render(self, mixture: Sequence[int]) -> bytes:
        train = {domain: steps / self.grid for domain, steps in zip(self.domains, mixture, strict=True)}
        config = {"train": train, "valid": dict.fromkeys(self.valid, 1.0), **self.keys}
        return yaml.safe_dump(config, sort_keys=False).encode()


def folder(number: int) -> str:
    return f"round-{number:04d}"


def draw_round(earlier: Sequence[Round], prior: Prior, settings: MixtureSettings, pass_id: str, now: datetime) -> Round:
    from traintender.mixtures.sampling import sample

    number, domains = len(earlier) + 1, list(prior.train)
    return Round(
        number=number,
        first=1 + sum(len(one.mixtures) for one in earlier),
        created_at=now,
        pass_id=pass_id,
        domains=domains,
        valid=prior.valid,
        keys=settings.model_dump(include=set(Sampling.model_fields)) | _TRAINER,
        grid=settings.grid,
        mixtures=sample(list(prior.train.values()), settings, number, set(_restated(earlier, domains, settings.grid))),
    )


def _restated(rounds: Iterable[Round], domains: Sequence[str], grid: int) -> Iterator[tuple[int, ...]]:
    """Earlier mixtures in today's domains and grid, as far as they can be stated in them."""
    for one in rounds:
        for mixture in one.mixtures:
            by_domain = dict(zip(one.domains, mixture, strict=True))
            steps = tuple(by_domain.get(domain, 0) * grid // one.grid for domain in domains)
            if sum(steps) == grid:
                yield steps
