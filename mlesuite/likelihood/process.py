"""`process`: an observed series, stated as one step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from mlesuite.base.arguments import signature_of
from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.distributions import NormalErrors, in_own_form, log_density
from mlesuite.likelihood.dynamics import LOG_MEASURE, Dynamics, Expression, ProcessInputs
from mlesuite.likelihood.random import OwnRV, gufunc_axes
from mlesuite.likelihood.simulator import simulator_of
from mlesuite.likelihood.tracing import cut_out, placeholder

MISALIGNED = CheckAndRaise(DataError, "Each regressor of `process` needs as many rows as `observed`.")


def process(
    distribution: Callable[..., Variable],
    update: Callable[..., Any],
    *,
    initial: Any,
    observed: Any,
    scored: Any = None,
    name: str = "observed",
    dims: str | Sequence[str] | None = None,
    measure: Any = None,
    measurement: Callable[..., Variable] | None = None,
    **regressors: Any,
) -> Any:
    """Declare an observed series by one step of its recursion, in a model's `graph` or in a `pm.Model`.

    Fed the data, the two functions are the likelihood. Fed their own draws, they are simulation, the bootstrap,
    forecasts, risk and backtests.

    Parameters
    ----------
    distribution : callable
        `distribution(state)` returns the distribution of the next observation, such as `pm.Normal.dist(0, sigma)`.
    update : callable
        `update(state, y)` returns the state after the observation `y`.
    initial : float, tensor or tuple
        The state before the first row: a number, a small array or a tuple of those. It may use the parameters and the
        data.
    observed : tensor or array_like
        The series, or a table with a row for each period. If the `distribution` of a table is of one number, the table
        is taken a cell at a time along each row, and `scored` and the regressors have a value for each cell.
    scored : tensor or array_like, optional
        Zero at the rows that have no term in the likelihood, whose values a simulation keeps. By default every row has
        one.
    name : str, default "observed"
        The name of the observed variable.
    dims : str or sequence of str, optional
        Its dimensions in the PyMC model.
    measure : tensor or array_like, optional
        A positive series, such as a realised variance, that is observed with each row and simulated with it. `update`
        receives its log as `log_measure`.
    measurement : callable, optional
        `measurement(state, y)` returns the `pm.Normal.dist` of the log of the `measure`.
    **regressors : tensor or array_like
        Series with a value for each row. A function receives its own row's if it has an argument of that name.

    Returns
    -------
    tensor or tuple of tensors
        The state before each row, in the form of `initial` with the rows as a first axis.

    Examples
    --------
    >>> import pymc as pm
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> with pm.Model() as model:
    ...     omega, alpha = ms.parameter("omega", lower=0.0), ms.parameter("alpha", 0.0, 1.0)
    ...     variance = ms.process(
    ...         lambda variance: pm.Normal.dist(0, variance**0.5),
    ...         lambda variance, y: omega + alpha * y**2,
    ...         initial=returns.var(),
    ...         observed=returns,
    ...     )
    >>> ms.fit(model).params.round(2).to_dict()
    {'omega': 1.02, 'alpha': 0.32}
    """
    if (measure is None) != (measurement is None):
        raise TypeError("A `measure` and its `measurement` go together. Give both, or neither.")
    with LOCK:
        model, observed = pm.modelcontext(None), _rows("observed", observed)
        rows = {key: _rows(key, array) for key, array in regressors.items()}
        rows |= {} if measure is None else {LOG_MEASURE: pt.log(_rows("measure", measure))}
        is_tuple = isinstance(initial, tuple | list)
        first = [pt.as_tensor(part).astype("float64") for part in (initial if is_tuple else [initial])]

        def like_initial(parts: list[Variable]) -> Any:
            if hasattr(initial, "_fields"):  # a named tuple
                return type(initial)(*parts)
            return tuple(parts) if is_tuple else parts[0]

        states = [placeholder(part) for part in first]
        row = {key: placeholder(array, of_row=True) for key, array in rows.items()}
        rv = _require_distribution(_call(distribution, row, like_initial(states)), observed)
        y = pt.tensor(dtype=rv.dtype, shape=observed.type.shape[1:] if rv.ndim else ())
        updated = _call(update, row, like_initial(states), y)
        updates = _require_like(states, updated if is_tuple else [updated])

        measured = [] if measurement is None else _location_and_scale(_call(measurement, row, like_initial(states), y))
        if measured and (observed.ndim > 1 or getattr(rv.owner.op, "needs_rows", False)):
            raise ValueError("A `measure` goes with one observed series, whose density can be stated for one row.")

        leaves = graph_inputs([rv], model.basic_RVs)
        shared = [leaf for leaf in leaves if isinstance(leaf.type, RandomType)]
        density = [] if getattr(rv.owner.op, "needs_rows", False) else [log_density(rv, y)]
        step, constants = cut_out([*updates, rv, *measured, *density], [*states, y, *row.values(), *shared])
        generators = [generator.type() for generator in shared]
        step = clone_replace(step, dict(zip(shared, generators)))
        updates, rv = step[: len(states)], step[len(states)]
        of_measure = NormalErrors().dist(step[-3], step[-2] ** 2) if measured else None
        of_y = step[-1] if density else None
        dynamics = Dynamics(states, y, row, list(constants), generators, rv, updates, of_y, of_measure)

        values = observed.astype(y.dtype)
        steps = dynamics.count_steps(observed)
        mask = pt.ones((steps,)) if scored is None else _rows("scored", scored).astype("float64")
        inputs = ProcessInputs(first, values, mask, list(rows.values()), list(constants.values()))
        model.register_rv(
            ProcessRV.of(dynamics, inputs), name, observed=observed, dims=[dims] if isinstance(dims, str) else dims
        )
        return like_initial(dynamics.at_each_step(states, inputs))


class ProcessRV(OwnRV):
    """A whole series, whose parameters are its `ProcessInputs`. Its `logp` has a term for each row."""

    name = "process"
    __props__ = (*RandomVariable.__props__, "dynamics")

    def __init__(self, dynamics: Dynamics, **properties: Any) -> None:
        super().__init__(**properties)
        self.dynamics = dynamics

    @classmethod
    def of(cls, dynamics: Dynamics, inputs: ProcessInputs[Variable]) -> Variable:
        axes = gufunc_axes(inputs.flat())
        gufunc = f"{','.join(axes)}->{dynamics.split(axes).observed}"
        return cls(dynamics, signature=gufunc, dtype=dynamics.y.dtype).dist(*inputs.flat())

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        inputs, steps = self.dynamics.split(parameters), self.dynamics.count_steps(value)
        if inputs.regressors:
            value = MISALIGNED(value, *(pt.eq(rows.shape[0], steps) for rows in inputs.regressors))
        terms = self.dynamics.log_densities(inputs._replace(observed=value), joint=True)
        return terms.reshape(value.shape).sum(axis=1) if self.dynamics.is_by_cell(value) else terms

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Array:
        """A free-running path, for PyMC's own predictive draws."""
        inputs = self.dynamics.split([np.array(array, order="C") for array in arguments[:-1]])
        return simulator_of(self.dynamics, inputs.observed.ndim).series(inputs, rng)


