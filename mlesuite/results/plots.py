"""The data against a fitted model."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from mlesuite.inference.estimates import Estimates
from mlesuite.inference.information import on_grid
from mlesuite.model.simulation import one_step
from mlesuite.results.figures import (
    BLUE,
    GREY,
    ORANGE,
    Figure,
    bulk,
    dots,
    panels,
    pit_plot,
    quantile_plot,
    text,
    time_axis,
)
from mlesuite.results.parameter_plots import profiles

MOST_POSITIONS = 20


def overview(fit: Estimates) -> Figure:
    """The picture that suits the graph: a density, a scatter against the fitted values, or a time series."""
    graph = fit.likelihood.graph
    if not graph.observed or not fit.model.pointwise:  # there are no observations to show
        return profiles(fit, None)
    if fit.data.y.ndim == 1 and not graph.reads and graph.resizable and not fit.likelihood.has_latent:
        return density(fit)
    has_residuals = graph.outputs.residuals is not None or fit.pit is not None
    if has_residuals and fit.data.y.ndim > 1:
        return by_column(fit)
    if not has_residuals or (graph.outputs.fitted is None and graph.mean is None):
        return against_draws(fit)
    if next(iter(fit.data.arrays)) in graph.reads and not fit.likelihood.has_latent:
        return through_time(fit)
    return against_fitted(fit) if fit.fitted.nunique() > 1 else against_draws(fit)


def against_draws(fit: Estimates) -> Figure:
    """All the observed values together, against draws from their distributions."""
    figure, axes = panels("DQ", fit.model.title, (10, 4))
    y, rng = fit.data.y.ravel(), np.random.default_rng(0)
    drawn = np.ravel([one_step(fit.likelihood, fit.solution.x, rng) for _ in range(min(1 + 200_000 // y.size, 500))])
    low, high = bulk(y)
    counts = (y == y.round()).all() and high - low < 100
    edges = np.arange(low - 0.5, high + 1) if counts else np.linspace(low, high, int(np.clip(y.size**0.5, 8, 60)))
    axes["D"].hist(y, edges.tolist(), density=True, color=BLUE, alpha=0.4, label="data")
    axes["D"].hist(
        drawn, edges.tolist(), density=True, color=ORANGE, histtype="step", lw=1.5, label="draws from the fit"
    )
    axes["D"].set(title="Density")
    axes["D"].legend(frameon=False)
    quantile_plot(axes["Q"], lambda probabilities: np.quantile(drawn, probabilities), y, "quantile")
    return figure


def density(fit: Estimates) -> Figure:
    figure, axes = panels("DQ", fit.model.title, (10, 4))
    y, name = fit.data.y, text(fit.data.names[0])
    low, high = bulk(y)
    values = np.linspace(low - (high - low) / 20, high + (high - low) / 20, 400)
    bins = int(np.clip(1.5 * np.sqrt(len(y)), 8, 100))
    weights = np.full(len(y), bins / (high - low) / len(y))
    axes["D"].hist(y, bins, range=(low, high), weights=weights, color=BLUE, alpha=0.4, label="data")
    terms = on_grid(fit.likelihood, values).problem.evaluate(fit.solution.x)[2]
    axes["D"].plot(values, np.exp(terms), color=ORANGE, label="fitted density")
    axes["D"].set(title="Density", xlabel=name)
    axes["D"].legend(frameon=False)
    drawn = one_step(
        on_grid(fit.likelihood, np.zeros(max(400_000, 4 * len(y)))), fit.solution.x, np.random.default_rng(0)
    )
    drawn.sort()
    quantile_plot(axes["Q"], lambda probabilities: drawn[(probabilities * len(drawn)).astype(int)], y, "quantile")
    return figure


def against_fitted(fit: Estimates) -> Figure:
    figure, axes = panels("FRQ", fit.model.title, (12, 4))
    fitted = fit.fitted
    dots(axes["F"], fitted, fit.data.y)
    ends = [fitted.min(), fitted.max()]
    axes["F"].plot(ends, ends, color=ORANGE, lw=1.2)
    axes["F"].set(title="Observed against fitted", xlabel="fitted", ylabel=text(fit.data.names[0]))
    dots(axes["R"], fitted, fit.residuals)
    axes["R"].axhline(0, color=ORANGE, lw=1.2)
    axes["R"].set(title="Standardised residuals", xlabel="fitted")
    residual_quantiles(axes["Q"], fit)
    return figure


def through_time(fit: Estimates, band: pd.Series | None = None, band_label: str = "") -> Figure:
    """The series with its one-step mean and an optional band around that, above its residuals."""
    figure, axes = panels("SSS;RRQ", fit.model.title, (10, 6.5), height_ratios=[3, 2])
    time, fitted = time_axis(axes["S"], fit.data.index), fit.fitted
    axes["S"].plot(time, fit.data.y, color=BLUE, lw=0.6, label="observed")
    if band is None:
        axes["S"].plot(time, fitted, color=ORANGE, lw=1, label="one-step mean")
    else:
        axes["S"].plot(time, fitted + band, color=ORANGE, lw=1, label=band_label)
        axes["S"].plot(time, fitted - band, color=ORANGE, lw=1)
    axes["S"].set(ylabel=text(fit.data.names[0]))
    axes["S"].legend(frameon=False, ncols=2, loc="upper left")
    axes["R"].plot(time_axis(axes["R"], fit.data.index), fit.residuals, color=GREY, lw=0.5)
    axes["R"].set(title="Standardised residuals")
    residual_quantiles(axes["Q"], fit)
    return figure


def by_column(fit: Estimates) -> Figure:
    """Several series: their standardised residuals through time, and against a normal's quantiles."""
    figure, axes = panels("RRQ", fit.model.title, (11, 4))
    residuals = pd.DataFrame(fit.residuals)
    for name, column in residuals.iloc[:, :8].items():
        axes["R"].plot(time_axis(axes["R"], residuals.index), column, lw=0.5, alpha=0.8, label=f" {text(name)}")
    axes["R"].set(title="Standardised residuals" + (", first 8 columns" if residuals.shape[1] > 8 else ""))
    axes["R"].legend(frameon=False, ncols=4, fontsize="small")
    quantile_plot(axes["Q"], ndtri, residuals.to_numpy().ravel(), "residual")
    axes["Q"].set(xlabel="normal quantile")
    return figure


