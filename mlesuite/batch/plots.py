"""Pictures of batches and backtests."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlesuite.batch.batch import Batch, key_name
from mlesuite.batch.samples import Windows
from mlesuite.results.figures import BLUE, GREY, ORANGE, RED, Figure, dots, panels, text, time_axis

if TYPE_CHECKING:
    from mlesuite.batch.backtesting import Backtest

MOST_PANELS = 12
MOST_NAMES = 30


def paths(batch: Batch, names: Sequence[str] | None) -> Figure:
    """A panel for each parameter: a path where the rows follow each other in time, and dots otherwise."""
    likelihood = batch[batch.status.ne("error").idxmax()].likelihood
    estimates, title = batch.params, f"{batch.model.title}: estimates and 95% intervals"
    chosen = list(likelihood.index[likelihood.free])
    if names is not None:
        estimates = estimates.join(batch.derived)
        chosen = likelihood.choose(names, list(estimates.columns))
    if not chosen:
        raise ValueError("There is no free parameter to plot.")
    if len(chosen) > MOST_PANELS:
        chosen, title = chosen[:MOST_PANELS], f"{title}, first {MOST_PANELS} of {len(chosen):,}; choose with names="
    failed = np.array([row.failed for row in batch.rows])
    estimates = estimates[chosen].replace([np.inf, -np.inf], np.nan)
    estimates[failed] = np.nan
    ends = np.full((len(batch), len(chosen), 2), np.nan)
    for i in np.flatnonzero(~failed):
        ends[i] = batch._fit(i).conf_int().reindex(chosen)

    figure, axes = panels([[str(i)] for i in range(len(chosen))], title, (10, 1.2 + 1.4 * len(chosen)), sharex=True)
    in_time = isinstance(batch.samples, Windows) or isinstance(batch.index, pd.DatetimeIndex | pd.PeriodIndex)
    for label, ax, intervals in zip(chosen, axes.values(), ends.swapaxes(0, 1)):
        values = estimates[label].to_numpy()
        view = _view(values, intervals)
        lower, upper = np.where(np.isinf(intervals), intervals.clip(*view), intervals).T
        if in_time:
            x = time_axis(ax, batch.index)
            ax.plot(x, values, color=BLUE, lw=1, marker="." if len(x) < 100 else "")
            ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, lw=0)
        else:
            x = _categories(ax, batch.index)
            ax.plot(x, values, ".", color=BLUE)
            ax.vlines(x, lower, upper, color=BLUE, lw=0.8 if len(x) < 100 else 0.2)
        ax.set_ylim(np.clip(ax.get_ylim(), *view))
        ax.plot(x[failed], np.zeros(failed.sum()), "|", color=RED, transform=ax.get_xaxis_transform(), ms=12)
        ax.set_title(text(label), fontsize="medium", loc="left")
    if failed.any():
        figure.supxlabel("Red marks are fits that failed.", fontsize="small")
    return figure


def _categories(ax: Axes, index: pd.Index) -> np.ndarray:
    x = np.arange(len(index))
    named = x[:: -(-len(x) // MOST_NAMES)]
    ax.set_xticks(named, [text(key_name(index[i])) for i in named], rotation=45, ha="right", fontsize="small")
    return x


def _view(values: np.ndarray, intervals: np.ndarray) -> tuple[float, float]:
    """The most that a panel shows, so that a few huge intervals do not flatten the rest. Infinite ones end there."""
    margins = abs(intervals - values[:, None])
    margins = margins[np.isfinite(margins) & (margins > 0)]
    if not len(margins):
        return -np.inf, np.inf
    reach = 3 * np.median(margins)
    return np.nanmin(values) - reach, np.nanmax(values) + reach


def breaches(backtest: "Backtest") -> Figure:
    from scipy.stats import binom

    forecasts, pnl, share = backtest.forecasts, backtest.pnl.to_numpy(), 1 - backtest.level
    figure, axes = panels("R;C", backtest.title, (10, 6.5), height_ratios=[5, 2], sharex=True)
    time, breach = time_axis(axes["R"], forecasts.index), forecasts["breach"].to_numpy()
    dots(axes["R"], time, pnl, GREY, label="outcome")
    axes["R"].plot(time, -forecasts["var"], color=BLUE, lw=1, label="VaR")
    axes["R"].plot(time, -forecasts["es"], color=ORANGE, lw=0.7, label="ES")
    axes["R"].plot(time[breach], pnl[breach], "o", color=RED, ms=4, label="breach")
    axes["R"].legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))

    days = np.cumsum(np.isfinite(pnl + forecasts["var"].to_numpy()))
    low, high = binom.interval(0.95, days, share)
    axes["C"].fill_between(time, low, high, color=GREY, alpha=0.25, lw=0, label="95% range if the VaR is right")
    axes["C"].step(time, np.cumsum(breach), where="post", color=RED, lw=1.2, label="breaches so far")
    axes["C"].set_title(backtest.count, fontsize="medium")
    axes["C"].yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes["C"].legend(frameon=False, loc="upper left")
    return figure
