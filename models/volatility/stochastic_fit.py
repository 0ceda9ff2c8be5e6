"""What a fit of stochastic volatility adds: bands for the smoothed volatility, and the future of its last state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import roots_hermitenorm

from mlesuite.base.types import Array, Figure
from mlesuite.forecast.mixture import Mixture
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.inference.hypotheses import critical
from mlesuite.likelihood.distributions import ErrorDistribution
from mlesuite.models.volatility import stale
from mlesuite.models.volatility.fit import VarianceFit
from mlesuite.models.volatility.innovations import DISTRIBUTIONS

NODES, WEIGHTS = roots_hermitenorm(21)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


@dataclass(frozen=True, eq=False)
class StochasticVolatilityForecaster(PredictiveDistribution):
    """The next log-variance is taken as normal, with the mean and the variance that the data give it."""

    @cached_property
    def next_state(self) -> tuple[float, float]:
        """Its mean and its standard deviation."""
        past, phi, sigma = self.origin.past, self.point["phi"], self.point["sigma"]
        mode = past.latent_mode(self.x)
        mean, variance = past.marginal.conditional.mean(mode)[-1], mode.factor.inverse_diagonal[-1]
        return (mean, variance**0.5) if "rho" in self.point else (phi * mean, (phi**2 * variance + sigma**2) ** 0.5)

    @property
    def errors(self) -> ErrorDistribution:
        return DISTRIBUTIONS["t" if "nu" in self.point else "normal"]

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        at, rho, size = self.point, self.point.get("rho", 0.0), (self.origin.horizon, count)
        e, h = rng.standard_normal(size), np.empty(size)
        z = rho * e + np.sqrt(1 - rho**2) * self.errors.draw(rng, size, *self.errors.shape(at))
        h[0] = rng.normal(*self.next_state, count)
        for t in range(1, len(h)):
            h[t] = at["phi"] * h[t - 1] + at["sigma"] * e[t - 1]
        return (at.get("mu", 0.0) + at["scale"] * np.exp(h / 2) * z).T

    def moments(self) -> tuple[Array, Array]:
        at, (mean, sd) = self.point, self.next_state
        decay = at["phi"] ** np.arange(self.origin.horizon)
        variances = (decay * sd) ** 2 + at["sigma"] ** 2 * (np.cumsum(decay**2) - decay**2)
        return np.full(len(decay), at.get("mu", 0.0)), at["scale"] ** 2 * np.exp(decay * mean + variances / 2)

    def next_outcome(self) -> Mixture:
        """Over the log-variance, and over its shock too where the sum of the two shocks is not normal."""
        at, (mean, sd), shape = self.point, self.next_state, self.errors.shape(self.point)
        rho = at.get("rho", 0.0) if shape else 0.0
        shocks = list(zip(NODES, WEIGHTS)) if rho else [(0.0, 1.0)]
        location = at.get("mu", 0.0) - self.origin.baseline
        components = [
            (weight * share, location + rho * e * volatility, np.sqrt(1 - rho**2) * volatility, *shape)
            for volatility, weight in zip(at["scale"] * np.exp((mean + sd * NODES) / 2), WEIGHTS)
            for e, share in shocks
        ]
        return Mixture(self.errors, components)

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        return self.next_outcome().tail(probability) if self.origin.horizon == 1 else None

    def has_tail_mean(self) -> bool:
        return True

    def log_score(self) -> float:
        return self.next_outcome().log_density(self.origin.whole.y[-1] - self.origin.baseline)


class StochasticVolatilityFit(VarianceFit):
    """The fit of `StochasticVolatility`, which also has the smoothed volatility."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        return StochasticVolatilityForecaster(origin, x)

    def remarks(self) -> list[str]:
        count, run = stale.inner_runs(self.data).sum(), stale.longest(self.data)
        return super().remarks() + [f"{count:,} stale rows, as in {run}, are taken as missing."] * bool(count)

    def _stale_caution(self) -> str:
        return ""

    def volatility(self, level: float = 0.95) -> pd.DataFrame:
        """Estimate each period's volatility given all the returns.

        It uses later returns, unlike the volatility of GARCH, so it is no forecast.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the band.

        Returns
        -------
        pandas.DataFrame
            By date, the `estimate` of one period's standard deviation in the returns' units, and the `lower` and
            `upper` ends of a band that includes the uncertainty of the parameters.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.StochasticVolatility().fit(returns[-1000:])
        >>> fit.volatility().tail(2).round(2)
                    estimate  lower  upper
        Date
        2018-12-28      1.55   0.84   2.86
        2018-12-31      1.44   0.74   2.83
        """
        estimate, se = self.derive_latent("volatility").to_numpy().T
        factor = np.exp(critical(level) * se / estimate)
        return pd.DataFrame(
            {"estimate": estimate, "lower": estimate / factor, "upper": estimate * factor}, self.data.index
        )

    def plot(self) -> Figure:
        """Draw the smoothed volatility with its 95% band over the sizes of the returns, and the residuals."""
        from mlesuite.results.figures import BLUE, GREY, ORANGE, panels, text, time_axis
        from mlesuite.results.plots import residual_quantiles

        figure, axes = panels("VVV;RRQ", self.model.title, (10, 6.5), height_ratios=[3, 2])
        time, volatility = time_axis(axes["V"], self.data.index), self.volatility()
        axes["V"].plot(time, abs(self.data.y - self.fitted), ".", ms=1.5, color=BLUE, label="size of the return")
        axes["V"].fill_between(time, volatility["lower"], volatility["upper"], color=ORANGE, alpha=0.35, lw=0)
        axes["V"].plot(time, volatility["estimate"], color=ORANGE, lw=1, label="smoothed volatility, with 95% band")
        axes["V"].set(ylabel=text(self.data.names[0]), ylim=(0, 1.15 * axes["V"].get_ylim()[1]))
        axes["V"].legend(frameon=False, ncols=2, loc="upper left", markerscale=4)
        axes["R"].plot(time_axis(axes["R"], self.data.index), self.residuals, color=GREY, lw=0.5)
        axes["R"].set(title="Standardised residuals")
        residual_quantiles(axes["Q"], self)
        return figure
