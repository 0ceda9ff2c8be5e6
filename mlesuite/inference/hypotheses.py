"""Test statistics and their p-values."""

import pandas as pd
from scipy.special import chdtrc, ndtri


def result(statistic: float, df: float, pvalue: float | None = None) -> pd.Series:
    """A test in its usual form. The default p-value is the chi-square's."""
    pvalue = float(chdtrc(df, statistic)) if pvalue is None else pvalue
    return pd.Series({"statistic": statistic, "df": df, "pvalue": pvalue}, dtype=float)


def mixture_pvalue(statistic: float, df: int) -> float:
    """The p-value when one of `df` restrictions puts a parameter on a bound (Self and Liang, 1987)."""
    if statistic <= 0:
        return 1.0
    return float(chdtrc(df, statistic) + (chdtrc(df - 1, statistic) if df > 1 else 0)) / 2


def critical(level: float) -> float:
    """How many standard errors a two-sided interval spans on each side."""
    if not 0 < level < 1:
        raise ValueError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(ndtri((1 + level) / 2))
