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
    """A model's reason why a point that passes the general checks is no answer."""

    status: Status
    message: str
    parameters: tuple[str, ...] = ()
    """Those to blame, which lose their standard errors. If any of them is fixed, the diagnosis lapses."""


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
        """Gather the user's arguments. Its signature is that of `fit`'s data."""
        return gather({"y": y})

    def check(self, data: Data) -> None:
        """Refuse data that cannot be fitted. Each rolling window passes through here too."""
        require_variation(data)

    def check_units(self, data: Data) -> None:
        """Refuse evident prices or percent. Users can turn this off."""

    def inputs(self, data: Data) -> dict[str, Array]:
        """The arguments of `graph`: C-ordered arrays without NaN. Only their first axis may vary freely."""
        return data.arrays

    def coords(self, data: Data) -> Coords:
        """The labels along the dimensions of parameters and derived quantities."""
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
        """The model as plain text, a line each."""
        return (type(self).__doc__ or "").strip().splitlines()[:1]

    def graph(self, *args: Any, **inputs: Any) -> Outputs | None:
        """Declare the parameters, any derived quantities or states, and one `process` or observed variable."""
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
        """Weak defaults for sampling, for parameters along which the likelihood can level off."""
        return {}

    # The search

    def start(self, data: Data) -> Point:
        """A first guess, in the data's units. A closed form belongs here: the graph then certifies it."""
        raise NotImplementedError

    def other_starts(self, data: Data, rng: np.random.Generator) -> Iterable[Point]:
        """Further guesses, best first. When they run out, points are scattered around the first."""
        return ()

    def presolve(self, likelihood: Any, x: Array) -> Array | Presolved:
        """Carry a start towards its maximum by steps that suit the model, such as those of least squares.

        It is given the model's `Likelihood` on the data, and the engine's vector.
        """
        return x

    def em_step(self, point: Point, data: Data, held: set[str]) -> Point:
        """One step of EM. `held` names the variables that are fixed. `"settled": True` in the result ends EM."""
        raise ValueError(f'{self.title} has no EM step. Use method="find_map" or "newton".')

    def covariance(self, point: Point, data: Data, held: Mask) -> Covariance | None:
        """The inverse information in closed form, with zeros for `held` entries, or None to have it measured.

        It is that of the engine's vector, which holds the reciprocal of a parameter that may be
        infinite.
        """
        return None

    def refined(self, point: Point, data: Data) -> Data | None:
        """The data with a finer quadrature, if theirs is too coarse at this point. The search then resumes."""
        return None

    def canonical(self, point: Point, data: Data) -> Point:
        """The one among equivalent points that is reported: regimes in order, or loadings rotated."""
        return point

    def diagnose(self, point: Point, data: Data) -> Diagnosis | None:
        """Why a point that passes the general checks is no answer, if it is not."""
        return None

    def may_have_local_optima(self, point: Point, se: Point, data: Data) -> bool:
        """Whether a maximum that looks regular is of a kind that often has rivals, so more starts are tried.

        Without this hook, it is if a positive parameter is within three standard errors of zero.
        """
        return False

    def most_starts(self, data: Data) -> int:
        """Where a search stops that keeps finding new maxima."""
        return MOST_STARTS

    # Simulation and forecasts

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> Data:
        """Data of the shape to simulate, with any observations. `labels` are those of the parameters."""
        if n is None and not given:
            raise DataError("Give the number of rows to simulate, `n`.")
        n = len(next(iter(given.values()))) if n is None else n
        if self.measure in given:
            raise ArgumentError(f"{self.title} simulates `{self.measure}` too, so leave it out.")
        return self.read_data(np.zeros(n), **given, **({self.measure: np.ones(n)} if self.measure else {}))

    def draw(self, point: Point, data: Data, rng: np.random.Generator) -> Array | None:
        """New observations, where the graph does not say how they arise. With None it does."""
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
