"""The parametric bootstrap: bias, standard errors and intervals."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from mlesuite.base.options import require_count
from mlesuite.base.types import Array, Mask
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.hypotheses import critical
from mlesuite.inference.intervals import cut_to_support, profile_ends
from mlesuite.model.estimation import re_estimate
from mlesuite.model.jobs import keeping_partial, replicate
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import resample
from mlesuite.optimize.maximise import DENSE
from mlesuite.optimize.problem import Solution

MILD_BIAS = 0.25
"""The median bias, in standard errors, beyond which a 95% percentile interval needs the last 0.7% of the draws."""

WILD = 2.5  # a standard deviation of so many half 68% ranges comes from a few draws


def bootstrap(
    fit: Estimates, level: float, draws: int, seed: int, executor: Executor | None, names: Sequence[str] | None
) -> pd.DataFrame:
    """Refit data simulated from the fit, and sum up the estimates of parameters and derived quantities."""
    require_count("draws", draws, 10)
    critical(level)
    fit.require_maximum("a bootstrap")
    likelihood = fit.likelihood
    labels = likelihood.labels + likelihood.derived_labels
    rows = labels if names is None else likelihood.choose(names, labels)
    found = bootstrapped(partial(_replicate, likelihood, fit.solution), draws, seed, executor)
    estimates = np.r_[fit.values, likelihood.derived(fit.solution.x)]
    centre, se, wild = centre_and_sd(found)
    with np.errstate(all="ignore"):
        bias, size = centre - estimates, len(fit.values)
        corrected = estimates - bias
        corrected[:size] = cut_to_support(fit, corrected[:size])
        # A derived quantity's support is unknown, so beyond the draws it is taken at the corrected parameters.
        beyond = wild | (corrected < found.min(axis=0)) | (corrected > found.max(axis=0))
        inside = likelihood.problem.clip(likelihood.layout.to_internal(corrected[:size]))
        corrected[size:] = np.where(beyond[size:], likelihood.derived(inside), corrected[size:])
    table = pd.DataFrame({"estimate": estimates, "bias": bias, "corrected": corrected, "se": se}, labels)
    table[["lower", "upper"]], cutoffs = _percentiles_or_cutoffs(fit, level, table["estimate"], found)
    table.iloc[np.flatnonzero(likelihood.is_fixed(fit.solution.x)), 1:] = np.nan
    table.attrs["failed"] = draws - len(found)
    with keeping_partial(lambda: table.loc[rows]):
        if size <= DENSE and (profiled := [label for label in cutoffs if label in rows]):
            table.loc[profiled, ["lower", "upper"]] = profile_ends(fit, {label: cutoffs[label] for label in profiled})
    return table.loc[rows]


def _percentiles_or_cutoffs(
    fit: Estimates, level: float, estimates: pd.Series, draws: Array
) -> tuple[Array, dict[str, Array]]:
    """Bias-corrected percentiles, and for the labels where those fail, a profile's cut-offs with the same correction.

    The signed root of the likelihood ratio plus `z0` is normal to second order (DiCiccio and Efron, 1992),
    and that takes nothing from the tails of the draws. Where the fit has critical values of its own, they
    stand, since the bias then changes too fast for draws at the estimate to measure it.
    """
    if (len(draws) + 1) * (1 - level) / 2 < 1:  # no draw is expected beyond either end
        return np.full((len(estimates), 2), np.nan), {}
    normal, own = critical(level) * np.array([-1, 1]), fit.critical_values(level, list(estimates.index))
    has_own = (own != normal).any(axis=1)
    cutoffs = np.where(has_own[:, None], own, normal + median_bias(draws, estimates.to_numpy())[:, None])
    ends = bias_corrected(draws, estimates.to_numpy(), level)
    failed = has_own | np.isnan(ends).any(axis=1)
    failed &= ~fit.likelihood.is_fixed(fit.solution.x)
    ends[failed] = np.nan
    return ends, dict(zip(estimates.index[failed], cutoffs[failed]))


def bootstrapped(
    statistic: Callable[[np.random.Generator], Array | float | None], draws: int, seed: int, executor: Executor | None
) -> Array:
    """A statistic of each simulated sample that has one, which most must."""
    found = [value for value in replicate(statistic, draws, seed, "Bootstrapping", executor) if value is not None]
    if len(found) < draws / 2:
        raise ValueError(f"Only {len(found)} of {draws} simulated samples had a maximum, too few for a bootstrap.")
    return np.array(found)


def _replicate(likelihood: Likelihood, solution: Solution, rng: np.random.Generator) -> Array | None:
    x = re_estimate(resample(likelihood, solution.x, rng), solution)
    return None if x is None else np.concatenate([likelihood.layout.natural(x), likelihood.derived(x)])


@np.errstate(all="ignore")
def centre_and_sd(draws: Array) -> tuple[Array, Array, Mask]:
    """Each column's mean and standard deviation, and whether it is too wild to have them.

    A ratio or a half-life has no mean. The median and half the central 68% range then stand in.
    """
    low, median, high = np.quantile(draws, [0.1587, 0.5, 0.8413], axis=0, method="closest_observation")
    mean, sd, half = draws.mean(axis=0), draws.std(axis=0, ddof=1), (high - low) / 2
    wild = ~np.isfinite(sd) | ((sd > WILD * half) & (half > 0))
    return np.where(wild, median, mean), np.where(wild, half, sd), wild


def median_bias(draws: Array, estimates: Array) -> Array:
    """Efron's `z0` of each column: the normal quantile of the fraction of draws below the estimate.

    Draws that tie with the estimate, as on a bound, count on whichever side shows less bias.
    """
    below = np.clip(len(draws) / 2, (draws < estimates).sum(axis=0), len(draws) - (draws > estimates).sum(axis=0))
    return ndtri((below + 0.5) / (len(draws) + 1))


def bias_corrected(draws: Array, estimates: Array, level: float) -> Array:
    """Efron's bias-corrected percentile interval of each column, as a row.

    It is missing where it cannot be trusted: under a strong bias, on a bound, or at the outermost draw.
    """
    z0 = median_bias(draws, estimates)
    probabilities = ndtr(2 * z0[:, None] + critical(level) * np.array([-1, 1]))
    ranks = np.rint(probabilities * (len(draws) + 1)).astype(int).clip(1, len(draws)) - 1
    ends = np.take_along_axis(np.sort(draws, axis=0).T, ranks, axis=1)
    outermost = ((ranks == 0) | (ranks == len(draws) - 1)).any(axis=1)
    ends[(abs(z0) > MILD_BIAS) | outermost | (draws == estimates).any(axis=0)] = np.nan
    return ends
