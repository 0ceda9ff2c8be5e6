"""The GARCH family's likelihoods and distributions at fixed parameters, against `arch`, loops and quadrature."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from arch import arch_model
from arch.univariate import GeneralizedError, SkewStudent, StudentsT
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

from mlesuite.compiler.function import interpreted
from mlesuite.model.likelihood import Likelihood
from mlesuite.models import APARCH, EGARCH, GARCH, GJR
from mlesuite.models.volatility.innovations import DISTRIBUTIONS
from tests import datasets
from tests.volatility_loops import point_of, shocks, variances

Y = datasets.index_returns().to_numpy()[-400:]
EQUATIONS = {
    GARCH: ({"omega": 0.03, "alpha": 0.11, "beta": 0.85}, {}),
    GJR: ({"omega": 0.03, "alpha": 0.04, "gamma": 0.15, "beta": 0.85}, {"o": 1}),
    EGARCH: ({"omega": -0.01, "alpha": 0.15, "gamma": -0.12, "beta": 0.95}, {"o": 1, "vol": "EGARCH"}),
    APARCH: ({"omega": 0.03, "alpha": 0.1, "gamma": 0.6, "beta": 0.86, "delta": 1.4}, {"o": 1, "vol": "APARCH"}),
}
SHAPES = {"normal": {}, "t": {"nu": 6.0}, "skewt": {"nu": 6.0, "skew": -0.2}, "ged": {"nu": 1.3}}
SHAPED = [("t", (4.5,)), ("skewt", (4.5, -0.3)), ("skewt", (30.0, 0.9)), ("ged", (1.02,)), ("ged", (3.0,))]
ARCH_LAWS = {"t": StudentsT(), "skewt": SkewStudent(), "ged": GeneralizedError()}


def graph_loglik(likelihood, point):
    """The graph's own terms, interpreted, which spares compiling a kernel for each variant."""
    graph = likelihood.graph
    terms = interpreted([*graph.data, graph.x], [pm.logp(*graph.observed[0])])
    return terms(*likelihood.arrays, likelihood.layout.pack(point))[0].sum()


def arch_loglik(peer, params, first_variance):
    """With the backcast that gives our first variance."""

    def fixed(backcast):
        peer.volatility.backcast = lambda _: backcast
        return peer.fix(list(params.values()))

    def gap(backcast):
        volatility = fixed(backcast).conditional_volatility
        return volatility[~np.isnan(volatility)][0] ** 2 - first_variance

    return fixed(optimize.brentq(gap, -5 if "EGARCH" in peer.volatility.name else 1e-3, 5, xtol=1e-14)).loglikelihood


@pytest.mark.parametrize("dist", SHAPES)
@pytest.mark.parametrize("kind", EQUATIONS)
def test_equals_arch_once_its_backcast_gives_our_first_variance(kind, dist):
    values, options = EQUATIONS[kind]
    params = {"mu": 0.04} | values | SHAPES[dist]
    likelihood, point = point_of(kind(dist=dist), params, Y)
    first = variances(kind.__name__, point, Y - 0.04)[0]
    expected = arch_loglik(arch_model(Y, dist=dist, **options), params, first)
    assert graph_loglik(likelihood, point) == pytest.approx(expected, abs=1e-8)


def test_zero_mean_equals_arch():
    params = EQUATIONS[GJR][0]
    likelihood, point = point_of(GJR(mean="zero"), params, Y)
    expected = arch_loglik(arch_model(Y, mean="Zero", o=1), params, variances("GJR", point, Y)[0])
    assert graph_loglik(likelihood, point) == pytest.approx(expected, abs=1e-8)


def test_ar_terms_and_regressors_equal_arch():
    X = np.random.default_rng(0).normal(size=(len(Y), 1))
    params = {"mu": 0.04, "phi[1]": -0.1, "phi[2]": 0.05, "slope": 0.2} | EQUATIONS[GARCH][0]
    likelihood, point = point_of(GARCH(ar=2), params, Y, X)
    first = variances("GARCH", point, shocks(point, Y, X))[0]
    expected = arch_loglik(arch_model(Y, X, mean="ARX", lags=2), params, first)
    assert graph_loglik(likelihood, point) == pytest.approx(expected, abs=1e-8)
    assert likelihood.nobs == len(Y) - 2


