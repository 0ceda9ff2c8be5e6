"""Rules that choose among loadings which differ only by a rotation, and so fit equally well.

Each rule rescales the loadings' rows, which frees it of units, and asks that a condition on each pair
of columns be zero.
"""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import ClassVar

import numpy as np
from pytensor.graph import Variable

from mlesuite.base.types import TINY, Array

LEAST_ANGLE = 1e-13
"""Varimax stops when no pair turns by more, in radians. That is a few hundred roundings."""


class Rotation(ABC):
    squares: ClassVar[tuple[float, float]]
    """A row is divided by the square root of this mix of its uniqueness and its squared length."""

    @abstractmethod
    def turn(self, rows: Array, standardised: Array) -> Array:
        """The orthogonal matrix that makes rescaled loadings obey the rule, with the largest factor first."""

    @abstractmethod
    def condition(self, a: Variable, b: Variable) -> Variable:
        """What is zero for two columns that obey the rule."""

    @abstractmethod
    def slopes(self, a: Array, b: Array) -> tuple[Array, Array]:
        """The condition's gradient in each of the two columns."""

    def sizes[T: (Array, Variable)](self, loading: T, uniqueness: T) -> T:
        """What each row is divided by, as a column."""
        return (self.squares[0] * uniqueness + self.squares[1] * (loading**2).sum(axis=1) + TINY)[:, None] ** 0.5

    def rotate(self, loading: Array, uniqueness: Array) -> Array:
        """The loadings that obey the rule, and whose columns on the correlation scale have positive sums."""
        standardised = loading / np.sqrt((loading**2).sum(axis=1) + uniqueness)[:, None]
        turn = self.turn(loading / self.sizes(loading, uniqueness), standardised)
        return loading @ (turn * np.copysign(1, standardised.sum(axis=0) @ turn))

    def normals(self, loading: Array, uniqueness: Array) -> Array:
        """For each pair of factors, the condition's gradient in the loadings and then the uniquenesses."""
        (d, k), sizes = loading.shape, self.sizes(loading, uniqueness)
        rows, normals = loading / sizes, np.zeros((k * (k - 1) // 2, d * k + d))
        for normal, (a, b) in zip(normals, combinations(range(k), 2)):
            slopes = np.zeros((d, k))
            slopes[:, a], slopes[:, b] = self.slopes(rows[:, a], rows[:, b])
            outward = (slopes * rows).sum(axis=1, keepdims=True)
            normal[: d * k] = ((slopes - self.squares[1] * rows * outward) / sizes).ravel()
            normal[d * k :] = (-self.squares[0] / 2 * outward / sizes**2).ravel()
        return normals


class Principal(Rotation):
    """loading' diag(1 / uniqueness) loading is diagonal, and descending."""

    squares = (1.0, 1e-10)  # the second gives the rule its limit where a uniqueness is zero

    def turn(self, rows: Array, standardised: Array) -> Array:
        return np.linalg.svd(rows, full_matrices=False)[2].T

    def condition(self, a: Variable, b: Variable) -> Variable:
        return (a * b).sum(axis=0)

    def slopes(self, a: Array, b: Array) -> tuple[Array, Array]:
        return b, a


class Varimax(Rotation):
    """The squared loadings vary most within each column, with rows of unit length (Kaiser, 1958)."""

    squares = (0.0, 1.0)

    def turn(self, rows: Array, standardised: Array) -> Array:
        """Turn each pair of columns to its best angle, in sweeps, starting from the principal axes."""
        turn = np.linalg.svd(standardised, full_matrices=False)[2].T
        for _ in range(1000):
            largest = 0.0
            for pair in map(list, combinations(range(len(turn)), 2)):
                squares = (rows @ turn[:, pair] @ [1, 1j]) ** 2
                angle = np.angle(((squares - squares.mean()) ** 2).sum()) / 4
                turn[:, pair] = turn[:, pair] @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
                largest = max(largest, abs(angle))
            if largest < LEAST_ANGLE:
                break
        return turn[:, np.argsort(-((standardised @ turn) ** 2).sum(axis=0))]

    def condition(self, a: Variable, b: Variable) -> Variable:
        contrast = a**2 - b**2
        return (a * b * (contrast - contrast.mean(axis=0))).sum(axis=0)

    def slopes(self, a: Array, b: Array) -> tuple[Array, Array]:
        contrast, product = a**2 - b**2 - (a**2 - b**2).mean(), a * b - (a * b).mean()
        return b * contrast + 2 * a * product, a * contrast - 2 * b * product


ROTATIONS = {None: Principal(), "varimax": Varimax()}
