"""Figures that leave pyplot and the user's styles alone, and the panels that several plots share."""

from collections.abc import Callable
from io import BytesIO
from math import ceil
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from numpy.typing import ArrayLike
from scipy.special import ndtri

from mlesuite.base.dates.index import is_dated
from mlesuite.base.dates.spacing import wall_clock
from mlesuite.base.types import LEAST_PIT, Array
from mlesuite.inference.hypotheses import critical

BLUE, ORANGE, GREEN, RED, GREY = "#1f77b4", "#e07b00", "#2e7d32", "#c62828", "#8a8f98"

TAIL_POINTS, BODY_POINTS = 2000, 1000  # a Q-Q plot draws every point of each tail, and thins the body, where they merge


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows once, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def panels(
    layout: Any, title: str, size: tuple[float, float] = (10, 6), **options: Any
) -> tuple[Figure, dict[Any, Axes]]:
    """A figure with named axes, laid out as by `subplot_mosaic`."""
    figure = Figure(figsize=size, dpi=90, layout="constrained")
    figure.suptitle(text(title))
    axes = figure.subplot_mosaic(layout, **options)
    for ax in axes.values():
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def grid(count: int, title: str) -> tuple[Figure, list[Axes]]:
    """A figure with small panels in rows."""
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4 if count <= 16 else 5
    rows = ceil(count / columns)
    layout = [[str(i) if i < count else "." for i in range(r * columns, (r + 1) * columns)] for r in range(rows)]
    figure, axes = panels(layout, title, (max(3.1 * columns, 7), 2.3 * rows + 0.9))
    for ax in axes.values():
        ax.locator_params(nbins=4)
        ax.ticklabel_format(scilimits=(-3, 5), useOffset=False)
    return figure, list(axes.values())


def text(label: object) -> str:
    """A user's text, safe from being read as mathematics."""
    return str(label).replace("$", r"\$")


def time_axis(ax: Axes, index: pd.Index) -> np.ndarray:
    """Positions for rows: their dates or numbers, or else their order."""
    if is_dated(index):
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        return wall_clock(index).to_numpy()
    return index.to_numpy() if index.dtype.kind in "iuf" and index.is_monotonic_increasing else np.arange(len(index))


def dots(ax: Axes, x: ArrayLike, y: ArrayLike, color: str = BLUE, **style: Any) -> None:
    ax.plot(x, y, ".", ms=6 if np.size(x) < 200 else 2.5, color=color, **style)


def band(
    ax: Axes, x: ArrayLike, values: ArrayLike, se: ArrayLike, color: str = BLUE, lowest: float = -np.inf, **style: Any
) -> None:
    """Shade each estimate's 95% Wald interval, down to the `lowest` value that the quantity can take."""
    centre, margin = np.asarray(values), critical(0.95) * np.asarray(se)
    ax.fill_between(x, np.maximum(centre - margin, lowest), centre + margin, color=color, alpha=0.2, lw=0, **style)


def bulk(values: Array) -> tuple[float, float]:
    """The range of a histogram: all the values, but for those far out in a long tail."""
    least, low, high, most = np.quantile(values[np.isfinite(values)], [0, 0.05, 0.95, 1])
    reach = high - low or np.inf
    return max(least, low - reach), min(most, high + reach)


def quantile_plot(ax: Axes, expected: Callable[[Array], Array], observed: Array, unit: str) -> None:
    """Sorted observations against the model's quantiles, which `expected` gives for an array of probabilities."""
    observed = np.sort(observed[np.isfinite(observed)])
    count = len(observed)
    tail = np.arange(min(count, TAIL_POINTS))
    ranks = np.unique(np.r_[tail, count - 1 - tail, np.linspace(0, count - 1, BODY_POINTS).astype(int)])
    quantiles = expected((ranks + 0.5) / count)
    dots(ax, quantiles, observed[ranks])
    ax.plot(quantiles[[0, -1]], quantiles[[0, -1]], color=ORANGE, lw=1.2)
    ax.set(title="Q-Q plot", xlabel=f"model {unit}", ylabel=f"observed {unit}")


def pit_plot(ax: Axes, pit: pd.Series) -> None:
    """A Q-Q plot for any distribution: the PIT's normal scores lie on the line if the distribution is right."""
    quantile_plot(ax, ndtri, ndtri(pit.to_numpy().clip(LEAST_PIT, 1 - LEAST_PIT)), "normal score")
