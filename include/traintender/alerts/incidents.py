"""The services in which a message is an incident, which pages somebody until it is closed.

Left to itself, Apprise gives all incidents one key, or derives the key from a title that changes when a finding
resolves. So each incident is given a key of its own here, through the attribute that its plugin has for that.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import requests
from apprise import NotifyBase, NotifyType
from apprise.plugins.betterstack import BetterStackMode, NotifyBetterStack
from apprise.plugins.firehydrant import NotifyFireHydrant
from apprise.plugins.goalert import NotifyGoAlert
from apprise.plugins.ilert import NotifyILert
from apprise.plugins.incidentio import NotifyIncidentIO
from apprise.plugins.jira import JIRA_API_LOOKUP, NotifyJira
from apprise.plugins.lfgalarm import NotifyLFGAlarm
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP, NotifyOpsgenie
from apprise.plugins.opsimate import NotifyOpsiMate
from apprise.plugins.pagerduty import NotifyPagerDuty
from apprise.plugins.pagertree import NotifyPagerTree
from apprise.plugins.signl4 import NotifySIGNL4
from apprise.plugins.spike import NotifySpike
from apprise.plugins.splunk import NotifySplunk
from apprise.plugins.squadcast import NotifySquadcast
from apprise.plugins.xmatters import NotifyXMatters

from traintender.alerts.services import Service, unlogged
from traintender.alerts.wording import Message


class IncidentService(Service):
    """A service in which an incident is opened and closed by its key. The arguments are its plugin's own words."""

    def __init__(self, plugin: NotifyBase, key: str = "dedup", opens: str = "trigger", closes: str = "resolve") -> None:
        super().__init__(plugin)
        self._key, self._opens, self._closes = key, opens, closes

    @property
    def has_mentions(self) -> bool:
        return False

    def open(self, incident: str, wordings: Iterable[Message], kind: NotifyType, link: str | None) -> None:
        messages = list(wordings)
        with self._given(**self._opening(incident, messages[0], link)):
            self.send(messages, kind)

    def close(self, incident: str, wordings: Iterable[Message]) -> None:
        with self._given(**self._closing(incident)):
            self.send(wordings, NotifyType.SUCCESS)

    def close_unkeyed(self, wordings: Iterable[Message]) -> None:
        """Close what a release that gave incidents no keys has opened, where that can be done."""

    def _opening(self, incident: str, fullest: Message, link: str | None) -> dict[str, object]:
        click = {"click": link} if getattr(self.plugin, "click", True) is None else {}  # the service's own button
        return {self._key: incident, "action": self._opens, **click}

    def _closing(self, incident: str) -> dict[str, object]:
        return {self._key: incident, "action": self._closes}

    @contextmanager
    def _given(self, **attributes: object) -> Iterator[None]:
        before = {name: getattr(self.plugin, name) for name in attributes}
        vars(self.plugin).update(attributes)
        try:
            yield
        finally:
            vars(self.plugin).update(before)


class _PagerDuty(IncidentService):
    """Its summary is short, but its details have room for the whole message."""

    plugin: NotifyPagerDuty

    def _opening(self, incident: str, fullest: Message, link: str | None) -> dict[str, object]:
        return super()._opening(incident, fullest, link) | {"details": {"message": fullest.body} | self.plugin.details}


class _Splunk(IncidentService):
    """The URL's `entity_id` stays as the start of each key, and its `action` still says how loudly to open."""

    plugin: NotifySplunk

    def close_unkeyed(self, wordings: Iterable[Message]) -> None:
        with self._given(action="recovery"):
            self.send(wordings, NotifyType.SUCCESS)

    def _opening(self, incident: str, fullest: Message, link: str | None) -> dict[str, object]:
        return {"entity_id": f"{self.plugin.entity_id}/{incident}"}

    def _closing(self, incident: str) -> dict[str, object]:
        return {"entity_id": f"{self.plugin.entity_id}/{incident}", "action": "recovery"}


class _Signl4(IncidentService):
    """A `status` in its URL would overrule the action."""

    def _closing(self, incident: str) -> dict[str, object]:
        return super()._closing(incident) | {"status": None}


class _Opsgenie(IncidentService):
    """Opsgenie, and Jira Service Management, which has its API. Apprise closes only what the same process opened."""

    plugin: NotifyOpsgenie | NotifyJira

    def close(self, incident: str, wordings: Iterable[Message]) -> None:
        plugin, has_arrived = self.plugin, False
        regions = JIRA_API_LOOKUP if isinstance(plugin, NotifyJira) else OPSGENIE_API_LOOKUP
        with unlogged(), suppress(requests.RequestException):
            answer = requests.post(
                f"{regions[str(plugin.region_name)]}/{incident}/close",
                params={"identifierType": "alias"},
                headers={"Authorization": f"GenieKey {plugin.apikey}"},
                json={"source": plugin.app_desc, "note": next(iter(wordings)).title},
                verify=plugin.verify_certificate,
                timeout=plugin.request_timeout,
            )
            has_arrived = answer.ok
        self.require(has_arrived)

    def _opening(self, incident: str, fullest: Message, link: str | None) -> dict[str, object]:
        # One request for each responder would be taken for repeats of the first, since they have its alias.
        return {"alias": incident, "action": "new", "batch_size": self.plugin.default_batch_size}


class _OpensOnly(IncidentService):
    """A service in which Apprise can close nothing, so that word of a resolution would only page once more."""

    def close(self, incident: str, wordings: Iterable[Message]) -> None:
        pass

    def _opening(self, incident: str, fullest: Message, link: str | None) -> dict[str, object]:
        return {}


def service_of(plugin: NotifyBase) -> Service:
    """Wrap one of Apprise's plugins in what is known of its service."""
    match plugin:
        case NotifyPagerDuty():
            return _PagerDuty(plugin)
        case NotifySplunk():
            return _Splunk(plugin)
        case NotifyOpsgenie() | NotifyJira():
            return _Opsgenie(plugin)
        case NotifySIGNL4():
            return _Signl4(plugin, key="external_id")
        case NotifyPagerTree():
            return IncidentService(plugin, key="thirdparty", opens="create")
        case NotifyGoAlert():
            return IncidentService(plugin, closes="close")
        case NotifyFireHydrant() | NotifyILert() | NotifyIncidentIO() | NotifyOpsiMate() | NotifySquadcast():
            return IncidentService(plugin)
        case NotifyBetterStack(mode=BetterStackMode.INCIDENT) | NotifyLFGAlarm() | NotifySpike() | NotifyXMatters():
            return _OpensOnly(plugin)
    return Service(plugin)
