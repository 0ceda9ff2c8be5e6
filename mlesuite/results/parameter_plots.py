"""A panel for each parameter: its profile likelihood, its normal approximation, its prior and its posterior."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlesuite.base.types import ROUNDING, Array
from mlesuite.bayes.comparison import require_mle
from mlesuite.bayes.draws import labelled_draws, own_log_prior, prior_draws_of
from mlesuite.inference import intervals
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.hypotheses import critical
from mlesuite.results.figures import BLUE, GREEN, GREY, ORANGE, Figure, bulk, grid, text

if TYPE_CHECKING:
    from xarray import DataTree

MOST_PANELS = 40
DRAWS_PER_BIN, FEWEST_BINS, MOST_BINS = 40, 5, 12  # with fewer bins, any prior would look flat
DEPTH = 3.2  # how far a profile is followed, in standard errors


def profiles(fit: Estimates, names: Sequence[str] | None) -> Figure:
    table, figure, axes = _panels(fit, names, "profile likelihoods")
    for label, (estimate, se), ax in zip(table.index, table.to_numpy(), axes):
        values, falls = _curve(fit, label, estimate)
        ax.plot(values, -falls, color=GREEN, label="profile log-likelihood")
        near = _around(estimate, se)
        ax.plot(near, -(((near - estimate) / se) ** 2) / 2, color=ORANGE, ls="--", label="quadratic approximation")
        ax.axhline(-(critical(0.95) ** 2) / 2, color=GREY, lw=0.8, label="95% cut-off")
        ax.set_ylim(-4.5, 0.3)
    return _with_legend(figure, axes)


def comparison(fit: Estimates, post: DataTree, names: Sequence[str] | None) -> Figure:
    require_mle(fit)
    table, figure, axes = _panels(fit, names, "MLE and posterior")
    draws = labelled_draws(fit, post)
    for label, (estimate, se), ax in zip(table.index, table.to_numpy(), axes):
        column = draws[..., [*fit.likelihood.labels, *fit.likelihood.derived_labels].index(label)].ravel()
        low, high = bulk(column)
        ax.hist(column, 35, range=(low, high), density=True, color=BLUE, alpha=0.35, label="posterior")
        if (prior := _prior_density(fit, post, label, column, (low, high))) is not None:
            ax.plot(prior[0], prior[1] / (np.trapezoid(*prior[::-1]) or 1), color=GREY, label="prior, of unit area")
        values, falls = _curve(fit, label, estimate)
        near = _around(estimate, se)
        normal = np.exp(-(((near - estimate) / se) ** 2) / 2) / (se * np.sqrt(2 * np.pi))
        ax.plot(near, normal, color=ORANGE, ls="--", label="MLE's normal approximation")
        shown = list(filter(np.isfinite, [low - (high - low) / 12, high + (high - low) / 12, estimate]))
        # The area in view, since a profile that levels off has no other.
        area = np.trapezoid(np.exp(-falls), values.clip(min(shown), max(shown))) or np.nan
        ax.plot(values, np.exp(-falls) / abs(area), color=GREEN, label="profile likelihood, of unit area")
        ax.axvline(estimate if np.isfinite(estimate) else np.nan, color=ORANGE, lw=1, label="MLE")
        ax.set(xlim=(min(shown), max(shown)), yticks=[])
        ax.spines["left"].set_visible(False)
    return _with_legend(figure, axes)


def _prior_density(
    fit: Estimates, post: DataTree, label: str, draws: Array, view: tuple[float, float]
) -> tuple[Array, Array] | None:
    """Up to a factor: a parameter's own prior, which `log_prior` has at each draw, or a histogram of the prior's draws.

    A prior on a derived quantity is only one factor of its density, so there the histogram comes first.
    """
    own = own_log_prior(fit, post, label)
    column = prior_draws_of(fit, post, label) if "prior" in post else np.zeros(0)
    bins = min(int(np.count_nonzero((view[0] <= column) & (column <= view[1]))) // DRAWS_PER_BIN, MOST_BINS)
    if own is not None and (label in fit.likelihood.labels or bins < FEWEST_BINS):
        order = [i for i in np.argsort(draws) if view[0] <= draws[i] <= view[1]]
        return draws[order], np.exp(own[order] - own[order].max())
    if bins < FEWEST_BINS:
        return None
    counts, edges = np.histogram(column, bins, view)
    return edges.repeat(2)[1:-1], counts.repeat(2).astype(float)


def _panels(fit: Estimates, names: Sequence[str] | None, what: str) -> tuple[pd.DataFrame, Figure, list[Axes]]:
    table = pd.concat([pd.concat([fit.params, fit.se], axis=1)[fit.likelihood.free], fit.derived])
    free = list(fit.likelihood.index[fit.likelihood.free])
    chosen = free if names is None else fit.likelihood.choose(names, list(table.index))
    if not chosen:
        raise ValueError("There is no free parameter to plot.")
    if len(chosen) > MOST_PANELS:
        chosen, what = (chosen[:MOST_PANELS], f"{what}, first {MOST_PANELS} of {len(chosen):,}; choose with names=")
    figure, axes = grid(len(chosen), f"{fit.model.title}: {what}")
    for label, ax in zip(chosen, axes):
        ax.set_title(text(label), fontsize="medium")
    return table.loc[chosen], figure, axes


def _curve(fit: Estimates, label: str, estimate: float) -> tuple[Array, Array]:
    """Values of a quantity, and how far its profile log-likelihood lies below the maximum, scaled as for intervals."""
    from scipy.interpolate import PchipInterpolator

    found, (inflation,) = intervals.profile_of(fit, label), intervals.inflation(fit, [label])
    if found is None or np.isnan(inflation):
        return np.zeros(0), np.zeros(0)
    profile, reciprocal = found
    for sign, depth in product((-1, 1), (0.8, 1.6, 2.4, DEPTH)):
        profile.end(sign, depth * inflation)
    centre = 1 / estimate if reciprocal else estimate
    points = {value: np.sign(value - centre) * depth for value, depth in profile.visited.items()} | {centre: 0.0}
    values = np.array(sorted(value for value in points if np.isfinite(value)))
    values = values[np.diff(values, prepend=-np.inf) > ROUNDING * np.ptp(values)] if len(values) else values
    if len(values) < 2:
        return np.zeros(0), np.zeros(0)
    fine = np.unique(np.r_[np.linspace(values[0], values[-1], 300), values])
    falls = PchipInterpolator(values, [points[value] for value in values])(fine) ** 2 / (2 * inflation**2)
    keep = falls < DEPTH**2 / 2 + 0.5
    if reciprocal:  # an infinite end cannot be drawn
        keep &= fine > fine[keep].max() / 20
    return (1 / fine[keep] if reciprocal else fine[keep]), falls[keep]


def _around(estimate: float, se: float) -> Array:
    """Where to draw the normal approximation. Nowhere, without a standard error."""
    return estimate + se * np.linspace(-DEPTH, DEPTH, 200) if np.isfinite(se) else np.zeros(0)


def _with_legend(figure: Figure, axes: list[Axes]) -> Figure:
    handles = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels())}
    figure.legend(
        handles.values(),
        handles,
        loc="outside lower center",
        ncols=5 if figure.get_figwidth() > 9 else 3,
        frameon=False,
        fontsize="small",
    )
    return figure
