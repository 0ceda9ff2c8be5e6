"""Dynamic conditional correlation (Engle, 2002; Cappiello et al., 2006), and Bollerslev's (1990) constant one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy.linalg import eigvalsh

import mlesuite as ms
from mlesuite.base.options import require_option
from mlesuite.base.types import Array, Mask, Point
from mlesuite.base.units import require_returns
from mlesuite.models.correlation.fit import BookFit, DCCFit
from mlesuite.models.correlation.panel import panel_of, usable
from mlesuite.models.correlation.recursion import Coefficients, CovarianceRecursion
from mlesuite.models.correlation.simulation import WithTarget, draw_rows
from mlesuite.models.volatility.garch import GARCH
from mlesuite.stages.model import TwoStage

INTEGRATED = "The persistence is at its cap, so shocks to the correlations never fade."
OTHER_STARTS = (0.003, 0.995), (0.1, 0.5), (0.03, 0.0), (0.02, 0.9)


@dataclass(frozen=True)
class Correlation(CovarianceRecursion):
    """The second stage: standardised residuals, whose correlation is Q scaled to a unit diagonal."""

    asymmetric: bool = False
    constant: bool = False

    fit_class = BookFit
    is_correlation = True

    def equations(self) -> list[str]:
        asymmetry = " + g (n n' - mean n n'),  n = min(z, 0)" if self.asymmetric else ""
        recursion = "mean z z'" if self.constant else f"(1 - a - b) mean z z' + a z z' + b Q(t){asymmetry}"
        return [f"z(t) ~ {self.dist}, with the correlations of Q(t)", f"Q(t+1) = {recursion}"]

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        """The largest eigenvalue of the mean bad news, in units of the target, caps `g`."""
        if not self.asymmetric:
            return super().inputs(data)
        falls, target = panel_of(data).y.clip(max=0), panel_of(data).target
        return super().inputs(data) | {"largest_bad_news": eigvalsh(falls.T @ falls / len(falls), target)[-1:]}

    def declare(self, largest_bad_news: Variable | None) -> dict[str, Variable]:
        a = ms.parameter("a", 0.0, 1.0)
        values = {"a": a, "b": ms.parameter("b", 0.0, 1 - a, at_upper=INTEGRATED)}
        if largest_bad_news is not None:
            values["g"] = ms.parameter("g", 0.0, (1 - a - values["b"]) / largest_bad_news[0], at_upper=INTEGRATED)
        if not self.constant:
            persistence = pm.Deterministic("persistence", a + values["b"] + values.get("g", 0.0) / 2)
            pm.Deterministic("half_life", pt.switch(persistence < 1, np.log(0.5) / pt.log(persistence), np.inf))
        return values

    def coefficients(self, point: Point) -> Coefficients:
        return Coefficients(point["a"], point["b"], point.get("g"))

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array:
        return draw_rows(self, point, data, rng)

    def constants(self) -> dict[str, float]:
        return {"a": 0.0, "b": 0.0} if self.constant else {}

    def start(self, data: ms.Data) -> Point:
        """The more assets share one `a`, the less of any day's news is true of them all."""
        a = 0.02 if self.is_composite(data) else 0.06 / len(data.names) ** 0.75
        return self._start(a, 0.975 - a)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        return (self._start(*pair) for pair in OTHER_STARTS)

    def _start(self, a: float, b: float) -> Point:
        return {"a": a, "b": b, "g": a / 4} | self.errors.start()

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Rival maxima come with little evidence that correlations move, or that their moves last."""
        has_news = any(point[name] > 2.5 * se[name] for name in ("a", "g") if name in point)
        return not self.constant and not (has_news and point["b"] > 4 * se["b"])

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if point["a"] or point.get("g"):
            return None
        message = "a is zero, so news does not move the correlations, and b means nothing. Use `CCC`."
        return ms.Diagnosis("not_identified", message, ("b",))


@dataclass(frozen=True)
class ConditionalCorrelation(TwoStage):
    """What `DCC` and `CCC` share."""

    margin: ms.Model = GARCH()  # noqa: RUF009  (immutable)
    dist: Literal["normal", "t"] = "normal"

    fit_class = DCCFit

    def equations(self) -> list[str]:
        return [f"Each asset follows {self.margin.title}, with standardised residuals z", *self.dependence.equations()]

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)

    def check(self, data: ms.Data) -> None:
        self.dependence.check(data)

    def traded(self, data: ms.Data) -> Array:
        return usable(data.y)

    def seen(self, residuals: ms.Data) -> Mask:
        return panel_of(residuals).seen

    def placeholder_data(self, n: int | None, labels: Iterable[str], correlation: Any = None, **given: Any) -> ms.Data:
        """Make a book to simulate into.

        Parameters
        ----------
        correlation : array_like, optional
            The long-run correlation matrix, which is no parameter. By default it is the identity.
        """
        return WithTarget.of(super().placeholder_data(n, labels, **given), correlation)


@dataclass(frozen=True)
class DCC(ConditionalCorrelation):
    """A book whose assets each follow a `margin`, and whose correlations follow their standardised residuals.

    If `asymmetric`, joint falls raise them more than joint rises. `likelihood="auto"` is `"full"` up to 50 columns, and
    beyond that the `"composite"` of pairs.

    Parameters
    ----------
    margin : Model, default GARCH()
        The volatility model of each asset. It can have no latent state and no regressors.
    dist : {"normal", "t"}, default "normal"
        The joint distribution of the standardised residuals, which risk follows. The t has `nu` degrees of freedom. The
        margin's own `dist` serves only its estimates.
    asymmetric : bool, default False
        Whether the recursion has the term in `g`.
    likelihood : {"auto", "full", "composite"}, default "auto"
        The likelihood of all the assets together, or the composite of pairs, which has no AIC and no posterior.
        `"auto"` takes the composite beyond 50 columns, or with no more rows than columns.

    Notes
    -----
    With `z` for the residuals over their volatilities and `n = min(z, 0)`, the correlations are those of::

        Q(t+1) = (1 - a - b) mean(z z') + a z z' + b Q(t) + g (n n' - mean(n n'))

    `a`, `b` and `g` have no unit. The margins' parameters follow with the asset first, as in `omega[DAX]` and
    `alpha[DAX, 1]`. The derived `persistence` is `a + b + g / 2`, with its `half_life` in periods.

    Each margin is fitted to its own history, and then the recursion to their residuals. The standard errors allow for
    both stages.

    References
    ----------
    Engle (2002), with the asymmetry of Cappiello, Engle and Sheppard (2006), the standard errors of Engle and Sheppard
    (2001), and the composite likelihood of Pakel et al. (2021).

    Examples
    --------
    >>> from arch.data import nasdaq, sp500
    >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
    >>> returns = 100 * ms.log_returns(prices)
    >>> fit = ms.models.DCC().fit(returns)
    >>> fit.params[["a", "b"]].round(3).to_dict()
    {'a': 0.042, 'b': 0.951}
    >>> fit.risk(weights={"sp500": 0.5, "nasdaq": 0.5}).round(2).to_dict()
    {'var': 4.6, 'es': 5.28}
    """

    asymmetric: bool = False
    likelihood: Literal["auto", "full", "composite"] = "auto"

    def __post_init__(self) -> None:
        require_option("asymmetric", self.asymmetric, (True, False))
        super().__post_init__()

    @property
    def dependence(self) -> Correlation:
        return Correlation(self.asymmetric, dist=self.dist, likelihood=self.likelihood)


@dataclass(frozen=True)
class CCC(ConditionalCorrelation):
    """A book whose assets each follow a `margin`, with constant correlations.

    Parameters
    ----------
    margin : Model, default GARCH()
        The volatility model of each asset. It can have no latent state and no regressors.
    dist : {"normal", "t"}, default "normal"
        The joint distribution of the standardised residuals, which risk follows. The t has `nu` degrees of freedom. The
        margin's own `dist` serves only its estimates.
    likelihood : {"auto", "full", "composite"}, default "auto"
        The likelihood of all the assets together, or the composite of pairs, which has no AIC and no posterior.
        `"auto"` takes the composite beyond 50 columns, or with no more rows than columns.

    Notes
    -----
    With `z` for the residuals over their volatilities, the correlations are those of::

        Q = mean(z z')

    That is `DCC` with `a = b = 0`. The parameters are any `nu`, and then the margins' with the asset first, as in
    `omega[DAX]` and `alpha[DAX, 1]`. The correlations are not listed among them, but AIC and BIC count them.

    References
    ----------
    Bollerslev (1990).

    Examples
    --------
    >>> from arch.data import nasdaq, sp500
    >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
    >>> returns = 100 * ms.log_returns(prices)
    >>> ms.models.CCC().fit(returns).covariance().round(2)
            sp500  nasdaq
    sp500    3.54    3.74
    nasdaq   3.74    4.67
    """

    likelihood: Literal["auto", "full", "composite"] = "auto"

    @property
    def dependence(self) -> Correlation:
        return Correlation(constant=True, dist=self.dist, likelihood=self.likelihood)
