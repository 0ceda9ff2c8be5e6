import pandas as pd

from mlesuite.models import MarkovSwitching
from tests import datasets
from tests.cases import Case

UNITS = {"mu": 1, "beta": 1, "sigma": 1, "cov": 2}
SIZES = (50, 100, 250, 500, 1000, 5000)


def chain(*rows):
    return {f"p[{i}, {j}]": p for i, row in enumerate(rows) for j, p in enumerate(row)}


def market():
    return (datasets.french_factors()["Mkt-RF"],)


TWO = {"mu[0]": 0.3, "mu[1]": -0.5, "sigma[0]": 1, "sigma[1]": 2.5} | chain([0.97, 0.03], [0.08, 0.92])
THREE = {"mu": 0.1, "sigma[0]": 0.5, "sigma[1]": 1.3, "sigma[2]": 4}
THREE |= chain([0.93, 0.04, 0.03], [0.04, 0.92, 0.04], [0.05, 0.07, 0.88])
HAMILTON = {"mu[0]": -1, "mu[1]": 1.2, "sigma": 0.7, "phi[1]": 0.3} | chain([0.8, 0.2], [0.1, 0.9])
EDGES = [{"sigma[1]": 1.3}, {"mu[1]": 0.3, "sigma[1]": 1}, chain([0.9, 0.1], [1, 0]), chain([0.998, 0.002])]


def covariance(regime, variance, correlation):
    cells = [(a, b) for i, a in enumerate("abc") for b in "abc"[: i + 1]]
    return {f"cov[{regime}, {a}, {b}]": variance * (1 if a == b else correlation) for a, b in cells}


def regressors(rng, n):
    return {"X": pd.DataFrame({"market": rng.normal(size=n), "rate": rng.uniform(1, 3, n)})}


def stocks():
    return (datasets.eu_stocks(),)


def food():
    return datasets.capm()["rfood"], datasets.capm()["rmrf"]


SLOPES = TWO | {"beta[0, market]": 0.5, "beta[0, rate]": 0.2, "beta[1, market]": 1.5, "beta[1, rate]": -0.4}
BOOK = {f"mu[{regime}, {asset}]": mu for regime, mu in enumerate([0.2, -0.3]) for asset in "abc"}
BOOK |= covariance(0, 1, 0.3) | covariance(1, 4, 0.7) | chain([0.97, 0.03], [0.08, 0.92])
BOOK_EDGES = [covariance(1, 1, 0.6), covariance(1, 4, 0.99), *EDGES[2:]]

CASES = [
    Case(MarkovSwitching(), TWO, UNITS, market, edges=EDGES, sizes=SIZES),
    Case(MarkovSwitching(3, "variance"), THREE, UNITS, n=2500, edges=[chain([0.95, 0.05, 0])], sizes=SIZES),
    Case(MarkovSwitching(2, "mean", 1), HAMILTON, UNITS, edges=[{"phi[1]": 0.95}, {"mu[0]": 0.5}], sizes=SIZES),
    Case(MarkovSwitching(), BOOK, UNITS, stocks, edges=BOOK_EDGES, sizes=SIZES, label="three series"),
    Case(MarkovSwitching(), SLOPES, UNITS, food, given=regressors, edges=EDGES, sizes=SIZES, label="with regressors"),
]
