"""Fitted against observed rates and curves, and fans of future ones."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.models.rates.maturities import filled, label_of, tau_of
from mlesuite.models.rates.repricing import CurveMap
from mlesuite.models.state_space.plots import residual_panels
from mlesuite.results.figures import BLUE, GREEN, GREY, ORANGE, RED, Figure, band, panels, text, time_axis

SHORTEST_HISTORY = 24  # rows before a fan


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
    order = np.argsort(tau := tau_of(fit.data))
    tau, observed, fitted = tau[order], fit.data.y[:, order], curves.to_numpy()[:, order]
    labels = fit.data.headers[order]

    rows = np.flatnonzero(fit.model.scored(fit.data))
    for row, color in zip(np.unique(rows[np.linspace(0, len(rows) - 1, 4).astype(int)]), (GREEN, RED, ORANGE, BLUE)):
        axes["C"].plot(tau, observed[row], "o", ms=4, color=color, label=f" {text(fit.data.where(row))}")
        axes["C"].plot(tau, fitted[row], color=color, lw=1.2)
    axes["C"].set(title="Observed (dots) and fitted (lines)")
    axes["C"].legend(frameon=False, fontsize="small", ncols=4)
    axes["C"].margins(y=0.15)

    errors = np.ma.masked_invalid(1e4 * (observed - fitted))
    axes["E"].errorbar(tau, errors.mean(axis=0).filled(np.nan), errors.std(axis=0).filled(0), fmt="o", ms=4, color=BLUE)
    axes["E"].axhline(0, color=GREY, lw=0.8)
    axes["E"].set(title="Errors: mean ± one deviation", ylabel="basis points")
    maturity_axis(axes["C"], tau, labels, 14)
    maturity_axis(axes["E"], tau, labels, 10)

    time = time_axis(axes["T"], fit.data.index)
    for j, color in (0, BLUE), (-1, ORANGE):
        axes["T"].plot(
            time, observed[:, j], color=color, lw=2, alpha=0.35, label=f"{text(label_of(labels[j]))}, observed"
        )
        axes["T"].plot(time, fitted[:, j], color=color, lw=0.7, label="fitted")
    axes["T"].legend(frameon=False, ncols=2, fontsize="small")
    for key in "CT":
        axes[key].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def fan(fit: ms.Fit, quantiles: pd.DataFrame, tau: Array, curve: CurveMap) -> Figure:
    """Five quantiles by horizon and maturity: across the curve at the last horizon, and through time at its ends."""
    periods, order = quantiles.index.unique("horizon").to_numpy(), np.argsort(tau)
    labels = quantiles.index.get_level_values("maturity")[: len(tau)]
    bands, (today,) = quantiles.to_numpy().reshape(len(periods), len(tau), -1), curve.yields(fit.data.latest)
    figure, axes = panels("CS;CL", fit.model.title, (11, 6), width_ratios=[3, 2])

    _shade(axes["C"], tau[order], bands[-1, order])
    axes["C"].plot(tau[order], today[order], "o-", ms=4, lw=1, color=ORANGE, label=f" {text(fit.data.where(-1))}")
    axes["C"].set(title=f"Zero curve {periods[-1]:,} period{'s' * int(periods[-1] > 1)} ahead")
    axes["C"].legend(frameon=False, fontsize="small", ncols=4)
    axes["C"].margins(y=0.12)
    maturity_axis(axes["C"], tau[order], labels[order], 14)

    rows = fit.data.y[-max(2 * periods[-1], SHORTEST_HISTORY) :]
    rows = filled(rows, tau_of(fit.data)) if rows.ndim > 1 else rows[:, None]
    (past,) = np.nonzero(~np.isnan(rows).any(axis=1))
    for key, j in ("S", order[0]), ("L", order[-1]):
        axes[key].plot(past + 1 - len(rows), curve.yields(rows[past])[:, j], color=ORANGE, lw=1)
        _shade(axes[key], np.r_[0, periods], np.vstack([np.full(bands.shape[-1], today[j]), bands[:, j]]))
        axes[key].set(title=text(label_of(labels[j])))
    axes["L"].set(xlabel="periods after the last row")
    for ax in axes.values():
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _shade(ax: Axes, x: Array, bands: Array) -> None:
    ax.fill_between(x, bands[:, 0], bands[:, 4], color=BLUE, alpha=0.15, lw=0, label="90% of paths")
    ax.fill_between(x, bands[:, 1], bands[:, 3], color=BLUE, alpha=0.3, lw=0, label="50%")
    ax.plot(x, bands[:, 2], color=BLUE, lw=1.4, label="median")


def maturity_axis(ax: Axes, tau: Array, labels: pd.Index, most: int) -> None:
    """Ascending maturities on a scale that spreads the short ones, with as many of the user's labels as fit."""
    ax.set_xscale("asinh", linear_width=max(tau[0], 1 / 12))
    positions, shown = ax.xaxis.get_transform().transform(tau), [len(tau) - 1]
    for j in range(len(tau) - 2, -1, -1):
        if positions[shown[-1]] - positions[j] >= np.ptp(positions) / (1.5 * most):
            shown.append(j)
    names = [text(label_of(labels[j])) for j in shown]
    ax.set_xticks(tau[shown], names, fontsize="small", rotation=45, ha="right", rotation_mode="anchor")
    ax.xaxis.set_minor_locator(NullLocator())
    margin = 0.04 * (np.ptp(positions) or 1)
    limits = ax.xaxis.get_transform().inverted().transform([positions[0] - margin, positions[-1] + margin])
    ax.set(xlabel="maturity", xlim=limits)
