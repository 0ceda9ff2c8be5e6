"""Simulation-based calibration of the sampler (Talts et al., 2018; Modrák et al., 2023).

    python -m benchmarks.sbc [replications] [words of an experiment's name ...]

Parameters are drawn from a prior by NumPy alone, and data from the model. If the posterior is right, the rank of the
truth among its draws is uniform. So is that of the log-likelihood, which a posterior that ignored the data would fail.
"""

import os
import sys
import warnings
from zlib import crc32

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import mlesuite as ms
from mlesuite.models import GARCH, MarkovSwitching

DRAWS, THINNING = 400, 4


def garch_t(rng):
    """Flat `alpha` and `beta` have a density of their sum that is proportional to it, which the prior multiplies."""
    priors = {"mu": pm.Normal.dist(0, 0.1), "omega": pm.Gamma.dist(4, 40), "persistence": pm.Beta.dist(20, 4)}
    persistence, share, nu = rng.beta(21, 4), rng.beta(2, 12), 2 + rng.gamma(3, 2)
    priors["share"] = lambda q: pm.logp(pm.Beta.dist(2, 12), q["alpha[1]"] / q["persistence"])
    priors["tails"] = lambda q: pm.logp(pm.Gamma.dist(3, 0.5), q["nu"] - 2)
    truth = {"mu": rng.normal(0, 0.1), "omega": rng.gamma(4, 1 / 40), "nu": nu}
    return GARCH(dist="t"), priors, truth | {"alpha[1]": share * persistence, "beta[1]": (1 - share) * persistence}, 500


def two_regimes(rng):
    """The priors differ by regime, and are cut to where the regimes are in order."""
    centres, means = np.log([0.7, 1.8]), [0.2, -0.3]
    priors = {"mu": pm.Normal.dist(means, 0.2), "sigma": pm.LogNormal.dist(centres, 0.3)}
    priors |= {"p[0, 0]": pm.Beta.dist(18, 2), "p[1, 1]": pm.Beta.dist(12, 3)}
    sigma = next(pair for pair in rng.lognormal(centres, 0.3, (100, 2)) if pair[0] < pair[1])
    calm, turbulent = rng.beta(18, 2), rng.beta(12, 3)
    truth = {"mu": rng.normal(means, 0.2), "sigma": sigma, "p": [calm, 1 - calm, 1 - turbulent, turbulent]}
    return MarkovSwitching(), priors, truth, 200


EXPERIMENTS = {"GARCH-t, 500 rows": garch_t, "Two regimes, 200 rows": two_regimes}


def ranks(experiment, rng):
    """Those of one replication, each spread evenly over its share of the unit interval."""
    model, priors, truth, n = experiment(rng)
    y = model.simulate(truth, n, seed=int(rng.integers(2**32)))
    with warnings.catch_warnings(action="ignore", category=ms.FitWarning):
        fit = model.fit(y, method="newton", starts=1, check_units=False)
        if fit.status not in ("ok", "boundary"):  # a posterior mode always exists
            fit = model.fit(y, method="newton", priors=priors, check_units=False)
        true = model.fit(y, method="newton", fixed=truth, starts=1, check_units=False)
    post = fit.sample(DRAWS // 2, 200, 2, priors, seed=int(rng.integers(2**32)), progress_bar=False)
    post = post.isel(draw=slice(None, None, THINNING))
    found = {"log-likelihood": (post["log_likelihood"]["observed"].sum("row").to_numpy() < true.loglik).sum()}
    for name, value in true.point.items():
        below = (post["posterior"][name].to_numpy() < value).sum(axis=(0, 1))
        found |= dict(zip(true.likelihood.choose(name, true.likelihood.labels), np.ravel(below)))
    return (pd.Series(found) + rng.uniform(size=len(found))) / (DRAWS // THINNING + 1)


def calibration(name, replications):
    """By quantity: the p-values of uniform ranks, of their centre and of their spread, and how often 90% covers."""
    rng = np.random.default_rng(crc32(name.encode()))
    table = pd.DataFrame([ranks(EXPERIMENTS[name], rng) for _ in range(replications)])
    scores = table.apply(stats.norm.ppf)
    below = stats.chi2.cdf((scores**2).sum(), replications)
    return pd.DataFrame(
        {
            "uniform": table.apply(lambda column: stats.kstest(column, "uniform").pvalue),
            "centre": 2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(replications)),
            "spread": 2 * np.minimum(below, 1 - below),
            "covered": (abs(table - 0.5) < 0.45).mean(),
        }
    )


def main(replications=200, *words):
    os.environ.setdefault("MLESUITE_COMPILE", "always")  # each run is too short to choose that for itself
    for name in EXPERIMENTS:
        if all(word in name for word in words):
            print(f"{name}\n{calibration(name, int(replications)).round(3)}\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
