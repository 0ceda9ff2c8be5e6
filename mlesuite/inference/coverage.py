"""Kupiec's (1995) and Christoffersen's (1998) likelihood ratios of a series of breaches, with exact distributions.

With few breaches the ratios are far from chi-square. They depend on the series only through a `Pattern`,
and the series that have each pattern can be counted.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, gammaln, xlogy

from mlesuite.base.types import Array, Mask

type Counts = Any
"""A whole number, or an array of them. NumPy's stubs cannot follow sums of such a union."""

MANY_REPEATS = 25
"""Where this many breaches are expected to follow another, the chi-square is as good as counting."""

NEGLIGIBLE = 1e-15
"""The probability of the numbers of breaches that are left out of a count."""

TIE = 1e-9
"""Ratios this close differ only by rounding."""


class Pattern(NamedTuple):
    """What the ratios see of a series. Each field but `days` may be an array, for many patterns at once."""

    days: int
    breaches: Counts
    repeats: Counts
    """The breaches that follow a breach."""

    first: Counts
    last: Counts
    """Whether the first day, and the last, is a breach."""

    def kupiec(self, tail_probability: float) -> Array:
        """Are there as many breaches as promised?"""
        return _likelihood_ratio(
            [self.days - self.breaches, self.breaches], self.days * np.array([1 - tail_probability, tail_probability])
        )

    def independence(self) -> Array:
        """Is a breach as likely after a breach as after a quiet day?"""
        steps, before, after = self.days - 1, self.breaches - self.last, self.breaches - self.first
        counts = [self.repeats, before - self.repeats, after - self.repeats, steps - before - after + self.repeats]
        expected = [i * j / max(steps, 1) for i in (before, steps - before) for j in (after, steps - after)]
        return _likelihood_ratio(counts, expected)

    def log_count(self) -> Array:
        """The log of the number of series with this pattern: the ways to cut both kinds of day into their runs."""
        runs = self.breaches - self.repeats
        quiet_runs = runs + 1 - self.first - self.last
        return _log_cuts(self.breaches, runs) + _log_cuts(self.days - self.breaches, quiet_runs)


def tests(breach: Mask, tail_probability: float) -> dict[str, tuple[float, float]]:
    """Each ratio and its p-value. That of independence is given the number of breaches, so it holds at any rate."""
    from scipy.stats import binom

    days, breaches = len(breach), int(breach.sum())
    seen = Pattern(days, breaches, int((breach[1:] & breach[:-1]).sum()), int(breach[0]), int(breach[-1]))
    kupiec, independence = float(seen.kupiec(tail_probability)), float(seen.independence())
    both = kupiec + independence

    counts, alike = np.arange(days + 1), _patterns(days, np.array([breaches]), breaches)
    kupiec_pvalue = _mid_p(
        kupiec, seen._replace(breaches=counts).kupiec(tail_probability), binom.logpmf(counts, days, tail_probability)
    )
    independence_pvalue = _mid_p(independence, alike.independence(), alike.log_count())
    if days * tail_probability**2 > MANY_REPEATS:
        both_pvalue = float(chdtrc(2, both))
    else:
        low, high = binom.interval(1 - NEGLIGIBLE, days, tail_probability)
        every = _patterns(days, np.arange(int(low), int(high) + 1), int(min(high, 5 * MANY_REPEATS)))
        log_chances = (
            every.log_count()
            + xlogy(every.breaches, tail_probability)
            + xlogy(days - every.breaches, 1 - tail_probability)
        )
        both_pvalue = _mid_p(both, every.kupiec(tail_probability) + every.independence(), log_chances)
    return {
        "kupiec": (kupiec, kupiec_pvalue),
        "independence": (independence, independence_pvalue),
        "conditional_coverage": (both, both_pvalue),
    }


def _patterns(days: int, breaches: NDArray[np.int_], most_repeats: int) -> Pattern:
    """Every possible pattern with one of these numbers of breaches."""
    fields = [axis.ravel() for axis in np.meshgrid(breaches, np.arange(most_repeats + 1), [0, 1], [0, 1])]
    possible = np.isfinite(Pattern(days, *fields).log_count())
    return Pattern(days, *(field[possible] for field in fields))


def _log_cuts(days: Counts, runs: Counts) -> Array:
    """The log of the number of ways to cut days into runs, none of them empty."""
    with np.errstate(invalid="ignore"):
        ways = gammaln(days) - gammaln(runs) - gammaln(days - runs + 1)
    return np.where((runs >= 1) & (runs <= days), ways, np.where((runs == 0) & (days == 0), 0, -np.inf))


def _likelihood_ratio(counts: list[Counts], expected: Iterable[float | Array]) -> Array:
    return np.maximum(2 * sum(xlogy(count, count) - xlogy(count, mean) for count, mean in zip(counts, expected)), 0)


def _mid_p(statistic: float, outcomes: Array, log_weights: Array) -> float:
    """The chance of a larger ratio and half that of an equal one, which keeps a discrete test nearest its size."""
    if statistic < TIE:
        return 1.0
    weights = np.exp(log_weights - log_weights.max())
    return (weights[outcomes > statistic + TIE].sum() + weights[outcomes > statistic - TIE].sum()) / 2 / weights.sum()
