"""New observations from a model at given parameters, in the shape of its data."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.latent.graph import LatentGraph
from mlesuite.likelihood.dynamics import ProcessInputs
from mlesuite.likelihood.graph import Graph
from mlesuite.likelihood.process import process_inputs
from mlesuite.model.likelihood import Likelihood

BURN_IN = 20_000
"""Enough rows for a variance whose persistence is 0.999 to forget a start that is ten thousand times too large."""

EXPLOSIVE = 1e6
"""A path that grows by this factor during its burn-in has no stationary distribution to reach."""

_REASONS: WeakKeyDictionary[Graph, str] = WeakKeyDictionary()


def simulate(likelihood: Likelihood, x: Array, rng: np.random.Generator) -> Data:
    """New data of the same shape, with the same gaps. Each row follows the earlier draws."""
    model, graph, data = likelihood.model, likelihood.graph, likelihood.data
    y = model.draw(likelihood.layout.unpack(x), data, rng)
    if y is None:
        if reason := why_not_generative(likelihood):
            raise ValueError(f"{model.title} cannot simulate, and so has no bootstrap: {reason}")
        if isinstance(graph, LatentGraph):
            y = _drawn(likelihood, np.concatenate([x, graph.draw_latent(rng, likelihood.arrays, x)]), rng)
        elif graph.process is None:
            y = one_step(likelihood, x, rng)
        else:
            path, *measure = _free_running(likelihood, x, rng)
            y = _ending_in(data.y, path)
            if model.measure:
                data = replace(data, arrays=data.arrays | {model.measure: _ending_in(data[model.measure], *measure)})
    return data.observing(np.where(np.isnan(data.y), np.nan, y))


def resample(likelihood: Likelihood, x: Array, rng: np.random.Generator) -> Likelihood:
    """The likelihood of one bootstrap sample, in which all that is fixed is true."""
    sample = likelihood.on(simulate(likelihood, x, rng))
    if not sample.holds_derived(x):
        raise ValueError(
            f"There is no bootstrap with {' and '.join(likelihood.fixed_derived)} fixed: that depends on the "
            'observations, so simulated ones would not have it. Use method="profile" for intervals.'
        )
    return sample


def why_not_generative(likelihood: Likelihood) -> str:
    """Why a draw of the observed variable is not a new observation. Empty if it is."""
    if likelihood.graph not in _REASONS:
        _REASONS[likelihood.graph] = _probe(likelihood)
    return _REASONS[likelihood.graph]


def _probe(likelihood: Likelihood) -> str:
    """The hook `inputs` is no graph, so it is judged by what it makes of other observations."""
    model, graph, data = likelihood.model, likelihood.graph, likelihood.data
    if likelihood.has_measure and model.measure not in data.arrays:
        return "its process has a measure. Write it as a subclass of `ms.Model`, whose `measure` names those data."
    y = np.resize([2.0, 3.0, 5.0], data.y.shape)
    inputs, others = (model.inputs(data.observing(values)) for values in (y, 2 * y))
    if any(name in graph.observations or not np.array_equal(inputs[name], others[name]) for name in graph.regressors):
        return (
            "its distribution reads the observations. State the recursion with `ms.process`, and keep past "
            "observations in its state."
        )
    observed = np.concatenate([np.ravel(values) for values in graph.observed_values(*inputs.values())])
    if not np.array_equal(observed, y.ravel()[-observed.size :]):
        return "what it observes is a function of the data. Transform the data before the fit."
    return ""


def one_step(likelihood: Likelihood, x: Array, rng: np.random.Generator) -> Array:
    """A draw of each observation given the observed past, and any latent variables given all the data.

    Rows without a term keep their values.
    """
    graph, y = likelihood.graph, likelihood.data.y
    if graph.process is not None:
        return _ending_in(y, graph.simulator.series(likelihood.process_inputs(x), rng, free_running=False))
    return _drawn(likelihood, likelihood.with_latent(x, rng), rng)


def _drawn(likelihood: Likelihood, x: Array, rng: np.random.Generator) -> Array:
    try:
        parts = likelihood.graph.draw(rng, *likelihood.arrays, x)
    except NotImplementedError:
        raise ValueError("This distribution has no way to draw from it, so there is no simulation.") from None
    return _ending_in(likelihood.data.y, np.concatenate([np.ravel(part) for part in parts]))


def _ending_in(observed: Array, drawn: Array) -> Array:
    y = observed.copy()
    y.reshape(-1)[-drawn.size :] = drawn.ravel()[-y.size :]
    return y


def _free_running(likelihood: Likelihood, x: Array, rng: np.random.Generator) -> list[Array]:
    """From the likelihood's own first state. Where that comes from data, and there are none yet, after a burn-in."""
    graph, data, inputs = likelihood.graph, likelihood.data, likelihood.process_inputs(x)
    symbolic = process_inputs(graph.process)
    if data.placeholder and graph.values_behind(symbolic.constants) & graph.observations:
        raise ValueError(
            f"{likelihood.model.title} cannot simulate without data: its step uses a statistic of them. Make that "
            "a parameter, or a field of the model."
        )
    burns_in = data.placeholder and bool(graph.values_behind(symbolic.initial) & graph.observations)
    if burns_in:
        positive_and_varying = np.resize([1.0, 2.0], data.y.shape)
        inputs = inputs._replace(initial=likelihood.on(data.observing(positive_and_varying)).process_inputs(x).initial)
    if any(np.isnan(part).any() for part in inputs.initial):
        raise DataError(f"At these parameters {likelihood.model.title} has no stationary distribution to start from.")
    if burns_in:
        path, *measure = graph.simulator.series_with_measure(_after_burn_in(inputs), rng)
        early, late = abs(path[: BURN_IN // 20]).max(), abs(path[BURN_IN - BURN_IN // 20 : BURN_IN]).max()
        if late <= EXPLOSIVE * early < np.inf:
            return [path, *measure]
    path, *measure = graph.simulator.series_with_measure(inputs, rng)
    if np.isnan(path).any() and any(np.isnan(part).any() for part in inputs.constants):
        raise DataError(
            f"{likelihood.model.title} is undefined at these parameters. Any covariance must be positive definite."
        )
    return [path, *measure]


def _after_burn_in(inputs: ProcessInputs[Array]) -> ProcessInputs[Array]:
    """The inputs behind a run of typical rows."""

    def preceded(rows: Array) -> Array:
        typical = np.median(rows, axis=0, keepdims=True).astype(rows.dtype)
        return np.concatenate([typical.repeat(BURN_IN * len(rows) // len(inputs.observed), axis=0), rows])

    regressors = [preceded(rows) for rows in inputs.regressors]
    return inputs._replace(observed=preceded(inputs.observed), scored=preceded(inputs.scored), regressors=regressors)
