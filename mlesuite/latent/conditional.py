"""The latent variables given the parameters and the data: their mode, and the normal approximation around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from mlesuite.base.types import TINY, Array
from mlesuite.compiler.kernel import Kernel
from mlesuite.latent.joint import JointDensity
from mlesuite.likelihood.distributions import LOG_2PI
from mlesuite.sparse.factor import Factor, inner
from mlesuite.sparse.structure import Structure

TOLERANCE = 1e-12
"""Of the squared Newton step, in standard deviations. It leaves differences of the outer gradient smooth."""

ROUNDED = 1e-8  # a squared step that counts as converged once rounding stops it from shrinking
MOST_TRIALS, MOST_HALVINGS = 150, 50
DAMPINGS = 1e-3 * 4.0 ** np.arange(25)  # each times the diagonal, which is added until the Hessian is positive definite
ARMIJO, SUM_ROUNDING = 1e-4, 1e-13

type Start = Callable[[Sequence[np.ndarray], Array], Array]


@dataclass(frozen=True)
class Mode:
    x: Array
    u: Array
    value: float
    """The joint log-density."""

    slope: Array
    """What the tolerance has left of its gradient in `u`."""

    factor: Factor

    @cached_property
    def log_volume(self) -> float:
        """Minus the normal approximation's log-density at its centre."""
        return (len(self.u) * LOG_2PI - self.factor.log_det) / 2


class Cotangents(NamedTuple):
    """The gradient of some joint log-densities at points `u + R @ z`, while the mode and `R` stay. They add."""

    x: Array
    u: Array
    factor: Array


