"""Error distributions. Each is a density in the graph, and draws and tails in numbers, all for a scale of one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.random.basic import NormalRV, StudentTRV
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from mlesuite.base.types import Array, Numeric, Point, Size
from mlesuite.likelihood.parameters import INFINITY, parameter
from mlesuite.likelihood.random import OwnRV

LOG_2PI = np.log(2 * np.pi)

NORMAL_SCORES, SCORE_STEP = np.linspace(-8, 8, 257, retstep=True)
"""Where quantiles are tabulated. Beyond 8 a probability rounds to one, and a line between them errs by 0.1% at most."""

LEAST_SPARE_NU = 1e-9  # keeps the formula for a moment finite where the moment does not exist, and is not used


def normal_cdf(x: Variable) -> Variable:
    """Accurate to the last digits far into the left tail."""
    return pt.erfc(-x / np.sqrt(2)) / 2


def normal_pdf(x: Variable) -> Variable:
    return pt.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


class ErrorDistribution(ABC):
    """`shape` stands for the distribution's own parameters, in the order of `start`."""

    @abstractmethod
    def logp(self, error: Variable, square: Variable, *shape: Variable) -> Variable:
        """The log-density of an error, given the square of its scale."""

    @abstractmethod
    def cdf(self, z: Variable, *shape: Variable) -> Variable: ...

    @abstractmethod
    def quantile(self, probability: Any, *shape: float) -> Any: ...

    @abstractmethod
    def tail_mean(self, probability: float, *shape: float) -> float:
        """The mean below the quantile at `probability`, for one of at most a half."""

    def tail(self, probability: float, location: Numeric, scale: Any, *shape: float) -> tuple[float, float]:
        """The quantile and the mean below it, once the errors are shifted and stretched."""
        quantile, mean = self.quantile(probability, *shape), self.tail_mean(probability, *shape)
        return float(location + scale * quantile), float(location + scale * mean)

    def has_mean(self, *shape: float) -> bool:
        return bool(np.isfinite(self.tail_mean(0.5, *shape)))

    def variance(self, *shape: Numeric) -> Numeric:
        return 1.0

    def absolute_moment(self, power: Numeric, *shape: Variable) -> Variable:
        """The mean of `|z|^power`. Only the distributions of volatility models need it."""
        raise NotImplementedError

    def half_moments(self, power: Numeric, *shape: Variable) -> tuple[Numeric, Numeric]:
        """The parts of the mean of `|z|^power` that come from above zero and from below it."""
        half = (self.variance(*shape) if power == 2 else self.absolute_moment(power, *shape)) / 2
        return half, half

    def decay(self, *shape: float) -> float:
        """The rate below which `exp(rate |z|)` has a mean."""
        return np.inf

    def draw(self, rng: np.random.Generator, size: Size, *shape: float) -> Array:
        return self.quantile(rng.uniform(size=size), *shape)

    def from_normal(self, scores: Array, *shape: float) -> Array:
        """The values that have the ranks of these standard normal ones. A table stands in for the slow `quantile`."""
        table = self.quantile(special.ndtr(NORMAL_SCORES), *shape)
        places = ((scores - NORMAL_SCORES[0]) / SCORE_STEP).clip(0, len(table) - 2)
        below = places.astype(int)  # on an even grid, which spares the search of `np.interp`
        return table[below] + (places - below) * np.diff(table)[below]

    def declare(self) -> tuple[Variable, ...]:
        """Declare the distribution's parameters in the graph."""
        return ()

    def start(self) -> Point:
        return {}

    def priors(self) -> dict[str, Variable]:
        return {}

    def shape(self, point: Point) -> tuple[float, ...]:
        return tuple(point[name] for name in self.start())

    def dist(
        self, location: Numeric, square: Numeric, *shape: Variable, size: Size | Variable | None = None
    ) -> Variable:
        """A variable with these errors around a location, given the square of their scale."""
        return LocationScaleRV(self, signature=f"(),(){',()' * len(shape)}->()").dist(
            location, square, *shape, size=size
        )

    def observe(self, y: Variable, location: Numeric, square: Numeric, *shape: Variable) -> Variable:
        """Declare the observed variable."""
        return pm.modelcontext(None).register_rv(
            self.dist(location, square, *shape, size=y.shape), "observed", observed=y
        )


