"""The size of each test and the coverage of each interval, on data simulated under its null.

    python -m benchmarks.calibration [multiple of the replications] [words of an experiment's name ...]

An interval counts as a test, which rejects when it misses the truth, so every rate should be near 5%.
A sample for which the product withholds its answer counts under `withheld`, and not in the rate.
"""

import os

from tests import dcc_loops

os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys
import warnings
from functools import partial
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import signal, stats

import mlesuite as ms
from mlesuite.models import (
    CIR,
    DCC,
    GARCH,
    FactorAnalysis,
    FactorRegression,
    LocalLevel,
    Merton,
    Normal,
    Regression,
    StudentT,
    Uniform,
    Vasicek,
)

NOMINAL = 0.05
MONTH = 1 / 12
GARCH_TRUTH = {"mu": 0, "omega": 0.1, "alpha[1]": 0.12, "beta[1]": 0.8}
GARCH_DERIVED = {"persistence": 0.92, "half_life": np.log(0.5) / np.log(0.92)}
RATES = {
    Vasicek: {"kappa": 0.2, "theta": 0.05, "sigma": 0.01},
    CIR: {"kappa": 0.2, "theta": 0.05, "sigma": 0.05},
}


def fit(model, *data, **options):
    return model.fit(*data, method="newton", check_units=False, **options)


def simulate(model, truth, n, rng, **given):
    return model.simulate(truth, n, seed=int(rng.integers(2**32)), **given)


def rejects(pvalue):
    return np.nan if np.isnan(pvalue) else float(pvalue <= NOMINAL)


def tested(test, *arguments, **options):
    """Whether a test rejects. Missing if it is refused."""
    try:
        return rejects(test(*arguments, **options)["pvalue"])
    except ValueError:
        return np.nan


def misses(name, intervals, truth):
    ends = {label: intervals.loc[label, ["lower", "upper"]].to_numpy(float) for label in truth}
    return {
        f"{name}, {label}": np.nan if np.isnan(pair).any() else float(not pair[0] <= truth[label] <= pair[1])
        for label, pair in ends.items()
    }


def rows(table):
    return {name: rejects(pvalue) for name, pvalue in table["pvalue"].items()}


def normal(rng):
    y = rng.standard_normal(100)
    found = fit(Normal(), y)
    return (
        {"z-test, mu": rejects(found.summary().loc["mu", "pvalue"])}
        | misses("Wald interval", found.conf_int(), {"mu": 0, "sigma": 1})
        | {"lr_test, nu infinite": tested(ms.lr_test, found, fit(StudentT(), y))}
        | rows(found.diagnostics())
    )


def normal_bootstrap(rng):
    found, truth = fit(Normal(), rng.standard_normal(30)), {"mu": 0, "sigma": 1}
    return misses("bootstrap interval", found.bootstrap(99, int(rng.integers(2**32))), truth)


def student(n, nu, rng):
    y, truth = rng.standard_t(nu, n), {"mu": 0, "sigma": 1, "nu": nu}
    found = fit(StudentT(), y)
    return (
        misses("Wald interval", found.conf_int(), truth)
        | misses("profile interval", found.conf_int(method="profile", names=["nu"]), {"nu": nu})
        | {"wald_test, nu": tested(found.wald_test, {"nu": nu})}
        | {"lr_test, nu": tested(ms.lr_test, fit(StudentT(), y, fixed={"nu": nu}), found)}
        | rows(found.diagnostics())
    )


def uniform(rng):
    return misses("exact interval", fit(Uniform(), rng.uniform(0, 2, 20)).conf_int(), {"upper": 2})


def regression(rng):
    X, y = rng.standard_normal((120, 3)), rng.standard_normal(120)
    found = fit(Regression(), y, X)
    return {
        "z-test, beta": rejects(found.summary().loc["beta[0]", "pvalue"]),
        "wald_test, three betas": tested(found.wald_test, {"beta": 0}),
        "lr_test, three betas": tested(ms.lr_test, fit(Normal(), y), found),
        "scores called autocorrelated": float(found.hac_lags > 0),
    }


