"""A PyMC model that the user wrote, fitted like any other."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.scan.op import Scan

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.gather import gather
from mlesuite.base.types import Array, Coords, Params, Point
from mlesuite.bayes.priors import Priors
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.latent.graph import read_graph
from mlesuite.likelihood.graph import Graph, Outputs
from mlesuite.likelihood.precision import initial_point
from mlesuite.likelihood.process import ProcessRV, process_inputs
from mlesuite.likelihood.reader import value_of
from mlesuite.model.specification import Observed
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model
from mlesuite.results.pymc_data import data_of, latent_names, refuse_what_has_no_mle


def fit(
    model: pm.Model,
    *,
    latent: str | Iterable[str] | None = None,
    method: str = "find_map",
    fixed: Params | None = None,
    start: Params | None = None,
    starts: int | None = None,
    hold_back: int | None = None,
    seed: int = 0,
    priors: Priors | str | None = None,
) -> Fit:
    """Estimate any PyMC model by maximum likelihood, with its latent variables integrated out.

    The likelihood is that of the observed variables and the potentials. A free variable is latent if its prior depends
    on another free variable, if it is a non-centred effect, or if `latent` names it. Its prior is then part of the
    likelihood. The other free variables are parameters, which range over their supports, and whose priors play a part
    only in `fit.sample()`.

    Parameters
    ----------
    model : pymc.Model
        The model, with its data. Its free variables must be continuous.
    latent : str or list of str, optional
        Further free variables to integrate out.
    method : {"find_map", "newton", "em"}, default "find_map"
        The optimiser. `"find_map"` is `pm.find_MAP` under flat priors, finished by Newton steps. `"newton"` gives the
        same answer sooner. `"em"` begins with EM, in a model that has such a step.
    fixed : mapping, optional
        Values at which to hold parameters or derived quantities, by name or label, as in `{"mu": 0}`.
    start : mapping, optional
        Starting values for some or all of the parameters, in the data's units.
    starts : int, optional
        The number of starting points. By default the model chooses, and more are tried if the result is doubtful.
    hold_back : int, optional
        The number of first rows that feed a recursion but have no term in the likelihood. A model of independent rows
        drops them.
    seed : int, default 0
        The seed of any random starting points.
    priors : mapping, callable or "default", optional
        Priors for the posterior mode, in place of the MLE. `"default"` takes those of the PyMC model.

    Returns
    -------
    Fit
        The estimates, labelled by the model's own names and coordinates. It can be pickled, but not saved.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     defaults = pm.Binomial("defaults", 20, pm.Beta("p", 1, 1), observed=2)
    >>> ms.fit(model).conf_int(method="profile").round(3)
       lower  upper
    p  0.017  0.278
    """
    if not isinstance(model, pm.Model):
        raise TypeError(f"`ms.fit` takes a `pm.Model`, not {type(model).__name__}. Ours have their own `.fit(data)`.")
    with LOCK:
        named = latent_names(model, latent)
        refuse_what_has_no_mle(model, named)
        values = tuple(np.array(value_of(v), order="C") for v in data_of(model).values())
        own = PyMCModel(model, values, dict(model.coords), named)
    return own.fit(
        method=method, fixed=fixed, start=start, starts=starts, hold_back=hold_back, seed=seed, priors=priors
    )


@dataclass(frozen=True, eq=False)
class PyMCModel(Model):
    """A user's PyMC model, with the values and coordinates that its data had when it was fitted."""

    source: pm.Model = field(repr=False)
    values: tuple[np.ndarray, ...] = field(repr=False)
    labels: Coords = field(repr=False)
    latent: tuple[str, ...] = field(default=(), repr=False)
    """Those that the user named."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __reduce__(self) -> tuple:
        return _unpickle, (cloudpickle.dumps(self.source), self.values, self.labels, self.latent)

    @property
    def title(self) -> str:
        return f"PyMC model {self.source.name}".strip()

    def equations(self) -> list[str]:
        return self.source.str_repr().splitlines()

    def example(self) -> Any:
        return ()

    @cached_property
    def _graph(self) -> Graph:
        shapes = tuple(value.shape for value in self.values)
        return _graph_of(self.source, _variables(self.source), shapes, self.latent)

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {variable.name: value for variable, value in zip(self._graph.data, self.values)}

    @cached_property
    def _observed(self) -> list[np.ndarray]:
        """The value of each observed variable."""
        return self._graph.observed_values(*self.values)

    @cached_property
    def _term_counts(self) -> list[int]:
        """Of the observed variables together, and then of each potential."""
        rvs, potentials = self.source.observed_RVs, self._graph.express(self.source.potentials)
        rows = sum(int(np.prod(y.shape[: y.ndim - _ndim_supp(rv)])) for rv, y in zip(rvs, self._observed))
        if not potentials:
            return [rows]
        x = self._graph.at_typical_latent(self.values, self._graph.layout.pack(self.start(None)))
        values = interpreted([*self._graph.data, self._graph.x], potentials)(*self.values, x)
        return [rows, *(int(value.size) for value in values)]

    @property
    def pointwise(self) -> bool:
        rows, *potentials = self._term_counts
        if potentials:
            return not rows and len(potentials) == 1 and potentials[0] > 1
        # A time series such as `pm.AR` has one term for all its values.
        return not any(
            y.size > 1 and y.ndim == _ndim_supp(rv) for rv, y in zip(self.source.observed_RVs, self._observed)
        )

    def prepare(self, y: Any = None, **regressors: Any) -> Data:
        if y is not None and self._series:
            frames = [name for name, leaf in self._series.items() if self._arrays[leaf].ndim > 1]
            return gather({"observed": y, **regressors}, frames=frames, missing="refuse")
        if y is not None or regressors:
            raise ValueError(
                "A PyMC model holds its own data. Change them with `pm.set_data`, and call `ms.fit` again."
            )
        count = sum(self._term_counts)
        y = np.concatenate([np.zeros(0), *(value.ravel() for value in self._observed)])
        if not np.isfinite(y).all():
            raise DataError(f"Observation {np.isfinite(y).argmin()} is missing or infinite. Drop or correct it.")
        if len(self._observed) == 1 and not self.source.potentials and y.size > count:
            y = y.reshape(count, -1)
        y = y if len(y) == count else np.zeros(count)
        arrays = {name: self._arrays[leaf].astype(float) for name, leaf in self._series.items()} | {"observed": y}
        columns = {name: (name,) if a.ndim == 1 else tuple(map(str, range(a.shape[1]))) for name, a in arrays.items()}
        return Data(arrays, columns, self._index(count))

    @cached_property
    def _series(self) -> dict[str, str]:
        """The graph's data behind the observations and each regressor of a process, if it can take other rows."""
        process = self._graph.process
        if process is None:
            return {}
        inputs = process_inputs(process)
        arrays = {"observed": inputs.observed} | dict(zip(process.owner.op.dynamics.regressors, inputs.regressors))
        leaves = {name: _uncast(array) for name, array in arrays.items()}
        by_row = {v.name for v in self._graph.data if v.ndim and len(self._arrays[v.name]) == sum(self._term_counts)}
        is_open = all(leaf in self._graph.data and leaf.type.shape[0] is None for leaf in leaves.values())
        names = {name: leaf.name for name, leaf in leaves.items()}
        return names if is_open and by_row == set(names.values()) else {}

    def takes(self, name: str) -> bool:
        return name in self._series

    def takes_new_rows(self, inputs: set[str]) -> bool:
        return not inputs or bool(self._series)

    def observed_variables(self) -> list[Observed]:
        def labelled(rv: Variable, shape: tuple[int, ...]) -> Observed:
            named = self.source.named_vars_to_dims.get(rv.name, [None] * len(shape))
            dims = [dim or f"{rv.name}_dim_{i}" for i, dim in enumerate(named)]
            coords = {dim: self.labels.get(dim) or tuple(range(size)) for dim, size in zip(dims, shape)}
            return Observed(rv.name, coords, rv.ndim - _ndim_supp(rv))

        return [labelled(rv, y.shape) for rv, y in zip(self.source.observed_RVs, self._observed)]

    def _index(self, count: int) -> pd.Index:
        """The coordinates of a lone observed vector, or else row numbers."""
        dims = [dim for rv in self.source.observed_RVs for dim in self.source.named_vars_to_dims.get(rv.name, [None])]
        labels = self.labels.get(dims[0]) if dims and len(self.source.observed_RVs) == 1 else None
        return pd.Index(labels) if labels is not None and len(labels) == count else pd.RangeIndex(count)

    def check(self, data: Data) -> None:
        """The user's model says what its data may be."""

    def inputs(self, data: Data) -> dict[str, Array]:
        if self._series:
            return self._arrays | {
                leaf: data[name].astype(self._arrays[leaf].dtype) for name, leaf in self._series.items()
            }
        if not self._can_simulate:
            return self._arrays
        if len(data) != sum(self._term_counts):  # the rows of a forecast, of which only the observations are data
            return self._arrays | {name: data.y.astype(self._arrays[name].dtype) for name in self._can_simulate}
        parts = np.split(data.y.ravel(), np.cumsum([y.size for y in self._observed])[:-1])
        new = {
            name: part.reshape(y.shape).astype(self._arrays[name].dtype)
            for name, part, y in zip(self._can_simulate, parts, self._observed)
        }
        return self._arrays | new

    @cached_property
    def _can_simulate(self) -> list[str]:
        """The names of the observed data, if nothing but their own distributions reads them."""
        graph = self._graph
        leaves = [[v for v in graph_inputs([value]) if v in graph.data] for _, value in graph.observed]
        names = [
            leaf[0].name
            for leaf, y in zip(leaves, self._observed)
            if len(leaf) == 1 and np.array_equal(self._arrays[leaf[0].name], y)
        ]
        scans = any(isinstance(getattr(v.owner, "op", None), Scan) for v in ancestors(self.source.observed_RVs))
        whole = len(set(names)) == len(leaves) and self.prepare().y.size == sum(y.size for y in self._observed)
        return names if whole and not (self.source.potentials or scans or graph.regressors & graph.observations) else []

    def coords(self, data: Data) -> Coords:
        blocks = [*self._graph.layout.blocks, *self._graph.derived_layout.blocks]
        dims = [dim for block in blocks for dim in block.dims]
        dims += [dim for v in self._graph.latent_quantities for dim in self.source.named_vars_to_dims.get(v.name, ())]
        return {dim: labels for dim in dims if dim and (labels := self.labels[dim])}

    def graph_for(self, inputs: dict[str, Array], coords: Coords) -> Graph:
        return self._graph

    def priors(self, data: Data) -> dict[str, Variable]:
        return {
            rv.name: rv
            for rv in self._graph.roles.parameters
            if not isinstance(rv.owner.op, FlatRV | HalfFlatRV) and rv.owner.op.name != "flat"
        }

    def start(self, data: Data | None) -> Point:
        return self._initial_point

    @cached_property
    def _initial_point(self) -> Point:
        given = [*self.values, *(v for v in self.source.rvs_to_initial_values.values() if v is not None)]
        return _initial_point_of(self.source, _variables(self.source), sha256(cloudpickle.dumps(given)).digest())

    def draw(self, point: Point, data: Data, rng: np.random.Generator) -> None:
        if not self._can_simulate:
            raise ValueError(
                "This model cannot simulate its data, since it has a potential or reads the observed values. "
                'So there is no bootstrap: use method="profile", or state a recursion with `ms.process`.'
            )

    def to_pymc(self, *data: Any, priors: Any = "flat", **named: Any) -> pm.Model:
        raise ValueError("This is your own PyMC model already. It is in `fit.model.source`.")

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> Data:
        if given or n not in (None, sum(self._term_counts)):
            raise ValueError("A PyMC model simulates only data of the shape that it was built with.")
        return self.prepare()


