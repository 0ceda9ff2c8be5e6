"""Test statistics and their p-values."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mlesuite.base.types import Array


def result(statistic: float, df: float, pvalue: float | None = None) -> pd.Series:
    """A test in its usual form. The default p-value is the chi-square's."""
    pvalue = chdtrc(df, statistic) if pvalue is None else pvalue
    return pd.Series({"statistic": statistic, "df": df, "pvalue": pvalue}, dtype=float)


def mixture_pvalue(statistic: float, df: int) -> float:
    """The p-value when one of `df` restrictions puts a parameter on a bound (Self and Liang, 1987)."""
    if statistic <= 0:
        return 1.0
    return (chdtrc(df, statistic) + (chdtrc(df - 1, statistic) if df > 1 else 0)) / 2


def diagnostics(residuals: Array | None, pit: Array | None, lags: int, arma_terms: int = 0) -> pd.DataFrame:
    """Tests for what a model has left in its residuals, and for the uniformity of its PIT."""
    rows = {}
    if residuals is not None:
        rows["ljung_box"] = _ljung_box(residuals, lags, max(lags - arma_terms, 1))
        rows["ljung_box_squares"] = _ljung_box(residuals**2, lags, lags)
        rows["arch_lm"] = _arch_lm(residuals**2, lags)
    if pit is not None:
        from scipy.stats import kstest

        rows["pit_uniformity"] = kstest(pit, "uniform")[:2]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["statistic", "pvalue"], dtype=float)


def _ljung_box(series: Array, lags: int, df: int) -> tuple[float, float]:
    n, centred = len(series), series - series.mean()
    correlations = np.array([centred[k:] @ centred[:-k] for k in range(1, lags + 1)]) / (centred @ centred)
    statistic = n * (n + 2) * (correlations**2 / (n - np.arange(1, lags + 1))).sum()
    return statistic, chdtrc(df, statistic)


def _arch_lm(squares: Array, lags: int) -> tuple[float, float]:
    """Engle's test: rows times R-squared of the squares on their own lags."""
    windows = np.lib.stride_tricks.sliding_window_view(squares, lags + 1)
    centred = windows - windows.mean(axis=0)
    past, now = centred[:, :-1], centred[:, -1]
    statistic = len(now) * (past @ np.linalg.lstsq(past, now)[0]) @ now / (now @ now)
    return statistic, chdtrc(lags, statistic)
