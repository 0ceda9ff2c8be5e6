"""Independent rows from a multivariate normal or t: what the models of many assets share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.inference.estimates import Estimates
from mlesuite.likelihood.distributions import LOG_2PI, t_constant
from mlesuite.model.specification import Specification
from mlesuite.results.report import rounded


def observe_rows(y: Variable, mean: Variable, scale: Variable, *nu: Variable) -> Variable:
    """Declare the observed variable: normal, or t if `nu` is given. Gives the squared Mahalanobis distances."""
    cholesky, signature = pt.linalg.cholesky(scale), f"(d),(d,d){',()' * len(nu)}->(d)"
    pm.CustomDist("observed", mean, cholesky, *nu, logp=_logp, random=_draw, signature=signature, observed=y)
    return _distances(y, mean, cholesky)


def _distances(y: Variable, mean: Variable, cholesky: Variable) -> Variable:
    whitener = pt.linalg.solve_triangular(cholesky, pt.eye(cholesky.shape[0]), lower=True).T
    common = mean.type.shape[0] is not None  # a mean that all rows share spares the gradient a large product
    return ((y @ whitener - mean @ whitener if common else (y - mean) @ whitener) ** 2).sum(axis=1)


def _logp(y: Variable, mean: Variable, cholesky: Variable, nu: Variable | None = None) -> Variable:
    d, cholesky = y.type.shape[1], cholesky.reshape(cholesky.shape[-2:])
    distances, half_log_det = _distances(y, mean, cholesky), pt.log(pt.diag(cholesky)).sum()
    if nu is None:
        return -d / 2 * LOG_2PI - half_log_det - distances / 2
    nu = nu.squeeze()
    return t_constant(nu, d) - half_log_det - (nu + d) / 2 * pt.log1p(distances / nu)


def _draw(
    mean: Array, cholesky: Array, nu: Array | None = None, *, rng: np.random.Generator, size: tuple[int, ...]
) -> Array:
    normal = rng.standard_normal((*size, mean.shape[-1])) @ cholesky.reshape(cholesky.shape[-2:]).T
    return mean + (normal if nu is None else normal * np.sqrt(nu / rng.chisquare(nu, size))[..., None])


def placeholder_assets(model: Specification, n: int | None, labels: Iterable[str], block: str, **given: Any) -> ms.Data:
    """Data to simulate into, with a column for each label of the parameter `block`, or of a row of it: `mu[0,`."""
    opening = f"{block} " if "[" in block else f"{block}["
    names = tuple(label[len(opening) : -1] for label in labels if label.startswith(opening))
    if not names:
        raise ms.DataError(f"Name the assets in the parameters' labels, as in `{opening}a]` and `{opening}b]`.")
    if n is None and not given:
        raise ms.DataError("Give the number of rows to simulate, `n`.")
    data = model.read_data(np.zeros((n or len(next(iter(given.values()))), len(names))), **given)
    return replace(data, columns=data.columns | {next(iter(data.columns)): names})


def labelled_moments(fit: Estimates, mean: Array, covariance: Array) -> tuple[pd.Series, pd.DataFrame]:
    """A mean and a covariance as portfolio optimisers take them."""
    fit.require_maximum("moments", applied=True)
    assets = list(fit.data.names)
    return pd.Series(mean, assets, name="mean"), pd.DataFrame(covariance, assets, assets)


def by_asset(fit: Estimates, *names: str) -> pd.DataFrame:
    """Parameters as text, a row for each asset, with their standard errors in brackets."""
    likelihood, assets, columns = fit.likelihood, list(fit.data.names), {}
    entries = np.arange(len(fit.values))
    for name in names:
        is_table = fit.point[name].ndim == 2
        labels = [f"{name}[{j}]" for j in likelihood.coords["factor"]] if is_table else [name]
        for label, where in zip(labels, entries[likelihood.layout.slices[name]].reshape(len(assets), -1).T):
            cells = rounded(pd.DataFrame({"estimate": fit.values[where], "se": fit.errors[where]}, assets))
            errors = cells["se"].mask(cells.index.isin(np.compress(~likelihood.free[where], assets)), "fixed")
            columns[label] = (cells["estimate"] + " (" + errors + ")").replace(" ()", "")
    return pd.DataFrame(columns)
