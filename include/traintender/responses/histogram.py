"""Draws a histogram of lengths."""

import io
import math
import warnings
from collections.abc import Sequence
from statistics import fmean, median

from traintender.core.names import counted

_MOST_BINS = 40


def draw(title: str, lengths: Sequence[int]) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    # Bins of a whole number of tokens: fractional ones would hold unequal numbers of possible lengths.
    width = math.ceil((max(lengths) - min(lengths) + 1) / _MOST_BINS)
    edges = [edge - 0.5 for edge in range(min(lengths), max(lengths) + width + 1, width)]
    axes.hist(lengths, bins=edges, color="#4c78a8", edgecolor="white", linewidth=0.5)
    axes.axvline(median(lengths), color="#222222", label=f"median {median(lengths):,.1f}")
    axes.axvline(fmean(lengths), color="#e45756", linestyle="--", label=f"mean {fmean(lengths):,.1f}")
    shown = title if len(title) <= 50 else f"{title[:47]}..."
    axes.set_title(f"{shown} ({counted(len(lengths), 'response')})", parse_math=False, loc="left")
    axes.set(xlabel="Length in tokens", ylabel="Responses")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(image, format="png")
    return image.getvalue()
