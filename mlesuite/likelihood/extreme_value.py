"""The generalised Pareto and generalised extreme value distributions, smooth through a shape of zero.

Both are stated in the reduced variate `log(1 + shape z) / shape` of a standardised value `z`. It is a standard
exponential under the first, and a standard Gumbel under the second.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy.special import exprel

from mlesuite.base.types import Array, Numeric
from mlesuite.likelihood.random import OwnRV

SERIES = 1e-4
"""Below this size of `shape z`, four terms of a series are exact to rounding, and a quotient's gradient is not."""


def from_reduced(reduced: Any, scale: Any, shape: Any) -> Any:
    """How far above the location a reduced variate lies: `scale (exp(shape reduced) - 1) / shape`."""
    return scale * reduced * exprel(shape * reduced)


def _reduced(value: Variable, loc: Variable, scale: Variable, shape: Variable) -> tuple[Variable, Variable]:
    """The reduced variate, and whether the value is short of the end point. Beyond that the first is only finite."""
    z = (value - loc) / scale
    u = shape * z
    is_inside, is_small = u > -1, abs(u) < SERIES
    safe = pt.switch(is_inside & ~is_small, u, 1.0)
    return z * pt.switch(is_small, 1 - u * (1 / 2 - u * (1 / 3 - u / 4)), pt.log1p(safe) / safe), is_inside


class ExtremeValueRV(OwnRV):
    """Its parameters are a location, a scale and a shape, which is positive for a heavy tail."""

    signature, dtype, is_guarded = "(),(),()->()", "float64", True

    def observe(self, y: Variable, *parameters: Numeric) -> Variable:
        """Declare the observed variable."""
        return pm.modelcontext(None).register_rv(self.dist(*parameters, size=y.shape), "observed", observed=y)


class ExceedanceRV(ExtremeValueRV):
    """A generalised Pareto value above a threshold, its location. One at or below that is no part of the likelihood."""

    name = "generalized_pareto"

    def rng_fn(self, rng: np.random.Generator, threshold: Array, scale: Array, shape: Array, size: Any) -> Array:
        return threshold + from_reduced(rng.standard_exponential(size), scale, shape)

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        threshold, scale, shape = parameters
        reduced, is_inside = _reduced(pt.maximum(value, threshold), *parameters)
        return pt.switch(value > threshold, pt.switch(is_inside, -pt.log(scale) - (1 + shape) * reduced, -np.inf), 0.0)

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        reduced, is_inside = _reduced(pt.maximum(value, parameters[0]), *parameters)
        return pt.switch(is_inside, pt.log(-pt.expm1(-reduced)), 0.0)

    def mean(self, *parameters: Variable) -> Variable:
        threshold, scale, shape = parameters
        return pt.switch(shape < 1, threshold + scale / (1 - shape), np.inf)


class MaximumRV(ExtremeValueRV):
    """A generalised extreme value."""

    name = "generalized_extreme_value"

    def rng_fn(self, rng: np.random.Generator, loc: Array, scale: Array, shape: Array, size: Any) -> Array:
        return loc + from_reduced(rng.gumbel(size=size), scale, shape)

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        (_, scale, shape), (reduced, is_inside) = parameters, _reduced(value, *parameters)
        return pt.switch(is_inside, -pt.log(scale) - (1 + shape) * reduced - pt.exp(-reduced), -np.inf)

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        reduced, is_inside = _reduced(value, *parameters)
        return pt.switch(is_inside, -pt.exp(-reduced), pt.switch(parameters[2] < 0, 0.0, -np.inf))

    def mean(self, *parameters: Variable) -> Variable:
        loc, scale, shape = parameters
        near_zero = np.euler_gamma + shape * (np.euler_gamma**2 + np.pi**2 / 6) / 2
        standard = pt.switch(abs(shape) < SERIES, near_zero, pt.expm1(pt.gammaln(1 - shape)) / shape)
        return pt.switch(shape < 1, loc + scale * standard, np.inf)
