"""The sampler's coordinates, as Python and as machine code."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime

import mlesuite as ms
from mlesuite.bayes import coordinates, priors
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.target import Whitened
from mlesuite.models import APARCH, SABR, Normal
from tests import datasets
from tests.monte_carlo import RARE, assert_law, sample_well


def whitened(fit, compiled=False):
    return Whitened(JointPrior(fit.likelihood, priors.resolve(fit.likelihood, None), fit.solution.x, compiled))


def banana():
    """`a` is a standard normal, and `b` is within 0.01 of its square."""
    with pm.Model() as model:
        a, b = pm.Flat("a"), pm.Flat("b")
        pm.Normal("y", pm.math.stack([a, 100 * (b - a**2)]), 1, observed=[0.0, 0.0])
    return ms.fit(model)


FITS = {
    "ridge": banana,
    "funnel": lambda: Normal().fit([0.3, -1.2, 2.0, 0.7, 0.1]),
    "curved bound": lambda: APARCH(mean="zero").fit(datasets.index_returns()[-700:], fixed={"gamma": 0.5}),
}


@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
@pytest.mark.parametrize("name", FITS)
def test_the_density_has_the_jacobian_of_the_coordinates_and_its_own_gradient(name):
    fit = FITS[name]()
    posterior, rng = whitened(fit), np.random.default_rng(0)
    follows_a_ridge = len(posterior.target.whitening.position.knots) > 2
    assert posterior.target.curved_bound.entry >= 0 if name == "curved bound" else follows_a_ridge
    constants = []
    for z in [*rng.normal(size=(3, posterior.size)), np.r_[6.0, np.zeros(posterior.size - 1)]]:
        value, gradient = coordinates.log_density(posterior.target, z)
        steps = 1e-5 * np.eye(len(z))
        ahead, behind = (posterior.parameters(z + sign * steps[None])[0][:, fit.likelihood.free] for sign in (1, -1))
        x = posterior.parameters(z[None, None])[0, 0]
        constants.append(value - fit.likelihood.problem.at(x).value - np.linalg.slogdet(ahead - behind)[1])
        differences = approx_fprime(z, lambda z: coordinates.log_density(posterior.target, z)[0], 1e-6)
        assert_allclose(gradient, differences, rtol=1e-3, atol=1e-3)
    assert_allclose(constants, constants[0], atol=1e-4)


@pytest.mark.slow(compile="always")
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
@pytest.mark.parametrize("name", FITS)
def test_machine_code_gives_what_python_gives(name):
    fit = FITS[name]()
    python, machine = whitened(fit), whitened(fit, compiled=True)
    target = machine.target._replace(densities=python.target.densities, bounds=python.target.bounds)
    for z in np.random.default_rng(0).normal(size=(5, machine.size)):
        assert_allclose(np.hstack(machine.log_density(z)), np.hstack(coordinates.log_density(target, z)), 1e-5, 1e-5)


@pytest.mark.slow(compile="always")
def test_a_thin_curved_ridge_is_sampled_exactly_in_few_steps():
    post = sample_well(banana())
    a, b = post["posterior"]["a"], post["posterior"]["b"]
    assert_law(a, stats.norm.cdf)
    assert_law(100 * (b - a**2), stats.norm.cdf)
    assert post["sample_stats"]["n_steps"].mean() < 10


@pytest.mark.slow(compile="always")
@pytest.mark.parametrize(("forward", "noise"), [(0.03, 2e-3), (1.0, 1e-3), (100.0, 1e-3)])
def test_sabr_with_a_free_beta_mixes(forward, noise):
    model, truth = SABR(beta=None), {"beta": 0.5, "alpha": 0.25 * forward**0.5, "rho": -0.3, "nu": 0.6, "noise": noise}
    grid = pd.DataFrame({"maturity": 1.0, "strike": forward * np.geomspace(0.6, 1.5, 15), "forward": forward})
    post = sample_well(model.fit(model.simulate(truth, grid=grid, seed=1)), RARE)
    assert post["sample_stats"]["n_steps"].mean() < 15
