"""A fit of extremes against its data, and the choice of a threshold."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.forecast.exceedances import fit_excesses
from mlesuite.inference import covariance
from mlesuite.models.extremes.fit import ExtremesFit
from mlesuite.results.figures import BLUE, GREY, ORANGE, Figure, band, dots, panels, quantile_plot, text

PERIODS, THRESHOLDS = 12, 30
"""How many points a curve has. Each takes a profile or a fit."""

FEWEST_EXCESSES = 15


def return_levels(fit: ExtremesFit, extremes: Array, quantile: Callable[[Array], Array]) -> Figure:
    """`extremes` are the values that the fit describes, and `quantile` is their fitted quantile function."""
    fit.require_maximum("a plot", applied=True)
    figure, axes = panels("RRRQQ", fit.model.title, (11, 4.2))
    name, count = text(fit.data.names[0]), len(extremes)
    seen = len(fit.data) / count * (count + 1) / np.arange(count, 0, -1)  # Weibull's plotting positions
    periods = np.geomspace(seen[0], 10 * seen[-1], PERIODS)
    if count == len(fit.data):  # where levels fall away steeply
        periods = np.unique(np.r_[periods, 1 + np.geomspace(seen[0] - 1, 1, 5)])
    levels = fit.return_level(periods)
    dots(axes["R"], seen, np.sort(extremes), label="observed")
    axes["R"].plot(periods, levels["estimate"], color=ORANGE, label="fitted")
    if levels["upper"].notna().any():
        ends = levels["lower"], levels["upper"]
        axes["R"].fill_between(periods, *ends, color=ORANGE, alpha=0.2, lw=0, label="95% profile interval")
    low, high = extremes.min(), max(extremes.max(), levels["estimate"].max())
    axes["R"].set_ylim(top=min(axes["R"].get_ylim()[1], 2 * high - low))
    axes["R"].set_ylim(bottom=max(axes["R"].get_ylim()[0], low - (high - low) / 10))
    axes["R"].set(title="Return levels", xscale="log", xlabel="return period, in rows", ylabel=name)
    axes["R"].legend(frameon=False, loc="upper left")
    quantile_plot(axes["Q"], quantile, extremes, "quantile")
    return figure


def thresholds(data: ms.Data, chosen: float, given: ArrayLike | None) -> Figure:
    table = stability(data.y, _range(data.y, chosen) if given is None else given)
    figure, axes = panels("E;S;M", f"Choosing a threshold for {data.names[0]}", (8, 7.5), sharex=True)
    for ax, name in zip(axes.values(), ["mean excess", "shape", "modified scale"]):
        ax.plot(table.index, table[name], ".-", color=BLUE, label="estimate")
        band(ax, table.index, table[name], table[f"se of {name}"], label="95% interval")
        ax.axvline(chosen, color=ORANGE, lw=1.2, label=f"threshold of {chosen:g}")
        ax.set(ylabel=name)
    axes["S"].axhline(0, color=GREY, lw=0.6)
    axes["M"].set(xlabel="threshold")
    figure.legend(*axes["E"].get_legend_handles_labels(), frameon=False, ncols=3, loc="outside lower center")
    marked = table.iloc[:: max(len(table) // 7, 1)]
    above = axes["E"].secondary_xaxis("top")
    above.set_xticks(marked.index, [f"{count:,.0f}" for count in marked["exceedances"]])
    above.set_xlabel("exceedances")
    return figure


def stability(losses: Array, levels: ArrayLike) -> pd.DataFrame:
    """By threshold: the mean excess, the shape and `scale - shape * threshold`, with their standard errors."""
    rows = {}
    for threshold in np.unique(ms.gather({"thresholds": np.ravel(levels)}, missing="refuse").y):
        excesses = losses[losses > threshold] - threshold
        if len(excesses) < FEWEST_EXCESSES or not np.ptp(excesses):
            continue
        solution, combinations = fit_excesses(excesses).solution, np.array([[0, 1], [1, -threshold]])
        estimates = combinations @ solution.x * (np.nan if solution.failed else 1)
        errors = np.linalg.norm(combinations @ covariance.hessian_root(solution), axis=1)
        count = len(excesses)
        rows[threshold] = [count, excesses.mean(), *estimates, excesses.std(ddof=1) / np.sqrt(count), *errors]
    if not rows:
        raise ms.DataError(
            f"No threshold has {FEWEST_EXCESSES} values above it. Give lower `thresholds`, or more data."
        )
    names = ["mean excess", "shape", "modified scale"]
    return pd.DataFrame.from_dict(rows, "index", columns=["exceedances", *names, *(f"se of {n}" for n in names)])


def _range(losses: Array, chosen: float) -> Array:
    """From the top quarter, or the chosen threshold if that is lower, to where few values are left."""
    highest = np.sort(losses)[max(-len(losses), -2 * FEWEST_EXCESSES)]
    return np.linspace(min(np.quantile(losses, 0.75), max(chosen, losses.min()), highest), highest, THRESHOLDS)
