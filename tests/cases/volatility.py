from mlesuite.models import GARCH
from tests import datasets
from tests.cases import Case

TRUTH = {"mu": 0.05, "omega": 0.08, "alpha[1]": 0.12, "beta[1]": 0.8}
UNITS = {"mu": 1, "omega": 2}
EDGES = [{"alpha[1]": 0}, {"alpha[1]": 0.02}, {"beta[1]": 0}, {"beta[1]": 0.875}, {"beta[1]": 0.88}]


def dem_gbp():
    return (datasets.dem_gbp(),)


def sp500():
    return (datasets.index_returns()[-1500:] / 100,)


CASES = [
    Case(GARCH(), TRUTH, UNITS, dem_gbp, n=2000, edges=EDGES),
    Case(GARCH(dist="t"), TRUTH | {"nu": 6}, UNITS, sp500, n=2000, edges=[*EDGES, {"nu": 2.5}, {"nu": 1e10}]),
    Case(GARCH(2, 1), TRUTH | {"alpha[2]": 0.1, "beta[1]": 0.7}, UNITS, n=4000, edges=[{"alpha[2]": 0}]),
]
