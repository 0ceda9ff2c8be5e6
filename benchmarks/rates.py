"""CIR against L-BFGS-B on SciPy's density, and the Vasicek panel against statsmodels."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess1

from benchmarks.state_space import by_statsmodels, ours
from mlesuite.models import CIR, Vasicek
from tests.cases.rates import MONTH, one_month, us_yields


def by_scipy(rates, dt):
    """In logs, from our own start, with errors from a numerical Hessian."""

    def loss(logs):
        kappa, theta, sigma = np.exp(logs)
        c = 4 * kappa / (sigma**2 * -np.expm1(-kappa * dt))
        distribution = 4 * kappa * theta / sigma**2, c * rates[:-1] * np.exp(-kappa * dt)
        return -stats.ncx2.logpdf(rates[1:], *distribution, scale=1 / c).sum()

    found = optimize.minimize(loss, np.log(first_guess(CIR(dt), rates)), method="L-BFGS-B")
    _ = np.linalg.inv(approx_hess1(found.x, loss))
    return float(-found.fun)


def first_guess(model, rates):
    start = model.start(model.prepare(rates))
    return [start[name] for name in model.order if name in start]


class PeerVasicek(sm.tsa.statespace.MLEModel):
    """With the parameters scaled to order one, from our own start."""

    UNITS = np.array([0.1, 0.01, 0.01, 1, 0.001])

    def __init__(self, yields):
        super().__init__(yields.to_numpy(), k_states=1, initialization="stationary")
        self["selection"], self.tau = np.eye(1), yields.columns.to_numpy()
        self._start_params = np.array(first_guess(Vasicek(MONTH), yields)) / self.UNITS
        self.ssm.tolerance = 0  # its default takes variances this small for settled

    def transform_params(self, free):
        return np.r_[np.exp(free[0]), free[1:]]

    def untransform_params(self, params):
        return np.r_[np.log(params[0]), params[1:]]

    def update(self, params, **options):
        kappa, theta, sigma, premium, noise = super().update(params, **options) * self.UNITS
        B, kept = (1 - np.exp(-kappa * self.tau)) / kappa, np.exp(-kappa * MONTH)
        longest = theta + premium * sigma / kappa - sigma**2 / (2 * kappa**2)
        self["obs_intercept"] = (longest * (self.tau - B) + sigma**2 * B**2 / (4 * kappa)) / self.tau
        self["design"], self["obs_cov"] = (B / self.tau)[:, None], noise**2 * np.eye(len(B))
        self["transition", 0, 0], self["state_intercept", 0, 0] = kept, theta * (1 - kept)
        self["state_cov", 0, 0] = sigma**2 * (1 - kept**2) / (2 * kappa)


def jobs():
    daily = CIR(1 / 252).simulate({"kappa": 0.5, "theta": 0.04, "sigma": 0.08}, 5040, seed=0)
    for name, rates, dt in ("531 months", one_month()[0], MONTH), ("5,040 simulated days", daily, 1 / 252):
        peer = partial(by_scipy, rates.to_numpy(), dt)
        yield f"CIR, newton, {name}", partial(ours, CIR(dt), rates), "L-BFGS-B on scipy.stats.ncx2", peer, 3

    peer = partial(by_statsmodels, PeerVasicek, us_yields())
    for which, starts in ("", None), (" one start,", 1):
        fit = partial(ours, Vasicek(MONTH), us_yields(), starts=starts)
        yield f"Vasicek panel, newton,{which} 531 months of 10 yields", fit, "statsmodels", peer, 10
