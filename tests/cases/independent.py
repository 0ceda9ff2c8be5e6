import pandas as pd

from mlesuite.models import Exponential, Normal, Regression, StudentT, Uniform
from tests import datasets
from tests.cases import Case

LINE = {"intercept": 0.5, "beta[a]": 1.2, "beta[b]": -0.4, "sigma": 2.0}
UNITS = {"mu": 1, "sigma": 1, "intercept": 1, "beta": 1}


def regressors(rng, n):
    return {"X": pd.DataFrame(rng.normal([0, 3], [1, 2], (n, 2)), columns=["a", "b"])}


def market():
    return (datasets.french_factors()["Mkt-RF"],)


def food():
    frame = datasets.capm()
    return frame["rfood"], frame[["rmrf", "rdur"]]


def days_between_crashes():
    returns = datasets.index_returns()
    return (returns.index[returns < -2].diff().days[1:].to_numpy(),)


CASES = [
    Case(Normal(), {"mu": 0.3, "sigma": 1.5}, UNITS, market, edges=[{"mu": 1e6}, {"mu": 0}]),
    Case(StudentT(), {"mu": 0.3, "sigma": 1.5, "nu": 4}, UNITS, market, edges=[{"nu": 0.7}, {"nu": 60}, {"nu": 1e10}]),
    Case(Exponential(), {"rate": 0.4}, {"rate": -1}, days_between_crashes),
    Case(Uniform(), {"upper": 3.0}, {"upper": 1}, days_between_crashes, regular=False),
    Case(Regression(), LINE, UNITS, food, given=regressors, edges=[{"sigma": 1e-5}]),
    Case(Regression("t"), LINE | {"nu": 4}, UNITS, food, given=regressors, edges=[{"nu": 1}, {"nu": 1e10}]),
    Case(Regression("huber"), LINE, UNITS, food, given=regressors, edges=[{"intercept": 1e5}]),
]