def process_inputs(rv: Variable) -> ProcessInputs[Variable]:
    return rv.owner.op.dynamics.split(rv.owner.inputs[2:])


def by_row(expression: Expression, rv: Variable, value: Variable) -> Variable:
    """A function of each observation and its distribution, which in a process is that given the past."""
    if not isinstance(rv.owner.op, ProcessRV):
        return expression(in_own_form(rv), value)
    found = rv.owner.op.dynamics.by_step(lambda one, y: expression(in_own_form(one), y), process_inputs(rv))
    return found.reshape(value.shape) if rv.owner.op.dynamics.is_by_cell(value) else found


def _rows(name: str, values: Any) -> Variable:
    """Plain arrays become shared variables of open length, so that the graph takes later rows too."""
    if isinstance(values, Variable):
        return values.astype("float64") if values.dtype == "float32" else values
    array = np.array(values, float, order="C")
    if not array.ndim or not np.isfinite(array).all():
        raise DataError(f"`{name}` needs a finite value for every row, since a recursion cannot skip one.")
    return pytensor.shared(array, shape=(None, *array.shape[1:]))


def _call(function: Callable, row: dict[str, Variable], *leading: Any) -> Any:
    """The function of its leading arguments, and of those regressors that it names."""
    accepted = signature_of(function).parameters
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in accepted.values())
    return function(*leading, **{name: value for name, value in row.items() if takes_any or name in accepted})


def _require_distribution(rv: Any, observed: Variable) -> Variable:
    op = getattr(getattr(rv, "owner", None), "op", None)
    if not isinstance(op, RandomVariable | pm.SymbolicRandomVariable) or rv in pm.modelcontext(None).basic_RVs:
        raise TypeError("`distribution` must return an unnamed distribution, such as `pm.Normal.dist(mu, sigma)`.")
    if observed.ndim not in (1, 2) or rv.ndim not in (0, observed.ndim - 1):
        raise ValueError(
            f"`distribution` has {rv.ndim} dimension(s), and a row of `observed` {observed.ndim - 1}. "
            "Check for a vector parameter or regressor that should be summed."
        )
    return rv


def _location_and_scale(rv: Any) -> list[Variable]:
    if not isinstance(getattr(getattr(rv, "owner", None), "op", None), NormalRV) or rv.ndim:
        raise TypeError("`measurement` must return `pm.Normal.dist(mu, sigma)`, for the log of one row's measure.")
    return [parameter.astype("float64") for parameter in rv.owner.op.dist_params(rv.owner)]


def _require_like(states: list[Variable], updated: Any) -> list[Variable]:
    parts = list(updated) if isinstance(updated, tuple | list) else []
    if len(parts) != len(states) or any(part is None or isinstance(part, tuple) for part in parts):
        raise TypeError(f"`update` must return the next state, which like `initial` has {len(states)} part(s).")
    updates = [pt.as_tensor(part).astype("float64") for part in parts]
    for state, new in zip(states, updates):
        sizes = zip(state.type.shape, new.type.shape)
        if new.ndim != state.ndim or any(None not in pair and pair[0] != pair[1] for pair in sizes):
            raise ValueError(f"`update` gives a state of shape {new.type.shape}, and `initial` {state.type.shape}.")
    return [
        pt.specify_shape(new, state.type.shape) if new.type != state.type else new
        for state, new in zip(states, updates)
    ]
