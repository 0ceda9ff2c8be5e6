"""A likelihood times its priors, whose maximum is the posterior mode in the parameters as they are labelled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.types import Array, Params
from mlesuite.bayes import priors
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.target import feasible_point
from mlesuite.bayes.unconstraining import linear_rows
from mlesuite.model import estimation
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Specification
from mlesuite.optimize.curvature import or_own_size
from mlesuite.optimize.problem import Problem

CLEARANCE = 1e-10  # from the edge of a derived quantity's prior, beyond which rounding could otherwise put the mode


def objective(likelihood: Likelihood, given: priors.Priors | str | None) -> Likelihood:
    """What a fit maximises under its `priors` option."""
    if priors.is_flat(given):
        return likelihood
    likelihood.require_posterior()
    estimation.check(likelihood)
    arguments = likelihood.model, likelihood.data, likelihood.fixed, likelihood.hold_back
    penalised = PenalisedLikelihood(*arguments, priors.as_given(given), likelihood.first_guess())
    penalised.rows_left_out = likelihood.rows_left_out
    return penalised if penalised.priors else likelihood


class PenalisedLikelihood(Likelihood):
    """Its problem's value includes the log prior, and its terms do not. `near` is any typical point of the support."""

    def __init__(
        self,
        model: Specification,
        data: Data,
        fixed: Params | None,
        hold_back: int | None,
        given: priors.Priors,
        near: Array,
    ) -> None:
        super().__init__(model, data, fixed, hold_back)
        self.given, self._near = given, near
        self._plain = Likelihood(model, data, fixed, hold_back)
        self._factors = priors.resolve(self._plain, given)
        self.priors = {factor.name: priors.describe(factor.dist) for factor in self._factors}

    def __reduce__(self) -> tuple:
        return PenalisedLikelihood, (self.model, self.data, self.fixed, self.hold_back, self.given, self._near)

    def on(self, data: Data) -> Likelihood:
        return PenalisedLikelihood(self.model, data, self.fixed, self.hold_back, self.given, self._near)

    def first_guess(self) -> Array:
        return feasible_point(self._joint)

    @property
    def without_priors(self) -> Likelihood:
        return self._plain

    def log_prior(self, x: Array) -> float:
        return self._joint.natural_log_density(x)

    @cached_property
    def _joint(self) -> JointPrior:
        near = np.where(self.free, self._near, self.layout.to_internal(self.held))
        return JointPrior(self._plain, self._factors, near, compiled=False)

    def build_problem(self, compiled: bool) -> Problem:
        problem, reciprocal = super().build_problem(compiled), self.layout.reciprocal
        log_density = priors.density(self._plain, self._factors, compiled=False)
        assert log_density is not None

        def evaluate(x: Array) -> tuple[Array, Array, Array]:
            (value, gradient, terms), (_, prior_gradient, each) = problem.evaluate(x), log_density(x)
            of_jacobian = np.divide(-2, x, np.zeros(len(x)), where=reciprocal)  # which a mode leaves out
            return value + each.sum(), gradient + prior_gradient - of_jacobian, terms

        return replace(problem, evaluate=evaluate, bounds=self._narrowed(problem.bounds), closed_form=None)

    @np.errstate(all="ignore")
    def _narrowed(self, bounds: Callable[[Array], Sequence[Array]]) -> Callable[[Array], Sequence[Array]]:
        """The bounds within the priors' supports. A linear constraint bounds the last free entry that it has."""
        joint, near = self._joint, self._joint.near
        sizes = or_own_size(np.zeros(len(near)), near)
        rows = linear_rows(joint.slack, near, np.diag(sizes))[0]
        normals, offsets = rows[:, :-1] / sizes, rows[:, -1] - CLEARANCE * abs(rows[:, :-1]).sum(axis=1)

        def narrowed(x: Array) -> Sequence[Array]:
            lower, upper = bounds(x)
            lower, upper = np.maximum(lower, joint.limits[0]), np.minimum(upper, joint.limits[1])
            for normal, offset in zip(normals, offsets):
                for j in np.flatnonzero(self.free & (normal != 0))[-1:]:
                    end = near[j] - (offset + np.delete(normal * (x - near), j).sum()) / normal[j]
                    lower[j], upper[j] = (
                        (max(lower[j], end), upper[j]) if normal[j] > 0 else (lower[j], min(upper[j], end))
                    )
            return lower, upper

        return narrowed
