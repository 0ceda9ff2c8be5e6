"""Declare flat parameters with their supports, and read any PyMC variable's support back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import Continuous
from pymc.logprob.transforms import IntervalTransform, SimplexTransform, Transform
from pytensor.graph import Variable
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.arguments import passes_options_to
from mlesuite.base.types import Numeric
from mlesuite.likelihood.prior_variable import PriorRV

INFINITY = 1e10
"""Stands for infinity in a parameter with `allow_infinite`. A t with this `nu` is normal to ten digits."""


@dataclass(frozen=True)
class Traits:
    """What the engine should know of a parameter, beyond its support."""

    allow_infinite: bool = False
    """Infinity is a legitimate value, as for `nu`. The engine then works with the reciprocal."""

    null: float = 0.0
    """The value at which the model reduces to the one without this parameter."""

    unit_root: float | None = None
    """The value of an entry, or of their sum, that puts a unit root in the series or in its differences.

    Near it, Wald and likelihood-ratio statistics are not chi-square, and those tests are refused.
    """

    symmetric: bool = False
    """The entries along the last axis are the lower triangle of a covariance matrix, row by row."""

    sorts_labels: bool = False
    """Interchangeable labels, such as regimes, are given in ascending order of its entries."""

    at_lower: str = ""
    """What it means to end on the lower bound, and what to do, in place of the general message."""

    at_upper: str = ""


@passes_options_to(Traits)
def parameter(
    name: str,
    lower: Numeric = -np.inf,
    upper: Numeric = np.inf,
    *,
    dims: str | Sequence[str] = (),
    total: Numeric | None = None,
    weights: Numeric = 1.0,
    transform: Transform | None = None,
    guess: Numeric = np.nan,
    **traits: Any,
) -> Variable:
    """Declare a parameter with a flat prior on its support, in a model's `graph` or in a `pm.Model`.

    Parameters
    ----------
    name : str
        Its name, from which its labels are made.
    lower, upper : float or tensor, optional
        Its bounds, which may depend on earlier parameters and on the data, as in `upper=1 - alpha`. An estimate may lie
        exactly on one. By default there are none.
    dims : str or sequence of str, default ()
        The dimensions of an array, whose labels come from the hook `coords`. By default it is a number.
    total : float or tensor, optional
        A cap on the entries of a vector together: `sum(weights * x) <= total`.
    weights : float or tensor, default 1.0
        The weights in that sum.
    transform : pymc.logprob.transforms.Transform, optional
        A transform for PyMC's own optimisers and samplers, where bounds cannot describe the support.
    guess : float or tensor, optional
        Where those start. By default it is the middle of the support.
    allow_infinite : bool, default False
        Whether infinity is a value that can be estimated, as for a t's `nu`. It is reported as 1e10.
    null : float, default 0.0
        The value at which the model reduces to the one without this parameter, for `lr_test`.
    unit_root : float, optional
        The value of an entry, or of their sum, that is a unit root. Tests near it are refused.
    symmetric : bool, default False
        Whether the last axis holds the lower triangle of a covariance matrix, row by row.
    sorts_labels : bool, default False
        Whether interchangeable labels, such as regimes, are given in ascending order of its entries.
    at_lower, at_upper : str, optional
        What it means to end on that bound and what to do, in place of the general message.

    Returns
    -------
    pytensor.tensor.TensorVariable
        The parameter, as a free variable of the model.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     waits = pm.Exponential("waits", ms.parameter("rate", lower=0.0), observed=[1.0, 2.0, 4.0, 9.0])
    >>> ms.fit(model).params.round(3).to_dict()
    {'rate': 0.25}
    """
    dims = (dims,) if isinstance(dims, str) else tuple(dims)
    model = pm.modelcontext(None)
    shape = tuple(model.dim_lengths[dim] if model.coords[dim] is None else len(model.coords[dim]) for dim in dims)
    if total is not None:
        transform = Capped()
    elif transform is None:
        unbounded = [isinstance(end, float) and np.isinf(end) for end in (lower, upper)]
        transform = None if all(unbounded) else IntervalTransform(_Ends(*unbounded))
    total = np.inf if total is None else total
    variable = Flat(
        name, lower, upper, total, weights, guess, shape=shape, dims=dims or None, default_transform=transform
    )
    variable.tag.traits = Traits(**traits)
    return variable


def traits_of(variable: Variable) -> Traits:
    return getattr(variable.tag, "traits", Traits())


class FlatRV(RandomVariable):
    name = "flat"
    signature = "(),(),(),(),()->()"
    dtype = "float64"

    @classmethod
    def rng_fn(cls, *_: object) -> None:
        raise NotImplementedError("Cannot draw from a flat prior")


class Flat(Continuous):
    """Flat on its support. Unlike `pm.Uniform`, it stays flat when a bound depends on a parameter."""

    rv_op = FlatRV()

    @classmethod
    def dist(cls, *ends: Numeric, **kwargs: Any) -> Variable:
        return super().dist([pt.as_tensor(end).astype("float64") for end in ends], **kwargs)

    def support_point(
        rv: Variable, size: Variable, lower: Numeric, upper: Numeric, total: Numeric, weights: Numeric, guess: Numeric
    ) -> Variable:
        zeros = pt.zeros(rv.shape if None in rv.type.shape else rv.type.shape)
        share = (total - (zeros + weights * lower).sum()) / (weights * (zeros.size + 1))
        upper = pt.where(pt.isinf(total), upper, lower + 2 * share)
        above, below = pt.where(pt.isinf(upper), lower + 1, (lower + upper) / 2), pt.minimum(upper - 1, 0)
        return zeros + pt.where(pt.isnan(guess), pt.where(pt.isinf(lower), below, above), guess)

    def logp(value: Variable, lower: Numeric, upper: Numeric, *_: object) -> Variable:
        return pt.where((value >= lower) & (value <= upper), pt.zeros_like(value), -np.inf)


@dataclass(frozen=True)
class _Ends:
    no_lower: bool
    no_upper: bool

    def __call__(
        self, rng: Variable, size: Variable, lower: Numeric, upper: Numeric, *_: object
    ) -> tuple[Numeric | None, Numeric | None]:
        return None if self.no_lower else lower, None if self.no_upper else upper


class Capped(Transform):
    """Share the room between the lower bounds and the total among the entries and a remainder."""

    name = "capped"
    ndim_supp = 1

    @staticmethod
    def _terms(value: Variable, inputs: Sequence[Variable]) -> tuple[Variable, Variable, Variable]:
        *_, lower, _, total, weights, _ = inputs
        lower, weights = pt.full_like(value, lower), pt.full_like(value, weights)
        return lower, weights, total.sum() - (weights * lower).sum()

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        lower, weights, room = self._terms(value, inputs)
        used = weights * (value - lower)
        return pt.log(used / (room - used.sum()))

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        lower, weights, room = self._terms(value, inputs)
        return lower + room * pt.exp(value - pt.softplus(pt.logsumexp(value))) / weights

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        _, weights, room = self._terms(value, inputs)
        return (value + pt.log(room / weights)).sum() - (value.size + 1) * pt.softplus(pt.logsumexp(value))

    def ends(self, value: Variable, *inputs: Variable) -> tuple[Variable, Variable]:
        """Each entry's bounds, given the entries before it."""
        lower, weights, room = self._terms(value, inputs)
        used = weights * (value - lower)
        left = [room - sum(used[j] for j in range(i)) for i in range(value.type.shape[0])]
        return lower, lower + pt.stack(left) / weights


