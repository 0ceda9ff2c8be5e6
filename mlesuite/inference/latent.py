"""Estimates of the latent variables, with standard errors that allow for the parameters' (Kass and Steffey, 1989)."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import pandas as pd

from mlesuite.base.types import Array
from mlesuite.inference.covariance import UNMOVED
from mlesuite.inference.estimates import Estimates
from mlesuite.latent import error
from mlesuite.latent.conditional import Mode
from mlesuite.latent.graph import LatentGraph
from mlesuite.likelihood.layout import Block
from mlesuite.model import integration

STEP = 1e-3  # in standard deviations

MOST_PROBES = 2000
"""A quantity that mixes more latent variables than this has its variance from so many random signs, to about 3%."""


def table(fit: Estimates, name: str) -> pd.DataFrame:
    """The `estimate` and `se` of each entry of a latent variable, or of a `Deterministic` that depends on some."""
    likelihood, graph = fit.likelihood, fit.likelihood.graph
    if name not in (known := [variable.name for variable in graph.latent_quantities]):
        listed = f"Those are: {', '.join(known)}." if known else f"{fit.model.title} has none."
        raise ValueError(f"{name!r} is no latent variable, and depends on none. {listed}")
    assert isinstance(graph, LatentGraph)
    function, mode = graph.quantity(name), likelihood.latent_mode(fit.solution.x)

    def at(x: Array, u: Array) -> Array:
        return function(*likelihood.arrays, np.concatenate([x, u]))[0]

    def moves_along(basis: Array) -> Array:
        ends = ([mode.x + side * STEP * column for side in (1, -1)] for column in basis.T)
        changes = [np.subtract(*(at(x, likelihood.latent_mode(x).u) for x in pair)).ravel() for pair in ends]
        return np.reshape(changes, (-1, values.size)) / (2 * STEP)

    values = at(fit.solution.x, mode.u)
    se = np.full(values.size, np.nan)
    if np.isfinite(fit.cov_root).all():
        is_entrywise = graph.is_entrywise(name, likelihood.arrays, mode.x, mode.u)
        variance = _conditional_variance(lambda u: at(fit.solution.x, u).ravel(), mode, is_entrywise)
        se = np.sqrt(variance + (moves_along(fit.cov_root) ** 2).sum(axis=0))
    if (flat := fit.solution.flat) is not None:
        lengths = np.maximum((abs(flat) / (1 + abs(mode.x))[:, None]).max(axis=0), 1)
        se[~(abs(moves_along(flat / lengths)).T @ lengths <= UNMOVED * se)] = np.nan
    return pd.DataFrame({"estimate": values.ravel(), "se": se}, _labels(fit, graph.block_of(name, values.shape)))


def _conditional_variance(function: Callable[[Array], Array], mode: Mode, is_entrywise: bool) -> Array:
    """Given the parameters. Where each entry reads one latent variable, the inverse Hessian's diagonal is enough."""

    def square(move: Array) -> Array:
        return ((function(mode.u + STEP * move) - function(mode.u - STEP * move)) / (2 * STEP)) ** 2

    size, rng = len(mode.u), np.random.default_rng(0)
    if is_entrywise:
        return square(np.sqrt(mode.factor.inverse_diagonal))
    if size <= MOST_PROBES:
        probes = (1.0 * (np.arange(size) == j) for j in range(size))
    else:
        probes = (np.sign(rng.normal(size=size)) / np.sqrt(MOST_PROBES) for _ in range(MOST_PROBES))
    return reduce(np.add, (square(mode.factor.root(probe)) for probe in probes))


def _labels(fit: Estimates, block: Block) -> list[str]:
    """A vector with an entry for each date is labelled by the dates."""
    index = fit.data.index
    if block.dims == (None,) and block.shape == index.shape and isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return [f"{block.name}[{date}]" for date in index.astype(str)]
    return block.labels(fit.likelihood.coords)


def approximation(fit: Estimates) -> pd.Series:
    """The `nodes` of the rule, the `error` of the log-likelihood with its `mc_error`, and the estimates' `shift`."""
    likelihood = fit.likelihood.without_priors
    if not likelihood.has_latent:
        raise ValueError(f"{fit.model.title} has no latent variables to integrate out, so its likelihood is exact.")
    mode, marginal = likelihood.latent_mode(fit.solution.x), likelihood.marginal
    if marginal.nodes == 1:
        found = error.importance_sample(marginal, mode)
    else:
        found = error.ImportanceSample(error.of_quadrature(marginal, mode), 0.0, np.inf)
    has_errors = fit.solution.cov_root is not None and fit.source is None
    shift = integration.shift(likelihood, fit.solution)[1] if has_errors else np.nan
    return pd.Series({"nodes": marginal.nodes, **found._asdict(), "shift": shift}, name="approximation")
