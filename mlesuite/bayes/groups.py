"""Draws and observations under the labels that ArviZ shows."""

import warnings
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mlesuite.base.progress import progress
from mlesuite.base.types import Array
from mlesuite.latent.graph import LatentGraph
from mlesuite.likelihood.layout import Layout
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import Problem

MOST_CELLS = 125_000_000
"""The most numbers in one array by draw and row: a gigabyte."""


def variable_name(name: str) -> str:
    """A label may hold a slash, which a `DataTree` would take for a path."""
    return name.replace("/", "|")


def parameter_draws(likelihood: Likelihood, x: Array) -> xr.Dataset:
    """The free parameters and the derived quantities, from draws of the engine's vector."""
    variables = _variables(
        likelihood.layout, np.where(likelihood.free, likelihood.layout.to_internal(x), likelihood.held), likelihood
    )
    for name, where in likelihood.layout.slices.items():
        if not likelihood.free[where].any():
            del variables[name]  # ArviZ's diagnostics fail on a constant
    if likelihood.graph.derived_layout.size:
        derived = _variables(likelihood.graph.derived_layout, derived_draws(likelihood, x, x[0, 0]), likelihood)
        variables |= {name: values for name, values in derived.items() if (values.values != values.values[0, 0]).any()}
    return xr.Dataset(variables)


def latent_draws(likelihood: Likelihood, x: Array, with_derived: bool) -> dict[str, xr.DataArray]:
    """The latent variables from draws of the whole vector, and perhaps each `Deterministic` of them that has room."""
    graph, variables = likelihood.graph, {}
    assert isinstance(graph, LatentGraph)
    for variable in graph.latent_quantities if with_derived else graph.roles.latent:
        function = partial(graph.quantity(variable.name), *likelihood.arrays)
        (first,) = function(x[0, 0])
        if first.size * x[..., 0].size <= MOST_CELLS:
            values, block = of_each_draw(function, x)[:, :, 0], graph.block_of(variable.name, first.shape)
            if (
                block.dims == (None,)
                and block.shape == (likelihood.nobs,)
                and not likelihood.model.observed_variables()
            ):
                chains = {"chain": np.arange(x.shape[0]), "draw": np.arange(x.shape[1])}
                variables[block.name] = by_row(likelihood, values, **chains)["observed"]
            else:
                variables |= _variables(Layout([block]), values.reshape(*x.shape[:2], -1), likelihood)
    return variables


def derived_draws(likelihood: Likelihood, x: Array, point: Array) -> Array:
    """The derived quantities by chain and draw. One that is fixed has its value at `point`, free of rounding."""
    is_fixed = likelihood.is_fixed(point)[likelihood.layout.size :]
    return np.where(is_fixed, likelihood.derived(point), of_each_draw(likelihood.derived, x))


def of_each_draw(function: Callable[[Array], Array], x: Array) -> Array:
    return np.array([[function(draw) for draw in chain] for chain in np.ascontiguousarray(x)])


def _variables(layout: Layout, values: Array, likelihood: Likelihood) -> dict[str, xr.DataArray]:
    variables = {}
    for block, array in zip(layout.blocks, layout.split(values).values()):
        dims = [dim or f"{block.name}_dim_{i}" for i, dim in enumerate(block.dims)]
        axes = [range(n) for n in array.shape[:2]] + block.axes(likelihood.coords)
        variables[block.name] = xr.DataArray(array, [list(axis) for axis in axes], ["chain", "draw", *dims])
    return variables


def by_row(likelihood: Likelihood, values: Array, **leading: Any) -> xr.Dataset:
    """Observations or terms, after the `leading` dimensions."""
    if named := _as_declared(likelihood, values, leading):
        return xr.Dataset(named)
    index = likelihood.data.index[likelihood.scored]
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if isinstance(index, pd.DatetimeIndex) and index.is_unique:
        rows: dict[str, np.ndarray] = {"date": index.tz_localize(None).to_numpy()}
    else:
        rows = {
            "row": np.asarray(index) if index.is_unique and index.nlevels == 1 else np.flatnonzero(likelihood.scored)
        }
    columns = {}
    if values.ndim > len(leading) + 1:
        columns["column"] = ["observed", "measure"] if likelihood.has_measure else list(likelihood.data.names)
    coords = leading | rows | columns
    return xr.Dataset({"observed": (list(coords), values)}, coords)


def _as_declared(likelihood: Likelihood, values: Array, leading: dict[str, Any]) -> dict[str, xr.DataArray]:
    """The same under a PyMC model's own names and dimensions. Empty if they do not cover its observed variables."""
    declared, flat = likelihood.model.observed_variables(), values.reshape(*values.shape[: len(leading)], -1)
    for are_terms in False, True:
        axes = [dict(list(v.coords.items())[: v.term_ndim if are_terms else None]) for v in declared]
        shapes = [tuple(map(len, coords.values())) for coords in axes]
        if sum(map(prod, shapes)) == flat.shape[-1]:
            parts = np.split(flat, np.cumsum([prod(shape) for shape in shapes])[:-1], axis=-1)
            return {
                variable.name: xr.DataArray(
                    part.reshape(flat.shape[:-1] + shape),
                    [(dim, list(labels)) for dim, labels in (leading | coords).items()],
                )
                for variable, coords, shape, part in zip(declared, axes, shapes, parts)
            }
    return {}


def log_likelihood(likelihood: Likelihood, problem: Problem, x: Array) -> dict[str, xr.Dataset]:
    """The terms of a realised measure have a column of their own, so that ArviZ ranks no model without one."""

    def terms(x: Array) -> Array:
        joint = likelihood.terms(x, problem)
        if not likelihood.has_measure:
            return joint
        partial = likelihood.partial_terms(x)
        return np.column_stack([partial, joint - partial])

    return by_draw_and_row("log_likelihood", likelihood, terms, x, 1 + likelihood.has_measure)


def by_draw_and_row(
    group: str, likelihood: Likelihood, function: Callable[[Array], Array], x: Array, width: int
) -> dict[str, xr.Dataset]:
    """A function of each draw, for every so many draws if all would take too much memory."""
    chains, draws, _ = x.shape
    every = -(-chains * draws * likelihood.nobs * width // MOST_CELLS)
    kept = range(0, draws, every)
    if every > 1:
        few = chains * len(kept) < 100
        outcome = "is left out" if few else f"keeps one draw in {every}"
        message = f"`{group}` {outcome}, since {likelihood.nobs:,} rows by every draw would pass 1 GB."
        warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
        if few:
            return {}
    flat = np.ascontiguousarray(x[:, kept]).reshape(-1, x.shape[-1])
    first = function(flat[0])
    values = np.empty((len(flat), *first.shape))
    values[0] = first
    with progress(f"Computing {group}", len(flat) - 1) as advance:
        for i in range(1, len(flat)):
            values[i] = function(flat[i])
            advance()
    values = values.reshape(chains, len(kept), *first.shape)
    return {group: by_row(likelihood, values, chain=np.arange(chains), draw=np.array(kept))}
