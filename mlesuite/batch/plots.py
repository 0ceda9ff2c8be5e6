"""Pictures of batches and backtests."""

from collections.abc import Iterable, Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from mlesuite.results.figures import BLUE, GREY, ORANGE, RED, Figure, dots, panels, text, time_axis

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


def breaches(title: str, count: str, forecasts: pd.DataFrame, outcomes: pd.Series, tail_probability: float) -> Figure:
    from scipy.stats import binom

    pnl = outcomes.to_numpy()
    figure, axes = panels("R;C", title, (10, 6.5), height_ratios=[5, 2], sharex=True)
    time, breach = time_axis(axes["R"], forecasts.index), forecasts["breach"].to_numpy()
    dots(axes["R"], time, pnl, GREY, label="outcome")
    axes["R"].plot(time, -forecasts["var"], color=BLUE, lw=1, label="VaR")
    axes["R"].plot(time, -forecasts["es"], color=ORANGE, lw=0.7, label="ES")
    axes["R"].plot(time[breach], pnl[breach], "o", color=RED, ms=4, label="breach")
    axes["R"].legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))

    days = np.cumsum(np.isfinite(pnl + forecasts["var"].to_numpy()))
    low, high = binom.interval(0.95, days, tail_probability)
    axes["C"].fill_between(time, low, high, color=GREY, alpha=0.25, lw=0, label="95% range if the VaR is right")
    axes["C"].step(time, np.cumsum(breach), where="post", color=RED, lw=1.2, label="breaches so far")
    axes["C"].set_title(count, fontsize="medium")
    axes["C"].yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes["C"].legend(frameon=False, loc="upper left")
    return figure
