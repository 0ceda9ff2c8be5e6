"""How quotes scatter around a model's volatilities: normally, or as Student's t, which resists junk.

The search sees either as a sum of squares, with the scale concentrated out. That supplies a point, which the graph
then certifies.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy.optimize import minimize_scalar
from scipy.special import betaln, ndtri, zeta

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.likelihood.parameters import INFINITY

FIRST_NU = 2.0
"""A search starts with tails so heavy that a third of the quotes may be junk."""

LEAST_NU, SMALL_SAMPLE_NU, COLLAPSE_MARGIN = 0.5, 4.0, 6
"""With p parameters and n quotes, the scale can collapse on p of them if nu is below p / (n - p).

So nu is held above a multiple of that, within these limits.
"""

LEAST_CURVATURE = 0.3  # of a quote's weight, where the t's own log-density is convex
SCALE_TOLERANCE, NU_TOLERANCE = 1e-3, 2e-3  # in the log of the squared scale, and in 1 / nu
NEWTON_STEPS, LONGEST_STEP = 50, 3  # in the log of the squared scale

NEARLY_NORMAL = 100.0  # beyond this nu, the formula for its information loses its digits

OUTLIER = 5
"""A quote that is missed by so many robust standard deviations is called an outlier."""


class Loss(NamedTuple):
    """A mean square, or what stands for one: the log-likelihood is -n/2 times its log, and a constant."""

    mean_square: float
    scale: float
    weights: Array | float = 1.0
    """Of each residual in the gradient."""

    curvatures: Array | float = 1.0
    """Of each row of the Jacobian in the Hessian."""


def declare_nu(quotes: Variable, parameters: Variable) -> Variable:
    """The degrees of freedom of the errors, given the numbers of quotes and of the curve's parameters."""
    least = pt.clip(COLLAPSE_MARGIN * parameters / pt.maximum(quotes - parameters, 1), LEAST_NU, SMALL_SAMPLE_NU)
    return ms.parameter(
        "noise_nu",
        least.astype("float64"),
        allow_infinite=True,
        null=np.inf,
        guess=2 * SMALL_SAMPLE_NU,
        at_lower="noise_nu is at its floor, which keeps the noise from collapsing on a few quotes. The fit stands.",
        at_upper="noise_nu is infinite: no quote looks like junk, so this is the fit with normal errors.",
    )


def normal_loss(residuals: Array, least_scale: float) -> Loss:
    """A little is added to the mean square, so that the search ends in an exact fit too."""
    mean_square = float(residuals @ residuals) / len(residuals) + (least_scale / 100) ** 2
    return Loss(mean_square, max(sqrt(mean_square), least_scale))


def student_loss(residuals: Array, least_scale: float, nu: float) -> Loss:
    squares = residuals**2
    scale, log_density = _concentrated(squares, least_scale, nu)
    ratios = squares / (nu * scale**2)
    mean_square = exp(-2 * log_density)
    weights = (1 + 1 / nu) * mean_square / scale**2 / (1 + ratios)
    return Loss(mean_square, scale, weights, weights * np.maximum((1 - ratios) / (1 + ratios), LEAST_CURVATURE))


def best_nu(residuals: Array, least_scale: float, least_nu: float) -> float:
    """The degrees of freedom that suit these residuals best."""
    squares = residuals**2

    def misfit(reciprocal: float) -> float:
        nu = 1 / reciprocal
        return float(betaln(nu / 2, 1 / 2)) + log(nu) / 2 - _concentrated(squares, least_scale, nu)[1]

    ends = 1 / INFINITY, 1 / least_nu
    found = minimize_scalar(misfit, bounds=ends, method="bounded", options={"xatol": NU_TOLERANCE}).x
    return 1 / next((end for end in ends if abs(found - end) < NU_TOLERANCE), found)


def information(scale: float, nu: float) -> Array:
    """Fisher's, of one quote, for 1 / nu and the scale."""
    nu = min(nu, NEARLY_NORMAL)
    of_nu = (zeta(2, nu / 2) - zeta(2, (nu + 1) / 2)) / 4 - (nu + 5) / (2 * nu * (nu + 1) * (nu + 3))
    mixed = 2 * nu**2 / ((nu + 1) * (nu + 3) * scale)
    return np.array([[nu**4 * of_nu, mixed], [mixed, 2 * nu / ((nu + 3) * scale**2)]])


def downweighting(residuals: Array, scale: float, nu: float) -> dict[str, np.ndarray]:
    """Each quote's weight in the fit, from 0 to 1, and whether it is an outlier."""
    deviation = max(np.median(np.nan_to_num(abs(residuals))) / ndtri(3 / 4), scale)
    return {"robust_weight": 1 / (1 + (residuals / scale) ** 2 / nu), "outlier": abs(residuals) > OUTLIER * deviation}


def _concentrated(squares: Array, least_scale: float, nu: float) -> tuple[float, float]:
    """The best scale, by Newton steps in its log, and the mean log-density there without its constant."""
    count, floor = len(squares), 2 * log(least_scale)
    log_square = log(max(np.partition(squares, count // 2)[count // 2], least_scale**2))
    for _ in range(NEWTON_STEPS):
        shares = squares / (squares + nu * exp(log_square))
        total = float(shares.sum())
        slope = total - float(shares @ shares)
        step = log((nu + 1) * total / count) * total / slope if slope > 0 else -np.inf
        before = log_square
        log_square = max(before + min(max(step, -LONGEST_STEP), LONGEST_STEP), floor)
        if not abs(log_square - before) > SCALE_TOLERANCE:
            break
    misfit = (nu + 1) * float(np.log1p(squares / (nu * exp(log_square))).sum()) / count
    return exp(log_square / 2), -(log_square + misfit) / 2
