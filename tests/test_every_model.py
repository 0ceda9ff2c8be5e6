"""The checks that every model must pass. Models join through `tests/cases/`."""

import pickle
from functools import cache

import arviz as az
import numpy as np
import pytest
from numba.core import event
from numpy.testing import assert_allclose
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

import mlesuite as ms
from mlesuite.likelihood.lowering import lower
from mlesuite.model.likelihood import Likelihood
from tests.cases import all_cases
from tests.monte_carlo import RARE, sample_well

CASES = {case.name: case for case in all_cases()}
pytestmark = pytest.mark.filterwarnings("ignore:Uniform.* is boundary")


def cases(keep=lambda case: True):
    """Each model's tests stay in one process, which then compiles it once."""
    chosen = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name, case in CASES.items() if keep(case)]
    return pytest.mark.parametrize("name", chosen)


@cache
def fitted(name):
    y, named = CASES[name].sample(seed=0)
    return CASES[name].model.fit(y, **named)


def at_truth(name, seed):
    case = CASES[name]
    y, named = case.sample(seed)
    likelihood = Likelihood(case.model, case.model.prepare(y, **named))
    return likelihood.problem, likelihood.vector(case.truth)


def test_every_public_model_has_a_case():
    public = {getattr(ms.models, name) for name in ms.models.__all__}
    concrete = {cls for cls in public if not getattr(cls, "__abstractmethods__", None)}
    assert concrete <= {type(case.model) for case in CASES.values()}


@cases(lambda case: case.regular)
def test_gradient_equals_differences(name):
    problem, x = at_truth(name, seed=0)
    moves = 1e-3 * fitted(name).cov_root.T
    differences = [(problem.at(x + move).value - problem.at(x - move).value) / 2 for move in moves]
    assert_allclose(moves @ problem.at(x).gradient, differences, rtol=1e-4, atol=1e-7)


@cases(lambda case: case.regular)
def test_recovers_the_truth(name):
    fit, truth = fitted(name), CASES[name].truth
    assert fit.status == "ok"
    assert max(abs(fit.params[label] - value) / fit.se[label] for label, value in truth.items()) < 4


@cases(lambda case: case.regular)
def test_score_has_mean_zero_and_the_variance_of_the_information(name):
    """This fails if the simulator and the likelihood are not the same model."""
    root = fitted(name).cov_root
    scores = np.array([problem.at(x).gradient @ root for problem, x in (at_truth(name, seed) for seed in range(60))])
    assert abs(scores.mean(axis=0) / scores.std(axis=0) * np.sqrt(60)).max() < 4
    assert 0.6 < np.median(scores.std(axis=0)) < 1.6


@cases(lambda case: case.powers is not None)
@pytest.mark.parametrize("unit", [1e-6, 100])
def test_units_change_only_what_the_maths_says(name, unit):
    case, fit = CASES[name], fitted(name)
    y, named = case.sample(seed=0)
    scaled = case.model.fit(unit * y, check_units=False, **named)
    powers = [case.powers.get(label, case.powers.get(label.partition("[")[0], 0)) for label in fit.params.index]
    factors = unit ** np.array(powers, float)
    assert scaled.status == fit.status
    assert (abs(scaled.params / factors - fit.params) <= 1e-3 * fit.se.fillna(0) + 1e-12 * abs(fit.params)).all()
    assert_allclose(scaled.se / factors, fit.se, rtol=1e-3)
    cells = np.isfinite(fit.likelihood.scored_rows(fit.data.y)).sum()
    assert scaled.loglik == pytest.approx(fit.loglik - cells * np.log(unit), abs=1e-5)


@cases()
def test_newton_agrees_with_find_map_and_with_loglik(name):
    case, fit = CASES[name], fitted(name)
    y, named = case.sample(seed=0)
    assert case.model.fit(y, method="newton", **named).loglik == pytest.approx(fit.loglik, abs=1e-6)
    assert case.model.loglik(fit.params, y, **named) == pytest.approx(fit.loglik, abs=1e-8)


@cases()
def test_pickles(name):
    fit = fitted(name)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.model == fit.model
    assert copy.summary().equals(fit.summary())
    assert str(copy) == str(fit)


@cases()
def test_no_stock_scan_is_left(name):
    distributions = lower([rv for rv, _ in fitted(name).likelihood.graph.observed])
    assert not any(isinstance(v.owner.op, Scan) for v in ancestors(distributions) if v.owner)


@cases()
def test_new_data_compiles_nothing(name):
    case, graph = CASES[name], fitted(name).likelihood.graph
    y, named = case.sample(seed=1, n=case.n + 1)
    with event.install_recorder("numba:compile") as compiles:
        fit = case.model.fit(y, **named)
    assert fit.likelihood.graph is graph
    assert not compiles.buffer


@cases()
def test_shows_itself(name):
    fit = fitted(name)
    assert str(fit).startswith(f"{fit.model.title}: {fit.status}\n")
    assert fit.status in fit._repr_html_().partition("<table")[0]
    assert fit.model.equations()[0] in str(fit.model)
    assert fit.residuals.index.equals(fit.data.index)
    assert fit.fitted.index.equals(fit.data.index)
    assert fit.diagnostics()["pvalue"].between(0, 1).all()
    assert fit.plot()._repr_png_().startswith(b"\x89PNG")


@cases(lambda case: case.real is not None)
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_samples_well_on_its_real_data(name):
    fit = CASES[name].model.fit(*CASES[name].real())
    post = sample_well(fit, RARE)
    assert fit.compare(post)["r_hat"].max() < 1.01
    assert set(fit.params.index[fit.likelihood.free]) <= set(az.summary(post, kind="stats").index)
    assert post["log_likelihood"]["observed"].shape == (4, 1000, fit.nobs)
