"""A model bound to its data: the meeting point of labels and vectors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count
from mlesuite.base.types import ROUNDING, Array, Mask, Params, Point
from mlesuite.latent.conditional import Conditional, Mode
from mlesuite.latent.error import nodes_needed
from mlesuite.latent.graph import LatentGraph
from mlesuite.latent.limits import WithLimits
from mlesuite.latent.marginal import Marginal
from mlesuite.likelihood.dynamics import ProcessInputs
from mlesuite.likelihood.layout import Layout
from mlesuite.model.specification import Specification
from mlesuite.optimize.curved import CurvedProblem
from mlesuite.optimize.problem import Covariance, Problem, jacobian_along, within_support

TYPED_TIE = 1e-6  # how far given parameters may miss a tie, such as a sum of one: they are typed to a few digits
STILL_TIED = 1e-8  # how far a fixed derived quantity may be from its value, relative to that, by rounding


class Likelihood:
    """A model, its data, and what is held fixed. Making one compiles nothing."""

    priors: Mapping[str, str] = {}
    """In words. A subclass that has some is maximised at a posterior mode."""

    def __new__(cls, model: Specification, *_: object, **__: object) -> Likelihood:
        return super().__new__((cls is Likelihood and model.likelihood_class) or cls)

    def __init__(
        self, model: Specification, data: Data, fixed: Params | None = None, hold_back: int | None = None
    ) -> None:
        if hold_back is not None:
            require_count("hold_back", hold_back, 0)
        self.rows_left_out, self._is_compiled = 0, False
        self._integrals: dict[bool, WithLimits] = {}
        self._process_inputs: tuple[bytes, ProcessInputs[Array]] | None = None
        if hold_back and model.independent_rows:
            data, self.rows_left_out, hold_back = model.without_held_back(data, hold_back), hold_back, None
        self.model, self.data, self.hold_back = model, data, hold_back
        self.fixed = {} if fixed is None else dict(fixed)
        self._read_data()
        self.scored = self.has_term
        if hold_back is not None:
            self.scored = self.scored & (np.arange(len(data)) >= hold_back)
        self.fixed_parameters, self.fixed_derived = self.split_derived(self.fixed)
        """The two parts of `fixed`: the parameters as they were given, and the derived quantities by label."""
        constants = model.constants()
        if both := constants.keys() & self.fixed.keys():
            raise DataError(f"`{both.pop()}` is already fixed by {model.title}.")
        held = constants | self.fixed_parameters
        self.held = self.read(held) if held else np.full(self.layout.size, np.nan)
        """The natural values of the fixed entries, with NaN for the free ones."""
        self.free: Mask = np.isnan(self.held)

    def _read_data(self) -> None:
        model, data = self.model, self.data
        inputs, self.coords = model.inputs(data), model.coords(data)
        self.arrays = tuple(inputs.values())
        self.graph = model.graph_for(inputs, self.coords)
        self.layout = self.graph.layout_for(self.coords)
        self.has_term = model.scored(data)
        if not model.has("scored") and self.graph.scored is not None:
            (last_rows,) = self.graph.scored(*self.arrays, np.ones(self.layout.size))
            self.has_term = np.r_[np.zeros(len(data), bool), last_rows][-len(data) :]

    def __reduce__(self) -> tuple:
        return Likelihood, (self.model, self.data, self.fixed, self.hold_back)

    def on(self, data: Data) -> Likelihood:
        """The same model and fixed values, on new data."""
        return Likelihood(self.model, data, self.fixed, self.hold_back)

    def with_derived(self, values: dict[str, float]) -> Likelihood:
        """The same model, data and fixed parameters, with these derived quantities fixed and no others."""
        return Likelihood(self.model, self.data, self.fixed_parameters | values, self.hold_back)

    def first_guess(self) -> Array:
        return self.layout.pack(self.model.start(self.data))

    @property
    def without_priors(self) -> Likelihood:
        return self

    @property
    def is_composite(self) -> bool:
        return self.model.is_composite(self.data)

    def stages(self, x: Array) -> list[tuple[Likelihood, Array]]:
        """The likelihoods that are maximised in turn, each with its own part of the vector."""
        return [(self, x)]

    def require_posterior(self) -> None:
        """Refuse priors if their product with this likelihood is no posterior."""
        if self.is_composite:
            raise ValueError(
                f"{self.model.title} has a composite likelihood here, which counts each observation many times and so "
                "gives no posterior. Use the full likelihood, or the sandwich standard errors."
            )

    def log_prior(self, x: Array) -> float:
        """What the problem's value has beyond the log-likelihood."""
        return 0.0

    @property
    def is_narrowed(self) -> bool:
        """Whether there are constraints of which the model's own steps, such as those of EM, know nothing."""
        return bool(self.fixed_derived or self.priors)

    def refined(self, x: Array, cov_root: Array | None = None) -> Likelihood:
        """The same likelihood, with numerics that are fine enough at `x`. Most often it is this very one."""
        if self.has_latent and (nodes := nodes_needed(self._with_limits, self.problem, x, cov_root)):
            finer_rule = self.on(replace(self.data, nodes=nodes))
            return finer_rule.refined(x) if cov_root is None else finer_rule  # or else the search resumes first
        finer = self.model.refined(self.layout.unpack(x), self.data) if self.model.has("refined") else None
        return self if finer is None else self.on(finer)

    @cached_property
    def labels(self) -> list[str]:
        return self.layout.labels(self.coords)

    @cached_property
    def index(self) -> pd.Index:
        return _index(self.layout, tuple(self.coords.items())).view()

    @property
    def derived_labels(self) -> list[str]:
        return self.graph.derived_layout.labels(self.coords)

    @property
    def nobs(self) -> int:
        return int(np.count_nonzero(self.scored))

    def read(self, params: Params) -> Array:
        return self.layout.read(params, self.labels)

    def split_derived(self, values: Params) -> tuple[dict[str, Any], dict[str, float]]:
        """A user's map as its parameters, and its derived quantities by label."""
        parameters: dict[str, Any] = {}
        derived: dict[str, float] = {}
        for name, value in dict(values).items():
            block = str(name).partition("[")[0].strip()
            if block in self.layout.slices or str(name) in self.labels:
                parameters[name] = value
                continue
            layout, labels = self.graph.derived_layout, self.derived_labels
            if block not in layout.slices and str(name) not in labels:
                others = f" The derived quantities are: {_listed(labels)}." if labels else ""
                raise DataError(f"There is no parameter {name!r}. The parameters are: {_listed(self.labels)}.{others}")
            numbers = layout.read({name: value}, labels)
            if np.isinf(numbers).any():
                raise DataError(f"`{name}` needs a finite number. Use a parameter or a quantity that is finite there.")
            derived |= {label: number for label, number in zip(labels, numbers.tolist()) if not np.isnan(number)}
        return parameters, derived

    def holds_derived(self, x: Array) -> bool:
        """Whether every fixed derived quantity has its value."""
        return not self.fixed_derived or int(self._keeps_derived(x).sum()) == len(self.fixed_derived)

    def _keeps_derived(self, x: Array) -> Mask:
        """Whether each derived quantity is fixed and has its value. On other data, one that reads them does not."""
        targets = np.array([self.fixed_derived.get(label, np.nan) for label in self.derived_labels])
        return abs(self.derived(x) - targets) <= STILL_TIED * np.where(targets == 0, 1, abs(targets))

    def is_fixed(self, x: Array) -> Mask:
        """Which parameters, and then derived quantities, are fixed or are decided by fixed derived quantities."""
        if not self.fixed_derived:
            return np.r_[~self.free, np.zeros(self.graph.derived_layout.size, bool)]
        decided = self.holds_derived(x) & self.problem.decides(x, self.derived)
        return np.r_[self.problem.decides(x, lambda x: x), decided | self._keeps_derived(x)]

    def merged(self, params: Params) -> Array:
        """The natural values that are given or fixed, with NaN for the rest. One that is both must agree."""
        given = self.read(params)
        if len(clashes := np.flatnonzero(~self.free & ~np.isnan(given) & (given != self.held))):
            j = clashes[0]
            raise DataError(f"`{self.labels[j]}` is fixed at {self.held[j]:g}, so it cannot be {given[j]:g}.")
        return np.where(self.free, given, self.held)

    def choose(self, names: Sequence[str], labels: list[str]) -> list[str]:
        """The labels that a user picked, by label or by the name of a whole block."""
        chosen = []
        for name in [names] if isinstance(names, str) else names:
            found = [label for label in labels if label.replace(" ", "") == name.replace(" ", "")]
            found = found or [label for label in labels if label.startswith(f"{name}[")]
            if not found:
                raise DataError(f"There is no {name!r} among: {', '.join(labels[:20])}.")
            chosen += found
        return chosen

    def vector(self, params: Params) -> Array:
        """The engine's vector from a full map of parameters."""
        values = self.merged(params)
        if absent := [label for label, value in zip(self.labels, values) if np.isnan(value)]:
            raise DataError(f"No value was given for {', '.join(absent[:10])}.")
        return self.layout.to_internal(values)

    def require_support(self, x: Array) -> None:
        """Refuse a vector outside the support, naming the first entry that is."""
        problem = self.problem
        if len(outside := np.flatnonzero(problem.slack(x) < -ROUNDING * np.tile(abs(x), 2))):
            j = outside[0] % len(x)
            low, high = sorted(self.layout.natural(end)[j] for end in problem.bounds(x))
            value = self.layout.natural(x)[j]
            raise DataError(f"`{self.labels[j]}` must lie between {low:g} and {high:g} here, and {value:g} does not.")
        if problem.ties is not None and problem.restricted and abs(problem.ties(x)).max() > TYPED_TIE:
            raise DataError("The parameters break a constraint that ties them, such as a sum of one.")

    def reachable(self, x: Array, ends: Array) -> Array:
        """Entries of the vector, each cut to what it can reach from `x` while the others give way."""
        problem = self.problem
        joint = self.graph.bounds_read or problem.restricted
        return within_support(problem, x, ends) if joint else ends.clip(*problem.bounds(x))

    @cached_property
    def problem(self) -> Problem:
        """It keeps to one way of running, so that no search sees its function change in the last digits."""
        self._is_compiled = self.graph.kernel.is_worth_compiling(self.arrays)
        return self.build_problem(self._is_compiled)

    def problem_for_new_search(self) -> Problem:
        """The same, or as machine code from now on if that has come to pay."""
        if not self._is_compiled and self.graph.kernel.is_worth_compiling(self.arrays):
            self.problem, self._is_compiled = self.build_problem(compiled=True), True
        elif self.has_latent:
            self._with_limits.forget()
        return self.problem

    def build_problem(self, compiled: bool) -> Problem:
        """The problem as machine code, or as NumPy calls."""
        graph, arrays = self.graph, self.arrays
        chosen_by_user = not all(self.free[self.layout.slices[name]].all() for name in graph.identifying_constraints)
        ties = None if chosen_by_user or graph.ties is None else graph.ties.implementation(compiled)
        evaluate = graph.kernel.on([*arrays, *graph.statistics(*arrays), self.scored.astype(float)], compiled)
        bounds = (
            partial(graph.bounds.implementation(compiled), *arrays) if graph.bounds_read else self._constant_bounds()
        )
        if isinstance(evaluate, Marginal):
            if compiled not in self._integrals:
                self._integrals[compiled] = WithLimits(evaluate.with_nodes(self.data.nodes), bounds)
            evaluate = self._integrals[compiled]
        problem = Problem(
            evaluate,
            bounds,
            self.free,
            None if ties is None else lambda x: ties(*arrays, x)[0],
            self._closed_form() if self.model.has("covariance") else None,
            bool(graph.identifying_constraints),
        )
        return self._with_derived_ties(problem) if self.fixed_derived else problem

    def _with_derived_ties(self, problem: Problem) -> CurvedProblem:
        """A tie for each fixed derived quantity, after the graph's own. A closed-form covariance knows of none."""
        quantities = [self.derived_with_gradient(label) for label in self.fixed_derived]
        targets, own = np.array(list(self.fixed_derived.values())), problem.ties

        def ties_with_jacobian(x: Array) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                values, gradients = zip(*(quantity(x) for quantity in quantities))
            gaps, jacobian = np.array(values) - targets, np.array(gradients)
            if own is None:
                return gaps, jacobian
            return np.r_[own(x), gaps], np.vstack([jacobian_along(own, x, np.eye(len(x))), jacobian])

        return CurvedProblem(
            problem.evaluate,
            problem.bounds,
            problem.free,
            lambda x: ties_with_jacobian(x)[0],
            ties_with_jacobian=ties_with_jacobian,
        )

    def _constant_bounds(self) -> Callable[[Array], Sequence[Array]]:
        bounds = self.graph.bounds.interpreted(*self.arrays, np.zeros(self.layout.size))
        return lambda _: bounds

    def _closed_form(self) -> Callable[[Array, Mask], Covariance | None]:
        model, layout, data = self.model, self.layout, self.data  # no cycle through `self`, which would outlive its use
        return lambda x, held: model.covariance(layout.unpack(x), data, held)

    # Latent variables

    @property
    def has_latent(self) -> bool:
        return bool(self.graph.roles.latent)

    @property
    def has_scores(self) -> bool:
        """Whether the problem has a term for each observation, which an integral over latent variables has not."""
        return self.model.pointwise and not self.has_latent

    @property
    def _with_limits(self) -> WithLimits:
        """The problem's own, which building it makes."""
        _ = self.problem
        return self._integrals[self._is_compiled]

    @property
    def marginal(self) -> Marginal:
        return self._with_limits.marginal

    def conditional(self, compiled: bool) -> Conditional:
        """A new one, with a last mode of its own."""
        assert isinstance(self.graph, LatentGraph)
        return self.graph.kernel.on([*self.arrays, self.scored.astype(float)], compiled).conditional

    def latent_mode(self, x: Array) -> Mode:
        if mode := self.marginal.conditional.mode(self._with_limits.inside(x)):
            return mode
        raise ValueError(f"At these parameters, no mode of the latent variables of {self.model.title} could be found.")

    def with_latent(self, x: Array, rng: np.random.Generator | None = None) -> Array:
        """The vector that the graph's functions take. Latent variables are at their mode, or drawn from around it."""
        if not self.has_latent or len(x) > self.layout.size:
            return x
        mode = self.latent_mode(x)
        return np.concatenate([x, mode.u if rng is None else self.marginal.conditional.draw(mode, rng)])

    # Values

    def terms(self, x: Array, problem: Problem | None = None) -> Array:
        """The log-likelihood of each scored row, given any latent variables."""
        if isinstance(self.graph, LatentGraph):
            return self.scored_rows(self.graph.conditional_terms(*self.arrays, self.with_latent(x))[0])
        return self.scored_rows((problem or self.problem).evaluate(x)[2])

    @property
    def has_measure(self) -> bool:
        """Whether the terms are joint densities of the observations and the log of a realised measure."""
        return self.graph.process is not None and self.graph.process.owner.op.dynamics.measurement is not None

    def partial_terms(self, x: Array) -> Array:
        """The part of each of those terms that is the density of the observation alone."""
        return self.scored_rows(self.graph.simulator.log_densities(self.process_inputs(x)))

    def scored_rows(self, values: Array) -> Array:
        """The scored rows of an array that ends at the data's last row."""
        return values[self.scored[len(self.scored) - len(values) :]]

    def derived(self, x: Array) -> Array:
        """The graph's named quantities."""
        if not self.graph.derived_layout.size:
            return np.zeros(0)
        return self.graph.derived(*self.arrays, x)[0]

    def derived_with_gradient(self, label: str) -> Callable[[Array], tuple[float, Array]]:
        """One derived quantity as a function of the vector, with its exact gradient."""
        layout, j = self.graph.derived_layout, self.derived_labels.index(label)
        name = layout.owners[j].name
        kernel = self.graph.derived_gradient(name)
        arrays = [*self.arrays, np.array(j - layout.slices[name].start)]
        function = kernel.on(arrays, kernel.is_worth_compiling(arrays))

        def quantity(x: Array) -> tuple[float, Array]:
            value, gradient = function(x)
            return float(value), gradient

        return quantity

    def entries_behind(self, labels: Iterable[str], x: Array) -> Mask:
        """The free entries that move any of these derived quantities."""
        gradients = [self.derived_with_gradient(label)(x)[1] for label in labels]
        return self.free & np.reshape(gradients, (-1, len(x))).any(axis=0)

    def output(self, x: Array | Point, *names: str, in_search: bool = False, **extra: ArrayLike) -> Any:
        """One named output of the graph, or a list of several. One that every fit needs is compiled with the kernel."""
        x, function = self.layout.pack(x) if isinstance(x, dict) else x, self.graph.output(names)
        own = [np.array(extra[v.name], v.dtype, order="C") for v in function.inputs[len(self.arrays) + 1 :]]
        call = function.compiled if in_search and self.graph.kernel.runs_compiled else function.interpreted
        values = call(*self.arrays, self.with_latent(x), *own)
        return values[0] if len(names) == 1 else values

    def process_inputs(self, x: Array) -> ProcessInputs[Array]:
        """What the model's process runs on. The last are kept, since a bootstrap asks for the same again and again."""
        kept = self._process_inputs
        if kept is None or kept[0] != x.tobytes():
            arrays = [np.asarray(array, order="C") for array in self.graph.process_inputs(*self.arrays, x)]
            kept = self._process_inputs = x.tobytes(), self.graph.simulator.dynamics.split(arrays)
        return kept[1]


def _listed(labels: list[str]) -> str:
    return ", ".join(labels[:20]) + (", ..." if len(labels) > 20 else "")


@lru_cache(maxsize=32)
def _index(layout: Layout, coords: tuple) -> pd.Index:
    return pd.Index(layout.labels(dict(coords)))
