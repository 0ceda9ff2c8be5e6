"""Draws of `pm.AR` by a fast loop. PyMC's own take a call of the generator at each step."""

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import AutoRegressiveRV
from pytensor.graph import Variable

from mlesuite.likelihood.lowering import recursion


def as_recursion(rv: Variable) -> Variable:
    """A draw with the same distribution. Any variable but one autoregressive series is its own."""
    op = rv.owner.op
    if not isinstance(op, AutoRegressiveRV) or rv.ndim > 1:
        return rv
    rho, sigma, initial, steps, _ = rv.owner.inputs
    order, intercept = op.ar_order, rho[0] if op.constant_term else 0.0

    def step(shock: Variable, *rest: Variable) -> list[Variable]:
        lags, coefficients = rest[:order], rest[order:]
        return [shock + sum(each * lag for each, lag in zip(coefficients, lags)), *lags[:-1]]

    lags = [initial[-1 - i] for i in range(order)]
    shocks = pm.Normal.dist(intercept, sigma, shape=(steps,))
    return pt.concatenate([initial, recursion(step, [shocks], lags, [rho[i - order] for i in range(order)])[0]])
