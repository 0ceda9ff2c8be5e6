"""What the fit of a short rate adds: the cautions on `kappa`."""

from functools import cached_property

import numpy as np

from mlesuite.base.types import Array
from mlesuite.models.common.clock import times
from mlesuite.models.rates.curves import RatesFit

SLOWEST = 1e-6
"""The floor of `kappa`. At zero the drift `kappa theta` would need an infinite `theta`."""

QUASI = (
    "This is a quasi-likelihood: the filter takes the rate's law for normal, with its exact mean and variance. "
    'Prefer the errors of `fit.with_cov("sandwich")`.'
)


class ShortRateFit(RatesFit):
    @cached_property
    def errors(self) -> Array:
        """Where `kappa` is on its floor, `theta` is the drift over that floor, and its error means nothing."""
        return np.where((self.likelihood.index == "theta") & self._never_reverts, np.nan, super().errors)

    def remarks(self) -> list[str]:
        """The bias of `kappa` is about 4 over the span, however often the rate is seen (Tang and Chen, 2009)."""
        span, (is_free, has_theta) = self.model.dt * np.ptp(times((self.source or self).data)), self.likelihood.free[:2]
        if self.data.y.ndim > 1:
            return super().remarks() + [QUASI] * bool(self.output("state_cov_slope").any())
        if not is_free or self.point["kappa"] * span > 40:
            return super().remarks()
        return [
            *super().remarks(),
            f"The sample is short for kappa: over {span:.3g} years its estimate has an upward bias of about "
            f"{(4 if has_theta else 2) / span:.2g} on average, and more frequent rows do not help. "
            "`fit.bootstrap()` corrects it.",
        ]

    @property
    def _never_reverts(self) -> bool:
        return bool(self.likelihood.free[0] and self.point["kappa"] <= SLOWEST)
