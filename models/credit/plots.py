"""Pictures of a firm's credit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlesuite.models.credit.firm import CreditFit
from mlesuite.results.figures import BLUE, GREEN, ORANGE, RED, Figure, band, dots, panels, time_axis
from mlesuite.results.plots import residual_quantiles


def firm(fit: CreditFit) -> Figure:
    figure, axes = panels("VS;DQ", fit.model.title, (11, 6.5), width_ratios=[2, 1])
    states, data = fit.states, fit.data
    time = time_axis(axes["V"], data.index)
    _banded(axes["V"], time, states["asset_value"], states["asset_value_se"], BLUE, label="implied assets")
    axes["V"].plot(time, data["debt"], color=RED, lw=1.2, label="debt")
    axes["V"].plot(time, data.y, color=GREEN, lw=1.2, label="equity")
    axes["V"].set(title="The balance sheet at market value", ylim=(0, 1.15 * axes["V"].get_ylim()[1]))
    axes["V"].legend(frameon=False, ncols=3, loc="upper left")
    time = time_axis(axes["D"], data.index)
    _banded(axes["D"], time, states["distance_to_default"], states["distance_to_default_se"], BLUE)
    axes["D"].axhline(0, color=RED, lw=1)
    axes["D"].set(title="Distance to default, with its 95% band", ylabel="standard deviations")
    _spreads(axes["S"], fit, np.linspace(0.5, 10, 96))
    axes["S"].set(title="Credit spreads on the last date")
    residual_quantiles(axes["Q"], fit)
    return figure


def curve(fit: CreditFit) -> Figure:
    figure, axes = panels("SP", fit.model.title, (10, 4))
    maturity = fit.data["maturity"]
    years = np.linspace(maturity.min() / 2, 1.05 * maturity.max(), 200)
    _spreads(axes["S"], fit, years)
    dots(axes["S"], maturity, 1e4 * fit.data.y, label="observed")
    axes["S"].set(title="Credit spreads")
    axes["S"].legend(frameon=False)
    chances = 100 * fit.default_probability(years, se=True)
    axes["P"].plot(years, chances["estimate"], color=RED)
    axes["P"].fill_between(years, chances["lower"], chances["upper"], color=RED, alpha=0.2, lw=0)
    axes["P"].set(title="Risk-neutral chance of default", xlabel="maturity, years", ylabel="percent")
    return figure


def _spreads(ax: Axes, fit: CreditFit, years: np.ndarray) -> None:
    spreads = 1e4 * fit.spread(years, se=True)
    _banded(ax, years, spreads["estimate"], spreads["se"], ORANGE, lowest=0, label="fitted, with its 95% band")
    ax.set(xlabel="maturity, years", ylabel="basis points")


def _banded(
    ax: Axes, x: np.ndarray, values: pd.Series, errors: pd.Series, colour: str, lowest: float = -np.inf, label: str = ""
) -> None:
    ax.plot(x, values, color=colour, lw=1.2, label=label)
    band(ax, x, values, errors, colour, lowest)
