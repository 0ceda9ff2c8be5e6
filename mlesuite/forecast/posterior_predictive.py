"""Forecasts and paths that allow for a posterior's uncertainty about the parameters."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlesuite.base.errors import FitWarning
from mlesuite.base.types import Array, Mask
from mlesuite.forecast.draws import ends, quantiles
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import MOST_PATHS, SIMULATED_CELLS, Predict, moments_by_position

INTERVAL_PATHS = 200_000
"""Those behind a predictive interval, whose ends at 90% then err by 0.005 standard deviations."""

FEWEST_PATHS = 50
"""Those of each draw, where its moments are simulated."""

REPEATED_DRAWS = 100
"""The draws whose moments are simulated twice, which measures the noise in them."""

LEAST_EFFICIENCY = 0.1
"""Kish's effective share of the draws, below which a few of them carry an average."""


def paths(predict: Predict, origin: Origin, vectors: Array, count: int, rng: np.random.Generator) -> Array:
    """Each path has a draw of its own, in random order. Draws are used again only once all have been."""
    owners = np.resize(rng.permutation(len(vectors)), count)
    drawn = np.empty((count, *origin.ahead.y.shape))
    for first, owner in enumerate(owners[: len(vectors)]):
        own = drawn[first :: len(vectors)]
        own[:] = predict(origin, vectors[owner]).paths(len(own), rng)
    return drawn


@np.errstate(all="ignore")
def forecast(predict: Predict, positions: Sequence[Origin], vectors: Array, level: float) -> dict[str, Array]:
    """The columns of a forecast, each by position and period. The positions differ only in their weights."""
    paths_each = max(SIMULATED_CELLS // (positions[0].ahead.y.size * len(vectors)), FEWEST_PATHS)

    def moments(x: Array, seed: int) -> Array:
        return moments_by_position(predict, positions, x, min(paths_each, MOST_PATHS), seed)

    found = np.array([moments(x, i) for i, x in enumerate(vectors)])
    again = np.array([moments(x, len(vectors) + i) for i, x in enumerate(vectors[:REPEATED_DRAWS])])
    mean, variance = _total_moments(found[:, 0], found[:, 1])
    (mean_lower, variance_lower), (mean_upper, variance_upper) = quantiles(_denoised(found, again), ends(level))
    lower, upper = _predictive_interval(predict, positions, vectors, level)
    return {
        "mean": mean,
        "variance": variance,
        "lower": lower,
        "upper": upper,
        "mean_lower": mean_lower,
        "mean_upper": mean_upper,
        "variance_lower": variance_lower,
        "variance_upper": variance_upper,
    }


def _total_moments(means: Array, variances: Array) -> tuple[Array, Array]:
    """The law of total variance. An average that a few draws carry is missing: it may well have no limit."""
    mean = means.mean(axis=0)
    squares = np.where(np.isinf(mean), np.inf, variances + (means - mean) ** 2)
    if (is_wild := _is_carried_by_few(squares)).any():
        warnings.warn(
            f"From period {is_wild.any(axis=0).argmax() + 1} on, a few draws carry the variance, so the posterior may "
            "have none, and it is missing. The intervals hold. A tighter prior or a shorter horizon would give one.",
            FitWarning,
            skip_file_prefixes=(str(Path(__file__).parents[1]),),
        )
    has_no_mean = is_wild & _is_carried_by_few(abs(means - np.median(means, axis=0)))
    return np.where(has_no_mean, np.nan, mean), np.where(is_wild, np.nan, squares.mean(axis=0))


def _is_carried_by_few(sizes: Array) -> Mask:
    shares = sizes / sizes.sum(axis=0)
    return 1 / (shares**2).sum(axis=0) < LEAST_EFFICIENCY * len(sizes)


def _denoised(found: Array, again: Array) -> Array:
    """Simulated moments, shrunk to the spread that the parameters alone give them. Exact ones stay as they are."""

    def spread(values: Array) -> Array:
        return np.subtract(*quantiles(values, [0.9, 0.1]))

    noise_share = (spread(found[: len(again)] - again) / spread(found)) ** 2 / 2
    centre = np.median(found, axis=0)
    return np.where(noise_share > 0, centre + np.sqrt((1 - noise_share).clip(0)) * (found - centre), found)


def _predictive_interval(predict: Predict, positions: Sequence[Origin], vectors: Array, level: float) -> Array:
    """Its two ends, by position and period."""
    origin = positions[0]
    affordable = SIMULATED_CELLS // origin.ahead.y.size
    count = max(min(INTERVAL_PATHS, affordable), min(len(vectors), 10 * affordable), FEWEST_PATHS)
    drawn = paths(predict, origin, vectors, count, np.random.default_rng(0))
    return np.stack([quantiles(position.of_portfolio(drawn), ends(level)) for position in positions], axis=1)
