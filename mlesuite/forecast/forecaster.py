"""The future of any model, from its graph alone."""

from functools import cached_property

import numpy as np

from mlesuite.base.errors import DataError
from mlesuite.base.types import ROUNDING, Array
from mlesuite.forecast.compiled_step import compiled_next_step
from mlesuite.forecast.independent import IndependentRows, LocationScale
from mlesuite.forecast.mixture import Mixture
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.likelihood.distributions import ErrorDistribution
from mlesuite.likelihood.dynamics import ProcessInputs
from mlesuite.likelihood.simulator import NextStep, Simulator
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import why_not_generative

MOST_STEPS = 2**20
"""How many steps of a simulation are held at once."""


def from_graph(origin: Origin, x: Array) -> PredictiveDistribution:
    """A process is run on its own draws, and independent rows are drawn as they are."""
    graph = origin.past.graph
    if reason := why_no_future(origin.past):
        raise ValueError(reason)
    if _rewrites_the_past(origin, x):
        raise ValueError(
            f"{origin.past.model.title} makes no forecasts: it uses a statistic of all the rows of a regressor, "
            "which the rows ahead would change. Centre or scale the regressor before the fit."
        )
    if graph.process is not None:
        return Forecaster(origin, x)
    if graph.location_scale is None:
        return IndependentRows(origin, x)
    errors, parameters = graph.location_scale
    rows = origin.extended if graph.reads else origin.past
    location, square, *shape = (np.ravel(values)[-origin.horizon :] for values in parameters(*rows.arrays, x))
    return LocationScale(origin, x, errors, tuple(value.item() for value in shape), location, np.sqrt(square))


def why_no_future(likelihood: Likelihood) -> str:
    """Why the graph does not give the next row, which depends on something that will not be known. Else empty."""
    model, graph, data = likelihood.model, likelihood.graph, likelihood.data
    unknown = set(list(data.arrays)[1:]) - {*model.regressors(data), model.measure, "time"}
    is_series = len(graph.observed) == 1 and likelihood.has_scores and not graph.model.potentials
    if unknown or not is_series or not model.takes_new_rows(graph.reads):
        return f"{model.title} makes no forecasts: it does not say what follows its data."
    reason = why_not_generative(likelihood)
    return f"{model.title} makes no forecasts: {reason}" if reason else ""


def _rewrites_the_past(origin: Origin, x: Array) -> bool:
    """Whether the rows ahead change earlier ones, as they do where a regressor is standardised in the model."""
    past = origin.past
    if not past.graph.regressors and not past.graph.reads - past.graph.observations:
        return False
    if past.graph.process is None:
        before, after = [Likelihood(past.model, past.data).terms(x)], [origin.extended.terms(x)]
    else:
        before, after = (list(each.process_inputs(x).regressors) for each in (past, origin.extended))
    return not all(np.allclose(old, new[: len(old)], rtol=ROUNDING, atol=0) for old, new in zip(before, after))