def _variables(model: pm.Model) -> tuple[Variable, ...]:
    return tuple(model.named_vars.values())


@lru_cache(maxsize=16)
def _graph_of(model: pm.Model, variables: tuple, shapes: tuple, latent: tuple[str, ...]) -> Graph:
    """Read once for a model, unless it has gained variables or its data have changed shape."""
    with LOCK:
        return read_graph(model, data_of(model), Outputs(), "your PyMC model", named=latent)


@lru_cache(maxsize=16)
def _initial_point_of(model: pm.Model, variables: tuple, digest: bytes) -> Point:
    """Worked out once, unless the model has gained variables, or has other data or initial values."""
    return initial_point(model)


def _unpickle(source: bytes, values: tuple[np.ndarray, ...], *fields: Any) -> PyMCModel:
    return PyMCModel(_loaded(source), values, *fields)


_loaded = lru_cache(maxsize=8)(cloudpickle.loads)


def _uncast(array: Variable) -> Variable:
    is_cast = array.owner and isinstance(getattr(array.owner.op, "scalar_op", None), ps.Cast)
    return _uncast(array.owner.inputs[0]) if is_cast else array


def _ndim_supp(rv: Variable) -> int:
    """How many trailing dimensions share a term of the likelihood."""
    return rv.ndim - 1 if isinstance(rv.owner.op, ProcessRV) else getattr(rv.owner.op, "ndim_supp", 0) or 0
