"""Linear Gaussian state-space models: subclass `StateSpace`, and write the matrices."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.arguments import signature_of
from mlesuite.base.tables import is_table
from mlesuite.base.types import Array, Coords, DataLike, Mask, Point
from mlesuite.compiler.lock import LOCK
from mlesuite.compiler.scans import static_shape
from mlesuite.likelihood.parameters import parameter
from mlesuite.models.state_space import kalman
from mlesuite.models.state_space.filtered import FilteredFit
from mlesuite.models.state_space.system import System, as_tensor

__all__ = ["StateSpace", "System", "parameter"]


@dataclass(frozen=True)
class StateSpace(ms.Model, ABC):
    """A hidden state that moves linearly, seen through one or several series with normal noise.

    A subclass names its `states`, and writes `system` and `start`. Options are dataclass fields.

    Examples
    --------
    >>> from mlesuite.models.state_space.model import StateSpace, System, parameter
    >>> class NoisyAR1(StateSpace):
    ...     def system(self):
    ...         return System(design=1, obs_cov=0.25, transition=parameter("phi", -1, 1), state_cov=1)
    ...     def start(self, data):
    ...         return {"phi": 0.5}
    >>> y = NoisyAR1().simulate({"phi": 0.9}, 2000, seed=1)
    >>> NoisyAR1().fit(y).params.round(1).to_dict()
    {'phi': 0.9}
    """

    states: ClassVar[tuple[str, ...]] = ("state",)

    fit_class = FilteredFit

    @abstractmethod
    def system(self, *args: Any, **regressors: Any) -> System:
        """Declare the parameters and give the matrices. To take regressors, write `system(self, X)`.

        A vector of parameters has `dims="state"`, `"series"` or `"regressor"`.

        Parameters
        ----------
        *args, **regressors : tensor
            `X`, with a row for each period, if the subclass takes it.

        Returns
        -------
        System
            The matrices of the observation equation and of the state equation.

        Examples
        --------
        >>> from mlesuite.models.state_space.model import System, parameter
        >>> def system(self):
        ...     return System(design=1, obs_cov=1, transition=parameter("phi", -1, 1), state_cov=1)
        """

    @abstractmethod
    def start(self, data: ms.Data) -> Point:
        """A first guess at each parameter, in the data's units. `data.y` is NaN where a cell is missing.

        Parameters
        ----------
        data : Data
            The observations, and any regressors.

        Returns
        -------
        dict
            A number or an array for each parameter, by name.

        Examples
        --------
        >>> def start(self, data):
        ...     return {"phi": 0.7, "sigma": np.nanstd(data.y) / 2}
        """

    # The data

    def prepare(self, y: DataLike, X: DataLike = None) -> ms.Data:
        """Read the observations and the regressors.

        Parameters
        ----------
        y : array_like
            One series, or a column for each of several, in any units. Values may be missing.
        X : array_like, optional
            Regressors, if `system` takes them. A row with a missing regressor is skipped.
        """
        if isinstance(self.states, str) or len(self.states) == 0 or len(set(self.states)) < len(self.states):
            raise TypeError(f'`states` must be a tuple of different names, such as ("level",), not {self.states!r}.')
        if (X is not None) != self._has_regressors:
            raise ms.DataError(f"{self.title} {'needs regressors: pass `X` as well' if X is None else 'takes no `X`'}.")
        data = ms.gather({"y": y, "X": X}, frames=["y", "X"] if is_table(y) else ["X"], missing="keep")
        if X is None or not np.isnan(data["X"]).any():
            return data
        incomplete = np.isnan(data["X"]).any(axis=1)
        return data.observing(np.where(incomplete, np.nan, data.y.T).T)

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        start = {"is_diffuse": np.array([0.0 if data.placeholder else 1.0])}
        return kalman.cells(data.y) | start | ({"X": np.nan_to_num(data["X"])} if "X" in data else {})

    def coords(self, data: ms.Data) -> Coords:
        return {"state": tuple(self.states), "series": data.names, "regressor": data.columns.get("X", ())}

    def scored(self, data: ms.Data) -> Mask:
        """Rows with a cell that the diffuse start does not use up. Any ordinary parameters find the same ones."""
        inputs = self.inputs(data)
        graph = self.graph_for(inputs, self.coords(data))
        # Values from 0.1 to 0.5 suit scales and stationary coefficients. No two are equal, so none cancel by chance.
        ordinary = 0.3 + 0.2 * np.sin(1 + np.arange(graph.layout.size))
        (counts,) = graph.output(("counts",)).interpreted(*inputs.values(), ordinary)
        return counts.reshape(len(data), -1).any(axis=1)

    # The model

    def graph(self, y: Variable, seen: Variable, is_diffuse: Variable, **regressors: Variable) -> ms.Outputs:
        coords = pm.modelcontext(None).coords
        system = self.system(**regressors).in_full(len(coords["series"]), len(coords["state"]), [*regressors.values()])
        return kalman.observe(system, y, seen, is_diffuse=is_diffuse[0])

    # Simulation

    def example(self) -> tuple[DataLike, ...]:
        given = {"X": np.linspace(0, 1, 60)} if self._has_regressors else {}
        return np.random.default_rng(0).normal(size=self.placeholder_data(60, (), **given).y.shape), *given.values()

    def placeholder_data(self, n: int | None, labels: Iterable[str], columns: Any = None, **given: Any) -> ms.Data:
        """Make rows to simulate into.

        Parameters
        ----------
        columns : list, optional
            The names of the series, where the parameters' labels do not give them.
        """
        X = given.get("X")
        if n is None and X is None:
            raise ms.DataError("Give the number of rows to simulate, `n`.")
        index = pd.RangeIndex(n) if X is None else pd.DataFrame(X).index
        if n not in (None, len(index)):
            raise ms.DataError(f"`n` is {n}, and `X` has {len(index)} rows. Leave `n` out.")
        one = self.read_data(pd.Series(0.0, index), **given)
        return self.prepare(
            pd.DataFrame(0.0, index, self._series(one, labels) if columns is None else columns), **given
        )

    @property
    def _has_regressors(self) -> bool:
        return "X" in signature_of(self.system).parameters

    def _series(self, one: ms.Data, labels: Iterable[str]) -> list[str]:
        """The names of the series: from the labels of a parameter by series, or else one for each row of the design."""
        with LOCK, pm.Model(coords=dict(self.coords(one)), model=None) as model:
            X = [pm.Data("X", one["X"], shape=(None, one["X"].shape[1]))] if "X" in one else []
            shape = static_shape(as_tensor(self.system(*X).design))
        for name in [name for name, dims in model.named_vars_to_dims.items() if dims == ("series",)]:
            if found := [label[len(name) + 1 : -1] for label in labels if label.startswith(f"{name}[")]:
                return found
        sizes = [size for size in shape if size is not None]
        count = int(np.prod(sizes)) // len(self.coords(one)["state"])
        return ["y"] if count <= 1 else list(map(str, range(count)))
