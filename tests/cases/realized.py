import numpy as np

from mlesuite.models import HAR, RealizedGARCH
from tests import datasets
from tests.cases import Case

TRUTH = {"mu": 0.03, "omega": 0.06, "gamma": 0.4, "beta": 0.55, "xi": -0.2, "phi": 1.0}
TRUTH |= {"tau1": -0.07, "tau2": 0.07, "sigma_u": 0.4}


def sp500():
    return tuple(series[-1000:] for series in datasets.index_ranges())


CASES = [
    # Omega and xi change with the units by more than a power of them. Rounding would give measures of zero.
    Case(
        RealizedGARCH(),
        TRUTH,
        None,
        sp500,
        edges=[{"beta": 0}, {"gamma": 0.03}, {"beta": 0.595}, {"phi": 0.5}, {"sigma_u": 1.5}, {"tau2": 0.3}],
        dirty=False,
    ),
    Case(
        HAR(),
        {"intercept": -0.05, "beta[1]": 0.4, "beta[5]": 0.35, "beta[22]": 0.15, "sigma": 0.4},
        {"intercept": 1, "sigma": 1},
        lambda: (np.log(sp500()[1]),),
        edges=[{"beta[22]": 0.245}, {"beta[1]": 0, "beta[5]": 0, "beta[22]": 0}],
        sizes=(50, 100, 250, 500, 1000, 5000, 100_000),
    ),
]
