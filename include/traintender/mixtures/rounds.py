"""A round: one file that holds all its mixtures and is never changed. Its configs derive from it."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

import numpy as np
from pydantic import JsonValue, PositiveInt, ValidationInfo, field_validator

from traintender.core.errors import UnavailableError
from traintender.core.jobs import Work
from traintender.core.records import PermanentRecord, UnreadableRecordError, load_permanent
from traintender.core.storage.store import Entry, Store
from traintender.domain.reports.mixtures import RoundCause
from traintender.mixtures.bounds import Floats
from traintender.mixtures.settings import MixtureSettings

P = TypeVar("P", bound=PermanentRecord)


class Round(PermanentRecord):
    """A batch of mixtures that were drawn together, as its `round.json` holds it."""

    number: int
    first: int  # the number of its first config
    created_at: datetime
    pass_id: str
    cause: RoundCause
    guided: int  # so many of the first mixtures were chosen by a fit, and the rest at random
    domains: list[str]
    valid: dict[str, float]
    keys: dict[str, JsonValue]  # what every config holds besides `train` and `valid`
    grid: PositiveInt
    mixtures: list[list[int]]  # in steps of 1 / grid

    @field_validator("mixtures")
    @classmethod
    def _fit_the_domains(cls, mixtures: list[list[int]], info: ValidationInfo) -> list[list[int]]:
        if {len(mixture) for mixture in mixtures} != {len(info.data.get("domains", ()))}:
            raise ValueError("expected mixtures with one weight for each domain")
        return mixtures

    @property
    def numbers(self) -> range:
        """The numbers of its configs."""
        return range(self.first, self.first + len(self.mixtures))

    def weights(self, domains: Sequence[str]) -> Floats:
        """Its mixtures as rows of weights in today's domains. A mixture that has others adds up to less than 1."""
        columns = dict(zip(self.domains, np.array(self.mixtures).T / self.grid, strict=True))
        return np.column_stack([columns.get(domain, np.zeros(len(self.mixtures))) for domain in domains])


def all_weights(rounds: Sequence[Round], domains: Sequence[str]) -> Floats:
    """The weights of all of a study's configs, with `n1` in the first row."""
    return np.vstack([np.empty((0, len(domains))), *(one.weights(domains) for one in rounds)])


def round_folder(number: int) -> str:
    return f"round-{number:04d}"


def round_file(number: int) -> str:
    """The path of a round's record in the study's folder. Whoever writes it first has drawn that round."""
    return f"{round_folder(number)}/round.json"


def load_rounds(work: Work[MixtureSettings]) -> list[Round]:
    """Read the study's rounds. One that is missing stops the study."""
    study = work.job.folder
    listing = study.index()
    known = (*listing, *(work.earlier.outputs if work.earlier else ()))
    numbers = [int(found[1]) for path in known if (found := re.fullmatch(r"round-(\d+)/[^.].*", path))]
    rounds = []
    for number in range(1, max(numbers, default=0) + 1):
        entry = listing.get(round_file(number)) or study.stat(round_file(number))
        if entry is None or (one := load_record(Round, study, entry)) is None:
            # Drawing it again could put other weights under names that proxy runs have already used.
            raise UnavailableError(f"{study.address_of(round_file(number))} is missing or damaged; restore it")
        work.outputs[entry.path] = entry.version
        rounds.append(one)
    return rounds


def load_record(kind: type[P], study: Store, entry: Entry) -> P | None:
    """Read one of a round's permanent records, and say what to do about one that cannot be read."""
    try:
        return load_permanent(kind, study, entry)
    except UnreadableRecordError as error:
        raise UnavailableError(f"{error}; {'upgrade traintender' if error.is_newer else 'restore it'}") from error
