"""The checks that every model must pass. Models join through `tests/cases/`."""

from functools import cache

import arviz as az
import numpy as np
import pytest
from numba.core import event
from numpy.testing import assert_allclose
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

import mlesuite as ms
from mlesuite.compiler.scans import lower
from tests.cases import all_cases
from tests.cases.books import BOOKS
from tests.monte_carlo import RARE, sample_well

CASES = {case.name: case for case in all_cases()}
pytestmark = pytest.mark.filterwarnings("ignore:Uniform.* is boundary")

REPRESENTATIVE = {
    "StudentT()",
    "Regression()",
    "GARCH(dist='t')",
    "FIGARCH()",
    "RealizedGARCH()",
    "MultivariateT()",
    "MarkovSwitching()",
    "LocalLevel()",
    "Vasicek(dt=1/12) panel",
    "Heston()",
}
"""Between them, these take the main paths through the engine. The other cases run one tier of tests later."""


def cases(keep=lambda case: True, others=(pytest.mark.slow,)):
    """Each model's tests stay in one process, which then compiles it once."""
    chosen = [
        pytest.param(name, marks=[pytest.mark.xdist_group(name), *(() if name in REPRESENTATIVE else others)])
        for name, case in CASES.items()
        if keep(case)
    ]
    return pytest.mark.parametrize("name", chosen)


def long_cases(keep=lambda case: True):
    """For a test that is `slow` itself."""
    return cases(keep, [pytest.mark.exhaustive])


@cache
def fitted(name):
    y, named = CASES[name].sample(seed=0)
    return CASES[name].model.fit(y, **named)


def test_every_public_model_has_a_case():
    public = {getattr(ms.models, name) for name in ms.models.__all__}
    concrete = {cls for cls in public if not getattr(cls, "__abstractmethods__", None)}
    assert concrete <= {type(case.model) for case in [*CASES.values(), *BOOKS]}
    assert set(CASES) >= REPRESENTATIVE


@cases()
def test_conforms(name):
    case = CASES[name]
    ms.check_model(case.model, case.truth, case.n, **case.given(np.random.default_rng([0, 1]), case.n))


@cases(lambda case: case.regular)
def test_recovers_the_truth(name):
    fit, truth = fitted(name), CASES[name].truth
    assert fit.status == "ok"
    assert max(abs(fit.params[label] - value) / fit.se[label] for label, value in truth.items()) < 4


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
def test_no_stock_scan_is_left(name):
    distributions = lower(fitted(name).likelihood.graph.terms)
    assert not any(isinstance(v.owner.op, Scan) for v in ancestors(distributions) if v.owner)


@cases()
def test_new_data_builds_nothing(name):
    case, graph = CASES[name], fitted(name).likelihood.graph
    y, named = case.sample(seed=1, n=case.n + 1)
    with event.install_recorder("numba:compile") as compiles:
        fit = case.model.fit(y, **named)
    assert fit.likelihood.graph is graph
    assert not compiles.buffer


@cases()
def test_shows_itself(name):
    fit = fitted(name)
    assert fit.residuals.index.equals(fit.data.index)
    assert fit.fitted.index.equals(fit.data.index)
    assert fit.diagnostics()["pvalue"].between(0, 1).all()
    assert fit.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow(compile="always")
@long_cases(lambda case: case.real is not None)
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_samples_well_on_its_real_data(name):
    fit = CASES[name].model.fit(*CASES[name].real())
    post = sample_well(fit, RARE)
    assert fit.compare(post)["r_hat"].max() < 1.01
    assert set(fit.params.index[fit.likelihood.free]) <= set(az.summary(post, kind="stats").index)
    assert post["log_likelihood"]["observed"].shape == (4, 1000, fit.nobs, *[2] * fit.likelihood.has_measure)