class Forecaster(PredictiveDistribution):
    """A process, run on from the end of its data. A subclass may know exact moments or tails."""

    @property
    def simulator(self) -> Simulator:
        return self.origin.past.graph.simulator

    @cached_property
    def _whole(self) -> tuple[ProcessInputs[Array], int]:
        """The inputs of every step, and how many steps are past. What is made from all the data is made from those."""
        past = self.origin.past.process_inputs(self.x)
        whole = self.origin.extended.process_inputs(self.x)
        return whole._replace(initial=past.initial, constants=past.constants), len(past.scored)

    @cached_property
    def next_step(self) -> NextStep:
        if self.origin.compiled and self._is_location_scale_series:
            return compiled_next_step(self.origin, self.x)
        return self.simulator.after(*self._whole)

    @cached_property
    def inputs(self) -> ProcessInputs[Array]:
        """Those of the steps to come."""
        whole, steps = self._whole
        if not whole.scored[steps:].all():
            raise DataError(
                f"The last rows do not determine the state of {self.origin.past.model.title}. Add later ones."
            )
        observed, regressors = whole.observed[-self.origin.horizon :], [rows[steps:] for rows in whole.regressors]
        return ProcessInputs(self.next_step.state, observed, whole.scored[steps:], regressors, whole.constants)

    @property
    def errors(self) -> ErrorDistribution:
        assert self.simulator.driven is not None
        return self.simulator.driven.errors

    @cached_property
    def shape(self) -> list[float]:
        """The parameters of the `errors`."""
        assert self.simulator.driven is not None
        return [float(value) for value in self.simulator.driven.shape_of_errors(*self.next_step.parameters)]

    def run(self, innovations: Array, rng: np.random.Generator | None = None) -> list[Array]:
        """What `Simulator.run` gives, for innovations by path and period."""
        return self.simulator.run(self.inputs, len(innovations), rng or np.random.default_rng(0), innovations)

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        at_once = max(MOST_STEPS // len(self.inputs.scored), 1)
        parts = [
            self.simulator.run(self.inputs, min(at_once, count - done), rng)[0] for done in range(0, count, at_once)
        ]
        return np.concatenate(parts, dtype=float).reshape(count, *self.inputs.observed.shape)

    def conditional_moments(self) -> tuple[Array, Array]:
        """The location and the squared scale of each period given those before it, on many paths."""
        count = self.paths_for_moments if self.origin.horizon > 1 else 1
        _, locations, squares = self.simulator.run(self.inputs, count, np.random.default_rng(self.moment_seed))
        return locations, squares

    def moments(self) -> tuple[Array, Array]:
        """Those of a location-scale family are averages of each path's own, which are far less noisy than its draws."""
        if not self._is_location_scale_series:
            return super().moments()
        locations, squares = self.conditional_moments()
        mean = locations.mean(axis=0) if self.has_tail_mean() else np.full(self.origin.horizon, np.inf)
        return mean, squares.mean(axis=0) * self.errors.variance(*self.shape) + locations.var(axis=0)

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        if self.origin.horizon > 1 or not self._is_location_scale_series:
            return super().exact_tail(probability)
        location, square, *shape = map(float, self.next_step.parameters)
        return self.errors.tail(probability, location - self.origin.baseline, np.sqrt(square), *shape)

    def next_outcome(self) -> Mixture | None:
        if not self._is_location_scale_series:
            return None
        location, square, *shape = map(float, self.next_step.parameters)
        return Mixture(self.errors, [(1.0, location - self.origin.baseline, np.sqrt(square), *shape)])

    def log_cdf(self, values: Array) -> Array:
        if self.origin.whole.y.ndim > 1 or self.simulator.dynamics.y.dtype != "float64":
            raise NotImplementedError
        inputs = self.inputs
        return self.simulator.log_cdf(values, inputs.initial, [rows[0] for rows in inputs.regressors], inputs.constants)

    def has_tail_mean(self) -> bool:
        return super().has_tail_mean() if self.simulator.driven is None else self.errors.has_mean(*self.shape)

    @property
    def follows_shocks(self) -> bool:
        return self.simulator.driven is not None and self.origin.whole.y.ndim == 1

    def standardised_residuals(self) -> Array:
        """A run in which no step is scored is fed the observations, so it gives their locations and scales."""
        if not self._is_location_scale_series:
            raise NotImplementedError
        past = self.origin.past
        inputs = past.process_inputs(self.x)
        fed, innovations = inputs._replace(scored=np.zeros_like(inputs.scored)), np.zeros((1, len(inputs.scored)))
        _, (locations,), (squares,) = self.simulator.run(fed, 1, np.random.default_rng(0), innovations)
        is_scored = (inputs.scored != 0) & past.scored[-len(locations) :]
        return (inputs.observed - locations)[is_scored] / np.sqrt(squares[is_scored])

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        return self.run(innovations, rng)[0]

    def innovations_of(self, shocks: Array) -> Array:
        return self.errors.from_normal(shocks, *self.shape)

    def log_score(self) -> float:
        """The likelihood's term will not do if it has a measure, or its start or a constant is made from all rows."""
        has_own = self.origin.past.graph.uses_sample_statistics or self.simulator.has_measure
        return self.next_step.log_density if has_own else super().log_score()

    @property
    def _is_location_scale_series(self) -> bool:
        return self.simulator.is_location_scale and self.origin.whole.y.ndim == 1
