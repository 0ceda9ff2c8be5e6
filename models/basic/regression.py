"""Linear regression with normal, Student-t or Huber errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pytensor.graph import Variable
from xarray import DataTree

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_rows, require_variation
from mlesuite.base.options import require_option
from mlesuite.base.regress import centred_products, column_means, regress, solve_normal
from mlesuite.base.tables import match_columns
from mlesuite.base.types import TINY, Array, Coords, DataLike, Mask, Point
from mlesuite.base.units import require_no_prices
from mlesuite.forecast.draws import credible_level, ends, posterior_vectors, quantiles, stratified_uniforms
from mlesuite.likelihood.distributions import ErrorDistribution, HuberErrors, NormalErrors, StudentErrors, robust_scale
from mlesuite.models.common.ties import spike_on_ties

DISTRIBUTIONS: dict[str, ErrorDistribution] = {"normal": NormalErrors(), "t": StudentErrors(), "huber": HuberErrors()}

EXACT_FIT = 1e-13  # a sigma below this part of the data's size is the rounding of least squares

POOLED_ERRORS = 50_000  # over all the draws, behind a predictive interval


class RegressionFit(ms.Fit):
    """The fit of `Regression`, which also predicts at new regressors."""

    def predict(
        self, X: DataLike, post: DataTree | None = None, level: float | None = None
    ) -> pd.Series | pd.DataFrame:
        """Predict the mean of the response at new values of the regressors.

        Parameters
        ----------
        X : array_like
            The new regressors. A table's columns are matched by name, and its rows stay as they are.
        post : xarray.DataTree, optional
            Draws from `sample`, to predict with intervals under the posterior.
        level : float, optional
            The probability of the credible intervals, 0.9 by default. It applies only with `post`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            The mean for each row, in the units of `y`. With `post` it is a table, in which a new observation falls
            between `lower` and `upper` with probability `level`, and `mean_lower` and `mean_upper` are a credible
            interval for the `mean`.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.Regression().fit(returns["nasdaq"], returns["sp500"])
        >>> fit.predict({"sp500": [-2.0, 2.0]}).round(2).tolist()
        [-2.34, 2.35]
        """
        level = credible_level(post, level)
        names = self.data.columns["X"]
        frame = pd.DataFrame(match_columns("X", X, names))
        if frame.shape[1] != len(names):
            raise ms.DataError(f"`X` must have {len(names)} column(s), as in the fit, and has {frame.shape[1]}.")
        if post is not None:
            return self._predict_under(frame.astype(float), post, level)
        point = self.point
        return (frame.astype(float) @ point["beta"] + point.get("intercept", 0)).rename("predicted")

    def _predict_under(self, frame: pd.DataFrame, post: DataTree, level: float) -> pd.DataFrame:
        assert isinstance(self.model, Regression)
        draws, errors = self.likelihood.layout.unpack(posterior_vectors(self, post)), DISTRIBUTIONS[self.model.errors]
        ranks = stratified_uniforms(POOLED_ERRORS // len(draws["sigma"]), len(draws["sigma"]))
        noise = draws["sigma"] * errors.quantile(ranks, *errors.shape(draws))

        def row(x: Array) -> list[float]:
            means = draws["beta"] @ x + draws.get("intercept", 0)
            return [means.mean(), *quantiles((means + noise).ravel(), ends(level)), *quantiles(means, ends(level))]

        columns = ["mean", "lower", "upper", "mean_lower", "mean_upper"]
        return pd.DataFrame(map(row, frame.to_numpy()), frame.index, columns)


@dataclass(frozen=True)
class Regression(ms.Model):
    """A linear mean with independent errors: `"normal"` (least squares), `"t"` or `"huber"`.

    Parameters
    ----------
    errors : {"normal", "t", "huber"}, default "normal"
        The distribution of `z`. The last two resist outliers in `y`, but not in `X`. `"huber"` is Huber's least
        favourable density, with a threshold of 1.345.
    intercept : bool, default True
        Whether the mean has a constant.

    Notes
    -----
    The model is::

        y = intercept + X beta + sigma z

    `intercept` and the scale `sigma` are in the units of `y`, and `beta[column]` is in those units per unit of its
    regressor. With t errors there are also the degrees of freedom `nu`.

    References
    ----------
    Huber (1964), for the robust errors.

    Examples
    --------
    >>> from arch.data import nasdaq, sp500
    >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
    >>> returns = 100 * ms.log_returns(prices)
    >>> ms.models.Regression().fit(returns["nasdaq"], returns["sp500"]).params.round(3).to_dict()
    {'intercept': 0.005, 'beta[sp500]': 1.174, 'sigma': 0.735}
    """

    errors: Literal["normal", "t", "huber"] = "normal"
    intercept: bool = True

    fit_class = RegressionFit

    independent_rows = True

    open_dim = "regressor"

    def __post_init__(self) -> None:
        require_option("errors", self.errors, DISTRIBUTIONS)
        require_option("intercept", self.intercept, (True, False))

    def equations(self) -> list[str]:
        distribution = {"normal": "Normal(0, 1)", "t": "t(nu)", "huber": "Huber(1.345)"}[self.errors]
        mean = "intercept + X beta" if self.intercept else "X beta"
        return [f"y = {mean} + sigma z,  z ~ {distribution}"]

    def prepare(self, y: DataLike, X: DataLike = None) -> ms.Data:
        """Join the response and the regressors.

        Parameters
        ----------
        y : array_like
            The response: one series. Rows with a missing value are dropped.
        X : array_like
            The regressors, a column each and no constant. They are required, and are joined to `y` on their index.
        """
        if X is None:
            raise ms.DataError("A regression needs regressors: pass `X` as well.")
        return ms.gather({"y": y, "X": X}, frames=["X"])

    def example(self) -> tuple[DataLike, ...]:
        return super().example()[0], np.arange(60)

    def check(self, data: ms.Data) -> None:
        require_rows(data, data["X"].shape[1] + self.intercept + 1, "a regression on these columns")
        require_variation(data)
        require_independent(data["X"], data.columns["X"], centre=self.intercept)

    def check_units(self, data: ms.Data) -> None:
        require_no_prices(data, "X")

    def coords(self, data: ms.Data) -> Coords:
        return {"regressor": data.columns["X"]}

    def graph(self, y: Variable, X: Variable) -> ms.Outputs:
        intercept = ms.parameter("intercept") if self.intercept else 0.0
        mean = intercept + X @ ms.parameter("beta", dims="regressor")
        sigma = ms.parameter("sigma", 0.0)
        DISTRIBUTIONS[self.errors].observe(y, mean, sigma**2, *DISTRIBUTIONS[self.errors].declare())
        return ms.Outputs(fitted=mean, residuals=(y - mean) / sigma)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return DISTRIBUTIONS[self.errors].priors()

    def start(self, data: ms.Data) -> Point:
        point = self._least_squares(data.y, data["X"])
        if self.errors == "normal":
            return point
        for _ in range(5):  # reweighting takes the start out of the grip of outliers
            errors = data.y - point["intercept"] - data["X"] @ point["beta"]
            scale = robust_scale(errors)
            point = self._least_squares(data.y, data["X"], 1 / (1 + (errors / (2 * scale + TINY)) ** 2))
        return point | {"sigma": scale, "nu": 5.0}

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        yield self._least_squares(data.y, data["X"]) | {"nu": 100.0}
        for _ in range(20):  # a fit to a few rows is likely to be free of outliers
            rows = rng.permutation(len(data))[: 2 * data["X"].shape[1] + 3]
            point = self._least_squares(data.y[rows], data["X"][rows])
            errors = data.y - point["intercept"] - data["X"] @ point["beta"]
            yield point | {"sigma": robust_scale(errors) / 2, "nu": 2.0}

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        return self.errors == "t" and (len(data) < 100 or point["nu"] < 1)

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if point["sigma"] > EXACT_FIT * np.sqrt(data.y @ data.y / len(data)):
            return spike_on_ties(point["nu"], data) if self.errors == "t" else None
        exact = "The regressors fit the data exactly, so sigma collapses to zero. Check that y is not among them."
        return ms.Diagnosis("unbounded", exact)

    def covariance(self, point: Point, data: ms.Data, held: Mask) -> Array | None:
        if self.errors != "normal" or held.any():
            return None
        X, square = data["X"], point["sigma"] ** 2
        means = column_means(X) * self.intercept
        slopes = square * solve_normal(centred_products(X, means), np.eye(len(means)))
        covariance = np.zeros((len(means) + 2, len(means) + 2))
        covariance[1:-1, 1:-1] = slopes
        covariance[0, 1:-1] = covariance[1:-1, 0] = -slopes @ means
        covariance[0, 0], covariance[-1, -1] = square / len(X) + means @ slopes @ means, square / (2 * len(X))
        return covariance if self.intercept else covariance[1:, 1:]

    def _least_squares(self, y: Array, X: Array, weights: Array | None = None) -> Point:
        intercept, beta, errors = regress(y, X, self.intercept, weights)
        return {"intercept": intercept, "beta": beta, "sigma": np.sqrt(errors @ errors / len(y))}
