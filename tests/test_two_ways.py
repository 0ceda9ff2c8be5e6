"""One graph runs as NumPy calls or as machine code, with the same results, and the engine chooses."""

import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.compiler import function, kernel
from mlesuite.compiler.function import Function
from mlesuite.compiler.planning import plan
from mlesuite.model.simulation import one_step
from mlesuite.models import GARCH, StudentT
from tests.datasets import index_returns
from tests.test_every_model import CASES, long_cases

pytestmark = pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")


@pytest.mark.slow
@long_cases()
def test_both_ways_agree_to_a_millionth_of_a_standard_error(name, monkeypatch):
    case = CASES[name]
    samples = [((y,), named) for y, named in map(case.sample, range(2))] + ([(case.real(), {})] if case.real else [])
    for data, named in samples:
        for method in ("find_map", "newton"):
            fits = []
            for way in ("never", "always"):
                monkeypatch.setenv("MLESUITE_COMPILE", way)
                fits.append(case.model.fit(*data, method=method, **named))
            plain, compiled = fits
            assert compiled.likelihood.has_latent or compiled.likelihood.graph.kernel.is_compiled
            assert plain.status == compiled.status
            assert plain.loglik == pytest.approx(compiled.loglik, abs=1e-8)
            assert_allclose(plain.se, compiled.se, rtol=1e-4)
            has_se = plain.se > 0
            assert ((plain.params - compiled.params).abs() <= 1e-6 * plain.se)[has_se].all()
            assert_allclose(plain.params[~has_se], compiled.params[~has_se], rtol=1e-6, atol=1e-12)


@pytest.mark.slow
@long_cases()
def test_threads_equal_serial_fits(name):
    case = CASES[name]

    def estimates(seed):
        y, named = case.sample(seed)
        return case.model.fit(y, method="newton", **named).params.to_numpy()

    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(list(pool.map(estimates, range(2))), list(map(estimates, range(2))))


@pytest.fixture
def engine(monkeypatch):
    """A new `StudentT` under the default setting, whose "machine code" needs no wait, and counts its calls."""
    calls = []

    def stand_in(self):
        vars(self)["compiled"] = lambda *inputs: calls.append(self.title) or self.interpreted(*inputs)
        return vars(self)["compiled"]

    class Fresh(StudentT):
        pass

    monkeypatch.setenv("MLESUITE_COMPILE", "auto")
    monkeypatch.setattr(function, "_RECENT", type(function._RECENT)(maxlen=32))
    monkeypatch.setattr(Function, "compiled", property(stand_in))
    monkeypatch.setattr(Function, "is_on_disk", False)
    return Fresh(), calls


def columns(count):
    return pd.DataFrame(np.random.default_rng(0).standard_t(5, size=(300, count)))


