"""Stochastic volatility after Heston (1993), and with jumps after Bates (1996), on surfaces of implied volatilities."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Point
from mlesuite.model.estimation import NEAR_ZERO
from mlesuite.models.options import quotes
from mlesuite.models.options.complex_pairs import Complex
from mlesuite.models.options.surface import SurfaceModel

SLOWEST = 1e-4
"""The least `kappa`. Without a floor, quotes that show only a drift would send it to zero and `theta` to infinity."""

LEAST_SIGMA_SQUARED = 1e-14
"""Keeps a division by sigma^2 defined at zero, and is far below what a price can show."""


@dataclass(frozen=True)
class Heston(SurfaceModel):
    """A variance that reverts to `theta`, with shocks that are correlated with the price's.

    Quotes of several dates share every parameter but `v0`.

    Parameters
    ----------
    errors : {"normal", "t"}, default "normal"
        The distribution of the quotes' errors. Student's t resists junk quotes, and adds the parameter `noise_nu`.

    Notes
    -----
    For a forward `F`, the model is::

        dF / F = sqrt(v) dW,   v(0) = v0
        dv = kappa (theta - v) dt + sigma sqrt(v) dZ,   corr(dW, dZ) = rho

    `v0` and `theta` are annual variances, and `kappa` is per year. `noise` is the scale of the errors in implied
    volatility, as a decimal. The derived `feller_ratio` is `2 kappa theta / sigma^2`.

    References
    ----------
    Heston (1993).

    Examples
    --------
    >>> truth = {"v0": 0.04, "kappa": 1.5, "theta": 0.06, "sigma": 0.6, "rho": -0.7, "noise": 0.0005}
    >>> quotes = ms.models.Heston().simulate(truth, 60, seed=0)
    >>> quotes.loc[7, "implied_vol"] = 0.9
    >>> ms.models.Heston(errors="t").fit(quotes).params[["v0", "theta"]].round(2).to_dict()
    {'v0': 0.04, 'theta': 0.06}
    """

    most_misspecification = 12.0
    """The first start has found the best maximum even of surfaces that the model misses badly."""

    def equations(self) -> list[str]:
        return [
            "dF / F = sqrt(v) dW,  v(0) = v0",
            "dv = kappa (theta - v) dt + sigma sqrt(v) dZ,  corr(dW, dZ) = rho",
            self.noise_equation("the model's"),
        ]

    def declare(self) -> list[Variable]:
        v0 = ms.parameter("v0", 0.0, dims="date" if "date" in pm.modelcontext(None).coords else ())
        kappa, theta, sigma = ms.parameter("kappa", SLOWEST), ms.parameter("theta", 0.0), ms.parameter("sigma", 0.0)
        pm.Deterministic("feller_ratio", 2 * kappa * theta / sigma**2)
        return [v0, kappa, theta, sigma, ms.parameter("rho", -1.0, 1.0)]

    def log_phi(self, u: Variable, T: Variable, *parameters: Variable) -> Complex:
        """In the form of Albrecher et al. (2007), which crosses no branch cut, arranged to hold down to sigma = 0."""
        v0, kappa, theta, sigma, rho = parameters
        square = sigma**2 + LEAST_SIGMA_SQUARED
        a = u**2 + 1 / 4
        b = Complex(kappa - rho * sigma / 2, -rho * sigma * u)
        d = (b * b + square * a).sqrt()
        root = Complex(-a, 0 * a) / (b + d)  # (b - d) / sigma^2
        span = (-(d * -T).exp() + 1) / d  # (1 - exp(-d T)) / d
        z = root * span * (square / 2)
        return (root * T - z.log1p() * (2 / square)) * (kappa * theta) - span / (z + 1) * (v0 * a / 2)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return super().priors(data) | {
            "kappa": pm.HalfNormal.dist(5 * _typical_rate(data)),
            "theta": pm.HalfNormal.dist(5 * np.mean(data.y**2)),
        }

    def start(self, data: ms.Data) -> Point:
        """Variances from the quotes nearest the money, at the shortest and the longest maturity."""
        maturity, date, vols = data["maturity"], quotes.date_codes(data), self.start_vols(data)
        moneyness = np.log(quotes.forwards(data) / data["strike"]) / np.sqrt(maturity)
        order = np.lexsort((abs(moneyness), maturity, date))
        quoted, first = np.unique(date[order], return_index=True)
        every_date = range(len(quotes.dates(data)) or 1)  # `hold_back` may leave one without quotes
        v0 = np.interp(every_date, quoted, vols[order[first]] ** 2)
        theta = vols[np.lexsort((abs(moneyness), -maturity))[0]] ** 2
        skew = (moneyness - moneyness.mean()) @ vols
        kappa, rho = _typical_rate(data), -np.copysign(0.5, skew)
        curve = {"v0": v0, "kappa": kappa, "theta": theta, "sigma": 2 * np.sqrt(kappa * theta), "rho": rho}
        return curve | self.noise_start(data, 0.01)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        first = self.start(data)
        while True:
            kappa, theta, sigma = (first[name] * rng.lognormal(0, 1) for name in ("kappa", "theta", "sigma"))
            yield first | {"kappa": kappa, "theta": theta, "sigma": sigma, "rho": rng.uniform(-0.9, 0.5)}

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Where the variance hardly moves, the quotes say little of `rho`, whose sign may be wrong."""
        is_on_bound = abs(point["rho"]) == 1 or not np.all(point["v0"] * point["theta"])
        return self.default_starts == 1 and bool(is_on_bound or point["sigma"] <= NEAR_ZERO * se["sigma"])

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if point["kappa"] > SLOWEST or not point["sigma"]:
            return None
        return ms.Diagnosis(
            "not_identified",
            "The quotes show no mean reversion, so they determine only the product of kappa and theta, the drift of "
            "the variance. The fit and its prices stand. Add longer maturities, or hold kappa with `fixed=`.",
            ("kappa", "theta"),
        )


