"""Models that put a curve through quotes, which differ from it by `noise`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Array, Params
from mlesuite.model.likelihood import Likelihood

ABOVE_ANY_FLOOR = 1e12


@dataclass(frozen=True)
class Calibration(ms.Model):
    """Its last parameter is `noise`, whose floor is `least_noise` for quotes of unit weight."""

    least_noise: ClassVar[float]
    """Just above the pricer's error, so that exact quotes have a maximum."""

    independent_rows = True

    def on_placeholder_data(self, params: Params, n: int | None, **given: Any) -> tuple[Likelihood, Array]:
        """Simulation, unlike a likelihood, can do with no noise at all."""
        noise = params.get("noise", np.inf)
        if not 0 <= noise < np.inf:
            return super().on_placeholder_data(params, n, **given)
        likelihood, x = super().on_placeholder_data(dict(params) | {"noise": ABOVE_ANY_FLOOR}, n, **given)
        return likelihood, np.append(x[:-1], noise)
