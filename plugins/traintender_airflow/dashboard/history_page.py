"""The History page: what happened in the fleet, newest first. It reads only the days that it shows."""

from collections import Counter
from collections.abc import Mapping
from datetime import timedelta

from traintender.core.events import Event, read_events
from traintender.overview.history import is_visible, title_of, topic_of
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.rendering import render

# By their values in the query, each with its title.
_SPANS = {
    "6h": ("Last 6 hours", timedelta(hours=6)),
    "": ("Last 24 hours", timedelta(days=1)),
    "3d": ("Last 3 days", timedelta(days=3)),
    "7d": ("Last 7 days", timedelta(days=7)),
    "30d": ("Last 30 days", timedelta(days=30)),
}
_MOST_EVENTS = 200  # until the user asks for all


def history_page(context: PageContext, query: Mapping[str, str]) -> str:
    """Render the events of the span that the query names, as far as they fit its filter."""
    _, span = _SPANS.get(query.get("since", ""), _SPANS[""])
    events: list[Event] = []
    problem = None
    try:
        events = read_events(context.fleet.output, context.fleet_status.now - span) if context.fleet else []
    except OSError as error:
        problem = f"The history cannot be read: {error}"
    words = query.get("q", "").casefold().split()

    def fits(event: Event) -> bool:
        text = f"{event.place} {title_of(event)} {event.message}".casefold() if words else ""
        return query.get("pipeline", "") in ("", event.pipeline) and all(word in text for word in words)

    events = [event for event in reversed(events) if is_visible(event, context.rights.read) and fits(event)]
    chosen = [event for event in events if query.get("topic", "") in ("", topic_of(event))]
    return render(
        "history.html",
        context,
        "history",
        query=query,
        spans={key: title for key, (title, _) in _SPANS.items()},
        problem=problem,
        topics=Counter(map(topic_of, events)),
        total=len(chosen),
        events=chosen[: None if query.get("all") else _MOST_EVENTS],
    )
