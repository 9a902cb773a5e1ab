"""A study's configs as the subjects of `on_config`, whose results are the study's proxy runs."""

from collections.abc import Sequence

from traintender.core.storage.store import Store
from traintender.domain.reports.launches import CommandLaunch, LaunchSubject, latest_by_name
from traintender.domain.reports.mixtures import ConfigOverview, MixtureReport
from traintender.launches.subjects import Noticed, Subjects


class ConfigSubjects(Subjects):
    """The configs that a study's report lists. `folder` is the study's."""

    def __init__(self, report: MixtureReport, folder: Store, source: str) -> None:
        self._folder, self._source = folder, source
        self._configs = {config.name: config for config in report.configs}
        self._drawn_at = {one.number: one.created_at for one in report.rounds}

    def new(self, known: Sequence[CommandLaunch], *, at_first_sight: bool) -> list[Noticed]:
        """The configs that have no launch. A name is new again where a study was deleted and has drawn anew."""
        latest, last_round = latest_by_name(known), max(self._drawn_at, default=0)
        noticed: list[Noticed] = []
        for name, config in self._configs.items():
            drawn_at, earlier = self._drawn_at[config.round], latest.get(name)
            if earlier and earlier.saved_at and drawn_at <= earlier.saved_at:
                continue
            why = None
            if _has_ended(config):
                why = "its proxy run has ended already"
            elif at_first_sight and config.round != last_round:
                why = "at first sight of a study, only its newest round is launched"
            noticed.append((LaunchSubject(name=name, round=config.round, saved_at=drawn_at), why))
        return noticed

    def refreshed(self, launch: CommandLaunch) -> CommandLaunch:
        if launch.state == "due" and not launch.asked_by and self.has_result(launch):
            return launch.model_copy(update={"state": "skipped", "note": "its proxy run has ended already"})
        return launch

    def is_ready(self, launch: CommandLaunch) -> bool:
        config = self._configs.get(launch.name)
        is_same = config is not None and self._drawn_at[config.round] == launch.saved_at
        return is_same and self._folder.stat(self._configs[launch.name].file) is not None

    def values(self, launch: CommandLaunch) -> dict[str, str]:
        return {
            "config": self._folder.address_of(self._configs[launch.name].file),
            "name": launch.name,
            "round": str(launch.round),
            "source": self._source,
        }

    def has_result(self, launch: CommandLaunch) -> bool:
        return launch.name in self._configs and _has_ended(self._configs[launch.name])


def _has_ended(config: ConfigOverview) -> bool:
    """Whether a config's proxy run has ended. One that failed has too: the study has a finding about it."""
    return config.state != "waiting" and not config.launch_failed
