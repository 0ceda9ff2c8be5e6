"""Fitted against observed rates and curves."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

import mlesuite as ms
from mlesuite.models.rates.maturities import maturities_of
from mlesuite.models.state_space.plots import residual_panels
from mlesuite.results.figures import BLUE, GREEN, GREY, ORANGE, RED, Figure, band, panels, text, time_axis


def short_rate(fit: ms.Fit, curve: pd.DataFrame) -> Figure:
    """The rate about its long-run mean, the curve that it implies, and the residuals."""
    figure, axes = panels("SSC;RRQ", fit.model.title, (11, 6.5), height_ratios=[3, 2])
    axes["S"].plot(time_axis(axes["S"], fit.data.index), fit.data.y, color=BLUE, lw=0.8, label="observed")
    axes["S"].set(ylim=axes["S"].get_ylim(), ylabel=text(fit.data.names[0]))
    if fit.status == "ok":
        axes["S"].axhline(fit.params["theta"], color=ORANGE, lw=1.2, label="theta")
        shown = fit.conf_int().loc["theta"].clip(*axes["S"].get_ylim())  # it may have no limits
        axes["S"].axhspan(*shown, color=ORANGE, alpha=0.12, lw=0, label="its 95% interval")
    axes["S"].legend(frameon=False, ncols=3, loc="upper left")

    band(axes["C"], curve.index, curve["estimate"], curve["se"])
    axes["C"].plot(curve["estimate"], color=BLUE)
    axes["C"].set(title="Last zero curve, with no risk premium", xlabel="maturity, years")
    for key in "SC":
        axes[key].yaxis.set_major_formatter(PercentFormatter(1))

    residual_panels(axes["R"], axes["Q"], fit)
    return figure


def curves(fit: ms.Fit, curves: pd.DataFrame) -> Figure:
    """The curves of a few dates, the errors by maturity, and the two ends of the curve through time."""
    figure, axes = panels("CCE;TTT", fit.model.title, (11, 7))
    order = np.argsort(tau := np.array(maturities_of(fit.data.names)))
    tau, observed, fitted = tau[order], fit.data.y[:, order], curves.to_numpy()[:, order]

    rows = np.flatnonzero(fit.model.scored(fit.data))
    for row, color in zip(np.unique(rows[np.linspace(0, len(rows) - 1, 4).astype(int)]), (GREEN, RED, ORANGE, BLUE)):
        axes["C"].plot(tau, observed[row], "o", ms=4, color=color, label=f" {text(fit.data.where(row))}")
        axes["C"].plot(tau, fitted[row], color=color, lw=1.2)
    axes["C"].set(title="Observed (dots) and fitted (lines)", xlabel="maturity, years")
    axes["C"].legend(frameon=False, fontsize="small", ncols=4)
    axes["C"].margins(y=0.15)

    errors = np.ma.masked_invalid(1e4 * (observed - fitted))
    axes["E"].errorbar(tau, errors.mean(axis=0).filled(np.nan), errors.std(axis=0).filled(0), fmt="o", ms=4, color=BLUE)
    axes["E"].axhline(0, color=GREY, lw=0.8)
    axes["E"].set(title="Errors: mean ± one deviation", xlabel="maturity, years", ylabel="basis points")

    time = time_axis(axes["T"], fit.data.index)
    for j, color in (0, BLUE), (-1, ORANGE):
        axes["T"].plot(time, observed[:, j], color=color, lw=2, alpha=0.35, label=f"{tau[j]:.3g} years, observed")
        axes["T"].plot(time, fitted[:, j], color=color, lw=0.7, label="fitted")
    axes["T"].legend(frameon=False, ncols=2, fontsize="small")
    for key in "CT":
        axes[key].yaxis.set_major_formatter(PercentFormatter(1))
    return figure
