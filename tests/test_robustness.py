"""Threads, processes, interrupts, global state and memory."""

import gc
import os
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import GARCH, Normal, StudentT
from mlesuite.optimize.problem import Problem
from tests import datasets

SP500 = datasets.index_returns()


def python(code, **env):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | env, **options)


def output(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed, errors


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:GARCH.* is boundary")
def test_threads_give_the_serial_results():
    def job(i):
        fit = GARCH(dist="t" if i % 2 else "normal").fit(
            SP500[10 * i :][:1000], method="newton" if i % 3 else "find_map"
        )
        return [*fit.params, fit.loglik, *fit.derived["estimate"], fit.residuals.iloc[-1]]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(job, range(90))) == list(map(job, range(90)))


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
def test_processes_may_share_an_empty_cache_and_say_that_they_compile(tmp_path):
    code = "from mlesuite.models import Normal; print(Normal().fit([1, 2, 6]).params['mu'])"
    flags = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    first = [output(process) for process in [python(code, **flags) for _ in range(3)]]
    assert {printed for printed, _ in first} == {"3.0\n"}
    assert any(errors.startswith("Compiling Normal()") for _, errors in first)
    assert output(python(code, **flags)) == ("3.0\n", "")


@pytest.mark.parametrize("after", [1, 8, 20])
def test_an_interrupt_is_not_swallowed_and_leaves_the_next_fit_working(monkeypatch, after):
    expected, real, calls = GARCH().fit(SP500).loglik, Problem.at, iter(range(1, 10_000))

    def interrupted(self, x):
        if next(calls) == after:
            raise KeyboardInterrupt
        return real(self, x)

    monkeypatch.setattr(Problem, "at", interrupted)
    with pytest.raises(KeyboardInterrupt):
        GARCH().fit(SP500)
    assert GARCH().fit(SP500).loglik == expected


@pytest.mark.slow
def test_global_state_is_left_alone():
    code = """
import gc, os, random, signal, warnings
thresholds = gc.get_threshold()
from mlesuite.models import StudentT
assert (gc.get_freeze_count(), gc.isenabled(), gc.get_threshold()) == (0, True, thresholds)
import matplotlib, numba.core.caching, numpy as np, pytensor
def state():
    config = pytensor.config
    settings = {name: str(getattr(config, name)) for name in config._config_var_dict if name != "blas__ldflags"}
    process = dict(os.environ), signal.getsignal(signal.SIGINT), numba.core.caching.IndexDataCacheFile
    return list(warnings.filters), settings, random.getstate(), str(np.random.get_state()), np.geterr(), process
before = state()
fit = StudentT().fit(np.random.default_rng(0).standard_t(4, 200))
str(fit), fit.bootstrap(10), fit.compare(fit.sample(50, 50, 1)), fit.diagnostics(), fit.plot_profile()
for old, new in zip(before, state()):
    assert old == new, (old, new)
"""
    output(python(code))


def test_other_threads_keep_their_warnings_and_their_filters_during_a_fit(monkeypatch):
    real = Problem.at

    def warn_and_filter():
        warnings.filterwarnings("ignore", "added meanwhile")
        with pytest.raises(UserWarning):
            warnings.warn("from another thread", stacklevel=1)

    def at(self, x):
        pool.submit(warn_and_filter).result()
        return real(self, x)

    StudentT().fit(SP500)
    monkeypatch.setattr(Problem, "at", at)
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(1) as pool:
        before = list(warnings.filters)
        StudentT().fit(SP500)
        assert warnings.filters[1:] == before


@pytest.mark.slow
def test_single_precision_in_pytensor_changes_no_result():
    y = SP500[:300].astype("float32").astype(float)

    def fits():
        @dataclass(frozen=True)
        class Fresh(StudentT):
            """No graph has been built for it."""

        with pm.Model() as own:
            pm.Normal("y", pm.Flat("mu"), pm.Uniform("sigma", 0, 10), observed=y)
        return np.concatenate([[*fit.params, *fit.se, fit.loglik] for fit in (Fresh().fit(y), ms.fit(own))])

    with pytensor.config.change_flags(floatX="float32"):
        found = fits()
        assert pytensor.config.floatX == "float32"
    assert_allclose(found, fits(), rtol=1e-6)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
def test_memory_stays_flat():
    def fits(count):
        for i in range(count):
            Normal().fit(SP500[i:][:200], method="newton" if i % 20 else "find_map").summary()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    fits(20)
    tracemalloc.start()
    try:
        before, after = fits(100), fits(400)
    finally:
        tracemalloc.stop()
    assert after - before < 250_000  # bounded caches fill by about 100 kB, and 400 leaked fits would be 2 MB


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_million_observations_fit_in_under_a_gigabyte():
    code = """
from mlesuite.models import GARCH
fit = GARCH().fit(GARCH().simulate({"mu": 0, "omega": 0.1, "alpha": 0.1, "beta": 0.8}, 1_000_000, seed=0))
assert fit.status == "ok" and abs(fit.params["beta[1]"] - 0.8) < 0.01 and str(fit)
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
    assert int(output(python(code))[0]) < 1_000_000  # kilobytes
