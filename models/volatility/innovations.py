"""The distributions of a volatility model's innovations. Each has a mean of zero and a variance of one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy import special

import mlesuite as ms
from mlesuite.base.types import Array, Numeric, Point, Size
from mlesuite.likelihood.distributions import ErrorDistribution, NormalErrors, StudentErrors

T = StudentErrors(unit_variance=True)

LEAST_SIZE = 1e-150  # keeps the logarithm finite at zero, and its square does not underflow


def size_to_the(power: Numeric, value: Variable) -> Variable:
    """`|value|^power`, with derivatives that stay finite at zero."""
    return pt.switch(pt.eq(value, 0), 0.0, pt.exp(power * pt.log(abs(value) + np.float64(LEAST_SIZE))))


@dataclass(frozen=True)
class SkewStudentErrors(ErrorDistribution):
    """Hansen's (1994) skewed t: `z = (w - a) / b`, where `w` is a t stretched by `1 ± skew` on either side of zero."""

    def declare(self) -> tuple[Variable, ...]:
        return *T.declare(), ms.parameter("skew", -0.999, 0.999)

    def start(self) -> Point:
        return T.start() | {"skew": 0.0}

    def priors(self) -> dict[str, Variable]:
        return T.priors()

    def logp(self, error: Variable, square: Variable, *shape: Variable) -> Variable:
        nu, skew = shape
        a, b = _centring(T.absolute_moment(1, nu), skew)
        w = b * error / pt.sqrt(square) + a
        return pt.log(b) - pt.log(square) / 2 + T.logp(w / pt.switch(w < 0, 1 - skew, 1 + skew), pt.ones(()), nu)

    def cdf(self, z: Variable, *shape: Variable) -> Variable:
        nu, skew = shape
        a, b = _centring(T.absolute_moment(1, nu), skew)
        w = b * z + a
        stretch = pt.switch(w < 0, 1 - skew, 1 + skew)
        return stretch * T.cdf(w / stretch, nu) - skew * (w >= 0)

    def quantile(self, probability: Any, *shape: float) -> Any:
        nu, skew = shape
        side = np.where(probability < (1 - skew) / 2, -1, 1)
        stretch = 1 + side * skew
        return _standardised(stretch * T.quantile((probability + skew * (side > 0)) / stretch, nu), nu, skew)

    def tail_mean(self, probability: float, *shape: float) -> float:
        nu, skew = shape

        def below(probability: float) -> float:
            return probability * T.tail_mean(probability, nu)

        total = (1 - skew) ** 2 * below(min(probability / (1 - skew), 0.5))
        if probability > (1 - skew) / 2:
            total += (1 + skew) ** 2 * (below((probability + skew) / (1 + skew)) - below(0.5))
        return _standardised(total / probability, nu, skew)

    def half_moments(self, power: Numeric, *shape: Variable) -> tuple[Numeric, Numeric]:
        """Those of `w` are known, and hold all of the heavy tail. Quadrature adds the effect of the shift by `a`."""
        nu, skew = shape
        a, b = _centring(T.absolute_moment(1, nu), skew)
        turn = abs(a) / (1 + abs(skew))  # the size of the t at which z changes sign
        inner, widths = np.polynomial.legendre.leggauss(20)
        steps = np.linspace(-3.5, 3.5, 50)
        outer = np.exp(np.sinh(steps))
        sizes = pt.concatenate([turn * (inner + 1) / 2, turn + outer])
        weights = pt.concatenate([turn * widths / 2, outer * np.cosh(steps) * (steps[1] - steps[0])])
        weights *= pt.exp(T.logp(sizes, pt.ones(()), nu))

        def above(skew: Variable, a: Variable) -> Variable:
            right, left = (1 + skew) * sizes, -(1 - skew) * sizes
            moved_right, moved_left, still = (
                size_to_the(power, pt.maximum(w, 0)) for w in (right - a, left - a, right)
            )
            shift = (weights * ((1 + skew) * (moved_right - still) + (1 - skew) * moved_left)).sum()
            return ((1 + skew) ** (power + 1) * T.half_moments(power, nu)[0] + shift) / b**power

        return above(skew, a), above(-skew, -a)

    def decay(self, *shape: float) -> float:
        return T.decay(*shape)

    def draw(self, rng: np.random.Generator, size: Size, *shape: float) -> Array:
        nu, skew = shape
        stretch = np.where(rng.uniform(size=size) < (1 - skew) / 2, skew - 1, skew + 1)
        return _standardised(stretch * abs(T.draw(rng, size, nu)), nu, skew)