def support(variable: Variable, transform: Transform | None = None) -> tuple[Numeric, Numeric, Variable | None]:
    """A variable's lower and upper bounds, and an expression that its support keeps at zero."""
    op, declared = variable.owner.op, variable
    if isinstance(op, PriorRV):
        declared, transform = op.declared(*variable.owner.inputs[2:]), op.share.transform
    op, inputs = declared.owner.op, declared.owner.inputs
    transform = transform or transforms._default_transform(op, declared)
    match transform:
        case Capped():
            return *transform.ends(variable, *inputs), None
        case SimplexTransform():
            return 0.0, np.inf, variable.sum(-1) - 1
        case _ if isinstance(op, FlatRV):
            return inputs[2], inputs[3], None
        case None:
            return -np.inf, np.inf, None
        case IntervalTransform():
            lower, upper, _, _ = transform.get_a_and_b(inputs)
            return lower, upper, None
        case transforms.LogTransform() | transforms.LogExpM1():
            return 0.0, np.inf, None
        case transforms.LogOddsTransform():
            return 0.0, 1.0, None
        case transforms.CholeskyCovPacked():
            return pt.full_like(variable, -np.inf)[transform.diag_idxs].set(0.0), np.inf, None
        case transforms.CircularTransform():
            return -np.inf, np.inf, None
        case transforms.ZeroSumTransform():
            return (-np.inf, np.inf, pt.concatenate([variable.sum(axis).ravel() for axis in transform.zerosum_axes]))
        case transforms.Ordered() if transform.ascending:
            least = pt.full_like(variable[..., :1], 0.0 if transform.positive else -np.inf)
            return pt.concatenate([least, variable[..., :-1]], axis=-1), np.inf, None
    raise ValueError(
        f"The support of `{variable.name}` cannot be read from its {type(transform).__name__}. "
        "Declare it with bounds, or as a simplex, an ascending vector or an `LKJCholeskyCov`."
    )


def describe_support(variable: Variable, transform: Transform | None) -> str:
    """A support in a few words, such as `0 to 1`. A transform may name its own."""
    if named := getattr(transform, "support", None):
        return named
    lower, upper, tie = support(variable, transform)

    def spell(end: Numeric) -> str:
        try:
            return f"{get_underlying_scalar_constant_value(pt.as_tensor(end)):g}"
        except NotScalarConstantError:
            return "a joint limit"

    low, high = spell(lower), spell(upper)
    if high == "inf":
        return ("any" if low == "-inf" else f"from {low}") + ("" if tie is None else ", with a fixed sum")
    return f"up to {high}" if low == "-inf" else f"{low} to {high}"
