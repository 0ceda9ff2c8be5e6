"""What a model's author writes. Only `graph` and `start` are required; every other hook has a default."""

from collections.abc import Iterable, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable

from mlesuite.base.arguments import signature_of
from mlesuite.base.checks import require_variation
from mlesuite.base.data import Data
from mlesuite.base.errors import ArgumentError, DataError, MissingRows
from mlesuite.base.gather import gather
from mlesuite.base.types import Array, Coords, DataLike, Mask, Point, Status
from mlesuite.base.units import INSIST
from mlesuite.compiler.lock import LOCK
from mlesuite.latent.graph import read_graph
from mlesuite.likelihood.graph import Graph, Outputs
from mlesuite.optimize.problem import Covariance
from mlesuite.optimize.search import MOST_STARTS

ANY_LENGTH = 2  # of an open axis while a graph is built: one would be taken to broadcast
HELD_BACK = "The first {:,} rows were held back from the likelihood."


class Diagnosis(NamedTuple):
    """A model's reason why a point that passes the general checks is no answer. The hook `diagnose` returns it.

    Parameters
    ----------
    status : str
        The verdict to give, such as `"not_identified"` or `"unbounded"`.
    message : str
        What was seen and what to try, in the words that the user will read.
    parameters : tuple of str, default ()
        The parameters to blame, which lose their standard errors. If any of them is fixed, the diagnosis lapses.

    Examples
    --------
    >>> ms.Diagnosis("not_identified", "Without `alpha`, `beta` has no effect.", ("beta",)).status
    'not_identified'
    """

    status: Status
    message: str
    parameters: tuple[str, ...] = ()


class Presolved(NamedTuple):
    """A point near a maximum, and a root of the inverse Hessian there if finding the point gave one."""

    x: Array
    inverse_hessian_root: Array | None = None
    """A row for each entry of the vector, and a column for each free one."""


class Observed(NamedTuple):
    """An observed variable of a PyMC model."""

    name: str
    coords: Coords
    term_ndim: int
    """How many of its leading dimensions have a term of the likelihood each."""


