"""Time the first call of every interface, for every model, each in a new process on an empty cache.

python -m benchmarks.first_call [--fit] [words of a case's name ...]

Figures are multiples of the time that `import pymc` took in that process, which makes them much the same on any
machine. `--fit` stops after the fits. A star marks a call that compiled a whole function.
"""

import json
import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import mlesuite as ms
from benchmarks.interfaces import interfaces

LIMITS = {"first fit": 1, "first fit with a loop": 4, "other columns": 0.5}

NEW_PROCESS = """
import json, sys, time
start = time.perf_counter()
import pymc
unit = time.perf_counter() - start
from benchmarks.first_call import first_calls
print(json.dumps(first_calls(unit, sys.argv[1], "--fit" in sys.argv)))
"""


def own_models():
    """Plain PyMC models for `ms.fit`, each a function of its data."""

    def regression(y):
        x = np.sin(np.arange(len(y)))
        with pm.Model() as model:
            mean = pm.Flat("intercept") + pm.Flat("slope") * x
            pm.StudentT("y", nu=pm.HalfFlat("nu", initval=5), mu=mean, sigma=pm.HalfFlat("sigma"), observed=y)
        return model

    def garch(y):
        with pm.Model() as model:
            omega, alpha = pm.HalfFlat("omega", initval=0.1), pm.Uniform("alpha", 0, 1, initval=0.1)
            beta = pm.Uniform("beta", 0, 1, initval=0.8)
            ms.process(
                lambda variance: pm.Laplace.dist(0, pt.sqrt(variance / 2)),
                lambda variance, y: omega + alpha * y**2 + beta * variance,
                initial=y.var(),
                observed=y,
            )
        return model

    def random_effects(y):
        with pm.Model() as model:
            effect = pm.Normal("effect", pm.Flat("mu"), pm.HalfFlat("sd"), shape=len(y) // 10 + 1)
            pm.Poisson("y", pt.exp(effect[np.arange(len(y)) // 10]), observed=np.round(4 * np.asarray(y) ** 2))
        return model

    return {
        "ms.fit, t regression": regression,
        "ms.fit, Laplace GARCH": garch,
        "ms.fit, random effects": random_effects,
    }


def first_calls(unit, folder, only_fits):
    """The cells of one row. This runs in the new process."""
    warnings.simplefilter("ignore")
    model, y, named, shapes = pickle.loads(Path(folder, "case").read_bytes())
    if isinstance(model, str):
        fit_of, y, model = ms.fit, own_models()[model](y), None
    else:
        fit_of = model.fit
    options = named if model is None else {"check_units": False, **named}
    fits, cells = [], {}

    def timed(name, call):
        before, start = len(list(Path(folder).glob("mlesuite/*"))), perf_counter()
        try:
            call()
        except ValueError:
            cells[name] = "-"
            return
        cells[name] = f"{(perf_counter() - start) / unit:.2f}" + "*" * (
            len(list(Path(folder).glob("mlesuite/*"))) > before
        )

    timed("first fit", lambda: fits.append(fit_of(y, **options)) or fits[0].se)
    likelihood = fits[0].likelihood
    has_loop = likelihood.has_latent or any(str(node.op) == "Loop" for node in likelihood.graph.kernel.source.nodes)
    timed("second fit", lambda: fit_of(y, **options).se)
    cells["other columns"] = "-"
    for data, keywords in shapes:
        timed("other columns", lambda: fit_of(data, **options | keywords).se)  # noqa: B023
    for name, call in ({} if only_fits else interfaces(fits[0], y, options, folder)).items():
        timed(name, call)
    for name, limit in (
        ("first fit", LIMITS["first fit with a loop" if has_loop else "first fit"]),
        ("other columns", LIMITS["other columns"]),
    ):
        if cells[name] != "-" and float(cells[name].rstrip("*")) > limit:
            cells[name] += " (missed)"
    return cells


def two_shapes(model, y, named):
    """The arguments of two fits that differ in their regressors, columns or dates, if the model has such."""
    if name := next((name for name in ("X", "factors") if name in named), None):
        wider = pd.DataFrame(named[name]).assign(another=np.random.default_rng(0).uniform(size=len(y)))
        return [(y, named), (y, named | {name: wider})]
    if isinstance(model, ms.models.Heston):
        return [(pd.concat([y.assign(date=day) for day in pd.bdate_range("2024", periods=n)]), {}) for n in (2, 3)]
    if y.ndim == 2 and not {"strike", "equity", "spread", "realized"} & set(y):
        return [(y, named), (y.iloc[:, :-1], named)]
    return []


def main(arguments):
    from tests.cases import all_cases
    from tests.datasets import index_returns

    words = [word for word in arguments if word != "--fit"]
    cases = {case.name: case for case in all_cases()} | dict.fromkeys(own_models())
    chosen = [name for name in cases if not words or any(word in name for word in words)]
    for name in chosen:
        case = cases[name]
        y, named = case.sample(seed=7) if case else (index_returns().to_numpy(), {})
        with TemporaryDirectory() as folder:
            shapes = two_shapes(case.model, y, named) if case else []
            Path(folder, "case").write_bytes(pickle.dumps((case.model if case else name, y, named, shapes)))
            env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
            command = [sys.executable, "-c", NEW_PROCESS, folder, *arguments]
            run = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True)
        cells = json.loads(run.stdout)
        if name == chosen[0]:
            print("| Case | " + " | ".join(cells) + " |\n| --- |" + " ---: |" * len(cells))
        print(f"| {name} | " + " | ".join(cells.values()) + " |", flush=True)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    main(sys.argv[1:])