@dataclass(frozen=True)
class Bates(Heston):
    """Heston's model with Poisson jumps in the price, whose logs are normal.

    Parameters
    ----------
    errors : {"normal", "t"}, default "normal"
        The distribution of the quotes' errors. Student's t resists junk quotes, and adds the parameter `noise_nu`.

    Notes
    -----
    Beside the parameters of `Heston`, `jump_rate` is the number of jumps a year. `jump_mean` and `jump_sd` are the mean
    and the standard deviation of a jump in the log price. There are often several maxima, which `fit.optima` lists.

    References
    ----------
    Bates (1996).

    Examples
    --------
    >>> truth = {"v0": 0.04, "kappa": 1.5, "theta": 0.06, "sigma": 0.6, "rho": -0.7, "noise": 0.0001}
    >>> truth |= {"jump_rate": 0.5, "jump_mean": -0.2, "jump_sd": 0.15}
    >>> quotes = ms.models.Bates().simulate(truth, 60, seed=0)
    >>> ms.models.Bates().fit(quotes).params[["jump_rate", "jump_mean"]].round(1).to_dict()
    {'jump_rate': 0.5, 'jump_mean': -0.2}
    """

    default_starts = 8
    most_misspecification = SurfaceModel.most_misspecification

    def equations(self) -> list[str]:
        _, variance, errors = super().equations()
        return [
            "dF / F = sqrt(v) dW + (exp(J) - 1) dN - their mean,  v(0) = v0",
            "N ~ Poisson(jump_rate t),  J ~ Normal(jump_mean, jump_sd)",
            variance,
            errors,
        ]

    def declare(self) -> list[Variable]:
        return [
            *super().declare(),
            ms.parameter("jump_rate", 0.0),
            ms.parameter("jump_mean"),
            ms.parameter("jump_sd", 0.0),
        ]

    def log_phi(self, u: Variable, T: Variable, *parameters: Variable) -> Complex:
        *heston, rate, mean, sd = parameters
        # Without jumps any size fits, and a vast one must not overflow into zero times infinity.
        mean, sd = (pt.switch(rate > 0, size, pt.minimum(size, 5)) for size in (mean, sd))
        power = Complex(pt.constant(1 / 2), u)
        jump = (power * mean + power * power * (sd**2 / 2)).expm1()  # or a vast rate would magnify its rounding
        return super().log_phi(u, T, *heston) + (jump - power * pt.expm1(mean + sd**2 / 2)) * (rate * T)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        size = 2 * np.sqrt(np.mean(data.y**2))
        return super().priors(data) | {
            "jump_rate": pm.HalfNormal.dist(2 * _typical_rate(data)),
            "jump_mean": pm.Normal.dist(0, size),
            "jump_sd": pm.HalfNormal.dist(size),
        }

    def start(self, data: ms.Data) -> Point:
        point = super().start(data)
        return _with_jumps(point, rate=0.5, fraction=0.3, tilt=np.copysign(0.7, point["rho"]))

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        for point in Heston(errors=self.errors).other_starts(data, rng):
            yield _with_jumps(point, rng.lognormal(-0.5, 1.5), rng.uniform(0.1, 0.6), rng.uniform(-0.95, 0.7))

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        hestons = super().diagnose(point, data)
        if point["jump_rate"] > 0:
            return hestons
        message = "jump_rate is zero: the quotes show no jumps, so jump_mean and jump_sd mean nothing. Use `Heston`."
        sizes: tuple[str, ...] = ("jump_mean", "jump_sd")
        if hestons:
            message, sizes = f"{message} {hestons.message}", (*hestons.parameters, *sizes)
        return ms.Diagnosis("not_identified", message, sizes)


def _typical_rate(data: ms.Data) -> float:
    """A rate per year that the quoted maturities can see."""
    return float(1 / np.sqrt(data["maturity"].min() * data["maturity"].max()))


def _with_jumps(point: Point, rate: float, fraction: float, tilt: float) -> Point:
    """Hand a fraction of the variance to jumps, whose mean is `tilt` times their root mean square."""
    size = np.sqrt(fraction * point["theta"] / rate)
    less = {name: (1 - fraction) * point[name] for name in ("v0", "theta", "sigma")}
    return point | less | {"jump_rate": rate, "jump_mean": tilt * size, "jump_sd": np.sqrt(1 - tilt**2) * size}
