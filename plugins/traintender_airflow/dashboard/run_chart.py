"""A run's timeline as one figure: a row for each track, all on one axis, with the marks drawn through them."""

from collections.abc import Sequence
from typing import Any

from traintender.domain.runs import Unit
from traintender.overview.timeline import UNIT_TITLES, Group, Mark, Track
from traintender_airflow.dashboard.panels import COLOURS, GREY, RED, Chart, Trace, band, label, line

_COLOURS: dict[Group, str] = {
    "loss": COLOURS[0],
    "training": COLOURS[6],
    "validation": COLOURS[2],
    "evals": COLOURS[3],
    "responses": COLOURS[4],
}
_MARK_COLOURS = {"critical": RED, "warning": COLOURS[1], "info": COLOURS[0], "best": COLOURS[2]}
# Each kind's name, its symbol, and its height in the strip of marks.
_MARKS = {
    "launch": ("Launch", "triangle-right", 0),
    "checkpoint": ("Checkpoint", "diamond", 1),
    "finding": ("Finding", "x", 2),
}
# In pixels. A gap holds the ticks of the row above and the title of the row below.
_STRIP, _LOSS_ROW, _ROW, _GAP, _TITLE = 44, 190, 84, 52, 28
_MARGIN = {"l": 48, "r": 12, "t": 26, "b": 40}
_MOST_LINES = 40  # more would hide the curves


def timeline_chart(unit: Unit, tracks: Sequence[Track], marks: Sequence[Mark], *, is_logarithmic: bool) -> Chart:
    """The figure of some tracks. Zooming into one row zooms all of them."""
    heights = [_LOSS_ROW if track.group == "loss" else _ROW for track in tracks]
    top = (_STRIP if marks else 0) + _TITLE
    total = top + sum(heights) + _GAP * (len(tracks) - 1)
    traces: list[Trace] = []
    layout: dict[str, Any] = {
        "height": total + _MARGIN["t"] + _MARGIN["b"],
        "margin": _MARGIN,
        "showlegend": False,
        "annotations": [],
        "shapes": [_line_through(mark) for mark in marks if mark.kind != "checkpoint"][-_MOST_LINES:],
    }
    for number, (track, height) in enumerate(zip(tracks, heights, strict=True), 1):
        suffix, colour = str(number) if number > 1 else "", _COLOURS[track.group]
        drawn = [band(track.title, track.x, [y or 0 for y in track.y], track.errors, colour)] if track.errors else []
        drawn.append(line(track.title, track.x, track.y, colour, joins_gaps=False))
        traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in drawn]
        scale = "log" if is_logarithmic and track.group == "loss" else "linear"
        layout[f"xaxis{suffix}"] = {
            "anchor": f"y{suffix}",
            "matches": "x" if suffix else None,
            "title": {"text": UNIT_TITLES[unit] if number == len(tracks) else ""},
            "uirevision": unit,
        }
        layout[f"yaxis{suffix}"] = {
            "anchor": f"x{suffix}",
            "domain": [max(1 - (top + height) / total, 0), 1 - top / total],
            "type": scale,
            "minorloglabels": "complete",
            "nticks": 6 if track.group == "loss" else 4,
            "uirevision": f"{track.title} {scale}",
        }
        layout["annotations"].append(_title(track.title, 1 - top / total))
        top += height + _GAP
    if marks:
        strip = len(tracks) + 1
        layout[f"yaxis{strip}"] = {
            "anchor": "x",
            "domain": [1 - _STRIP / total, 1],
            "range": [-0.6, len(_MARKS) - 0.4],
            "fixedrange": True,
            "visible": False,
        }
        traces += [_marks_trace(kind, marks, f"y{strip}") for kind in _MARKS if any(one.kind == kind for one in marks)]
    return Chart(f"By {UNIT_TITLES[unit].lower()}", {"data": traces, "layout": layout}, is_wide=True)


def _title(text: str, height: float) -> dict[str, Any]:
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "y": height, "yanchor": "bottom"}
    return place | {
        "text": f"<b>{label(text)}</b>",
        "showarrow": False,
        "xshift": -44,
        "yshift": 5,
        "font": {"size": 12},
    }


def _colour(mark: Mark) -> str:
    return _MARK_COLOURS.get(mark.style, GREY)


def _line_through(mark: Mark) -> dict[str, Any]:
    style = {"color": _colour(mark), "width": 1, "dash": "dot" if mark.kind == "finding" else "dash"}
    ends = {"x0": mark.x, "x1": mark.x, "yref": "paper", "y0": 0, "y1": 1}
    return ends | {"type": "line", "line": style, "layer": "between"}


def _marks_trace(kind: str, marks: Sequence[Mark], axis: str) -> Trace:
    """Marks at one position share a symbol, since only one of them could be pointed at."""
    name, symbol, height = _MARKS[kind]
    at: dict[float, list[Mark]] = {}
    for mark in marks:
        if mark.kind == kind:
            at.setdefault(mark.x, []).append(mark)
    firsts = [group[0] for group in at.values()]
    return {
        "name": name,
        "x": list(at),
        "y": [height] * len(at),
        "yaxis": axis,
        "mode": "markers",
        "marker": {
            "symbol": [f"{symbol}-open" if mark.style == "partial" else symbol for mark in firsts],
            "color": [_colour(mark) for mark in firsts],
            "size": 9,
        },
        "text": ["<br>".join(label(mark.text) for mark in group) for group in at.values()],
        "hoverinfo": "x+text",
    }
