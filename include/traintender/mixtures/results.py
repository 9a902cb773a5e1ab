"""All of a study's results, from its tables and from the evals or trainings pipeline, and what is wrong with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from traintender.core.errors import BadInputError, suggest
from traintender.core.findings import FindingDraft
from traintender.core.jobs import Work
from traintender.core.names import counted
from traintender.domain.finding_kinds import MixtureFinding
from traintender.domain.reports.mixtures import ProxyRunState
from traintender.mixtures.bounds import Floats
from traintender.mixtures.inputs import TrainingUnderWay, results_folder, study_file
from traintender.mixtures.proxy_runs import ProxyRun, config_number, with_its_config, without_diverged
from traintender.mixtures.readers.evals import read_curves, runs_at, usual_end
from traintender.mixtures.readers.study_tables import read_study_tables
from traintender.mixtures.readers.tables import join
from traintender.mixtures.readers.trainings import ProxyTraining, proxy_run, read_training, usual_last_validation
from traintender.mixtures.settings import MixtureSettings
from traintender.mixtures.trainer import last_eval_step

T = TypeVar("T")


@dataclass
class StudyResults:
    """All of a study's proxy runs, and where they came from."""

    runs: list[ProxyRun] = field(default_factory=list)
    sources: dict[str, int] = field(default_factory=dict)  # how many runs each table or folder of reports has
    step: int | None = None  # at which evals or validations are compared

    def having(self, state: ProxyRunState) -> list[ProxyRun]:
        """The runs that are in this state."""
        return [run for run in self.runs if run.state == state]

    @property
    def findings(self) -> list[FindingDraft]:
        """What is wrong with the results: sources without runs, and runs that were left out."""
        findings = [
            FindingDraft(MixtureFinding.MIXTURE_NO_RESULTS, f"found no proxy runs in {address}", address)
            for address, count in self.sources.items()
            if not count
        ]
        kinds: dict[ProxyRunState, MixtureFinding] = {
            "failed": MixtureFinding.MIXTURE_RUNS_FAILED,
            "unmatched": MixtureFinding.MIXTURE_RUNS_UNMATCHED,
        }
        for state, kind in kinds.items():
            if runs := self.having(state):
                message = f"left out {counted(len(runs), f'{state} run')}, such as `{runs[0].name}`: {runs[0].reason}"
                findings.append(FindingDraft(kind, message))
        return findings


def read_study_results(work: Work[MixtureSettings], domains: Sequence[str], configs: Floats) -> StudyResults:
    """Read a study's proxy runs from its tables and its evals or trainings, and give each its mixture."""
    settings, locations, results = work.settings, work.job.section.locations, StudyResults()
    output = work.job.section.output
    if settings.losses:
        _add_tables(results, work, locations.store(settings.losses).address, domains, configs)
    if settings.evals:
        _add_evals(results, work, results_folder("evals", settings.evals, output).address, configs)
    if settings.trainings:
        _add_trainings(results, work, results_folder("trainings", settings.trainings, output).address, configs)
    results.runs = without_diverged(results.runs, np.sign(list(settings.target.values())) * settings.sign)
    return results


def _add_tables(
    results: StudyResults, work: Work[MixtureSettings], address: str, domains: Sequence[str], configs: Floats
) -> None:
    runs, mixtures = read_study_tables(study_file(work, "losses"), study_file(work, "weights"), work.settings, domains)
    results.sources[address] = len(runs)
    if work.settings.weights is None:
        if runs and all(config_number(run.name) is None for run in runs):
            raise BadInputError(f"{address}: name its runs after their configs (`n1`, `n2`, ...), or set `weights`")
        results.runs += [run if run.state == "unfinished" else with_its_config(run, configs) for run in runs]
        return
    results.sources[work.job.section.locations.store(work.settings.weights).address] = len(mixtures)
    results.runs += join(mixtures, runs)


def _add_evals(results: StudyResults, work: Work[MixtureSettings], address: str, configs: Floats) -> None:
    settings, found = work.settings, _read_reports(work, read_curves)
    step = usual_end(found, last_eval_step(settings.trainer)) if settings.step is None else settings.step
    _require_target(settings, {metric for one in found if step in one.steps for metric in one.metrics}, address)
    results.runs += [with_its_config(run, configs) for run in runs_at(found, step, settings.target)]
    results.sources[address], results.step = len(found), step


def _add_trainings(results: StudyResults, work: Work[MixtureSettings], address: str, configs: Floats) -> None:
    settings, found = work.settings, _read_reports(work, read_training)
    found += [
        ProxyTraining(name, file.state)
        for file in work.job.found.counted
        if isinstance(file, TrainingUnderWay) and config_number(name := str(file.match.run)) is not None
    ]
    finished = [one for one in found if one.state == "finished"]
    _require_target(settings, {metric for one in finished for metric in one.metrics or ()}, address)
    step = usual_last_validation(found, settings.target) if settings.step is None else settings.step
    results.runs += [with_its_config(proxy_run(one, step, settings.target), configs) for one in found]
    results.sources[address], results.step = len(found), step


def _read_reports(work: Work[MixtureSettings], read: Callable[[str, bytes], T]) -> list[T]:
    """Read the report of each run that is named after a config."""
    found = []
    for file in work.files:
        if config_number(name := str(file.match.run)) is None:
            work.leave_out(file, "its run is not named after a config, as `n1` is")
            continue
        with work.reading(file):
            found.append(read(name, file.read()))
    return found


def _require_target(settings: MixtureSettings, known: set[str], address: str) -> None:
    if known and (unknown := settings.target.keys() - known):
        raise BadInputError(f"`target`: no run in {address} has `{min(unknown)}`; {suggest(min(unknown), known)}")