@dataclass(frozen=True)
class Specification:
    """The hooks of a model, in the order in which a fit calls them."""

    default_starts: ClassVar[int] = 1

    most_misspecification: ClassVar[float] = 6.0
    """Rival maxima are common where a sandwich variance is this many times the Hessian's. Fat tails give 2 to 4."""

    order: ClassVar[tuple[str, ...]] = ()
    """The order of the labels, where the graph must declare its parameters in another."""

    open_dim: ClassVar[str | None] = None
    """A dimension whose length `graph` never reads as a number, so that one graph serves every length.

    It is that of the inputs' columns, and of at most one parameter, a vector. No derived quantity may have it.
    """

    levels: ClassVar[bool | None] = None
    """Whether the observations are levels, whose risk is that of their change. With None, a process's data decide."""

    measure: ClassVar[str | None] = None
    """The name of the data that `process` is given as its `measure`. They are simulated, and are no regressor."""

    likelihood_class: ClassVar[type | None] = None
    """A subclass of `Likelihood` that binds the model to its data, if it is not estimated in one stage."""

    # The data

    def prepare(self, y: Any) -> Data:
        """Check and align the user's data. This hook's arguments are the data that `fit` takes.

        `help(model.fit)` shows them, with their entries in this docstring. `graph` receives the arrays under the names
        that they are given here.

        Parameters
        ----------
        y : array_like
            The observations: one series, in any units.

        Returns
        -------
        Data
            The arrays, with the observations first, as `ms.gather` makes them.

        Examples
        --------
        >>> def prepare(self, y, X):
        ...     return ms.gather({"y": y, "X": X}, frames=["X"])
        """
        return gather({"y": y})

    def check(self, data: Data) -> None:
        """Raise `DataError` for data that cannot be fitted. The default refuses a constant column.

        Each rolling window passes through this hook too.

        Parameters
        ----------
        data : Data
            The data, as `prepare` gave them.

        Examples
        --------
        >>> def check(self, data):
        ...     ms.require(data, data.y > 0, data.names[0], "positive", "Leave out the days without a loss.")
        ...     super().check(data)
        """
        require_variation(data)

    def check_units(self, data: Data) -> None:
        """Raise `DataError` for data that are evidently in other units, such as prices or percent.

        Users can skip this hook with `check_units=False`. The default refuses nothing.

        Parameters
        ----------
        data : Data
            The data, as `prepare` gave them.

        Examples
        --------
        >>> def check_units(self, data):
        ...     ms.require(data, data.y < 1, data.names[0], "a rate in decimals", "Divide percent by 100.")
        """

    def inputs(self, data: Data) -> dict[str, Array]:
        """The arguments of `graph`: C-ordered arrays without NaN. Only their first axis may vary freely."""
        return data.arrays

    def coords(self, data: Data) -> Coords:
        """Label the dimensions of parameters and derived quantities that are arrays.

        Parameters
        ----------
        data : Data
            The data, as `prepare` gave them.

        Returns
        -------
        dict
            A tuple of labels for each dimension that the graph names in `dims=`. The default is empty.

        Examples
        --------
        >>> def coords(self, data):
        ...     return {"regressor": data.columns["X"]}
        """
        return {}

    def regressors(self, data: Data) -> list[str]:
        """The data of which a forecast needs the future rows."""
        return [name for name in list(data.arrays)[1:] if self.takes(name) and name != self.measure]

    def takes_new_rows(self, inputs: set[str]) -> bool:
        """Whether later rows of these arguments of `graph` can be made from later data."""
        return True

    def scored(self, data: Data) -> Mask:
        """The rows that have a term in the likelihood. Without this hook, the graph says which."""
        return np.ones(len(data), bool)

    # The model

    def equations(self) -> list[str]:
        """State the model in plain text, for its display.

        Returns
        -------
        list of str
            A line for each equation. The default is the first line of the class's docstring.

        Examples
        --------
        >>> ms.models.Normal().equations()
        ['y ~ Normal(mu, sigma)']
        """
        return (type(self).__doc__ or "").strip().splitlines()[:1]

    def graph(self, *args: Any, **inputs: Any) -> Outputs | None:
        """Declare the parameters, any derived quantities or states, and one `process` or observed variable.

        This hook is required, and runs inside a `pm.Model`. A `pm.Deterministic` with a value for each row becomes a
        column of `fit.states`. Any other becomes a row of `fit.derived`, with a standard error.

        Parameters
        ----------
        *args, **inputs : pytensor.tensor.TensorVariable
            The arrays that `prepare` gathered, by name. By default there is one, `y`. They are symbolic, and one graph
            serves any number of rows.

        Returns
        -------
        Outputs or None
            Fitted values or residuals, where the defaults will not do.

        Examples
        --------
        >>> import pymc as pm
        >>> def graph(self, y):
        ...     shape, rate = ms.parameter("shape", lower=0.0), ms.parameter("rate", lower=0.0)
        ...     pm.Deterministic("mean", shape / rate)
        ...     pm.Gamma("observed", shape, rate, observed=y)
        """
        raise NotImplementedError

    def is_composite(self, data: Data) -> bool:
        """Whether the terms add up densities of overlapping parts of the data.

        Such a likelihood has sandwich standard errors, and no AIC or posterior.
        """
        return False

    def constants(self) -> dict[str, float]:
        """Parameters that the constructor fixed."""
        return {}

    def priors(self, data: Data) -> dict[str, Variable]:
        """Give weak default priors to the parameters along which the likelihood can level off.

        They keep the posterior proper, and play no part in the MLE.

        Parameters
        ----------
        data : Data
            The data, as `prepare` gave them.

        Returns
        -------
        dict
            A PyMC distribution by parameter name. Any other parameter has a flat prior.

        Examples
        --------
        >>> import pymc as pm
        >>> def priors(self, data):
        ...     return {"nu": pm.Gamma.dist(2, 0.1)}
        """
        return {}

    # The search

    def start(self, data: Data) -> Point:
        """Give a first guess at the parameters. This hook is required.

        An estimator in closed form belongs here, and the engine then confirms it on the graph.

        Parameters
        ----------
        data : Data
            The data, as `prepare` gave them.

        Returns
        -------
        dict
            A number or an array for each parameter by its name in the graph, in the data's units.

        Examples
        --------
        >>> def start(self, data):
        ...     return {"mu": data.y.mean(), "sigma": data.y.std()}
        """
        raise NotImplementedError

    def other_starts(self, data: Data, rng: np.random.Generator) -> Iterable[Point]:
        """Give further guesses, for a likelihood that may have several maxima.

        When they run out, the engine scatters points around the first guess.

        Parameters
        ----------
        data : Data
            The data, as `prepare` gave them.
        rng : numpy.random.Generator
            The source of any random numbers.

        Returns
        -------
        iterable of dict
            Points like that of `start`, the most promising first. The default has none.

        Examples
        --------
        >>> def other_starts(self, data, rng):
        ...     return [self.start(data) | {"phi": phi} for phi in (0.5, -0.5)]
        """
        return ()

    def presolve(self, likelihood: Any, x: Array) -> Array | Presolved:
        """Carry a start towards its maximum by steps that suit the model, such as those of least squares.

        It is given the model's `Likelihood` on the data, and the engine's vector.
        """
        return x

    def em_step(self, point: Point, data: Data, held: set[str]) -> Point:
        """Take one step of EM. A model with this hook can be fitted with `method="em"`.

        Parameters
        ----------
        point : dict
            The value of each parameter by its name in the graph, as a number or an array.
        data : Data
            The data, as `prepare` gave them.
        held : set of str
            The names of the parameters that are fixed.

        Returns
        -------
        dict
            The next point. An entry `"settled": True` ends EM, and Newton steps then finish the search.

        Examples
        --------
        >>> def em_step(self, point, data, held):  # the centre of a t with 5 degrees of freedom and a scale of one
        ...     return {"mu": np.average(data.y, weights=6 / (5 + (data.y - point["mu"]) ** 2))}
        """
        raise ValueError(f'{self.title} has no EM step. Use method="find_map" or "newton".')

    def covariance(self, point: Point, data: Data, held: Mask) -> Covariance | None:
        """Give the inverse information matrix in closed form. A model of over 500 parameters needs this hook.

        Parameters
        ----------
        point : dict
            The value of each parameter by its name in the graph, as a number or an array.
        data : Data
            The data, as `prepare` gave them.
        held : numpy.ndarray of bool
            Which entries of the parameter vector are held. Their rows and columns must be zero.

        Returns
        -------
        numpy.ndarray or None
            The matrix for the whole sample, or any object with `@` and `diagonal()`. For a parameter with
            `allow_infinite` it is that of the reciprocal. With None, the default, the engine measures the Hessian.

        Examples
        --------
        >>> def covariance(self, point, data, held):  # of a normal's mu and sigma
        ...     return np.diag(~held * point["sigma"] ** 2 / [len(data), 2 * len(data)])
        """
        return None

    def refined(self, point: Point, data: Data) -> Data | None:
        """The data with a finer quadrature, if theirs is too coarse at this point. The search then resumes."""
        return None

    def canonical(self, point: Point, data: Data) -> Point:
        """The one among equivalent points that is reported: regimes in order, or loadings rotated."""
        return point

    def diagnose(self, point: Point, data: Data) -> Diagnosis | None:
        """Say why a point that passes the engine's general checks is still no answer.

        Parameters
        ----------
        point : dict
            The value of each parameter by its name in the graph, as a number or an array.
        data : Data
            The data, as `prepare` gave them.

        Returns
        -------
        Diagnosis or None
            The verdict and its reason, or None, the default, if nothing is wrong.

        Examples
        --------
        >>> def diagnose(self, point, data):
        ...     if point["alpha"] == 0:
        ...         return ms.Diagnosis("not_identified", "Without `alpha`, `beta` has no effect.", ("beta",))
        """
        return None

    def may_have_local_optima(self, point: Point, se: Point, data: Data) -> bool:
        """Say whether a maximum that looks regular is of a kind that often has rivals.

        Without this hook, it is if a positive parameter is within three standard errors of zero.

        Parameters
        ----------
        point : dict
            The value of each parameter by its name in the graph, as a number or an array.
        se : dict
            The standard errors, in the form of `point`.
        data : Data
            The data, as `prepare` gave them.

        Returns
        -------
        bool
            Whether to try more starting points.

        Examples
        --------
        >>> def may_have_local_optima(self, point, se, data):
        ...     return point["alpha"] < 3 * se["alpha"]
        """
        return False

    def most_starts(self, data: Data) -> int:
        """Limit a search that keeps finding new maxima.

        Parameters
        ----------
        data : Data
            The data, as `prepare` gave them.

        Returns
        -------
        int
            The number of starting points at which it stops. The default is 40.

        Examples
        --------
        >>> def most_starts(self, data):
        ...     return 100
        """
        return MOST_STARTS

    # Simulation and forecasts

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> Data:
        """Make data of the shape to simulate, with any observations. `labels` are those of the parameters.

        The keywords of this hook are those of `simulate`, and `help` shows them there. `**given` stands for the
        arguments of `prepare` after the observations.
        """
        if n is None and not given:
            raise DataError("Give the number of rows to simulate, `n`.")
        n = len(next(iter(given.values()))) if n is None else n
        if self.measure in given:
            raise ArgumentError(f"{self.title} simulates `{self.measure}` too, so leave it out.")
        return self.read_data(np.zeros(n), **given, **({self.measure: np.ones(n)} if self.measure else {}))

    def draw(self, point: Point, data: Data, rng: np.random.Generator) -> Array | None:
        """Simulate observations, for a model whose graph does not say how they arise.

        `simulate` and the bootstrap then work on such a model.

        Parameters
        ----------
        point : dict
            The value of each parameter by its name in the graph, as a number or an array.
        data : Data
            The rows to fill, with any regressors.
        rng : numpy.random.Generator
            The source of the random numbers.

        Returns
        -------
        numpy.ndarray or None
            New observations of the shape of `data.y`. With None, the default, they are drawn from the graph.

        Examples
        --------
        >>> def draw(self, point, data, rng):
        ...     return rng.laplace(point["mu"], point["scale"], len(data))
        """
        return None

    def observed_variables(self) -> Sequence[Observed]:
        """The observed variables that the draws name, where that is not the one array `observed`."""
        return ()

    def as_input(self, data: Data) -> Any:
        """Simulated data in the form that `fit` takes. With a `measure`, one table of both."""
        if self.measure:
            return pd.DataFrame({data.names[0]: data.y, self.measure: data[self.measure].ravel()}, data.index)
        return data.to_pandas()

    # What the hooks add up to

    @property
    def pointwise(self) -> bool:
        """Whether the likelihood has a term for each observation."""
        return True

    @property
    def independent_rows(self) -> bool:
        """Whether no row's term depends on other rows, so that those which are held back can simply be left out."""
        return False

    def without_held_back(self, data: Data, hold_back: int | None) -> Data:
        """The rows that the model has a use for. A recursion is fed by those that are held back."""
        if not hold_back or not self.independent_rows:
            return data
        if hold_back >= len(data):
            raise DataError(f"Too few rows: `hold_back` is {hold_back:,}, which leaves none of the {len(data):,}.")
        notes = (*data.notes, HELD_BACK.format(hold_back))
        return replace(data.rows(slice(hold_back, None)), notes=notes, doubts=data.doubts)

    def has(self, hook: str) -> bool:
        """Whether a hook is more than its default, so that it is worth calling."""
        return getattr(type(self), hook) is not getattr(Specification, hook)

    def read_data(self, *data: DataLike, **named: DataLike) -> Data:
        """`prepare`, with a message in the user's terms for an argument that it does not take."""
        try:
            prepared = self.prepare(*data, **named)
        except TypeError:
            accepted = signature_of(self.prepare)
            try:
                accepted.bind(*data, **named)
            except TypeError as mismatch:
                raise ArgumentError(self._usage(list(accepted.parameters), len(data), named, mismatch)) from None
            raise
        if prepared.dropped_inside and not self.independent_rows:
            graph = self.graph_for(self.inputs(prepared), self.coords(prepared))
            if graph.reads & graph.observations:
                raise MissingRows(prepared.dropped_inside)
        return prepared

    def _usage(self, names: list[str], count: int, named: dict[str, DataLike], mismatch: TypeError) -> str:
        takes = f"Its data are {', '.join(f'`{name}`' for name in names)}"
        if unknown := [name for name in named if name not in names]:
            if unknown[0] in self.__dataclass_fields__:
                return f"`{unknown[0]}` is an option of the model, as in `{type(self).__name__}({unknown[0]}=...)`."
            return f"`{unknown[0]}` is neither an option of this call nor data that {self.title} takes. {takes}."
        if count > len(names):
            return f"{self.title} was given {count} sets of data. {takes}, and options go by keyword."
        return f"{self.title}: {mismatch}. {takes}."

    def require_plausible(self, data: Data) -> None:
        """Refuse what `check_units=False` lets pass: inputs that do not belong together, and other units."""
        if data.doubts:
            raise DataError(f"{data.doubts[0]}, {INSIST}")
        self.check_units(data)

    def takes(self, name: str) -> bool:
        """Whether `fit` takes data under this keyword."""
        return name in signature_of(self.prepare).parameters

    def build(
        self, inputs: dict[str, Array], coords: Coords, is_open: bool = False
    ) -> tuple[pm.Model, dict[str, Variable], Outputs]:
        """The PyMC model, its data variables and its outputs. If it `is_open`, so is the length of `open_dim`."""
        with LOCK, pm.Model(model=None) as model:
            for dim, labels in coords.items():
                model.add_coord(dim, None if is_open and dim == self.open_dim else labels, length=len(labels))
            data = {
                name: pm.Data(name, array, shape=(None, *(None if is_open else n for n in array.shape[1:])))
                for name, array in inputs.items()
            }
            return model, data, self.graph(**data) or Outputs()

    def graph_for(self, inputs: dict[str, Array], coords: Coords) -> Graph:
        """The graph for data of this shape. Lengths and column names play no part, so it is shared."""
        cached = (name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property))
        if loose := vars(self).keys() - self.__dataclass_fields__.keys() - set(cached):
            raise TypeError(
                f"Make `{loose.pop()}` a field of a `@dataclass(frozen=True)`. Models that compare equal share "
                "their compiled code, and only fields are compared."
            )
        shapes = tuple((name, array.shape[1:], array.dtype) for name, array in inputs.items())
        if self.open_dim:
            shapes = tuple((name, (ANY_LENGTH,) * len(shape), dtype) for name, shape, dtype in shapes)
        sizes = tuple((dim, ANY_LENGTH if dim == self.open_dim else len(labels)) for dim, labels in coords.items())
        with LOCK.mutex:  # outside the cache, so that threads wait for one graph and do not each build their own
            return _shared_graph(self, shapes, sizes)

    @property
    def title(self) -> str:
        """The constructor call, without the options that are at their defaults."""
        options = [(f.name, getattr(self, f.name), f.default) for f in fields(self) if f.repr]
        shown = [
            f"{name}={_spell(value)}" for name, value, default in options if default is MISSING or value != default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


@lru_cache(maxsize=256)
def _shared_graph(model: Specification, shapes: tuple, sizes: tuple) -> Graph:
    inputs = {name: np.ones((ANY_LENGTH, *shape), dtype) for name, shape, dtype in shapes}
    built = model.build(inputs, {dim: tuple(range(size)) for dim, size in sizes}, is_open=bool(model.open_dim))
    return read_graph(*built, model.title, model.order, model.open_dim)


def _spell(value: object) -> str:
    """An option as users write it: a time step of a day is 1/252."""
    if isinstance(value, Specification):
        return value.title
    if isinstance(value, float) and 0 < value < 1 and len(repr(float(value))) > 8 and 1 / round(1 / value) == value:
        return f"1/{round(1 / value)}"
    return repr(value.item() if isinstance(value, np.generic) else value)
