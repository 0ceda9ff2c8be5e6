"""A fit's table of residual tests."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlesuite.base.types import Array
from mlesuite.inference.covariance import hessian_root
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.residual_tests import pit_test, serial_tests
from mlesuite.optimize.curvature import STEP
from mlesuite.optimize.maximise import DENSE


def table(fit: Estimates, lags: int) -> pd.DataFrame:
    # Applied parameters were not estimated here. Very many belong to independent rows, which they do not correlate.
    is_known = fit.source is not None or (fit.data.y.ndim > 1 and fit.likelihood.free.sum() > DENSE)
    cov_root = np.zeros((len(fit.values), 0)) if is_known else hessian_root(fit.solution)
    # The serial tests hold under any distribution of the shocks, and so need the covariance that does.
    has_sandwich = cov_root.size and fit.likelihood.has_scores and not fit.likelihood.priors
    robust_root = fit.with_cov("sandwich").cov_root if has_sandwich else cov_root

    residuals = fit.residuals
    columns = _with_jacobian(fit, "residuals", robust_root if np.isfinite(robust_root).all() else cov_root)
    tests = [serial_tests(*column, lags) for column in columns]
    if isinstance(residuals, pd.DataFrame):
        return pd.concat(dict(zip(residuals.columns, map(_as_table, tests))))
    if fit.pit is not None:
        tests[0]["pit_uniformity"] = pit_test(*_with_jacobian(fit, "pit", cov_root)[0])
    return _as_table(tests[0])


def _with_jacobian(fit: Estimates, name: str, cov_root: Array) -> list[tuple[Array, Array]]:
    """Each column of `residuals` or `pit` on its scored rows, with its derivatives along `cov_root`."""

    def at(x: Array) -> Array:
        values = getattr(replace(fit, solution=replace(fit.solution, x=x)), name).to_numpy()
        return values.reshape(len(values), -1)[fit.likelihood.scored].T

    values = at(fit.solution.x)
    jacobian = np.full((*values.shape, cov_root.shape[1]), np.nan)
    for j in np.flatnonzero(np.isfinite(cov_root).all(axis=0)):
        jacobian[..., j] = (at(fit.solution.x + STEP * cov_root[:, j]) - values) / STEP
    return [(column[seen], rows[seen]) for column, rows, seen in zip(values, jacobian, ~np.isnan(values))]


def _as_table(tests: dict[str, tuple[float, float]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(tests, orient="index", columns=["statistic", "pvalue"], dtype=float)
