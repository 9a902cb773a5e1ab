"""One job for each mixture study."""

import errno
import re
from contextlib import suppress

from traintender.core.errors import UnavailableError
from traintender.core.jobs import Found, Pipeline, Result, Work
from traintender.core.ledger import blaming
from traintender.core.names import counted
from traintender.core.places import Places
from traintender.core.receipts import recall
from traintender.mixtures.prior import PILE, Prior, read_prior
from traintender.mixtures.rounds import Round, draw_round, folder
from traintender.mixtures.settings import MixtureSettings


def find(settings: MixtureSettings, places: Places) -> list[Found]:
    if settings.prior is None:
        return [Found(None, [])]
    if (prior := places.file(settings.prior)) is None:
        raise FileNotFoundError(errno.ENOENT, "No such file", places.store(settings.prior).address)
    return [Found(None, [prior])]


def do(work: Work[MixtureSettings]) -> Result:
    study, every = work.job.folder, work.settings.every
    prior = _prior(work)
    while _wants_another(work, rounds := _read_rounds(work)):
        drawn = draw_round(rounds, prior, work.settings, work.request.id, work.now)
        with suppress(FileExistsError):  # a twin claimed this number; look again at what is wanted
            study.write(_claim(drawn.number), drawn.encode(), if_absent=True)
    for one in rounds:
        for path, mixture in one.configs():
            if not work.keep(path):
                work.write(path, one.render(mixture))
    headline = f"{counted(sum(len(one.mixtures) for one in rounds), 'config')} in {counted(len(rounds), 'round')}"
    return Result(headline, due_at=rounds[-1].created_at + every if every else None)


def _prior(work: Work[MixtureSettings]) -> Prior:
    for file in work.files:
        with blaming(file):
            return read_prior(file.read())
    return PILE


def _wants_another(work: Work[MixtureSettings], rounds: list[Round]) -> bool:
    if not rounds:
        return True
    if any(one.pass_id == work.request.id for one in rounds):
        return False
    every = work.settings.every
    return work.request.new_round or (every is not None and rounds[-1].created_at + every <= work.now)


def _claim(number: int) -> str:
    return f"{folder(number)}/round.json"


def _read_rounds(work: Work[MixtureSettings]) -> list[Round]:
    study = work.job.folder
    listing = study.index()
    known = (*listing, *(work.earlier.outputs if work.earlier else ()))
    numbers = [int(found[1]) for path in known if (found := re.fullmatch(r"round-(\d+)/[^.].*", path))]
    rounds = []
    for number in range(1, max(numbers, default=0) + 1):
        entry = listing.get(_claim(number)) or study.stat(_claim(number))
        if entry is None or (one := recall(Round, study, entry)) is None:
            # Drawing it again could put other weights under names that proxy runs have already used.
            raise UnavailableError(f"{study.address_of(_claim(number))} is missing or damaged; restore it")
        work.outputs[entry.path] = entry.version
        rounds.append(one)
    return rounds


MIXTURES = Pipeline("mixtures", 1, "prior", find, do, settles="all", irrelevant=frozenset({"prior"}), batch_size=10)
