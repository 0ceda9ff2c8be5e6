"""The priors together, cut to the model's support: their density, where they have mass, and whether that is finite."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product

import numpy as np

from mlesuite.base.types import Array
from mlesuite.bayes import priors
from mlesuite.bayes.groups import of_each_draw
from mlesuite.model.estimation import canonical
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import within_support

JUST_INSIDE = 1e-6  # the step into a prior's support, as a part of its width or of the estimate
SIZE_OF_ZERO = 1e-9  # what an estimate of zero counts as in that step
NO_MASS = 1e-12  # a prior with less probability than this on the support excludes it
FAR, LEVEL = 1e3, 0.01  # the factor between the points at which a tail is tried, and an allowance in its log-density
NEXT_TO_ZERO = 1e-6  # a lower bound that only keeps a parameter off zero
MOST_PAIRED = 20  # parameters, among which each pair is tried for a ridge


class JointPrior:
    """`near` is a point of the model's support, such as the MLE. Its functions are `compiled` or not."""

    def __init__(self, likelihood: Likelihood, factors: Sequence[priors.Prior], near: Array, compiled: bool) -> None:
        self.likelihood, self.factors, self.near, self.compiled = likelihood, factors, near, compiled
        problem = likelihood.build_problem(compiled=True) if compiled else likelihood.problem
        self.problem = problem.with_linear_ties(near)
        size = likelihood.layout.size
        ends = np.array(priors.supports(factors, size + len(likelihood.derived_labels)))
        self.limits = self._limits(ends[:, :size])
        """The priors' own lower and upper bounds on the free entries of the engine's vector."""
        self._derived_limits, self._ordered_pairs = ends[:, size:], self._pairs_in_order()
        self.log_density = priors.density(likelihood, factors, compiled)
        """None if it is flat."""

    @property
    def orders_labels(self) -> bool:
        """Whether it has mass only where interchangeable labels are in order."""
        return bool(self._ordered_pairs.size)

    def slack(self, x: Array) -> Array:
        """Values that must be positive: a derived quantity's distances to its prior's ends, and the order of labels."""
        (low, high), (below, above) = self._derived_limits, self._ordered_pairs
        derived = self.likelihood.derived(x) if np.isfinite(self._derived_limits).any() else np.zeros(len(low))
        return np.r_[(derived - low)[np.isfinite(low)], (high - derived)[np.isfinite(high)], x[above] - x[below]]

    def relabelled(self, x: Array) -> Array:
        """Draws by chain in the model's canonical form, unless a prior tells the equivalent points apart."""
        relabelled = of_each_draw(partial(canonical, self.likelihood), x)
        is_moved = (relabelled != x).any(axis=-1)
        before, after = ([self.natural_log_density(draw) for draw in draws[is_moved]] for draws in (x, relabelled))
        is_chosen = any(factor.is_given for factor in self.factors) and not np.allclose(before, after)
        return x if is_chosen else relabelled

    def improper_posterior(self, x: Array) -> list[str]:
        """The parameters along which the posterior has infinite mass, beyond some draws of it."""

        def log_density(x: Array) -> float:
            return self.problem.at(x).value + self.natural_log_density(x)

        # So far out, each search for the mode of latent variables would fail, and slowly.
        ridges = [] if self.likelihood.has_latent else self._level_ridges(log_density, x)
        return list(dict.fromkeys([*self._heavy_tails(log_density, x), *ridges]))

    @np.errstate(all="ignore")
    def _level_ridges(self, log_density: Callable[[Array], float], x: Array) -> list[str]:
        """The parameters that can grow at no cost while a positive one shrinks, as a mean does without reversion.

        Their product is held, so each further stretch of the ridge has as much volume as the last.
        """
        draws, found = x.reshape(-1, len(self.near)), []
        is_free = self.likelihood.free & ~self.likelihood.layout.reciprocal
        lower, upper = self.problem.bounds(self.near)
        pairs = product(
            np.flatnonzero(is_free & np.isinf(upper)), np.flatnonzero(is_free & (lower >= 0) & (lower <= NEXT_TO_ZERO))
        )
        for growing, shrinking in pairs if is_free.sum() <= MOST_PAIRED else ():
            powers = np.subtract(*np.eye(len(is_free))[[growing, shrinking]])
            extreme = draws[abs(draws[:, growing]).argmax()]
            points = [extreme * FAR ** (step * powers) for step in (0, 1, 2)]
            grown, shrunk = extreme * np.where(powers > 0, FAR, 1), extreme * np.where(powers < 0, 0.5, 1)
            has_room = self.problem.contains(grown) and self.problem.contains(shrunk)  # which a sum of one denies
            if powers.any() and extreme[[growing, shrinking]].all() and has_room:
                here, far, further = map(log_density, points)
                if further > far - LEVEL and far > here - np.log(FAR):
                    found.append(self.likelihood.labels[growing])
        return found

    @np.errstate(all="ignore")
    def improper(self, x: Array) -> list[str]:
        """The parameters along which the prior has infinite mass: beyond some draws of it, or against a bound."""
        labels, point = self.likelihood.labels, x.reshape(-1, len(self.near))[0]
        found = [labels[prior.entries[0]] for prior in self.factors if getattr(prior.dist, "is_improper", False)]
        found += self._heavy_tails(self.natural_log_density, x)
        # Near a variance of zero its covariances have no room, which one entry's density does not show.
        layout = self.likelihood.layout
        is_tried = self.likelihood.free & ~layout.reciprocal & [not block.traits.symmetric for block in layout.owners]
        for ends in self.problem.bounds(point):
            for j in np.flatnonzero(is_tried & np.isfinite(ends)):
                nearer = [point + np.eye(len(point))[j] * (ends - point)[j] * (1 - FAR**-power) for power in (1, 2, 3)]
                if (np.diff(list(map(self.natural_log_density, nearer))) > np.log(FAR) - LEVEL).all():
                    found.append(labels[j])
        return list(dict.fromkeys(found))

    def natural_log_density(self, x: Array) -> float:
        """That of the parameters as they are labelled."""
        return 0.0 if self.log_density is None else float(self.log_density(x)[2].sum())

    @np.errstate(all="ignore")
    def _heavy_tails(self, log_density: Callable[[Array], float], x: Array) -> list[str]:
        """The parameters beyond whose furthest draw the density falls no faster than their reciprocal."""
        layout, problem, found = self.likelihood.layout, self.problem, []
        draws = layout.to_internal(x.reshape(-1, layout.size))
        for j in np.flatnonzero(self.likelihood.free):
            extreme, is_entry = draws[abs(draws[:, j]).argmax()], np.arange(layout.size) == j
            base = np.where(is_entry & (extreme == 0), 1.0, extreme)
            far, further, remote = (np.where(is_entry, FAR**power * base, extreme) for power in (1, 2, 10))
            is_tied = problem.ties is not None and not np.allclose(problem.ties(far), problem.ties(extreme))
            if is_tied or not problem.contains(layout.to_internal(remote)):
                continue
            points = [np.where(layout.reciprocal, 1 / values, values) for values in (base, far, further)]
            if (-np.diff(list(map(log_density, points))) < np.log(FAR) + LEVEL).all():
                found.append(self.likelihood.labels[j])
        return found

    @np.errstate(all="ignore")
    def _limits(self, natural: Array) -> Array:
        """They must leave the model some room."""
        layout, problem, x = self.likelihood.layout, self.problem, self.near
        own = [prior for prior in self.factors if prior.entries[-1] < layout.size and not callable(prior.dist)]
        ends = np.sort(layout.to_internal(np.where(layout.reciprocal, natural.clip(0), natural)), axis=0)
        low, high = np.where(problem.free, ends, [[-np.inf], [np.inf]])
        # Where the MLE is outside a prior, the model must allow a point just inside it.
        margin = JUST_INSIDE * np.minimum(high - low, np.where(x == 0, SIZE_OF_ZERO, abs(x)))
        entrance = np.where(x < low, low + margin, np.where(x > high, high - margin, x))
        empty = (low >= high) | (within_support(problem, x, entrance) != entrance)
        empty |= priors.mass_between(own, *self._natural_support()) < NO_MASS
        if names := [f"`{prior.name}`" for prior in own if empty[prior.entries].any()]:
            raise ValueError(f"The prior of {', '.join(names)} puts no weight on values that the model allows.")
        return np.array([low, high])

    def _natural_support(self) -> Array:
        """Each entry's lower and upper end, where these do not move with the others."""
        fixed_ends = np.array(self.problem.bounds(self.near))
        moved = np.array(self.problem.bounds(0.9 * self.near + 1e-3))  # any point at which every entry differs
        ends = np.where(fixed_ends == moved, fixed_ends, [[-np.inf], [np.inf]])
        return np.sort(self.likelihood.layout.to_internal(ends), axis=0)

    def _pairs_in_order(self) -> np.ndarray:
        """The entries that must be below others, over those others. Default priors treat all labels alike."""
        layout, pairs = self.likelihood.layout, []
        for block in layout.blocks:
            entries = np.arange(layout.size)[layout.slices[block.name]]
            if block.traits.sorts_labels and any(prior.is_given for prior in self.factors):
                swapped = self.near.copy()
                is_tied = np.ptp(self.near[entries]) == 0  # as before there are any data
                swapped[entries] = (self.near[entries] + is_tied * np.arange(len(entries)))[::-1]
                if canonical(self.likelihood, swapped) is not swapped:  # or else fixed values tell the labels apart
                    pairs += list(pairwise(entries))
        return np.array(pairs, int).reshape(-1, 2).T