@pytest.mark.parametrize(
    "model", [GARCH(3, 0, ma=2), GJR(2, 2, ar=2, ma=1), EGARCH(2, 3, ar=1, ma=2), APARCH(2, 1, mean="zero")], ids=repr
)
def test_any_order_with_regressors_equals_a_loop(model):
    rng = np.random.default_rng(1)
    X, variance_x = rng.normal(size=(len(Y), 2)), rng.exponential(size=(len(Y), 2))
    likelihood = Likelihood(model, model.prepare(Y, X, variance_x))
    x = rng.uniform(0.03, 0.15, likelihood.layout.size)
    point = likelihood.layout.unpack(x) | ({"delta": 1.4} if isinstance(model, APARCH) else {})
    e = shocks(point, Y, X)
    h = variances(type(model).__name__, point, e, variance_x[model.ar :])
    assert graph_loglik(likelihood, point) == pytest.approx(stats.norm.logpdf(e, 0, h**0.5).sum(), abs=1e-8)


def density(dist, shape):
    return lambda z: np.exp(ARCH_LAWS[dist].loglikelihood(np.array(shape), np.array([z]), np.ones(1)))


def area(function, lower, upper):
    ends = np.unique(np.clip([lower, *np.arange(-2, 2.1, 0.5), upper], lower, upper))  # so that no kink is missed
    return sum(integrate.quad(function, a, b, epsabs=1e-10, limit=200)[0] for a, b in pairwise(ends))


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize(("dist", "shape"), SHAPED)
def test_a_law_agrees_with_quadrature_of_the_density_in_arch(dist, shape):
    distribution, pdf, symbols = (
        DISTRIBUTIONS[dist],
        density(dist, shape),
        [pt.constant(value, dtype="float64") for value in shape],
    )
    for share in 0.001, 0.05, 0.5:
        quantile = distribution.quantile(share, *shape)
        assert area(pdf, -np.inf, quantile) == pytest.approx(share, rel=1e-5)
        assert interpreted([], [distribution.cdf(pt.as_tensor(np.float64(quantile)), *symbols)])()[0] == pytest.approx(
            share
        )
        assert distribution.tail_mean(share, *shape) * share == pytest.approx(
            area(lambda z: z * pdf(z), -np.inf, quantile), 1e-5
        )
    for power in 0.7, 2, 3.5:
        expected = [area(lambda z: abs(z) ** power * pdf(z), *ends) for ends in ((0, np.inf), (-np.inf, 0))]  # noqa: B023
        halves = [pt.as_tensor(half) for half in distribution.half_moments(power, *symbols)]
        assert_allclose(interpreted([], halves)(), expected, rtol=1e-4)


@pytest.mark.parametrize(("dist", "shape"), SHAPED)
def test_draws_follow_the_law(dist, shape):
    shares = np.array([0.01, 0.2, 0.5, 0.9, 0.99])
    drawn = DISTRIBUTIONS[dist].draw(np.random.default_rng(0), 200_000, *shape)
    below = (drawn[:, None] < DISTRIBUTIONS[dist].quantile(shares, *shape)).mean(axis=0)
    assert (abs(below - shares) < 4 * np.sqrt(shares * (1 - shares) / len(drawn))).all()


def test_persistence_allows_for_the_law():
    """With a skew, falls do not hold half of the variance. In APARCH a shock weighs a moment of z."""
    pdf = density("skewt", (6.0, -0.2))
    for kind, impact in (
        (GJR, lambda z: (0.04 + 0.15 * (z < 0)) * z**2),
        (APARCH, lambda z: 0.1 * (abs(z) - 0.6 * z) ** 1.4),
    ):
        params = {"mu": 0} | EQUATIONS[kind][0] | SHAPES["skewt"]
        likelihood, _ = point_of(kind(dist="skewt"), params, Y)
        persistence = params["beta"] + area(lambda z: impact(z) * pdf(z), -np.inf, np.inf)  # noqa: B023
        volatility = (0.03 / (1 - persistence)) ** (1 / params.get("delta", 2))
        expected = persistence, np.log(0.5) / np.log(persistence), volatility
        assert_allclose(likelihood.derived(likelihood.vector(params)), expected, rtol=1e-5)