@dataclass(frozen=True)
class NormalErrors(ErrorDistribution):
    def logp(self, error: Variable, square: Variable, *shape: Variable) -> Variable:
        return -(LOG_2PI + pt.log(square) + error**2 / square) / 2

    def cdf(self, z: Variable, *shape: Variable) -> Variable:
        return normal_cdf(z)

    def quantile(self, probability: Any, *shape: float) -> Any:
        return special.ndtri(probability)

    def tail_mean(self, probability: float, *shape: float) -> float:
        return -np.exp(-(special.ndtri(probability) ** 2 + LOG_2PI) / 2) / probability

    def absolute_moment(self, power: Numeric, *shape: Variable) -> Variable:
        return pt.exp(power / 2 * np.log(2) + pt.gammaln(np.float64(0.5) * (power + 1))) / np.sqrt(np.pi)

    def draw(self, rng: np.random.Generator, size: Size, *shape: float) -> Array:
        return rng.standard_normal(size)

    def from_normal(self, scores: Array, *shape: float) -> Array:
        return scores


def t_constant(nu: Variable, d: Numeric = 1) -> Variable:
    """The log of the constant of a t density in `d` dimensions, accurate however large `nu` is.

    A difference of log-gammas loses every digit by 1e14, so beyond 100 Stirling's series takes over.
    """
    small, large = pt.minimum(nu, 100.0) / 2, pt.maximum(nu, 100.0) / 2

    def remainder(a: Variable) -> Variable:
        return 1 / (12 * a) - 1 / (360 * a**3) + 1 / (1260 * a**5)

    direct = pt.gammaln(small + d / 2) - pt.gammaln(small) - d / 2 * pt.log(small)
    series = (large + (d - 1) / 2) * pt.log1p(d / 2 / large) - d / 2 + remainder(large + d / 2) - remainder(large)
    return pt.switch(nu < 100, direct, series) - d / 2 * LOG_2PI


@dataclass(frozen=True)
class StudentErrors(ErrorDistribution):
    """Student's t. With `unit_variance` it is shrunk so that its scale is its standard deviation."""

    unit_variance: bool = False

    def declare(self) -> tuple[Variable, ...]:
        normal = "nu is infinite: the tails are no fatter than a normal's. Use normal errors instead."
        return (
            parameter("nu", 2.01 if self.unit_variance else 0.0, allow_infinite=True, null=np.inf, at_upper=normal),
        )

    def start(self) -> Point:
        return {"nu": 8.0}

    def priors(self) -> dict[str, Variable]:
        return {"nu": pm.Gamma.dist(2, 0.1)}

    def _shrink(self, nu: Numeric) -> Numeric:
        """The squared scale of the plain t that this is."""
        return 1 - 2 / nu if self.unit_variance else 1.0

    def logp(self, error: Variable, square: Variable, *shape: Variable) -> Variable:
        (nu,) = shape
        square = square * self._shrink(nu)
        return t_constant(nu) - pt.log(square) / 2 - (nu + 1) / 2 * pt.log1p(error**2 / (square * nu))

    def cdf(self, z: Variable, *shape: Variable) -> Variable:
        (nu,) = shape
        beyond = pt.betainc(nu / 2, 0.5, nu / (nu + z**2 / self._shrink(nu))) / 2
        return pt.switch(nu > 1e7, NormalErrors().cdf(z), pt.switch(z < 0, beyond, 1 - beyond))

    def quantile(self, probability: Any, *shape: float) -> Any:
        (nu,) = shape
        return special.stdtrit(nu, probability) * np.sqrt(self._shrink(nu))

    def tail_mean(self, probability: float, *shape: float) -> float:
        (nu,) = shape
        if nu <= 1:
            return -np.inf
        decay = np.exp((1 - nu) / 2 * np.log1p(special.stdtrit(nu, probability) ** 2 / nu))
        return -np.sqrt(nu * self._shrink(nu) / np.pi) * special.poch(nu / 2, 0.5) * decay / ((nu - 1) * probability)

    def variance(self, *shape: Numeric) -> Numeric:
        (nu,) = shape
        # The divisor is max(nu - 2, 0), in a form that serves graphs and numbers. The variance is infinite up to 2.
        with np.errstate(divide="ignore"):
            return 1.0 if self.unit_variance else nu / ((nu - 2 + np.abs(nu - 2)) / 2)

    def absolute_moment(self, power: Numeric, *shape: Variable) -> Variable:
        (nu,) = shape
        spare = pt.maximum(nu - power, LEAST_SPARE_NU)
        excess = power / 2 * (pt.log(nu * self._shrink(nu) / spare) - LOG_2PI) - t_constant(spare, power)
        return pt.switch(nu > power, NormalErrors().absolute_moment(power) * pt.exp(excess), np.inf)

    def decay(self, *shape: float) -> float:
        return np.inf if shape[0] >= INFINITY else 0.0

    def draw(self, rng: np.random.Generator, size: Size, *shape: float) -> Array:
        (nu,) = shape
        return rng.standard_t(nu, size) * np.sqrt(self._shrink(nu))