def residual_quantiles(ax: Axes, fit: Estimates) -> None:
    """A Q-Q plot against the model's own distribution where that is known, and against a normal otherwise."""
    if (pit := fit.pit) is not None:
        pit_plot(ax, pit)
    else:
        quantile_plot(ax, ndtri, np.ravel(fit.residuals), "residual")
        ax.set(xlabel="normal quantile")


def contributions(table: pd.DataFrame, title: str) -> Figure:
    """The largest positions by their share of VaR, and any others as one."""
    shown = table[table.any(axis=1)].sort_values("var", key=abs, ascending=False).rename(str)
    if len(shown) > MOST_POSITIONS:
        others = shown[MOST_POSITIONS - 1 :]
        shown = pd.concat([shown[: MOST_POSITIONS - 1], others.sum().to_frame(f"{len(others):,} others").T])
    figure, axes = panels("C", f"{title}, {table.columns.name or table.index.name}", (8, 1.8 + 0.4 * len(shown)))
    ax, places = axes["C"], np.arange(len(shown))
    for column, colour, offset in ("var", BLUE, -0.2), ("es", ORANGE, 0.2):
        label = f"{'VaR' if column == 'var' else 'ES'}, {table[column].sum():.4g} in all"
        bars = ax.barh(places + offset, shown[column].replace(np.inf, np.nan), 0.4, color=colour, label=label)
        ax.bar_label(bars, fmt="%.3g", padding=2, fontsize="small")
    ax.axvline(0, color=GREY, lw=0.8)
    ax.set_yticks(places, [text(name) for name in shown.index])
    ax.set(xlabel="contribution to the loss, in the data's units", ylim=(len(shown) - 0.5, -0.5))
    ax.margins(x=0.1)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
