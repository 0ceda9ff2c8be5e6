"""Tests of value-at-risk and expected-shortfall forecasts against what happened."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtrc, gammaincc, xlogy

from mlesuite.base.checks import require
from mlesuite.base.errors import DataError
from mlesuite.base.gather import gather
from mlesuite.base.types import Array, Mask
from mlesuite.core.future import require_level


def var_tests(pnl: Any, var: Any, level: float, es: Any = None) -> pd.DataFrame:
    """Test forecasts of VaR, and of ES if given, against the profits and losses of the days forecast.

    `var` and `es` are positive losses, one for each day or one for all, and a breach is `pnl < -var`.
    The rows are `kupiec`, Christoffersen's `independence` and `conditional_coverage`, and with `es`
    the one-sided `acerbi_szekely`. Days with a missing value are left out.
    """
    require_level(level)
    forecasts = {"var": var, "es": es}
    forecasts |= {name: np.full(len(pnl), value) for name, value in forecasts.items() if np.isscalar(value)}
    data = gather({"pnl": pnl, **forecasts})
    if "var" not in data:
        raise DataError("`var` must hold the forecasts of value at risk, and is None.")
    if (data["var"] < 0).all() and (data["pnl"] < -data["var"]).mean() > 0.5:
        raise DataError("`var` must be a positive loss, but is negative on every day. Change its sign.")
    if "es" in data:
        require(data, data["es"] > 0, "es", "a positive loss", "Change its sign, or leave `es` out.")
    return coverage_tests(data["pnl"], data["var"], 1 - level, data.arrays.get("es"))


def coverage_tests(pnl: Array, var: Array, share: float, es: Array | None) -> pd.DataFrame:
    """`share` is the probability of a breach."""
    breach = pnl < -var
    kupiec, independence = _kupiec(breach, share), _independence(breach)
    ratios = {
        "kupiec": (kupiec, 1),
        "independence": (independence, 1),
        "conditional_coverage": (kupiec + independence, 2),
    }
    rows = {name: (statistic, chdtrc(df, statistic)) for name, (statistic, df) in ratios.items()}
    if es is not None:
        rows["acerbi_szekely"] = _acerbi_szekely(pnl, var, es, share) if (es > 0).all() else (np.nan, np.nan)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["statistic", "pvalue"], dtype=float)


def _kupiec(breach: Mask, share: float) -> float:
    """Kupiec (1995): are there as many breaches as promised?"""
    return _likelihood_ratio(np.bincount(breach, minlength=2), len(breach) * np.array([1 - share, share]))


def _independence(breach: Mask) -> float:
    """Christoffersen (1998): is a breach as likely after a breach as after a quiet day?"""
    moves = np.bincount(2 * breach[:-1] + breach[1:], minlength=4).reshape(2, 2)
    return _likelihood_ratio(moves, np.outer(moves.sum(axis=1), moves.sum(axis=0)) / max(moves.sum(), 1))


def _likelihood_ratio(counts: Array, expected: Array) -> float:
    return max(2 * float((xlogy(counts, counts) - xlogy(counts, expected)).sum()), 0.0)


def _acerbi_szekely(pnl: Array, var: Array, es: Array, share: float) -> tuple[float, float]:
    """Z2 of Acerbi and Szekely (2014): zero on average if the forecasts are right, negative if they are too low.

    Its law hardly depends on the shape of the tail. The p-value takes the loss beyond VaR to be
    exponential, with the mean that ES states, so that the total of `k` breaches is a shifted gamma.
    """
    days, total = len(pnl), (-pnl / es)[pnl < -var].sum()
    floor = min(np.mean(var / es), 1 - 1e-9)  # the least that a breach adds to the total
    k = np.arange(1, days + 1)
    chances = bdtrc(k - 1, days, share) - bdtrc(k, days, share)
    pvalue = chances @ gammaincc(k, np.maximum(total - k * floor, 0) / (1 - floor)) if total > 0 else 1.0
    return 1 - total / (days * share), pvalue
