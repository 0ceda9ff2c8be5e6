from mlesuite.models import APARCH, EGARCH, FIGARCH, GARCH, GJR, BetaTEGARCH, ComponentGARCH
from tests import datasets
from tests.cases import Case

TRUTH = {"mu": 0.05, "omega": 0.08, "alpha[1]": 0.12, "beta[1]": 0.8}
UNITS = {"mu": 1, "omega": 2, "slope": 1, "variance_slope": 2}
EDGES = [{"alpha[1]": 0}, {"alpha[1]": 0.02}, {"beta[1]": 0}, {"beta[1]": 0.875}, {"beta[1]": 0.88}]


def dem_gbp():
    return (datasets.dem_gbp(),)


def sp500():
    return (datasets.index_returns()[-1500:] / 100,)


def regressors(rng, n):
    return {"X": rng.normal(size=(n, 2)), "variance_x": rng.exponential(size=n)}


CASES = [
    Case(GARCH(), TRUTH, UNITS, dem_gbp, n=2000, edges=EDGES),
    Case(GARCH(dist="t"), TRUTH | {"nu": 6}, UNITS, sp500, n=2000, edges=[*EDGES, {"nu": 2.5}, {"nu": 1e10}]),
    Case(GARCH(2, 1), TRUTH | {"alpha[2]": 0.1, "beta[1]": 0.7}, UNITS, n=4000, edges=[{"alpha[2]": 0}]),
    Case(
        GARCH(ar=1, ma=1, dist="ged"),
        TRUTH | {"phi[1]": 0.6, "theta[1]": -0.3, "slope[0]": 0.5, "slope[1]": 0, "variance_slope[0]": 0.1, "nu": 1.6},
        UNITS,
        n=3000,
        given=regressors,
        edges=[{"variance_slope[0]": 0}, {"theta[1]": -0.6}, {"nu": 1.1}, {"alpha[1]": 0.02}],
        sizes=(50, 100, 250, 500, 1000, 5000),
    ),
    Case(
        GJR(dist="skewt"),
        TRUTH | {"alpha[1]": 0.06, "gamma[1]": 0.12, "nu": 6, "skew": -0.2},
        UNITS,
        sp500,
        n=3000,
        edges=[{"alpha[1]": 0}, {"gamma[1]": -0.06}, {"beta[1]": 0.87}, {"nu": 1e10}, {"skew": 0.7}],
    ),
    Case(
        GARCH(in_mean="volatility"),
        TRUTH | {"risk_premium": 0.2},
        UNITS,
        sp500,
        n=2000,
        edges=[*EDGES, {"risk_premium": 0}, {"risk_premium": -1}],
    ),
    Case(
        FIGARCH(),
        {"mu": 0.05, "omega": 0.08, "phi": 0.15, "d": 0.45, "beta": 0.4},
        UNITS,
        dem_gbp,
        n=5000,
        edges=[{"phi": 0}, {"beta": 0}, {"beta": 0.6}, {"d": 0, "phi": 0.4, "beta": 0.2}, {"d": 0.7, "beta": 0.7}],
        sizes=(50, 100, 250, 500, 1000, 5000),
    ),
    Case(
        ComponentGARCH(),
        {"mu": 0.05, "omega": 0.01, "alpha": 0.12, "beta": 0.55, "rho": 0.99, "phi": 0.04},
        UNITS,
        dem_gbp,
        n=6000,
        edges=[{"alpha": 0}, {"phi": 0}, {"beta": 0.04}, {"beta": 0.85}, {"rho": 0.9995, "omega": 0.001}],
        sizes=(50, 100, 250, 500, 1000, 5000),
    ),
    # In the next three, omega changes with the units by more than a power of them.
    Case(
        EGARCH(dist="t"),
        {"mu": 0.05, "omega": 0.01, "alpha[1]": 0.2, "gamma[1]": -0.1, "beta[1]": 0.95, "nu": 7},
        None,
        sp500,
        n=2000,
        edges=[{"alpha[1]": 0.02}, {"beta[1]": 0}, {"beta[1]": 0.995}, {"gamma[1]": 0}, {"nu": 1e10}],
    ),
    Case(
        BetaTEGARCH(),
        {"mu": 0.05, "omega": -0.2, "phi": 0.96, "kappa": 0.06, "kappa_star": 0.03, "nu": 7},
        None,
        sp500,
        n=2000,
        edges=[{"kappa": 0.01, "kappa_star": 0}, {"phi": 0}, {"phi": 0.998}, {"nu": 2.5}, {"nu": 1e10}],
    ),
    Case(
        APARCH(),
        TRUTH | {"gamma[1]": 0.4, "delta": 1.5},
        None,
        dem_gbp,
        n=4000,
        edges=[{"gamma[1]": 1}, {"gamma[1]": 0}, {"delta": 1}, {"delta": 2}, {"beta[1]": 0.88}],
    ),
]
