"""A posterior's draws of the parameters, and credible intervals for any function of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mlesuite.base.errors import ArgumentError
from mlesuite.base.types import Array
from mlesuite.bayes.draws import joint_vectors, vectors
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.hypotheses import critical

MOST_DRAWS = 1000
"""How many of a posterior's draws stand behind a figure that runs the model once for each."""

MOST_CHEAP_DRAWS = 10_000
"""The same for a formula in the parameters."""

DEFAULT_LEVEL = 0.9


def posterior_vectors(fit: Estimates, post: Any, most: int = MOST_DRAWS, with_latent: bool = False) -> Array:
    """Draws spread evenly over the chains, a row each. An applied fit takes the posterior of the fit it came from.

    Its latent variables are not those of that posterior, and are drawn from their normal approximation.
    """
    if not hasattr(post, "children") or "posterior" not in post.children:
        raise TypeError("`post` must be the posterior that `fit.sample()` gave.")
    draws = np.concatenate(
        joint_vectors(fit, post) if with_latent and not fit.source else vectors(fit.source or fit, post)
    )
    draws, rng = (
        draws[np.linspace(0, len(draws), min(most, len(draws)), endpoint=False, dtype=int)],
        np.random.default_rng(0),
    )
    return np.array([fit.likelihood.with_latent(x, rng) for x in draws]) if with_latent else draws


def credible_level(post: Any, level: float | None) -> float:
    """The probability between `lower` and `upper`, which only a posterior has."""
    if level is None:
        return DEFAULT_LEVEL
    if post is None:
        raise ArgumentError("`level` is that of a posterior's intervals, so it needs `post=fit.sample()`.")
    critical(level)
    return level


def ends(level: float) -> list[float]:
    """The probabilities below the two ends of a central interval."""
    return [(1 - level) / 2, (1 + level) / 2]


def quantiles(values: Array, probabilities: Any) -> Array:
    """Along the first axis. Each is one of the values, since there is no interpolating towards an infinite one."""
    return np.quantile(values, probabilities, axis=0, method="inverted_cdf")


@np.errstate(invalid="ignore")
def summary(values: Array, level: float, index: pd.Index | None = None) -> pd.DataFrame:
    """For values by draw and quantity: the median, half the central 68% range, and an interval.

    These exist where a mean and a standard deviation do not, as for a half-life or a ratio.
    """
    median, below, above, lower, upper = quantiles(values, [0.5, ndtr(-1), ndtr(1), *ends(level)])
    return pd.DataFrame({"estimate": median, "se": (above - below) / 2, "lower": lower, "upper": upper}, index)


def under_posterior(
    fit: Estimates, function: Callable[[Array], Array], post: Any, level: float, index: pd.Index | None = None
) -> pd.DataFrame:
    """The posterior's counterpart of `fit.delta`, for a function of the engine's vector."""
    return summary(np.array([function(x) for x in posterior_vectors(fit, post)]), level, index)


def derive(fit: Estimates, fn: Callable[[pd.Series], float], post: Any, level: float) -> pd.Series:
    layout, index = fit.likelihood.layout, fit.likelihood.index
    draws = posterior_vectors(fit, post, MOST_CHEAP_DRAWS)
    values = np.array([np.ravel(fn(pd.Series(layout.natural(x), index))) for x in draws], float)
    if values.shape[1] != 1:
        raise ValueError(f"The function must give one number, not {values.shape[1]}.")
    if undefined := np.isnan(values).sum():
        raise ValueError(
            f"The function is not a number at {undefined:,} of {len(values):,} draws. Define it there too, or rule "
            "those values out with a prior."
        )
    return summary(values, level).iloc[0].rename(None)


def stratified_uniforms(each: int, draws: int) -> Array:
    """For each draw a column of uniform numbers, evenly spaced both within it and in all, so with little error."""
    offsets = np.random.default_rng(0).permutation(draws) + 0.5
    return (np.arange(each)[:, None] + offsets / draws) / each
