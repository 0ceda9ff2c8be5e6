from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import statsmodels.api as sm

from mlesuite.models import DynamicRegression, LocalLevel
from mlesuite.models.state_space.model import StateSpace, System, parameter
from tests import datasets
from tests.cases import Case


class NoisyAR1(StateSpace):
    """An AR(1) about `mu`, seen with noise."""

    states = ("signal",)

    def system(self):
        mu, phi = parameter("mu"), parameter("phi", -1, 1)
        sigma, noise = parameter("sigma", 0), parameter("noise", 0)
        return System(design=1, obs_intercept=mu, obs_cov=noise**2, transition=phi, state_cov=sigma**2)

    def start(self, data):
        spread = np.nanstd(data.y)
        return {"mu": np.nanmean(data.y), "phi": 0.7, "sigma": spread / 2, "noise": spread / 2}


@dataclass(frozen=True)
class NelsonSiegel(StateSpace):
    """Yields as a level, a slope and a curvature, each an AR(1)."""

    maturities: tuple[float, ...]
    states = ("level", "slope", "curvature")

    def system(self):
        x = parameter("decay", 0) * np.array(self.maturities)
        slope = -pt.expm1(-x) / x
        mu, phi = parameter("mu", dims="state"), parameter("phi", -1, 1, dims="state")
        return System(
            design=pt.stack([np.ones(len(self.maturities)), slope, slope - pt.exp(-x)], axis=1),
            transition=phi,
            state_intercept=(1 - phi) * mu,
            state_cov=parameter("sigma", 0, dims="state") ** 2,
            obs_cov=parameter("noise", 0, dims="series") ** 2,
        )

    def start(self, data):
        step = np.nanstd(np.diff(data.y, axis=0))
        return {"decay": 0.7, "mu": [np.nanmean(data.y), 0, 0], "phi": 0.9, "sigma": step, "noise": step / 3}


def nile():
    return (sm.datasets.nile.load_pandas().data.set_index("year")["volume"],)


def food_and_market():
    capm = datasets.capm()
    return capm["rfood"], capm["rmrf"]


def market(rng, n):
    return {"X": pd.Series(rng.standard_normal(n), name="market")}


CASES = [
    Case(
        LocalLevel(),
        {"sigma_obs": 1.0, "sigma_level": 0.3},
        {"sigma_obs": 1, "sigma_level": 1},
        nile,
        edges=[{"sigma_level": 0}, {"sigma_level": 0.01}, {"sigma_obs": 0}, {"sigma_obs": 0.05}],
    ),
    Case(
        DynamicRegression(),
        {"sigma_obs": 1.0, "sigma_level": 0.2, "sigma_beta[market]": 0.1},
        {"sigma_obs": 1, "sigma_level": 1, "sigma_beta": 1},
        food_and_market,
        given=market,
        edges=[{"sigma_level": 0}, {"sigma_beta[market]": 0}, {"sigma_level": 0, "sigma_beta[market]": 0.005}],
        sizes=(20, 50, 100, 250, 500, 1000, 5000),
    ),
]