def test_repeated_fits_switch_once_and_between_searches(engine, monkeypatch):
    model, calls = engine
    monkeypatch.setattr(kernel.Kernel, "_seconds", lambda *_: 0.05)
    counts = []
    for _ in range(60):
        calls.clear()
        model.fit(columns(1)[0], method="newton")
        counts.append(len(calls))
    assert counts[0] == 0
    assert counts == sorted(counts)
    assert len(set(counts)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize(("wait", "is_compiled"), [(0.05, True), (50, False)])
def test_a_job_chooses_before_it_starts(engine, monkeypatch, threads, wait, is_compiled):
    model, calls = engine
    monkeypatch.setattr(kernel.Kernel, "_seconds", lambda *_: wait)
    with ThreadPoolExecutor(2) as pool:
        ms.fit_many(model, columns(100), executor=pool if threads else None)
    in_the_job = len(calls)
    calls.clear()
    ms.fit_many(model, columns(100).iloc[:, :40])
    ms.fit_many(model, columns(100).iloc[:, 40:80])
    ms.fit_many(model, columns(100).iloc[:, 80:])
    assert in_the_job == len(calls)
    assert bool(calls) == is_compiled


def test_compile_forces_machine_code_for_any_number_of_rows(engine):
    model, calls = engine
    model.compile(columns(1)[0][:50])
    assert model.fit(columns(1)[0]).status == "ok"
    assert calls


def test_a_job_tells_its_workers_of_what_is_compiled_already(engine):
    model, _ = engine
    y = columns(1)[0]
    assert not plan(lambda: (model.fit(y) for _ in range(2)), 50).to_compile
    model.compile(y)
    assert plan(lambda: (model.fit(y) for _ in range(2)), 50).to_compile == {
        model.fit(y).likelihood.graph.kernel.digest
    }


def test_each_path_has_its_own_draws_from_a_users_random_function():
    def logp(y, mean):
        return -((y - mean) ** 2) / 2

    def random(mean, rng, size):
        return mean + rng.standard_normal(size)

    with pm.Model() as model:
        mu = pm.Flat("mu")
        step = lambda last: pm.CustomDist.dist(mu + last / 2, logp=logp, random=random), lambda last, y: y
        ms.process(*step, initial=0.0, observed=index_returns().to_numpy()[:300])
    paths = ms.fit(model).paths(2, 4000, seed=0)
    assert_allclose(paths.var(axis=1), [1, 1.25], rtol=0.12)


def test_one_step_draws_follow_the_observed_past_and_the_regressors():
    y, x = np.random.default_rng(0).laplace(size=(2, 3000)) * 3
    with pm.Model() as model:
        scale = pm.HalfFlat("scale")
        ms.process(lambda last, x: pm.Laplace.dist(last + x, scale), lambda last, y, x: y, initial=0.0, observed=y, x=x)
    likelihood = ms.fit(model, starts=1).likelihood
    errors = one_step(likelihood, np.ones(1), np.random.default_rng(1)) - np.r_[0, y[:-1]] - x
    assert stats.kstest(errors, stats.laplace.cdf).pvalue > 1e-5


def test_rejection_sampling_keeps_only_its_last_step():
    counts = 1 + np.random.default_rng(0).poisson(2, 200)
    with pm.Model() as model:
        pm.Truncated("y", pm.Poisson.dist(pm.HalfFlat("rate")), lower=1, observed=counts)
    fit = ms.fit(model)
    tracemalloc.start()
    paths, peak = fit.paths(1, 20_000, seed=0).to_numpy(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    assert paths.mean() == pytest.approx(counts.mean(), abs=5 * stats.sem(paths.ravel()))


@pytest.mark.slow(compile="auto")
def test_a_likelihood_that_python_would_loop_over_is_compiled_at_once():
    y = np.random.default_rng(0).gamma(3, size=3000).clip(max=5)
    with pm.Model() as model:
        pm.Censored("y", pm.Gamma.dist(pm.HalfFlat("shape"), pm.HalfFlat("rate")), None, 5, observed=y)
    fit = ms.fit(model)
    assert fit.likelihood.graph.kernel.is_compiled
    shape, _, scale = stats.gamma.fit(stats.CensoredData.right_censored(y, y == 5), floc=0)
    assert_allclose(fit.params, [shape, 1 / scale], rtol=1e-3)


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("MLESUITE_COMPILE", "yes")
    with pytest.raises(ValueError, match="MLESUITE_COMPILE"):
        GARCH().fit(index_returns())


@pytest.mark.slow
def test_a_stock_scan_is_announced():
    with pm.Model() as model:
        y = pt.as_tensor(np.arange(5.0)) * pm.Flat("slope")
        total = pytensor.scan(lambda i, h, y: h + y[i], [pt.arange(5)], [pt.zeros(())], [y], return_updates=False)
        pm.Normal("y", total, observed=np.ones(5))
    with pytest.warns(ms.SlowScanWarning):
        fit = ms.fit(model)
    sums = np.arange(5.0).cumsum()
    assert fit.params["slope"] == pytest.approx(sums.sum() / (sums @ sums))


FIRST_SESSION = """
import sys
import numpy as np, pymc as pm, pytensor.tensor as pt
import mlesuite as ms
from mlesuite.models import GARCH

def refuse(event, arguments):
    assert event != "subprocess.Popen" or "g++" not in str(arguments[1]), arguments
sys.addaudithook(refuse)

y = GARCH(dist="t").simulate({"mu": 0, "omega": 0.05, "alpha": 0.1, "beta": 0.85, "nu": 6}, 3000, seed=0)
fit = GARCH(dist="t").fit(y)
str(fit), fit.residuals, fit.forecast(10), fit.risk(horizon=10), fit.conf_int(method="profile"), fit.bootstrap(60)
ms.backtest(fit.model, y, window=2940)
with pm.Model() as model:
    scales = pm.HalfFlat("scale") * np.array([1, 3])
    pm.Mixture("y", [0.9, 0.1], pm.Normal.dist(0, scales), observed=y)
ms.fit(model).residuals
with pm.Model() as model:
    pm.Truncated("y", pm.Laplace.dist(0, pm.HalfFlat("scale")), lower=-30, observed=y)
ms.fit(model).bootstrap(10)
assert "pytensor.link.numba.dispatch" not in sys.modules
fit.sample(100, 100, 2, seed=0)
assert "mlesuite.compiler.numba_function" not in sys.modules
"""


@pytest.mark.slow
def test_a_first_session_compiles_no_function_and_needs_no_c_compiler(tmp_path):
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}", "MLESUITE_COMPILE": "auto"}
    run = subprocess.run([sys.executable, "-c", FIRST_SESSION], env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "Compiling" not in run.stderr
