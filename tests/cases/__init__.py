"""The table that every model joins. Each module here lists its `CASES`.

`test_every_model.py` runs them through the shared checks, and `benchmarks/sweep.py` through the
reliability sweep.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules

import numpy as np

from mlesuite import Model


@dataclass(frozen=True)
class Case:
    model: Model
    truth: dict[str, float]
    """An interior point, well identified with `n` rows."""

    powers: dict[str, float] | None
    """The power of the data's unit in each parameter, by label or bare name (0 if absent).
    None where the model fixes the units, or changes with them in another way."""

    real: Callable[[], tuple] | None = None
    """The arguments of `fit` for the model's real data set, on which it must sample well."""

    n: int = 1000
    given: Callable[[np.random.Generator, int], dict] = lambda rng, n: {}
    """Keywords of `simulate`. Those that `fit` takes are passed to it too."""

    edges: Sequence[dict[str, float]] = ()
    """Changes to `truth` that put it near or on bounds, for the sweep."""

    sizes: Sequence[int] = (20, 50, 100, 250, 500, 1000, 5000, 100_000)
    dirty: bool = True
    """Whether the sweep may add outliers and ties."""

    regular: bool = True
    """False if the support moves with a parameter, so that there are no scores or errors."""

    label: str = ""
    """Tells apart cases of one model."""

    @property
    def name(self):
        return f"{self.model.title} {self.label}".strip()

    def sample(self, seed, n=None, truth=None):
        """Simulated observations, and the keywords that go with them into `fit`."""
        n = n or self.n
        given = self.given(np.random.default_rng([seed, 1]), n)
        y = self.model.simulate(truth or self.truth, n, seed=seed, **given)
        return y, {name: value for name, value in given.items() if self.model.takes(name)}


def all_cases():
    return [case for module in iter_modules(__path__) for case in import_module(f"{__name__}.{module.name}").CASES]
