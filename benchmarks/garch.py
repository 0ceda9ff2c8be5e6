"""GARCH(1,1) against `arch`, and against plain PyMC."""

import os
import subprocess
import sys
from functools import cache, partial
from itertools import count
from tempfile import TemporaryDirectory
from unittest.mock import patch

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from arch import arch_model

from benchmarks import Work, with_errors
from mlesuite.models import GARCH
from tests.datasets import index_returns

RETURNS = "import numpy as np; y = np.loadtxt('returns.txt')\n"
OURS = RETURNS + "from mlesuite.models import GARCH; print(GARCH().fit(y))"
ARCH = RETURNS + "from arch import arch_model; print(arch_model(y).fit(disp='off'))"
PLAIN = RETURNS + "from benchmarks.garch import plain_find_map; plain_find_map(y)"


def by_arch(y, **options):
    """No log-likelihood is given: `arch` starts its recursion differently, so the two are not comparable."""
    return arch_model(y, **options).fit(disp="off").std_err


def plain_find_map(y):
    with pm.Model():
        mu, omega = pm.Flat("mu"), pm.HalfFlat("omega")
        alpha, beta = pm.Uniform("alpha", 0, 1, initval=0.1), pm.Uniform("beta", 0, 1, initval=0.8)
        squares = (y - mu) ** 2
        before = pt.concatenate([squares.mean()[None], squares[:-1]])
        variance = pytensor.scan(
            lambda square, h, omega, alpha, beta: omega + alpha * square + beta * h,
            [before],
            [squares.mean()],
            [omega, alpha, beta],
            return_updates=False,
        )
        pm.Normal("y", mu, pt.sqrt(variance), observed=y)
        pm.find_MAP(compute_hessian=True, jitter=False, progressbar=False, return_inferencedata=True)


def in_new_process(code, y, empty_cache=False):
    with TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/returns.txt", y)
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path[:1]), "MLESUITE_COMPILE": "auto"}
        if empty_cache:
            env["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
        subprocess.run([sys.executable, "-c", code], cwd=folder, env=env, check=True, capture_output=True)


def effective_draws(post):
    """Thousands of them, for the parameter that mixes worst."""
    ess = az.ess(post, var_names=["omega", "alpha", "beta"]).to_dataset()
    return Work(min(float(ess[name].min()) for name in ess) / 1000)


def posterior_race(y):
    """The same posterior, each side with its defaults: four chains of 1,000 draws, on every core."""
    import nutpie

    @cache
    def compiled():
        with pm.Model() as model:
            weights = pm.Dirichlet("weights", np.ones(3), initval=[0.1, 0.8, 0.1])
            alpha, beta = pm.Deterministic("alpha", weights[0]), pm.Deterministic("beta", weights[1])
            omega = pm.HalfFlat("omega", initval=0.1 * y.var())
            pm.GARCH11("y", omega=omega, alpha_1=alpha, beta_1=beta, initial_vol=y.std(), observed=y)
        return nutpie.compile_pymc_model(model)

    seeds = count()
    return (
        lambda: effective_draws(GARCH(mean="zero").fit(y).sample(seed=next(seeds), progress_bar=False)),
        "pm.GARCH11 under nutpie",
        lambda: effective_draws(nutpie.sample(compiled(), chains=4, seed=next(seeds), progress_bar=False)),
    )


def jobs():
    sp500, model = index_returns(), GARCH()

    def ours(y, **options):
        return with_errors(model.fit(y, **options))

    yield "GARCH, default fit, n = 5,030", partial(ours, sp500), "arch", partial(by_arch, sp500), 4
    uncompiled = patch.dict(os.environ, MLESUITE_COMPILE="never")(ours)
    for y in sp500[-500:], sp500:
        yield (
            f"GARCH, default fit, not compiled, n = {len(y):,}",
            partial(uncompiled, y),
            "arch",
            partial(by_arch, y),
            1,
        )
    long = model.simulate(model.fit(sp500).params, 100_000, seed=1)
    for y, target in (sp500[-500:], 10), (sp500, 8), (long, 3):
        yield (f"GARCH, newton, n = {len(y):,}", partial(ours, y, method="newton"), "arch", partial(by_arch, y), target)
    yield (
        "GARCH, default fit, n = 5,030",
        partial(ours, sp500),
        "pm.find_MAP on a stock scan",
        partial(plain_find_map, sp500.to_numpy()),
        50,
    )
    yield (
        "GARCH, new process to a printed fit",
        partial(in_new_process, OURS, sp500),
        "arch",
        partial(in_new_process, ARCH, sp500),
        1,
    )
    cold = partial(in_new_process, y=sp500, empty_cache=True)
    yield (
        "GARCH, first fit on an empty cache",
        partial(cold, OURS),
        "pm.find_MAP on a stock scan",
        partial(cold, PLAIN),
        2,
    )

    y = sp500[-1000:]
    fit = model.fit(y)

    def arch_fits(count):
        return lambda: [by_arch(y) for _ in range(count)]

    yield (
        "GARCH, all profile intervals, n = 1,000",
        partial(fit.conf_int, method="profile"),
        "10 arch fits",
        arch_fits(10),
        1,
    )
    yield "GARCH, 1,000 bootstrap refits, n = 1,000", fit.bootstrap, "50 arch fits", arch_fits(50), 1
    yield "GARCH, 1,000 effective posterior draws, n = 2,000", *posterior_race(sp500[-2000:].to_numpy()), 30