def persistent_regression(rng):
    x, y = signal.lfilter([1], [1, -0.8], rng.standard_normal((2, 2000)))
    return misses("HAC interval", fit(Regression(), y, x).with_cov("hac").conf_int(), {"beta[0]": 0})


def garch(rng):
    y = simulate(GARCH(), GARCH_TRUTH, 2000, rng)
    found, profiled = fit(GARCH(), y), {"beta[1]": GARCH_TRUTH["beta[1]"]} | GARCH_DERIVED
    return (
        {"z-test, mu": rejects(found.summary().loc["mu", "pvalue"])}
        | misses("Wald interval", found.conf_int(), GARCH_TRUTH)
        | misses("profile interval", found.conf_int(method="profile", names=list(profiled)), profiled)
        | {"lr_test, alpha[2] on its bound": tested(ms.lr_test, found, fit(GARCH(2, 1), y))}
        | {"scores called autocorrelated": float(found.hac_lags > 0)}
        | rows(found.diagnostics())
    )


def garch_bootstrap(rng):
    found = fit(GARCH(), simulate(GARCH(), GARCH_TRUTH, 1000, rng))
    return misses("bootstrap interval", found.bootstrap(99, int(rng.integers(2**32))), GARCH_TRUTH | GARCH_DERIVED)


def dcc(nu, is_ragged, rng):
    """The data come from a plain loop. With t innovations, both stages have quasi-likelihoods."""
    y = dcc_loops.simulate(2500, 3, rng, nu=nu)
    if is_ragged:
        y[:1200, 0] = np.nan
        y[rng.random(y.shape) < 0.03] = np.nan
    found, truth = fit(DCC(), y), {"a": 0.04, "b": 0.93}
    return misses("two-stage interval", found.conf_int(), truth | {"alpha[1, 1]": 0.08}) | misses(
        "second stage alone", found.with_cov("hessian").conf_int(), truth
    )


def short_rate(kind, rng):
    model, truth = kind(MONTH), RATES[kind]
    found = fit(model, simulate(model, truth, 361, rng))
    return (
        misses("Wald interval", found.conf_int(), truth)
        | misses("profile interval", found.conf_int(method="profile", names=list(truth)), truth)
        | rows(found.diagnostics())
    )


def vasicek_bootstrap(rng):
    model, truth = Vasicek(MONTH), RATES[Vasicek]
    found = fit(model, simulate(model, truth, 361, rng))
    return misses("bootstrap interval", found.bootstrap(99, int(rng.integers(2**32))), truth)


def random_walk(rng):
    model, y = Vasicek(MONTH), 0.05 + 0.002 * rng.standard_normal(240).cumsum()
    restricted, full = fit(model, y, fixed={"kappa": 1e-6}), fit(model, y)
    return {
        "z-test, kappa": rejects(full.summary().loc["kappa", "pvalue"]),
        "lr_test, kappa": tested(ms.lr_test, restricted, full),
        "bootstrap lr_test, kappa": tested(
            ms.lr_test, restricted, full, "bootstrap", draws=19, seed=int(rng.integers(2**32))
        ),
    }


def local_level(rng):
    model, truth = LocalLevel(), {"sigma_obs": 1, "sigma_level": 0.5}
    found = fit(model, simulate(model, truth, 300, rng))
    return misses("Wald interval", found.conf_int(), truth) | rows(found.diagnostics())


def alphas(n, assets, rng):
    factors = rng.normal(1, 3, (n, 3))
    y = factors @ rng.normal(1, 0.3, (3, assets)) + rng.standard_normal((n, assets))
    found, null = fit(FactorRegression(), y, factors), {"alpha": 0}
    return {
        "grs": tested(found.grs),
        "wald_test": tested(found.wald_test, null),
        "wald_test, sandwich": tested(found.with_cov("sandwich").wald_test, null),
        "wald_test, HAC": tested(found.with_cov("hac").wald_test, null),
        "lr_test": tested(ms.lr_test, fit(FactorRegression(), y, factors, fixed=null), found),
    }


