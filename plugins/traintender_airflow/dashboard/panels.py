"""What a pipeline's page is made of, and the charts in it as Plotly's JSON."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import urlencode

from traintender.core.summaries import JobSummary
from traintender.domain.reports.base import Report
from traintender_airflow.addresses import page

# Mid tones, which stand out on a light and on a dark page. Red is kept for what is wrong.
COLOURS = ("#3b82f6", "#e8930c", "#14a889", "#a668f0", "#e36fb1", "#84a814", "#22b3d6", "#a07a5a")
RED, GREY = "#e5484d", "#8b93a1"

Trace = dict[str, Any]
R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class ReportedJob(Generic[R]):
    """A job on the page, with its report."""

    job: JobSummary
    report: R
    colour: str
    has_namesake: bool = False  # in another source

    @property
    def name(self) -> str:
        return self.job.label if self.has_namesake else self.job.title


@dataclass(frozen=True)
class Cell:
    """A text in a table or a card that has a style or a link."""

    text: str
    style: Literal["", "good", "critical", "quiet", "code"] = ""  # code is for hashes; the others make a badge
    href: str | None = None  # of a file to download


Value = Cell | str | float | datetime | None


@dataclass(frozen=True)
class PanelTable:
    """A panel's table: its headings and its rows."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]

    def is_numeric(self, column: int) -> bool:
        return all(isinstance(row[column], int | float | None) for row in self.rows)


@dataclass(frozen=True)
class Card:
    """A box of named values."""

    figures: Mapping[str, Value]  # side by side
    lines: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    """A titled figure, as Plotly's JSON."""

    title: str
    plot: dict[str, Any]
    is_wide: bool = False


@dataclass(frozen=True)
class QueryControl:
    """A control that comes back as a key of the query. Without options, it takes text."""

    key: str
    label: str
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Panel:
    """One titled section of a pipeline's page."""

    title: str
    note: str = ""
    controls: Sequence[QueryControl] = ()
    cards: Sequence[Card] = ()
    table: PanelTable | None = None
    charts: Sequence[Chart] = ()
    pictures: Mapping[str, str] = field(default_factory=dict)  # addresses, by caption


def data_link(pipeline: str, job: JobSummary, path: str) -> str:
    """The address at which one of a job's output files is downloaded."""
    return f"{page('data')}/{pipeline}?{urlencode({'path': f'{job.folder}/{path}'})}"


def figure(value: float | None) -> str:
    """Format a number with four significant digits, and all of those before the point."""
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def label(text: str) -> str:
    """Escape a text for Plotly, which reads tags and entities in whatever it draws."""
    return html.escape(text, quote=False)


def line(name: str, x: Sequence[Any], y: Sequence[float | None], colour: str, *, joins_gaps: bool = True) -> Trace:
    """A trace that draws one curve."""
    return {
        "name": label(name),
        "legendgroup": label(name),  # it is hidden and shown together with the other traces of this group
        "x": x,
        "y": y,
        "mode": "lines+markers" if len(x) <= 40 else "lines",
        "line": {"color": colour, "width": 1.8},
        "marker": {"size": 4},
        "connectgaps": joins_gaps,
    }


def band(name: str, x: Sequence[float], y: Sequence[float], errors: Sequence[float], colour: str) -> Trace:
    """A trace that shades the errors around the curve of this name."""
    lows, highs = ([value + sign * error for value, error in zip(y, errors, strict=True)] for sign in (-1, 1))
    return {
        "legendgroup": label(name),
        "x": [*x, *reversed(x)],
        "y": [*highs, *reversed(lows)],
        "mode": "none",
        "fill": "toself",
        "fillcolor": f"rgba({', '.join(map(str, bytes.fromhex(colour[1:])))}, 0.14)",
        "hoverinfo": "skip",
    }


def plot(traces: Sequence[Trace], x: str, y: str, **layout: Any) -> dict[str, Any]:
    """A figure of these traces, with the titles of its axes.

    `layout` is Plotly's: it may add to the axes, and hold further axes, shapes and annotations. Each trace that has a
    name is in the legend, unless it or the layout says `showlegend=False`.
    """
    for axis, title in (("xaxis", x), ("yaxis", y)):
        layout[axis] = {"title": {"text": label(title)}, **layout.get(axis, {})}
    return {"data": traces, "layout": layout}


def by_category(names: Sequence[str], per_row: int = 26) -> dict[str, Any]:
    """The layout for one row for each name, at y = 0, 1, ... from the top. Names may repeat, or look like numbers."""
    shown = [label(name if len(name) <= 60 else f"{name[:59]}\N{HORIZONTAL ELLIPSIS}") for name in names]
    axis = {
        "tickvals": list(range(len(names))),
        "ticktext": shown,
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
    }
    return {"yaxis": axis, "height": max(len(names) * per_row + 100, 170)}


@dataclass(frozen=True)
class View(Generic[R]):
    """A pipeline's type of report, and how reports are drawn. Each `views/<pipeline>.py` has one, named `VIEW`."""

    report: type[R]
    panels: Callable[[Sequence[ReportedJob[R]], Mapping[str, str]], Iterable[Panel]]