def _centring(mean_size: Numeric, skew: Numeric) -> tuple[Numeric, Numeric]:
    """Hansen's `a` and `b`, the mean and the standard deviation of `w`, from the mean size of the t."""
    a = 2 * skew * mean_size
    return a, (1 + 3 * skew**2 - a**2) ** 0.5


def _standardised(w: Any, nu: float, skew: float) -> Any:
    a, b = _centring(-T.tail_mean(0.5, nu), skew)
    return (w - a) / b


@dataclass(frozen=True)
class GeneralisedErrors(ErrorDistribution):
    """The density `exp(-|z / scale|^nu)`: Laplace's at `nu = 1`, normal at 2, and uniform in the limit.

    Below 1 it has a cusp, and the likelihood a peak at every observation.
    """

    def declare(self) -> tuple[Variable, ...]:
        laplace = 'nu is at its lower bound of 1: the tails are at least as fat as a Laplace\'s. Use dist="t".'
        return (ms.parameter("nu", 1.0, 50.0, guess=1.5, null=2.0, at_lower=laplace),)

    def start(self) -> Point:
        return {"nu": 1.5}

    @staticmethod
    def _scale[T: (float, Variable)](nu: T) -> T:
        functions: Any = (pt.exp, pt.gammaln) if isinstance(nu, Variable) else (np.exp, special.gammaln)
        exp, gammaln = functions
        return exp((gammaln(1 / nu) - gammaln(3 / nu)) / 2)

    def logp(self, error: Variable, square: Variable, *shape: Variable) -> Variable:
        (nu,) = shape
        scale = self._scale(nu)
        constant = pt.log(nu / (2 * scale)) - pt.gammaln(1 / nu)
        return constant - pt.log(square) / 2 - size_to_the(nu, error / (scale * pt.sqrt(square)))

    def cdf(self, z: Variable, *shape: Variable) -> Variable:
        (nu,) = shape
        beyond = pt.gammaincc(1 / nu, abs(z / self._scale(nu)) ** nu) / 2
        return pt.switch(z < 0, beyond, 1 - beyond)

    def quantile(self, probability: Any, *shape: float) -> Any:
        (nu,) = shape
        beyond = 2 * np.minimum(probability, 1 - probability)
        return np.sign(probability - 0.5) * self._scale(nu) * special.gammainccinv(1 / nu, beyond) ** (1 / nu)

    def tail_mean(self, probability: float, *shape: float) -> float:
        (nu,) = shape
        part = special.gammaincc(2 / nu, special.gammainccinv(1 / nu, 2 * probability))
        return -self._scale(nu) * special.poch(1 / nu, 1 / nu) * part / (2 * probability)

    def absolute_moment(self, power: Numeric, *shape: Variable) -> Variable:
        (nu,) = shape
        return self._scale(nu) ** power * pt.exp(pt.gammaln((power + 1) / nu) - pt.gammaln(1 / nu))

    def decay(self, *shape: float) -> float:
        return np.inf if shape[0] > 1 else np.sqrt(2)

    def draw(self, rng: np.random.Generator, size: Size, *shape: float) -> Array:
        (nu,) = shape
        return self._scale(nu) * rng.uniform(-1, 1, size) * rng.gamma(1 + 1 / nu, size=size) ** (1 / nu)


DISTRIBUTIONS: dict[str, ErrorDistribution] = {
    "normal": NormalErrors(),
    "t": T,
    "skewt": SkewStudentErrors(),
    "ged": GeneralisedErrors(),
}
