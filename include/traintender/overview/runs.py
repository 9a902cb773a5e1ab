"""Which jobs make up each run. This goes by the summaries alone."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from traintender.alerts.fleet_status import FleetStatus
from traintender.core.errors import UsageError, suggest
from traintender.core.names import joined
from traintender.domain.reports.trainings import TrainingFacts

OF_A_TRAINING = ("trainings", "publish", "launches")  # the pipelines that know a run by its trainings source
_OF_A_STUDY = ("mixtures", "launches")
RESULTS = ("evals", "responses")  # those that have sources of their own


class Place(NamedTuple):
    """Where a job, a finding or an event belongs."""

    pipeline: str
    source: str
    run: str | None

    @property
    def title(self) -> str:
        return self.run or self.source

    @property
    def label(self) -> str:
        return joined(self.source, self.run)


@dataclass(frozen=True)
class Run:
    """A training with all that belongs to it, or else the evals and responses of one name that belong to none."""

    places: Sequence[Place]  # the first one names the run; some may have no job
    facts: TrainingFacts | None = None  # of its training

    @property
    def lead(self) -> Place:
        return self.places[0]

    @property
    def sources(self) -> list[str]:
        """The sources in which it has its own name: its training's, or else those of its evals and responses."""
        return [self.lead.source] if self.facts else list(dict.fromkeys(place.source for place in self.places))


def list_runs(fleet_status: FleetStatus) -> list[Run]:
    """Every run: the trainings, worst first, and then those that have only evals or responses."""
    runs = []
    for one in fleet_status.trainings:
        linked = [Place(link.pipeline, link.source, link.run) for link in one.facts.linked or ()]
        runs.append(Run([*_places_of_a_training(one.job.source, one.job.run), *linked], one.facts))
    taken = {place for run in runs for place in run.places}
    by_title: dict[str, list[Place]] = defaultdict(list)
    for pipeline in RESULTS:
        for job in fleet_status.jobs(pipeline):
            if (place := Place(pipeline, job.source, job.run)) not in taken:
                by_title[place.title].append(place)
    return runs + [Run(places) for places in by_title.values()]


def run_at(fleet_status: FleetStatus, place: Place) -> Run:
    """The run that a place belongs to. One that is retired, or not reviewed yet, may still have findings or events."""
    if found := next((run for run in list_runs(fleet_status) if place in run.places), None):
        return found
    if place.run and place.pipeline in OF_A_TRAINING:
        return Run(_places_of_a_training(place.source, place.run))
    if place.source and place.pipeline in _OF_A_STUDY:
        return Run([Place(pipeline, place.source, None) for pipeline in _OF_A_STUDY])
    return Run([place])


def runs_named(fleet_status: FleetStatus, name: str) -> list[Run]:
    """The runs that a name fits best. It may have their source, or their pipeline and source, in front."""
    runs = list_runs(fleet_status)

    def names(place: Place) -> tuple[str, ...]:
        """From the most to the least exact, so that every run has a name that means it alone."""
        return joined(*place), place.label, place.title, posixpath.basename(place.title)

    for exactness in range(4):
        if fitting := [run for run in runs if any(names(place)[exactness] == name for place in run.places)]:
            return fitting
    return []


def run_named(fleet_status: FleetStatus, name: str) -> Run:
    """The one run of a name. Raises UsageError if there is none, or more than one."""
    fitting = runs_named(fleet_status, name)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        choices = ", ".join(f"`{joined(*run.lead)}`" for run in fitting[:10])
        raise UsageError(f"{len(fitting):,} runs are named `{name}`; say which, as in {choices}")
    if titles := {run.lead.title for run in list_runs(fleet_status)}:
        raise UsageError(f"no run is named `{name}`; {suggest(name, titles)}")
    raise UsageError(f"no run is named `{name}`: no pass has found any yet")


def _places_of_a_training(source: str, run: str | None) -> list[Place]:
    return [Place(pipeline, source, run) for pipeline in OF_A_TRAINING]
