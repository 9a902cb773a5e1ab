"""The text of a notification, in several lengths, since each service has its own limit."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from traintender.alerts.links import Links
from traintender.alerts.state import MOST_NAMED, News
from traintender.core.findings import Finding, worst_first
from traintender.core.names import counted, printable
from traintender.domain.finding_kinds import details_of

_LONGEST_LINE = 400
_LONGEST_TITLE = 200
_SHORTEST_TEXT = 40  # for which a link is given up


class Message(NamedTuple):
    """A notification as plain text."""

    title: str
    lines: Sequence[str]
    link: str | None = None

    @property
    def body(self) -> str:
        return "\n".join(filter(None, (*self.lines, self.link)))


def one_line(text: str, longest: int = _LONGEST_LINE) -> str:
    """Shorten text to one printable line. A name with a line break in it must not pass for a second finding."""
    shown = printable(text.replace("\n", " "))
    return shown if len(shown) <= longest else f"{shown[: max(longest - 3, 0)]}..."


def fitted(wordings: Iterable[Message], fits: Callable[[Message], bool]) -> Message:
    """The first wording that fits. If none does, the last is cut short, and keeps its link if there is any room."""
    for message in wordings:
        if fits(message):
            return message
    text = " ".join(message.lines)

    def cut(length: int, link: str | None) -> Message:
        rest = one_line(text, max(length - len(message.title), 0))
        return Message(one_line(message.title, length), [" ".join(filter(None, (rest, link)))])

    link = message.link if fits(cut(_SHORTEST_TEXT, message.link)) else None
    lengths = range(len(message.title) + len(text) + 1)
    too_long = bisect_left(lengths, True, key=lambda length: not fits(cut(length, link)))
    return cut(max(too_long - 1, 0), link)


def wordings(news: News, links: Links, longest_title: int = _LONGEST_TITLE) -> Iterator[Message]:
    """Word one message, from the fullest form to the tersest: a single finding, or a digest of several."""
    opened, resolved = worst_first(news.opened), worst_first(news.resolved)
    if len(opened) + len(resolved) == 1:
        yield from _single(news, links, min(longest_title, _LONGEST_TITLE))
        return
    title, worst = _digest_title(news), links.finding((*opened, *resolved)[0].id)

    def listed(most: int, longest: int, each: Links) -> list[str]:
        named = opened[: min(most, MOST_NAMED)]
        ended = resolved[: min(most - len(named), MOST_NAMED)]
        return [
            *(_line(one, _label(one, news), longest, each) for one in named),
            *_tally(opened[len(named) :], "new"),
            *(_line(one, "resolved", longest, each) for one in ended),
            *_tally(resolved[len(ended) :], "resolved"),
        ]

    yield Message(title, listed(2 * MOST_NAMED, _LONGEST_LINE, links), links.page("history"))
    for longest in (_LONGEST_LINE, 100):
        yield Message(title, listed(2 * MOST_NAMED, longest, Links()), worst)
    for most in range(min(len(opened) + len(resolved), 2 * MOST_NAMED), 0, -1):
        yield Message(title, listed(most, 0, Links()), worst)


def _single(news: News, links: Links, longest_title: int) -> Iterator[Message]:
    (finding,) = (*news.opened, *news.resolved)
    title = f"[{finding.severity if news.opened else 'resolved'}] {details_of(finding.kind).title}: {finding.place}"
    place = [one_line(finding.place)] if len(title) > longest_title else []
    text = finding.message if news.opened else f"No longer open: {finding.message}"
    worse = f"Worsened from {before}. " if (before := news.worsened.get(finding.id)) else ""
    opened = f"{worse}Opened {finding.since:%Y-%m-%d %H:%M} UTC, id {finding.id}"
    for longest in range(2 * _LONGEST_LINE, 79, -40):
        lines = [*place, one_line(text, longest), opened]
        yield Message(one_line(title, longest_title), lines, links.finding(finding.id))


def _digest_title(news: News) -> str:
    opened = worst_first(news.opened)
    if not opened:
        return f"[resolved] {counted(len(news.resolved), 'finding')}"
    severities = Counter(one.severity for one in opened if one.id not in news.worsened)
    tally = ", ".join(f"{count:,} {name}" for name, count in severities.items())
    parts = [
        f"{counted(severities.total(), 'new finding')} ({tally})" if severities else "",
        f"{len(news.worsened):,} worsened" if news.worsened else "",
        f"{len(news.resolved):,} resolved" if news.resolved else "",
    ]
    return f"[{opened[0].severity}] {', '.join(filter(None, parts))}"


def _label(finding: Finding, news: News) -> str:
    before = news.worsened.get(finding.id)
    return f"{finding.severity}, was {before}" if before else finding.severity


def _line(finding: Finding, label: str, longest: int, links: Links) -> str:
    """One finding in a digest. `longest` is the room for its message, and may be none."""
    head = one_line(f"[{label}] {details_of(finding.kind).title}: {finding.place}", _LONGEST_TITLE)
    line = f"{head}: {one_line(finding.message, longest)}" if longest else head
    return " ".join(filter(None, (line, links.finding(finding.id))))


def _tally(findings: Sequence[Finding], adjective: str) -> list[str]:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(one.kind for one in findings).most_common())
    return [f"... and {len(findings):,} more {adjective}: {kinds}"] if findings else []
