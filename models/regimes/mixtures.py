"""The distribution of the next observation: a mixture of normals, with a component for each history of regimes."""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable

from mlesuite.likelihood.distributions import LOG_2PI, DrivenRV, NormalErrors

NORMAL = NormalErrors()


class NormalMixtureRV(DrivenRV):
    """Its parameters are the weights, the means, the standard deviations, and whether the value is seen."""

    name, signature, dtype, errors = "normal_mixture", "(h),(h),(h),()->()", "float64", NORMAL

    def variances(self, scales: Variable) -> Variable:
        return scales**2

    def log_densities(self, y: Variable, *components: Variable) -> Variable:
        means, sigmas, seen = components
        return seen[..., None] * NORMAL.logp(y[..., None] - means, sigmas**2)

    def joint(self, y: Variable, weights: Variable, *components: Variable) -> tuple[Variable, Variable]:
        """Weights times densities, over the largest density so that no outlier can underflow them all, and its log."""
        logs = self.log_densities(y, *components)
        largest = disconnected_grad(self._largest(logs, weights))
        return weights * pt.exp(logs - largest[..., None]), largest

    def _largest(self, logs: Variable, weights: Variable) -> Variable:
        return logs.max(axis=-1)

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        joint, log_factor = self.joint(value, *parameters)
        return pt.log(joint.sum(axis=-1)) + log_factor

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        weights, means, sigmas, _ = parameters
        return pt.log((weights * NORMAL.cdf((value - means) / sigmas)).sum())

    def driven_by(self, innovation: Variable, uniform: Variable, /, *parameters: Variable) -> Variable:
        weights, means, sigmas, _ = parameters
        return _chosen(means + sigmas * innovation, weights, uniform)


class MvNormalMixtureRV(NormalMixtureRV):
    """In place of the standard deviations it has the covariances' Cholesky factors, and their inverses."""

    name, signature = "mv_normal_mixture", "(h),(h,d),(h,d,d),(h,d,d),()->(d)"

    def variances(self, scales: Variable) -> Variable:
        return (scales**2).sum(axis=-1)

    def log_densities(self, y: Variable, *components: Variable) -> Variable:
        means, _, whiteners, seen = components
        d = whiteners.type.shape[-1]
        whitened = (whiteners * (y[..., None, :] - means)[..., None, :] * np.tri(d)).sum(axis=-1)
        constants = pt.log((whiteners * np.eye(d)).sum(axis=-1)).sum(axis=-1) - d * LOG_2PI / 2
        return seen[..., None] * (constants - (whitened**2).sum(axis=-1) / 2)

    def _largest(self, logs: Variable, weights: Variable) -> Variable:
        """Any factor near the largest will do. One that reads the state keeps the densities inside the filter's loop.

        There they cost a fraction of what arrays by row, history and two series would.
        """
        return (logs + weights).max(axis=-1)

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        raise NotImplementedError

    def driven_by(self, innovation: Variable, uniform: Variable, /, *parameters: Variable) -> Variable:
        weights, means, roots, *_ = parameters
        return _chosen(means + (roots * innovation).sum(axis=-1), weights, uniform)


MIXTURES = {1: NormalMixtureRV(), 2: MvNormalMixtureRV()}
"""By the number of the data's dimensions."""


def _chosen(values: Variable, weights: Variable, uniform: Variable) -> Variable:
    passed = (uniform * weights.sum() >= weights.cumsum()[:-1]).astype("float64")
    return values[0] + (pt.shape_padright(passed, values.ndim - 1) * (values[1:] - values[:-1])).sum(axis=0)
