"""Pictures of batches and backtests."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlesuite.base.dates.index import is_dated
from mlesuite.base.types import Mask
from mlesuite.batch.verdicts import percent
from mlesuite.results.figures import BLUE, GREY, ORANGE, RED, Figure, dots, panels, text, time_axis

LEVEL_COLOURS = BLUE, ORANGE, RED, "black"  # from the lowest level up
MOST_PANELS = 12
MOST_NAMES = 30  # along an axis, before they overlap
FEW_ROWS = 100  # each of so few gets a marker of its own, or a thick line
VIEW_MARGINS = 3  # the typical half-widths of an interval that a panel shows beyond its estimates


def paths(
    title: str, estimates: pd.DataFrame, intervals: Iterable[pd.DataFrame | None], categories: Sequence[str] | None
) -> Figure:
    """A panel for each column: a path through time, or dots if the rows are `categories`.

    `intervals` has each row's `conf_int`, or None where its fit failed.
    """
    chosen, title = estimates.columns[:MOST_PANELS], f"{title}: estimates and 95% intervals"
    if chosen.empty:
        raise ValueError("There is no free parameter to plot.")
    if estimates.shape[1] > MOST_PANELS:
        title += f", first {MOST_PANELS} of {estimates.shape[1]:,}; choose with names="
    tables = [None if table is None else table.reindex(chosen) for table in intervals]
    failed = np.array([table is None for table in tables])
    ends = np.array([np.full((len(chosen), 2), np.nan) if table is None else table for table in tables])

    figure, axes = panels([[str(i)] for i in range(len(chosen))], title, (10, 1.2 + 1.4 * len(chosen)), sharex=True)
    for (label, column), ax, bounds in zip(estimates.items(), axes.values(), ends.swapaxes(0, 1)):
        values = np.where(failed | np.isinf(column), np.nan, column)
        view = _view(values, bounds)
        lower, upper = np.where(np.isinf(bounds), bounds.clip(*view), bounds).T
        if categories is None:
            x = time_axis(ax, estimates.index)
            ax.plot(x, values, color=BLUE, lw=1, marker="." if len(x) < FEW_ROWS else "")
            ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, lw=0)
        else:
            x, every = np.arange(len(categories)), ceil(len(categories) / MOST_NAMES)
            ax.set_xticks(x[::every], list(map(text, categories[::every])), rotation=45, ha="right", fontsize="small")
            ax.plot(x, values, ".", color=BLUE)
            ax.vlines(x, lower, upper, color=BLUE, lw=0.8 if len(x) < FEW_ROWS else 0.2)
        ax.set_ylim(*np.clip(ax.get_ylim(), *view))
        ax.plot(x[failed], np.zeros(failed.sum()), "|", color=RED, transform=ax.get_xaxis_transform(), ms=12)
        ax.set_title(text(label), fontsize="medium", loc="left")
    if failed.any():
        figure.supxlabel("Red marks are fits that failed.", fontsize="small")
    return figure


def _view(values: np.ndarray, intervals: np.ndarray) -> tuple[float, float]:
    """The most that a panel shows, so that a few huge intervals do not flatten the rest. Infinite ones end there."""
    margins = abs(intervals - values[:, None])
    margins = margins[np.isfinite(margins) & (margins > 0)]
    if not len(margins):
        return -np.inf, np.inf
    reach = VIEW_MARGINS * np.median(margins)
    return np.nanmin(values) - reach, np.nanmax(values) + reach


def breaches(
    title: str,
    label: str,
    outcomes: pd.Series,
    forecasts: Mapping[float, pd.DataFrame],
    captions: Mapping[float, str],
    horizon: int,
) -> Figure:
    """The outcomes against each level's VaR, and a panel for each that counts the breaches which were `tested`."""
    levels, pnl = sorted(forecasts), outcomes.to_numpy()
    layout, heights = [["outcomes"], *([str(level)] for level in levels)], [5, *[2] * len(levels)]
    figure, axes = panels(layout, title, (10, sum(heights)), height_ratios=heights, sharex=True)
    top, *counts = axes.values()
    time = time_axis(top, outcomes.index)
    dots(top, time, pnl, GREY, label="outcome")
    for level, ax, colour in zip(levels, counts, cycle(LEVEL_COLOURS)):
        days = forecasts[level]
        breach, breach_colour = days["breach"].to_numpy(), colour if len(levels) > 1 else RED
        top.plot(time, -days["var"], color=colour, lw=0.9, label=f"{percent(level)} VaR")
        if len(levels) == 1:
            top.plot(time, -days["es"], color=ORANGE, lw=0.7, label=f"{percent(level)} ES")
        top.plot(
            time[breach], pnl[breach], "o", color=breach_colour, ms=3.5, zorder=3, label=f"{percent(level)} breach"
        )
        _running_count(ax, time, breach, days["tested"].to_numpy(), level, breach_colour)
        ax.set_title(captions[level], fontsize="small", loc="left")
        ax.set_ylabel("breaches so far" if horizon == 1 else "breaches so far,\nwithout overlap")
    top.set_ylabel(text(label))
    top.legend(frameon=False, ncols=7, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1.2)
    counts[0].legend(frameon=False, loc="upper left")
    unit = "date" if is_dated(outcomes.index) else "row"
    counts[-1].set_xlabel(unit if horizon == 1 else f"last {unit} of the horizon")
    return figure


def _running_count(ax: Axes, time: np.ndarray, breach: Mask, tested: Mask, level: float, colour: str) -> None:
    from scipy.stats import binom

    low, high = binom.interval(0.95, np.cumsum(tested), 1 - level)
    ax.fill_between(time, low, high, color=GREY, alpha=0.25, lw=0, label="95% range if the VaR is right")
    ax.step(time, np.cumsum(breach & tested), where="post", color=colour, lw=1.2)
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
