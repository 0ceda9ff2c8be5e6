"""The volatility models beyond GARCH, and simulated risk, against `arch`."""

from functools import partial

import numpy as np
from arch import arch_model, univariate

from benchmarks import with_errors
from benchmarks.garch import by_arch
from mlesuite.models import APARCH, EGARCH, FIGARCH, GARCH, GJR
from tests.datasets import index_returns

PEERS = {
    GJR(dist="t"): {"o": 1, "dist": "t"},
    EGARCH(): {"o": 1, "vol": "EGARCH"},
    APARCH(): {"o": 1, "vol": "APARCH"},
}


def by_newton(model, y):
    return with_errors(model.fit(y, method="newton"))


def by_default(model, y):
    return with_errors(model.fit(y))


def in_mean_by_arch(y):
    return univariate.ARCHInMean(y, volatility=univariate.GARCH(), form="vol").fit(disp="off").std_err


def risk_by_arch(result):
    paths = result.forecast(horizon=10, method="simulation", simulations=100_000).simulations.values[-1]
    return [np.quantile(paths.sum(axis=1), 0.01)]


def jobs():
    sp500 = index_returns()
    for y in sp500, sp500[-1000:]:
        for model, options in PEERS.items():
            name = f"{model.title}, newton, n = {len(y):,}"
            yield name, partial(by_newton, model, y), "arch", partial(by_arch, y, **options), 5

    for model, by_peer in (FIGARCH(), partial(by_arch, vol="FIGARCH")), (GARCH(in_mean="volatility"), in_mean_by_arch):
        for method, ours in ("default fit", by_default), ("newton", by_newton):
            name = f"{model.title}, {method}, n = {len(sp500):,}"
            yield name, partial(ours, model, sp500), "arch", partial(by_peer, sp500), 10

    fit, peer = GJR(dist="t").fit(sp500), arch_model(sp500, o=1, dist="t").fit(disp="off")
    yield "GJR(dist='t'), 10-day VaR", partial(fit.risk, horizon=10), "arch", partial(risk_by_arch, peer), None
