"""Tests of value-at-risk and expected-shortfall forecasts against what happened."""

from collections.abc import Sized

import numpy as np
import pandas as pd
from scipy.special import bdtrc, gammaincc

from mlesuite.base.checks import require
from mlesuite.base.errors import DataError
from mlesuite.base.gather import gather
from mlesuite.base.options import require_count
from mlesuite.base.types import Array
from mlesuite.forecast.tables import require_level
from mlesuite.inference import coverage

OVERLAPPING = 0.2
"""The autocorrelation of signs that marks an overlap. Sums over two days have a third, and longer ones more."""

BEYOND_CHANCE = 3.5
"""In standard errors. Independent days get this far once in 4,000 samples."""

MOST_VAR_TO_ES = 1 - 1e-9  # where ES equals VaR, the loss beyond VaR must still have a positive mean


def var_tests(pnl: Sized, var: object, level: float, es: object = None, horizon: int | None = None) -> pd.DataFrame:
    """Test forecasts of VaR and ES from any source against the profits and losses that followed.

    Series are joined on their dates, and days with a missing value are left out. A breach is `pnl < -var`.

    Parameters
    ----------
    pnl : array_like
        The outcome of each day, with gains positive.
    var : array_like or float
        The value at risk that was forecast for each day, or one for all, as a positive loss in the units of `pnl`.
    level : float
        The confidence of the forecasts, such as 0.99.
    es : array_like or float, optional
        The expected shortfall, in the form of `var`.
    horizon : int, optional
        The days that each row sums over, where it overlaps the next. Every `horizon`-th row is then tested. Rows that
        evidently overlap are refused without it.

    Returns
    -------
    pandas.DataFrame
        The `statistic` and `pvalue` of each test, where a small p-value rejects the forecasts. `kupiec` tests the
        number of breaches, Christoffersen's `independence` whether they cluster, and `conditional_coverage` both. With
        `es`, the one-sided `acerbi_szekely` tests whether the losses beyond VaR were too large.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> var = -returns.rolling(250).quantile(0.01).shift()
    >>> ms.var_tests(returns, var, 0.99).round(3)
                          statistic  pvalue
    kupiec                   19.276   0.000
    independence              6.009   0.007
    conditional_coverage     25.286   0.000
    """
    require_level(level)
    if horizon is not None:
        require_count("horizon", horizon)
    forecasts = {"var": var, "es": es}
    forecasts |= {name: np.full(len(pnl), value) for name, value in forecasts.items() if np.isscalar(value)}
    data = gather({"pnl": pnl, **forecasts})
    if "var" not in data:
        raise DataError("`var` must hold the forecasts of value at risk, and is None.")
    if (data["var"] < 0).all() and (data["pnl"] < -data["var"]).mean() > 0.5:
        raise DataError("`var` must be a positive loss, but is negative on every day. Change its sign.")
    if "es" in data:
        require(data, data["es"] > 0, "es", "a positive loss", "Change its sign, or leave `es` out.")
    if horizon is None and _overlap(data["pnl"], data["var"]):
        raise DataError(
            "`pnl` is strongly autocorrelated, as overlapping sums over several days are, and their breaches come in "
            "runs even if `var` is right. Give the days in each sum as `horizon=`, or `horizon=1` if there is one."
        )
    data = data.rows(without_overlap(horizon or 1))
    return coverage_tests(data["pnl"], data["var"], 1 - level, data.arrays.get("es"))


def without_overlap(horizon: int) -> slice:
    """The forecasts that are tested. If they are right their breaches are independent, so the tests stay exact."""
    return slice(None, None, horizon)


def _overlap(pnl: Array, var: Array) -> bool:
    """Whether outcomes follow the day before, on days without a breach.

    A level such as a rate does so too, but its distance from a one-step forecast does not.
    """
    quiet = (pnl >= -var)[1:] & (pnl >= -var)[:-1]
    if not quiet.any():
        return False
    sides = [np.sign(series - np.median(series)) for series in (pnl, pnl + var)]
    correlation = min(np.mean((side[1:] * side[:-1])[quiet]) for side in sides)
    return correlation > max(OVERLAPPING, BEYOND_CHANCE / np.sqrt(quiet.sum()))


def coverage_tests(pnl: Array, var: Array, tail_probability: float, es: Array | None) -> pd.DataFrame:
    rows = coverage.tests(pnl < -var, tail_probability)
    if es is not None:
        is_testable = ((es > 0) & np.isfinite(es)).all()
        rows["acerbi_szekely"] = _acerbi_szekely(pnl, var, es, tail_probability) if is_testable else (np.nan, np.nan)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["statistic", "pvalue"], dtype=float)


def _acerbi_szekely(pnl: Array, var: Array, es: Array, tail_probability: float) -> tuple[float, float]:
    """Z2 of Acerbi and Szekely (2014): zero on average if the forecasts are right, negative if they are too low.

    Its distribution hardly depends on the shape of the tail. The p-value takes the loss beyond VaR to be
    exponential, with the mean that ES states, so that the total of `k` breaches is a shifted gamma.
    """
    days, total = len(pnl), (-pnl / es)[pnl < -var].sum()
    floor = min(np.mean(var / es), MOST_VAR_TO_ES)  # the least that a breach adds to the total
    k = np.arange(1, days + 1)
    probabilities = bdtrc(k - 1, days, tail_probability) - bdtrc(k, days, tail_probability)
    pvalue = probabilities @ gammaincc(k, np.maximum(total - k * floor, 0) / (1 - floor)) if total > 0 else 1.0
    return 1 - total / (days * tail_probability), float(pvalue)