@dataclass(frozen=True)
class HuberErrors(ErrorDistribution):
    """Huber's least favourable density: normal within the threshold, and exponential beyond it."""

    threshold: float = 1.345

    @property
    def _tail(self) -> float:
        """The area of one tail, before normalising."""
        return np.exp(-(self.threshold**2) / 2) / self.threshold

    @property
    def _area(self) -> float:
        return np.sqrt(2 * np.pi) * special.erf(self.threshold / np.sqrt(2)) + 2 * self._tail

    def logp(self, error: Variable, square: Variable, *shape: Variable) -> Variable:
        k, size = self.threshold, abs(error) / pt.sqrt(square)
        return -pt.switch(size <= k, size**2 / 2, k * size - k**2 / 2) - pt.log(square * self._area**2) / 2

    def cdf(self, z: Variable, *shape: Variable) -> Variable:
        k = self.threshold
        beyond = self._tail * pt.exp(-k * (abs(z) - k)) / self._area
        within = 0.5 + np.sqrt(np.pi / 2) * pt.erf(z / np.sqrt(2)) / self._area
        return pt.switch(abs(z) <= k, within, pt.switch(z < 0, beyond, 1 - beyond))

    def quantile(self, probability: Any, *shape: float) -> Any:
        k, outer = self.threshold, np.minimum(probability, 1 - probability) * self._area
        within = np.sqrt(2) * special.erfinv((self._area / 2 - np.maximum(outer, self._tail)) / np.sqrt(np.pi / 2))
        return np.sign(probability - 0.5) * (within + np.log(np.maximum(self._tail / outer, 1)) / k)

    def tail_mean(self, probability: float, *shape: float) -> float:
        k, size = self.threshold, -self.quantile(probability)
        if size >= k:
            return -size - 1 / k
        return -(np.exp(-(size**2) / 2) + self._tail / k) / (self._area * probability)

    def variance(self, *shape: Numeric) -> Numeric:
        return 1 + 2 * self._tail * (1 + 2 / self.threshold**2) / self._area

    def decay(self, *shape: float) -> float:
        return self.threshold


class DrivenRV(OwnRV):
    """A variable that is a function of draws which can be made beforehand, so that a simulation is a plain loop."""

    errors: ErrorDistribution

    def shape_of_errors(self, *parameters: Variable) -> Sequence[Variable]:
        return ()

    def driven_by(self, innovation: Variable, uniform: Variable, /, *parameters: Variable) -> Variable:
        """Its value, given a draw of its `errors` for each of its entries, and an independent uniform one."""
        raise NotImplementedError


class LocationScaleRV(DrivenRV):
    """Its parameters are a location, the square of a scale, and the shape of its errors."""

    name, dtype = "location_scale", "float64"
    __props__ = (*RandomVariable.__props__, "errors")

    def __init__(self, errors: ErrorDistribution, **properties: Any) -> None:
        super().__init__(**properties)
        self.errors = errors

    def rng_fn(self, rng: np.random.Generator, location: Array, square: Array, *rest: Any) -> Array:
        *shape, size = rest
        size = np.broadcast(location, square, *shape).shape if size is None else size
        return location + np.sqrt(square) * self.errors.draw(rng, size, *shape)

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        location, square, *shape = parameters
        return self.errors.logp(value - location, square, *shape)

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        location, square, *shape = parameters
        return pt.log(self.errors.cdf((value - location) / pt.sqrt(square), *shape))

    def mean(self, *parameters: Variable) -> Variable:
        return parameters[0]

    def shape_of_errors(self, *parameters: Variable) -> Sequence[Variable]:
        return parameters[2:]

    def driven_by(self, innovation: Variable, uniform: Variable, /, *parameters: Variable) -> Variable:
        return parameters[0] + pt.sqrt(parameters[1]) * innovation


def in_own_form(rv: Variable) -> Variable:
    """PyMC's normal or t as a `LocationScaleRV`, and any other variable as it is."""
    if type(rv.owner.op) not in (NormalRV, StudentTRV):
        return rv
    *shape, location, scale = (parameter.astype("float64") for parameter in rv.owner.op.dist_params(rv.owner))
    square = pt.switch(scale > 0, scale**2, np.nan)
    return (StudentErrors() if shape else NormalErrors()).dist(location, square, *shape)


def log_density(rv: Variable, value: Variable) -> Variable:
    """PyMC's own, but for the t, where that is wrong at a very large `nu`."""
    return pm.logp(in_own_form(rv) if isinstance(rv.owner.op, StudentTRV) else rv, value)


def robust_scale(errors: Array) -> float:
    """A scale that outliers do not inflate, and that ties do not bring to zero."""
    sizes = abs(errors)
    return 1.4 * float(np.median(sizes) or sizes.mean())
