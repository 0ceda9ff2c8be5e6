"""Pictures of a book's volatilities and correlations."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlesuite.models.correlation.target import correlation
from mlesuite.results.figures import BLUE, Figure, panels, text, time_axis

MOST_LINES, MOST_LABELS = 8, 30


def overview(title: str, volatilities: pd.DataFrame, mean_correlation: pd.Series, covariance: pd.DataFrame) -> Figure:
    figure, axes = panels("VM;CM", title, (12, 6), width_ratios=[3, 2])
    if volatilities.shape[1] <= MOST_LINES:
        _lines(axes["V"], volatilities)
    else:
        dates, (low, median, high) = (
            time_axis(axes["V"], volatilities.index),
            volatilities.T.quantile([0.1, 0.5, 0.9]).to_numpy(),
        )
        axes["V"].fill_between(dates, low, high, color=BLUE, alpha=0.25, lw=0, label="80% of the assets")
        axes["V"].plot(dates, median, color=BLUE, lw=0.8, label="median")
        axes["V"].legend(frameon=False)
    axes["V"].set(title="Volatility", ylabel="per period, in the data's units", ylim=(0, None))
    axes["C"].plot(time_axis(axes["C"], mean_correlation.index), mean_correlation.to_numpy(), color=BLUE, lw=0.8)
    axes["C"].set(title="Average correlation", ylabel="correlation")
    _matrix(axes["M"], covariance)
    return figure


def correlations(title: str, by_pair: pd.DataFrame) -> Figure:
    figure, axes = panels("C", f"{title}: correlation through time", (10, 4))
    _lines(axes["C"], by_pair)
    axes["C"].set(ylabel="correlation")
    return figure


def _lines(ax: Axes, table: pd.DataFrame) -> None:
    dates = time_axis(ax, table.index)
    lines = [ax.plot(dates[column.notna()], column.dropna().to_numpy(), lw=0.8)[0] for _, column in table.items()]
    ax.legend(lines, map(text, table.columns), frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def _matrix(ax: Axes, covariance: pd.DataFrame) -> None:
    values, names = correlation(covariance.to_numpy()), list(map(text, covariance.columns))
    image = ax.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="correlation")
    ax.set(title="Next period's correlations")
    if len(names) > MOST_LABELS:
        ax.set(xlabel="asset", ylabel="asset")
        return
    ax.set_xticks(range(len(names)), names, rotation=90)
    ax.set_yticks(range(len(names)), names)
    for (i, j), value in np.ndenumerate(values if len(names) <= MOST_LINES else []):
        ax.text(j, i, f"{value:.2f}", ha="center", va="center", color="white" if abs(value) > 0.6 else "black")
