"""The Kalman filter with errors, against the same models in statsmodels."""

from functools import partial

import numpy as np
import statsmodels.api as sm

from benchmarks import with_errors
from mlesuite.models import LocalLevel, NelsonSiegel
from tests.cases.rates import MONTH, us_yields


class PeerNelsonSiegel(sm.tsa.statespace.MLEModel):
    """In percent, which suits its optimiser, and from one plain start."""

    def __init__(self, yields):
        super().__init__(100 * yields.to_numpy(), k_states=3, initialization="stationary")
        self["selection"], self.maturities = np.eye(3), yields.columns.to_numpy()
        step = np.diff(self.endog, axis=0).std()
        self._start_params = np.r_[0.7, self.endog.mean(), 0, 0, [0.9] * 3, [step] * 3, [step / 3] * self.k_endog]

    def transform_params(self, free):
        return np.r_[free[:4], np.tanh(free[4:7]), free[7:]]

    def untransform_params(self, params):
        return np.r_[params[:4], np.arctanh(params[4:7]), params[7:]]

    def update(self, params, **options):
        decay, mu, phi, sigma, noise = np.split(super().update(params, **options), [1, 4, 7, 10])
        x = decay * self.maturities
        slope = (1 - np.exp(-x)) / x
        self["design"] = np.column_stack([np.ones(len(x)), slope, slope - np.exp(-x)])
        self["transition"], self["state_intercept"] = np.diag(phi), (1 - phi) * mu
        self["state_cov"], self["obs_cov"] = np.diag(sigma**2), np.diag(noise**2)


def ours(model, data, method="newton", starts=None):
    return with_errors(model.fit(data, method=method, starts=starts))


def by_statsmodels(make, data, constant=0.0):
    """`constant` brings its log-likelihood to our units and our count of observations."""
    fit = make(data).fit(disp=False, maxiter=500)
    _ = fit.params, fit.bse
    return float(fit.llf + constant)


def jobs():
    y = LocalLevel().simulate({"sigma_obs": 1, "sigma_level": 0.3}, 2500, seed=0)
    level = partial(sm.tsa.UnobservedComponents, level="llevel", use_exact_diffuse=True)
    peer = partial(by_statsmodels, level, y, np.log(2 * np.pi) / 2)
    yield "Local level, newton, n = 2,500", partial(ours, LocalLevel(), y), "statsmodels", peer, 10

    yields = us_yields().iloc[:, [0, 1, 2, 4, 6, 7, 8, 9]]
    peer = partial(by_statsmodels, PeerNelsonSiegel, yields, yields.size * np.log(100))
    model = NelsonSiegel(MONTH)
    yield (
        "Nelson-Siegel, default fit, 531 months of 8 yields",
        partial(ours, model, yields, "find_map"),
        "statsmodels",
        peer,
        10,
    )
