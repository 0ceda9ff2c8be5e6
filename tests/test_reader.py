"""A subclass and `ms.fit` are read by the same rules."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from docs.public_names import members
from mlesuite.models import StudentT
from tests import datasets
from tests.monte_carlo import QUICK
from tests.test_every_model import cases, fitted


@dataclass(frozen=True)
class OwnT(ms.Model):
    def graph(self, y):
        mu, sigma, nu = ms.parameter("mu"), ms.parameter("sigma", 0.0), ms.parameter("nu", 0.0, allow_infinite=True)
        pm.Deterministic("distance", abs(y - mu) / sigma)
        pm.Deterministic("precision", sigma**-2)
        pm.StudentT("observed", nu=nu, mu=mu, sigma=sigma, observed=y)

    def start(self, data):
        return {"mu": data.y.mean(), "sigma": data.y.std(), "nu": 5.0}


@pytest.mark.filterwarnings("ignore:.* is boundary")
@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_pymcs_t_in_a_subclass_has_our_verdicts(kind):
    for seed in range(10):
        y = getattr(np.random.default_rng(seed), kind)(size=500)
        own, ours = OwnT().fit(y), StudentT().fit(y)
        assert (own.status, own.loglik) == (ours.status, pytest.approx(ours.loglik, abs=1e-6))


def test_a_deterministic_of_each_row_is_a_state():
    y = np.random.default_rng(0).standard_t(4, 300)
    fit = OwnT().fit(y)
    assert_allclose(fit.states["distance"], abs(y - fit.params["mu"]) / fit.params["sigma"])
    assert list(fit.derived.index) == ["precision"]
    assert "precision" in str(fit)


def two_samples(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=30), rng.normal(size=(30, 2))
    with pm.Model(coords={"firm": range(100, 130), "year": [2020, 2021]}) as model:
        mu, sigma = pm.Normal("mu", y.mean(), 10), pm.HalfNormal("sigma", 5)
        pm.Normal("growth", mu * x[:, None], sigma * y.std(), observed=y, dims=("firm", "year"))
        pm.Normal("survey", mu, 1, observed=rng.normal(size=7))
    return model


@pytest.mark.slow
def test_the_draws_keep_the_models_names_and_dimensions():
    fit = ms.fit(two_samples(0))
    post = fit.predictive(fit.sample(seed=0, **QUICK))
    for group in "log_likelihood", "posterior_predictive":
        assert post[group]["growth"].dims == ("chain", "draw", "firm", "year")
        assert post[group]["survey"].shape[2:] == (7,)
    assert post["observed_data"]["growth"].sel(firm=101, year=2020) == fit.data.y[2]
    assert np.isfinite(fit.compare(post)["r_hat"]).all()


def test_a_rebuilt_process_shares_its_kernel():
    def targeted(y):
        with pm.Model() as model:
            alpha = pm.Uniform("alpha", 0, 1)
            step = (lambda h: pm.Normal.dist(0, h**0.5), lambda h, e: y.var() + alpha * (e**2 - y.var()))
            ms.process(*step, initial=y.var(), observed=y)
        return ms.fit(model)

    first, second = (targeted(datasets.dem_gbp().to_numpy()[start:][:900]) for start in (0, 900))
    assert first.likelihood.graph.kernel is second.likelihood.graph.kernel
    assert first.params["alpha"] != pytest.approx(second.params["alpha"], abs=0.01)


def test_a_rebuilt_model_is_not_compiled_again(monkeypatch):
    first, modes, function = ms.fit(two_samples(0)), [], pytensor.function
    monkeypatch.setattr(pytensor, "function", lambda *a, **k: modes.append(k.get("mode")) or function(*a, **k))
    second = ms.fit(two_samples(1))
    assert second.likelihood.graph.kernel is first.likelihood.graph.kernel
    assert not any("Numba" in str(getattr(mode, "linker", "Numba")) for mode in modes)
    point = {"mu": second.params["mu"], "sigma_log__": np.log(second.params["sigma"])}
    model = two_samples(1)
    assert second.loglik == pytest.approx(model.compile_fn(model.observedlogp, mode="FAST_COMPILE")(point))


@cases()
@pytest.mark.filterwarnings("ignore:Uniform.* is boundary")
def test_tab_completion_shows_only_what_the_reference_lists(name):
    fit = fitted(name)
    for shown in fit, fit.model:
        listed = {*members(type(shown)), *fit.model.__dataclass_fields__, "posterior"}
        assert [member for member in dir(shown) if member[0] != "_" and member not in listed] == []
