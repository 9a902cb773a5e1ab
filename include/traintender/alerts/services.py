"""One route's service, as Apprise reaches it: what fits in a message, and how one is sent.

Apprise's own log and errors can quote a URL's secrets, so none of their text gets out.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from apprise import Apprise, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.conversion import convert_between

from traintender.alerts.settings import Route
from traintender.alerts.wording import Message, fitted
from traintender.core.environment import fill_in
from traintender.core.errors import BadInputError, UnavailableError

# Chat services call people by `@everyone`, `<@123>`, `<users/all>` or `<at ...>`. An invisible space breaks each.
_MENTION = re.compile(r"@|<(?=users/|at\b)")
_VERBATIM = {"JSON", "XML", "Form", "E-Mail"}  # read by programs, or without mentions
_TITLE_MARKUP = 20  # the most that Apprise adds around a title that counts towards the body


class Service:
    """A service that takes plain messages, such as a chat, mail or a webhook."""

    def __init__(self, plugin: NotifyBase) -> None:
        self.plugin = plugin

    @property
    def longest_title(self) -> int:
        return self.plugin.title_maxlen if self.plugin.title_maxlen > 0 else self.plugin.body_maxlen

    @property
    def has_mentions(self) -> bool:
        return str(self.plugin.service_name) not in _VERBATIM

    def send(self, wordings: Iterable[Message], kind: NotifyType) -> None:
        """Send the fullest wording that the service takes whole."""
        title, body = self._texts(fitted(wordings, self._fits))
        with unlogged():
            self.require(bool(Apprise(self.plugin).notify(body, title, kind, body_format=NotifyFormat.TEXT)))

    def require(self, has_arrived: bool) -> None:
        if not has_arrived:
            raise UnavailableError(f"{self.plugin.service_name} could not be reached, or refused the message")

    def _texts(self, message: Message) -> tuple[str, str]:
        if not self.has_mentions:
            return message.title, message.body
        return _MENTION.sub("\\g<0>\u200b", message.title), _MENTION.sub("\\g<0>\u200b", message.body)

    def _fits(self, message: Message) -> bool:
        """Whether Apprise would leave a message uncut, once it has escaped it for the service."""
        plugin = self.plugin
        if plugin.overflow_mode == OverflowMode.SPLIT:  # the URL asks for several messages
            return True
        target = plugin.resolve_format(NotifyFormat.TEXT)
        title, body = (convert_between(NotifyFormat.TEXT, target, text) for text in self._texts(message))
        lines = message.body.count("\n") + 1 + (plugin.title_maxlen <= 0)
        if 0 < plugin.body_max_line_count < lines:
            return False
        shares_room = plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title
        text = f"{title}{'.' * _TITLE_MARKUP}{body}" if shares_room else body
        return max(len(text), len(plugin.dialect_convert(text, target))) <= plugin.body_maxlen


def instantiate(name: str, route: Route) -> NotifyBase:
    """Apprise's plugin for a route's URL. Raises BadInputError if there is none."""
    key = f"alerts.routes.{name}.url"
    url = fill_in(route.url.get_secret_value(), key)
    with unlogged():
        try:
            plugin = Apprise.instantiate(url)
        except Exception:  # each service parses its own URLs, and some stumble
            plugin = None
    if plugin is None:
        raise BadInputError(f"{key}: Apprise does not accept this URL; try it with `apprise --dry-run`")
    if plugin.overflow_mode == OverflowMode.UPSTREAM:  # a service would refuse a long digest at every retry
        plugin.overflow_mode = OverflowMode.TRUNCATE
    return plugin


@contextmanager
def unlogged() -> Iterator[None]:
    """Turn off all logging. Not only Apprise logs: urllib3 quotes each request's path, which is a webhook's secret."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
