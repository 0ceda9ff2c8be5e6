"""Least squares with errors, against statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm

from benchmarks import with_errors
from mlesuite.models import Regression


def ours(y, X):
    return with_errors(Regression().fit(y, X, method="newton"))


def by_statsmodels(y, X):
    fit = sm.OLS(y, X).fit()
    _ = fit.params, fit.bse
    return float(fit.llf)


def jobs():
    rng = np.random.default_rng(0)
    for n in 1000, 1_000_000:
        X = pd.DataFrame(rng.standard_normal((n, 5)), columns=list("abcde"))
        y = X.sum(axis=1) + rng.standard_normal(n)
        peer = partial(by_statsmodels, y, sm.add_constant(X))
        yield f"Regression, newton, n = {n:,}", partial(ours, y, X), "statsmodels OLS", peer, 2
