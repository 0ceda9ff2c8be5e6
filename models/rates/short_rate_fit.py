"""What the fit of a short rate adds: inference near a unit root, from which one series is seldom far."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mlesuite.base.clock import times
from mlesuite.base.types import Array, Mask
from mlesuite.inference.hypotheses import critical
from mlesuite.models.rates.curves import RatesFit

SLOWEST = 1e-6
"""The floor of `kappa`. At zero the drift `kappa theta` would need an infinite `theta`."""

QUASI = (
    "This is a quasi-likelihood: the filter takes the rate for normal, with its exact mean and variance. "
    "Prefer robust_se."
)

UNIT_ROOT_MEAN, UNIT_ROOT_SD = 1.3, 0.75
"""Of kappa's t statistic next to a unit root, by simulation. At the root itself, Dickey and Fuller's has 1.53 and 0.84.

Its distance from a standard normal fades as `1 / sqrt(1 + d^2)`, at `d` standard errors from the root.
"""

THETA_IS_NORMAL = 6.0
"""How many standard errors `kappa` must be from zero for a test of `theta` at 5% to reject under 8% of true nulls."""

NO_LIMIT = 100  # a `theta` of so many times the highest rate is a drift over a vanishing `kappa`


class ShortRateFit(RatesFit):
    """The fit of Vasicek or CIR, whose intervals allow for a unit root."""

    @cached_property
    def errors(self) -> Array:
        """Where `kappa` is on its floor, `theta` is the drift over that floor, and its standard error means nothing."""
        return np.where((self.likelihood.index == "theta") & self._never_reverts, np.nan, super().errors)

    def critical_values(self, level: float, labels: Sequence[str]) -> Array:
        """`kappa` gets ones nearer Dickey and Fuller's. `theta` gets a t's, as its standard error rests on `kappa`."""
        normal = super().critical_values(level, labels)
        if not self._estimates_reversion:
            return normal
        kappa = far = np.array([-1, 1]) * critical(level)
        for _ in range(20):  # the distance is that of the interval's end, so the two are found together
            nearness = 1 / np.hypot(1, (self._kappa_z + kappa).clip(0))
            kappa = far + nearness * (UNIT_ROOT_SD * far - UNIT_ROOT_MEAN - far)
        theta = np.array([-1, 1]) * stdtrit(max(self._kappa_z**2, 1), (1 + level) / 2)
        own = {"kappa": kappa, "feller_ratio": kappa, "half_life": -kappa[::-1], "theta": theta}
        return np.array([own.get(label, pair) for label, pair in zip(labels, normal)]).reshape(-1, 2)

    def conf_int(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """As for any fit, but that `theta` of one series has Fieller's interval in place of Wald's."""
        table = super().conf_int(level, method, names=names, **options)
        if method == "wald" and "theta" in table.index and self._estimates_reversion and self.errors[1] > 0:
            table.loc["theta"] = self._fieller(level).clip(self.likelihood.problem.bounds(self.solution.x)[0][1])
        return table

    def _stands_for_infinity(self, label: str) -> float:
        return NO_LIMIT * np.nanmax(abs(self.data.y)) if label == "theta" and self._estimated[0] else np.inf

    def _fieller(self, level: float) -> Array:
        """`theta` is the drift over `kappa`, and a ratio has no limits while its denominator may be zero."""
        quantile = self.critical_values(level, ["theta"])[0, 1]
        if self._kappa_z <= quantile:
            return np.array([-np.inf, np.inf])
        cov_root = self.cov_root[:2] / np.array([[self.point["kappa"]], [1]])
        (of_log_kappa, crossed), (_, of_theta) = quantile**2 * cov_root @ cov_root.T
        reach = np.sqrt(crossed**2 + (1 - of_log_kappa) * of_theta)
        return self.point["theta"] + (np.array([-reach, reach]) - crossed) / (1 - of_log_kappa)

    def near_unit_root(self, null: Array) -> Mask:
        """`theta` is undefined at a unit root, so its tests fail near one too.

        A panel's curves identify `kappa`, unless a free risk premium adds to it in their speed, as in CIR.
        """
        premium_is_free = "risk_premium" in self.likelihood.index[self.likelihood.free]
        if self.data.y.ndim > 1 and not (premium_is_free and self._is_square_root):
            return np.zeros(len(null), bool)
        is_near = self._estimates_reversion and self._kappa_z < THETA_IS_NORMAL
        return super().near_unit_root(null) | ((self.likelihood.index == "theta") & ~np.isnan(null) & is_near)

    def remarks(self) -> list[str]:
        """The bias of `kappa` is about 4 over the span, however often the rate is seen (Tang and Chen, 2009)."""
        span, (is_free, has_theta) = self.model.dt * np.ptp(times((self.source or self).data)), self._estimated
        if self.data.y.ndim > 1:
            return [*super().remarks(), QUASI] if self._is_square_root else super().remarks()
        if not is_free or self.point["kappa"] * span > 40:  # the bias is then under a tenth of the estimate
            return super().remarks()
        return [
            *super().remarks(),
            f"The sample is short for kappa: over {span:.3g} years its estimate has an upward bias of about "
            f"{(4 if has_theta else 2) / span:.2g} on average, and more frequent rows do not help. "
            "`fit.bootstrap()` corrects it.",
        ]

    @property
    def _estimates_reversion(self) -> bool:
        """Whether `kappa` and `theta` are both learnt from one path. A panel has the shape of its curves as well."""
        return bool(self.data.y.ndim == 1 and self._estimated.all())

    @property
    def _estimated(self) -> Mask:
        """Whether `kappa` and `theta` are. A fixed half-life decides the first."""
        return ~self.likelihood.is_fixed(self.solution.x)[:2]

    @property
    def _kappa_z(self) -> float:
        """How many standard errors `kappa` is from a unit root. Zero on its floor."""
        return float(np.nan_to_num(self.point["kappa"] / self.errors[0]))

    @property
    def _is_square_root(self) -> bool:
        """Whether a panel's rate has a variance that grows with it, as in CIR."""
        return bool(self.output("state_cov_slope").any())

    @property
    def _never_reverts(self) -> bool:
        return bool(self._estimated[0] and self.point["kappa"] <= SLOWEST)