def one_factor(nu, rng):
    y = rng.standard_normal((500, 1)) * np.linspace(0.6, 1.2, 6) + rng.standard_normal((500, 6))
    scales = np.sqrt(nu / rng.chisquare(nu, (500, 1))) if np.isfinite(nu) else 1
    return {"factor_test": tested(fit(FactorAnalysis(1), y * scales).factor_test)}


def value_at_risk(days, level, horizon, rng):
    pnl = np.convolve(rng.standard_normal(days + horizon - 1), np.ones(horizon), "valid") / np.sqrt(horizon)
    var = stats.norm.ppf(level)
    return rows(ms.var_tests(pnl, var, level, stats.norm.pdf(var) / (1 - level), horizon))


def merton(rng):
    model, truth = Merton(1 / 252), {"mu": 0.05, "sigma": 0.25}
    frame = simulate(model, truth, 500, rng, equity=40, debt=100, rate=0.02)
    true = fit(model, frame, fixed=truth).default_probability()
    interval = fit(model, frame).default_probability(se=True)
    return {"default probability interval": float(not interval["lower"] <= true <= interval["upper"])}


EXPERIMENTS = {
    "Normal, 100 rows": (normal, 1000),
    "Normal, 30 rows, bootstrap": (normal_bootstrap, 400),
    "StudentT, nu 4, 1,000 rows": (partial(student, 1000, 4), 500),
    "StudentT, nu 8, 250 rows": (partial(student, 250, 8), 500),
    "Uniform, 20 rows": (uniform, 1000),
    "Regression, 120 rows": (regression, 1000),
    "Regression, AR(1) of 0.8 in x and errors, 2,000 rows": (persistent_regression, 1000),
    "GARCH, 2,000 rows": (garch, 500),
    "GARCH, 1,000 rows, bootstrap": (garch_bootstrap, 200),
    "DCC, 3 assets, 2,500 rows": (partial(dcc, None, False), 500),
    "DCC, 3 assets, 2,500 rows, t(8)": (partial(dcc, 8, False), 500),
    "DCC, 3 assets, 2,500 rows, ragged": (partial(dcc, None, True), 500),
    "Vasicek, kappa 0.2, 30 years": (partial(short_rate, Vasicek), 500),
    "CIR, kappa 0.2, 30 years": (partial(short_rate, CIR), 300),
    "Vasicek, kappa 0.2, 30 years, bootstrap": (vasicek_bootstrap, 400),
    "Vasicek on a random walk, 20 years": (random_walk, 300),
    "LocalLevel, 300 rows": (local_level, 300),
    "FactorRegression, 25 assets, 60 rows": (partial(alphas, 60, 25), 200),
    "FactorRegression, 15 assets, 170 rows": (partial(alphas, 170, 15), 300),
    "FactorRegression, 5 assets, 240 rows": (partial(alphas, 240, 5), 600),
    "FactorAnalysis, normal, 500 rows": (partial(one_factor, np.inf), 1000),
    "FactorAnalysis, t(6), 500 rows": (partial(one_factor, 6), 1000),
    "var_tests, 99%, 250 days": (partial(value_at_risk, 250, 0.99, 1), 2000),
    "var_tests, 99%, 1,000 days": (partial(value_at_risk, 1000, 0.99, 1), 2000),
    "var_tests, 95%, 5,000 overlapping ten-day sums": (partial(value_at_risk, 5000, 0.95, 10), 2000),
    "Merton, 500 days": (merton, 400),
}


def main(multiple=1.0, *words):
    print("| Experiment | Test or interval | Rejects or misses | Monte Carlo error | Withheld |")
    print("| --- | --- | --- | --- | --- |")
    for name, (experiment, count) in EXPERIMENTS.items():
        if all(word in name for word in words):
            rng = np.random.default_rng(crc32(name.encode()))
            with warnings.catch_warnings(action="ignore", category=ms.FitWarning):
                outcomes = pd.DataFrame([experiment(rng) for _ in range(int(float(multiple) * count))])
            for test, column in outcomes.items():
                error = np.sqrt(NOMINAL * (1 - NOMINAL) / column.count()) if column.count() else np.nan
                cells = (f"{share:.1%}".replace("nan%", "-") for share in (column.mean(), error, column.isna().mean()))
                print(f"| {name} | {test} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
