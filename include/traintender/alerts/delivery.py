"""Delivers a route's notices, its daily summary and a test, each as its service needs them."""

import uuid
from collections.abc import Iterator, Sequence

from apprise import NotifyType

from traintender.alerts.incidents import IncidentService, service_of
from traintender.alerts.links import Links
from traintender.alerts.services import instantiate
from traintender.alerts.settings import Route
from traintender.alerts.state import News, Notice, net_changes
from traintender.alerts.wording import Message, one_line, wordings
from traintender.core.findings import Finding, worst_first

_TYPES = {"critical": NotifyType.FAILURE, "warning": NotifyType.WARNING, "info": NotifyType.INFO}


def deliver(name: str, route: Route, notices: Sequence[Notice], links: Links) -> Iterator[int]:
    """Send a route's notices, and yield how many more have arrived, so that a retry repeats none.

    With no notices, this only checks the URL.
    """
    service = service_of(instantiate(name, route))
    if isinstance(service, IncidentService) and notices:
        for notice in notices:
            _open_and_close(service, notice, links)
            yield 1
        return
    news = net_changes(notices)
    if news.opened or news.resolved:
        service.send(wordings(news, links, service.longest_title), _type(news.opened))
    yield len(notices)


def deliver_summary(name: str, route: Route, summary: Sequence[Message]) -> None:
    """Send a route its daily summary. Where a message is an incident, that is closed at once."""
    service = service_of(instantiate(name, route))
    if isinstance(service, IncidentService):
        incident = uuid.uuid4().hex
        service.open(incident, summary, NotifyType.INFO, summary[0].link)
        service.close(incident, summary)
    else:
        service.send(summary, NotifyType.INFO)


def deliver_test(name: str, route: Route, links: Links) -> None:
    """Send a route a message that says only that it works. An incident stays open, to show whom it pages."""
    service = service_of(instantiate(name, route))
    message = Message("[test] traintender", [one_line(f"The route `{name}` works. Nothing is wrong.")], links.page(""))
    if isinstance(service, IncidentService):
        service.open(uuid.uuid4().hex, [message], NotifyType.INFO, message.link)
    else:
        service.send([message], NotifyType.INFO)


def _open_and_close(service: IncidentService, notice: Notice, links: Links) -> None:
    if notice.opened:
        opening = wordings(News(notice.opened, [], notice.worsened), links, service.longest_title)
        service.open(notice.incident, opening, _type(notice.opened), links.finding(notice.opened[0].id))
    if notice.resolved:
        closing = list(wordings(News([], notice.resolved, {}), links, service.longest_title))
    else:
        closing = [Message("[replaced] traintender", ["Its findings have worsened, and have a new incident."])]
    for incident in notice.ends:
        service.close(incident, closing)
    if notice.ends_unkeyed:
        service.close_unkeyed(closing)


def _type(opened: Sequence[Finding]) -> NotifyType:
    return _TYPES[worst_first(opened)[0].severity] if opened else NotifyType.SUCCESS
