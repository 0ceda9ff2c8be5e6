"""Regressors in a variance equation, whose intercept `omega + variance_x(t) variance_slope` must not be negative."""

import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.likelihood.parameters import Capped

BEYOND = 1.001
"""An intercept is cut off at zero only once it is clearly below, so that the likelihood is smooth on the bound."""

AT_FLOOR = (
    "{label} cancels omega where its regressor is largest, so the variance has no intercept there, and {label} no "
    'standard error. Use `conf_int(method="profile")` for its interval.'
)


def declare_slopes(omega: Variable, largest: Variable) -> Variable:
    """Slopes of either sign, for regressors from zero to their `largest`, which is one row."""
    floors = -omega / largest[0]
    return ms.parameter(
        "variance_slope",
        floors,
        dims="variance_regressor",
        weights=largest[0],
        transform=SharedFloor(),
        guess=0.0,
        at_lower=AT_FLOOR,
    )


def exogenous_term(omega: Variable, slopes: Variable, rows: Variable) -> Variable:
    """What the regressors add to the intercept. Rows beyond the fitted range can take it to zero, and no lower."""
    term = (rows * slopes).sum(axis=1)
    return pt.switch(term < -BEYOND * omega, -omega, term)


class SharedFloor(Capped):
    """Each slope may use up what the negative slopes before it have left of `omega`."""

    name = "floored"

    @staticmethod
    def _floor(earlier: list[Variable], inputs: tuple[Variable, ...]) -> Variable:
        *_, floors, _, _, largest, _ = inputs
        used = sum(pt.minimum(slope, 0) * largest[i] for i, slope in enumerate(earlier))
        return floors[len(earlier)] - used / largest[len(earlier)]

    def ends(self, value: Variable, *inputs: Variable) -> tuple[Variable, Variable]:
        slopes = [value[j] for j in range(value.type.shape[0])]
        return pt.stack([self._floor(slopes[:j], inputs) for j in range(len(slopes))]), pt.full_like(
            value, float("inf")
        )

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.log(value - self.ends(value, *inputs)[0])

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        slopes: list[Variable] = []
        for j in range(value.type.shape[0]):
            slopes.append(self._floor(slopes, inputs) + pt.exp(value[j]))
        return pt.stack(slopes)

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return value.sum()