class Conditional:
    """It starts each search at the last mode, so it belongs to one thread."""

    def __init__(
        self, joint: JointDensity, structure: Structure, arrays: Sequence[np.ndarray], start: Start, compiled: bool
    ) -> None:
        self.joint, self.structure, self.arrays, self._compiled = joint, structure, arrays, compiled
        self._start, derivatives = start, joint.derivatives(structure)
        self._derivatives, count = derivatives, derivatives.count
        spare = np.zeros((-len(structure.seeds) % count, structure.size))
        self._seeds = np.concatenate([structure.seeds, spare]).reshape(-1, count, structure.size)
        self._second, self._last = self.bound(derivatives.second), np.zeros(0)

    def bound(self, kernel: Kernel) -> Callable:
        """One of the joint density's functions, on these data."""
        return kernel.on(self.arrays, self._compiled)

    @cached_property
    def at_point(self) -> Callable:
        return self.bound(self.joint.at_point)

    @cached_property
    def _third(self) -> Callable:
        return self.bound(self._derivatives.third)

    @cached_property
    def _of_mode(self) -> Callable:
        return self.bound(self.joint.of_mode)

    def typical(self, x: Array) -> Array:
        return self._start(self.arrays[:-1], x)

    @np.errstate(all="ignore")
    def is_defined(self, x: Array) -> bool:
        """Whether the joint density has a Hessian at these parameters."""
        value, _, hessian = self._expansion(x, self._last if len(self._last) else self.typical(x))
        return isfinite(value + hessian.sum())

    def mode(self, x: Array, tolerance: float = TOLERANCE) -> Mode | None:
        """None unless a search ends where the slope vanishes and the Hessian is positive definite."""
        found = self.search(x, self._last, tolerance) if len(self._last) else None
        found = found or self.search(x, self.typical(x), tolerance)
        self._last = found.u if found else self._last
        return found

    def forget(self) -> None:
        """Start the next search afresh."""
        self._last = np.zeros(0)

    def mean(self, mode: Mode) -> Array:
        return mode.u + mode.factor.solve(self.skew(mode))

    def draw(self, mode: Mode, rng: np.random.Generator) -> Array:
        """From the normal approximation, centred on the mean."""
        return self.mean(mode) + mode.factor.root(rng.standard_normal(len(mode.u)))

    @np.errstate(all="ignore")
    def search(self, x: Array, u: Array, tolerance: float = TOLERANCE) -> Mode | None:
        """Newton's method, damped where the density is not concave."""
        value, gain, before, step, halvings = -inf, 0.0, inf, np.zeros(len(u)), 0
        for _ in range(MOST_TRIALS):
            moved = u + step
            found, slope, hessian = self._expansion(x, moved)
            rounding = SUM_ROUNDING * (abs(value) + len(u)) + ROUNDED * (gain < ROUNDED)
            if not found > value + ARMIJO * gain - rounding:
                step, gain, halvings = step / 2, gain / 2, halvings + 1
                if halvings > MOST_HALVINGS or not TOLERANCE < gain < inf:
                    return None
                continue
            u, value, factor = moved, found, self.structure.factor(hessian)
            if (damped := factor or self._damped(hessian)) is None:
                return None
            step = damped.solve(slope)
            gain = inner(step, slope)
            if gain < tolerance or before / 2 < gain < ROUNDED:
                return Mode(x, u, value, slope, factor) if factor else None
            before = gain
        return None

    def _expansion(self, x: Array, u: Array) -> tuple[float, Array, Array]:
        """The joint log-density, its slope and the Hessian's entries."""
        value, found = self._second(x, u, *self._seeds[0])
        slope, products = found[: len(u)], found[len(u) :]
        if len(self._seeds) > 1:
            products = np.concatenate([products, *(self._second(x, u, *rest)[1][len(u) :] for rest in self._seeds[1:])])
        return float(value), slope, -products.take(self.structure.places)

    def _damped(self, hessian: Array) -> Factor | None:
        diagonal = np.zeros(len(hessian))
        diagonal[: self.structure.size] = abs(hessian[: self.structure.size])
        diagonal[: self.structure.size] += diagonal.mean() + TINY
        factors = (self.structure.factor(hessian + damping * diagonal) for damping in DAMPINGS)
        return next(filter(None, factors), None) if np.isfinite(hessian).all() else None

    # Derivatives in the parameters, as the mode and the Hessian move with them

    def laplace(self, mode: Mode) -> tuple[float, Array]:
        """Laplace's approximation to the log-likelihood, and its gradient."""
        in_x, in_u = self._through_hessian(mode, -mode.factor.log_det_gradient() / 2)
        moved = mode.factor.solve(in_u + mode.slope)
        gradient = in_x + self._of_mode(mode.x, mode.u, np.ones(()), moved)[1]
        return mode.value + mode.log_volume + inner(moved, mode.slope), gradient  # with the last Newton step's effect

    def skew(self, mode: Mode) -> Array:
        """The slope of `log_volume` in `u`. To first order, the mean is the mode plus a Newton step along it."""
        return self._through_hessian(mode, -mode.factor.log_det_gradient() / 2)[1]

    def total_gradient(self, mode: Mode, cotangents: Cotangents) -> Array:
        """That of the log-densities behind the `cotangents`, plus that of the mode's `log_volume`."""
        in_x, in_u = self._through_hessian(mode, mode.factor.pull_back(cotangents.factor, -0.5))
        moved = mode.factor.solve(in_u + cotangents.u)
        return cotangents.x + in_x + self._of_mode(mode.x, mode.u, np.zeros(()), moved)[1]

    def _through_hessian(self, mode: Mode, in_entries: Array) -> tuple[Array, Array]:
        """From a gradient in the Hessian's entries to those in `x` and in `u`."""
        cotangents = np.zeros(self._seeds.shape)
        cotangents.reshape(-1)[self.structure.places] = -in_entries
        parts = (self._third(mode.x, mode.u, *seeds, *each)[1] for seeds, each in zip(self._seeds, cotangents))
        gradient = reduce(np.add, parts)
        return gradient[: len(mode.x)], gradient[len(mode.x) :]
