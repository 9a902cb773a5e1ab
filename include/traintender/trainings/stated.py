"""What a run's files state about how it is set up."""

from functools import partial

from traintender.core.errors import BadInputError
from traintender.domain.runs import Hyperparameters, WorkDir
from traintender.trainings.cache import RunCache
from traintender.trainings.logs import RunLog
from traintender.trainings.merging import MergedLogs


def hyperparameters(work_dir: WorkDir, logs: MergedLogs, cache: RunCache) -> Hyperparameters:
    """The hyperparameters of the latest launch, from each format's last word. The leading format's count most."""
    stated: Hyperparameters = {}
    for one in _last_of_each_format(logs):
        for config in one.format.dumped_configs(work_dir, one.path)[:1]:
            try:
                stated |= cache.hyperparameters([config], partial(one.format.hyperparameters_in, config))
            except (BadInputError, FileNotFoundError, PermissionError):
                continue  # the run is followed all the same, and a config that held its length gets a note for that
        stated |= one.log.hyperparameters
    return stated


def accelerators(logs: MergedLogs) -> int | None:
    """How many accelerators the latest launch that says so has."""
    return next(filter(None, (one.log.accelerators for one in reversed([*logs.every, *logs.leading]))), None)


def _last_of_each_format(logs: MergedLogs) -> list[RunLog]:
    """The latest log of each format, the least trusted first."""
    by_age = sorted(logs.every, key=lambda one: (bool(one.log.hyperparameters), one.file.entry.modified))
    others = {one.format: one for one in by_age if not logs.latest or one.format is not logs.latest.format}
    return [*others.values(), *filter(None, [logs.latest])]
