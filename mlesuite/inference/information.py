"""The Fisher information of one observation."""

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.types import Array
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import simulate
from mlesuite.optimize.curvature import scales, stencil

ROWS = 400_000
"""How many simulated rows stand behind an average, in at most 400 samples."""

STEP = 1e-5  # for central differences, in each entry's scale: near the cube root of the machine's precision


@np.errstate(all="ignore")
def fisher(likelihood: Likelihood, x: Array) -> Array:
    """The information in the engine's vector, for data shaped like the likelihood's."""
    graph, rng = likelihood.graph, np.random.default_rng(0)
    if next(iter(likelihood.data.arrays)) in graph.bounds_read:
        raise ValueError(f"{likelihood.model.title} has no Fisher information: its support moves with a parameter.")
    sample = likelihood.on(simulate(likelihood, x, rng))
    sizes = scales(sample.problem, sample.problem.at(x))[0]
    if not graph.reads and sample.data.y.ndim == 1:
        return _by_quadrature(sample, x, sizes * np.sqrt(sample.nobs))
    total, count = np.zeros((len(x), len(x))), min(-(-ROWS // sample.data.y.size), 400)
    for _ in range(count):
        at = sample.problem.at(x)
        for j, step, pair in zip(np.flatnonzero(sizes), *stencil(sample.problem, at, np.diag(sizes)[:, sizes > 0])):
            ahead, behind = (trial if trial.value > -np.inf else at for trial in pair)
            total[j] -= (ahead.gradient - behind.gradient) / (ahead.x[j] - behind.x[j] or step)
        sample = likelihood.on(simulate(likelihood, x, rng))
    along = sample.problem.basis(x, np.ones(len(x))) if sample.problem.restricted else np.eye(len(x))
    return along @ along.T @ (total + total.T) @ along @ along.T / (2 * count * sample.nobs)


def on_grid(likelihood: Likelihood, grid: Array) -> Likelihood:
    """A model of independent rows at other values, where its terms trace out the density."""
    data = likelihood.data
    return Likelihood(likelihood.model, Data(data.observing(grid).arrays, data.columns, pd.RangeIndex(len(grid))))


def _by_quadrature(sample: Likelihood, x: Array, sizes: Array) -> Array:
    """The integral of the scores' outer product, on a grid that reaches far into the tails."""
    y, t = sample.data.y, np.linspace(-40, 40, 40_001)
    centre, iqr = np.median(y), np.subtract(*np.quantile(y, [0.75, 0.25]))
    grid = centre + iqr * np.sinh(t)
    at_negatives = _log_densities(on_grid(sample, -abs(y)), x)
    if not np.isfinite(at_negatives).any():  # a distribution on the positive half-line
        grid = abs(centre) * np.exp(t)
    gridded = on_grid(sample, grid)
    evaluate = gridded.problem.evaluate
    scores = np.array([(evaluate(x + move)[2] - evaluate(x - move)[2]) for move in np.diag(STEP * sizes)])
    scores = np.nan_to_num(scores / (2 * STEP * sizes[:, None]), posinf=0, neginf=0)
    mass = np.nan_to_num(np.exp(_log_densities(gridded, x))) * np.gradient(grid)
    return scores * mass @ scores.T / mass.sum()


def _log_densities(likelihood: Likelihood, x: Array) -> Array:
    """A value that is not scored, such as one below a threshold, has no mass."""
    return np.where(likelihood.scored, likelihood.problem.evaluate(x)[2], -np.inf)
