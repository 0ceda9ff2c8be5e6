"""Time-series regressions of excess returns on observed factors: the CAPM, Fama-French and their kin."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy.special import fdtrc

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_variation
from mlesuite.base.types import Array, Coords, DataLike, Figure, Mask, Params, Point
from mlesuite.base.units import require_no_prices, require_returns
from mlesuite.bayes.matrix_priors import geisser_cornfield
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.inference.bandwidth import bartlett_weights
from mlesuite.inference.hypotheses import result
from mlesuite.inference.influence import product_variances, scatter_variances
from mlesuite.inference.nulls import require_enough_rows, wald_statistic
from mlesuite.inference.structured import Blocks, Kronecker, Wishart, affordable, holding
from mlesuite.inference.symmetric import symmetric, triangle
from mlesuite.models.portfolio.elliptical import by_asset, observe_rows, placeholder_assets
from mlesuite.models.portfolio.forecasts import WithUnknownFactors
from mlesuite.models.portfolio.matrices import centred, pairs, positive_definite
from mlesuite.optimize.maximise import DENSE
from mlesuite.optimize.problem import Covariance
from mlesuite.results.display import DISAGREE
from mlesuite.results.influence_fit import InfluenceFit

FEWEST_FOR_WHITE = 50
"""With fewer rows, White's standard errors differ from the usual ones by chance."""


class FactorRegressionFit(InfluenceFit):
    """The fit of `FactorRegression`, with tests of the alphas."""

    def grs(self) -> pd.Series:
        """Test that every alpha is zero, by the F test of Gibbons, Ross and Shanken (1989).

        It is exact for independent normal errors. For errors whose variance changes, use
        `fit.with_cov("sandwich").wald_test({"alpha": 0})`.

        Returns
        -------
        pandas.Series
            The F `statistic`, its `pvalue`, and `df`, which is the number of assets. The denominator's degrees of
            freedom are `nobs` less the assets and the factors.

        Examples
        --------
        >>> from arch.data import frenchdata
        >>> months = frenchdata.load()["1963":"2017"]
        >>> fit = ms.models.FactorRegression().fit(months[["SMB", "HML"]], months["Mkt-RF"])
        >>> fit.grs().round(3).to_dict()
        {'statistic': 9.913, 'df': 2.0, 'pvalue': 0.0}
        """
        if not self.likelihood.free.all() or self.source:
            raise ValueError("The GRS test needs the unrestricted fit to these data. Use `ms.lr_test` with `fixed=`.")
        point, (means, factors) = self.point, centred(self.data["factors"])
        (rows, count), assets = factors.shape, len(self.data.names)
        unexplained = point["alpha"] @ np.linalg.solve(symmetric(point["residual_cov"]), point["alpha"])
        squared_sharpe = means @ np.linalg.solve(factors.T @ factors / rows, means)
        residual_df = rows - assets - count
        statistic = residual_df / assets * unexplained / (1 + squared_sharpe)
        return result(statistic, assets, fdtrc(assets, residual_df, statistic))

    def wald_test(self, null: Params) -> pd.Series:
        """Test that some parameters have given values. For alphas and betas the p-value is that of Hotelling's F.

        The chi-square would ignore the error in the residual covariance. For all the alphas this is the GRS test.
        """
        values, assets = self.likelihood.read(null), len(self.data.names)
        tested, factors = np.flatnonzero(~np.isnan(values)), self.data["factors"].shape[1]
        if not self._is_plain or (tested >= assets * (1 + factors)).any():
            return super().wald_test(null)
        statistic, df = wald_statistic(self, values)
        if self.cov_kind != "hessian":  # the F is then only approximate
            require_enough_rows(self, df)
        involved = len(np.unique(np.where(tested < assets, tested, (tested - assets) // factors)))
        rows, lags = (self.source or self).nobs, self.lags or 0
        squared_weights = 1 + 2 * (bartlett_weights(lags) ** 2).sum()  # HAC thins the rows by this factor
        if (residual_df := (rows - factors - 1) / squared_weights - involved + 1) <= 0:
            raise ms.DataError(f"{rows:,} rows are too few to test {involved} assets with {lags} lags. Use `grs()`.")
        return result(statistic, df, fdtrc(df, residual_df, statistic * squared_weights * residual_df / (rows * df)))

    @property
    def r_squared(self) -> pd.Series:
        """The share of each asset's variance that the factors explain."""
        unexplained = (_residuals(self.point, self.data) ** 2).mean(axis=0) / self.data.y.var(axis=0)
        return pd.Series(1 - unexplained, list(self.data.names), name="r_squared")

    def _robust_variances(self) -> Array | None:
        """A row moves the coefficients by e x' inv(X'X), and the residual covariance by (e e' - residual_cov) / n."""
        if not self._is_plain:
            return None
        data, lags = self.data, self.lags or 0
        e, ones = _residuals(self.point, data), np.ones(len(data))
        leverage = np.column_stack([ones, data["factors"]]) @ _inverse_design(data["factors"])
        of_cov = scatter_variances(e, symmetric(self.point["residual_cov"]), ones, lags) / len(data) ** 2
        of_coefficients = product_variances(e, leverage, lags)
        return np.r_[of_coefficients[:, 0], of_coefficients[:, 1:].ravel(), of_cov]

    @property
    def _is_plain(self) -> bool:
        """Whether the estimates are those of least squares."""
        return self.status == "ok" and bool(self.likelihood.free.all())

    def tables(self) -> list[pd.DataFrame]:
        """A row for each asset, with standard errors in brackets."""
        table = by_asset(self, "alpha", "beta")
        z = self.values[: len(self.data.names)] / self.errors[: len(self.data.names)]
        table.insert(1, "z of alpha", pd.Series(z, list(self.data.names)).map("{:.2f}".format).replace("nan", "-"))
        return [table.assign(r_squared=self.r_squared.map("{:.3f}".format)).fillna("")]

    def remarks(self) -> list[str]:
        if not self._is_plain or self.source:
            return super().remarks()
        test = self.grs()
        residual_df = self.nobs - test["df"] - self.data["factors"].shape[1]
        return [
            *super().remarks(),
            f"GRS test that every alpha is zero: F({test['df']:.0f}, {residual_df:.0f}) = {test['statistic']:.3f}, "
            f"p = {test['pvalue']:.3g}. It assumes independent normal errors.",
        ]

    def disagreement(self) -> list[str]:
        """Only the coefficients are compared, since the display shows no other standard errors."""
        if self.hac_lags:
            return super().disagreement()
        if not self._is_plain or self.source or self.cov_kind != "hessian" or self.nobs < FEWEST_FOR_WHITE:
            return []
        ratios = (self.robust_errors / self.errors)[: self.likelihood.layout.slices["beta"].stop]
        if not ratios.max() > DISAGREE:
            return []
        return [
            f"White's error is {ratios.max():.1f} times the one shown for {self.likelihood.labels[ratios.argmax()]}"
            ', a sign of changing variance. Prefer `fit.with_cov("sandwich")`, or "hac" for Newey-West.'
        ]

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        """Future factors are taken as normal, with their sample's mean and covariance."""
        point, (premia, deviations) = origin.past.layout.unpack(x), centred(origin.past.data["factors"])
        factor_cov, beta = deviations.T @ deviations / len(deviations), point["beta"]
        covariance = beta @ factor_cov @ beta.T + symmetric(point["residual_cov"])
        return WithUnknownFactors.of(origin, x, point["alpha"] + beta @ premia, covariance)

    def plot(self) -> Figure:
        """Draw the alphas with their intervals, and each mean return against the one that the factors explain."""
        from mlesuite.models.portfolio import plots

        return plots.alphas(self)


@dataclass(frozen=True)
class FactorRegression(ms.Model):
    """Excess returns of one asset or many, linear in observed factors, with correlated normal errors.

    Notes
    -----
    The model is the time-series regression of the CAPM, of Fama and French, and of their kin::

        excess_returns = alpha + beta factors + e,   e ~ Normal(0, residual_cov)

    `alpha[asset]` is in the returns' units for one period, and `beta[asset, factor]` in those units over the factor's.
    The lower triangle `residual_cov[a, b]` is in the returns' units squared. Forecasts and risk take future factors as
    normal, with their sample moments.

    References
    ----------
    Gibbons, Ross and Shanken (1989).

    Examples
    --------
    >>> from arch.data import frenchdata
    >>> months = frenchdata.load()["1963":"2017"]
    >>> fit = ms.models.FactorRegression().fit(months[["SMB", "HML"]], months["Mkt-RF"])
    >>> fit.params.filter(like="alpha").round(2).to_dict()
    {'alpha[SMB]': 0.1, 'alpha[HML]': 0.45}
    """

    fit_class = FactorRegressionFit

    independent_rows = True

    def equations(self) -> list[str]:
        return ["excess_returns = alpha + beta factors + e,  e ~ Normal(0, residual_cov)"]

    def prepare(self, excess_returns: DataLike, factors: DataLike = None) -> ms.Data:
        """Join the returns and the factors.

        Parameters
        ----------
        excess_returns : array_like
            The returns less the risk-free rate: one series, or a column for each asset. A row with any missing value is
            dropped.
        factors : array_like
            The factors' returns, a column each, in the same units. They are required, and are joined on their dates.
        """
        if factors is None:
            raise ms.DataError("A factor regression needs the factors' returns: pass `factors` as well.")
        return ms.gather({"excess_returns": excess_returns, "factors": factors}, frames=["excess_returns", "factors"])

    def example(self) -> tuple[object, ...]:
        return super().example()[0], np.arange(60)

    def check(self, data: ms.Data) -> None:
        assets, factors = len(data.names), data["factors"].shape[1]
        if len(data) <= assets + factors:
            raise ms.DataError(
                f"Too few rows for so many assets: {assets} asset(s) on {factors} factor(s) need at least "
                f"{assets + factors + 1} rows, and there are {len(data)}. Use a longer sample, group the assets "
                "into fewer portfolios, or fit them one at a time."
            )
        require_variation(data)
        require_independent(np.hstack([data.y, data["factors"]]), data.names + data.columns["factors"])

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)
        require_no_prices(data, "factors", must_be_returns=True)

    def coords(self, data: ms.Data) -> Coords:
        return {"asset": data.names, "factor": data.columns["factors"], "pair": pairs(data.names)}

    def graph(self, excess_returns: Variable, factors: Variable) -> ms.Outputs:
        mean = ms.parameter("alpha", dims="asset") + factors @ ms.parameter("beta", dims=("asset", "factor")).T
        residual_cov = positive_definite("residual_cov", "pair")
        observe_rows(excess_returns, mean, residual_cov)
        return ms.Outputs(fitted=mean, residuals=(excess_returns - mean) / pt.sqrt(pt.diag(residual_cov)))

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return {"residual_cov": geisser_cornfield("residual_cov")}

    def start(self, data: ms.Data) -> Point:
        """Least squares, which is the maximum since every asset has the same regressors.

        One QR serves all the assets, sooner than the two passes of `regress`.
        """
        (means, y), (premia, factors) = centred(data.y), centred(data["factors"])
        q, r = np.linalg.qr(factors)
        beta = np.linalg.solve(r, q.T @ y).T
        y -= factors @ beta.T
        return {"alpha": means - beta @ premia, "beta": beta, "residual_cov": triangle(y.T @ y / len(y))}

    def covariance(self, point: Point, data: ms.Data, held: Mask) -> Covariance | None:
        """The expected information is the observed one, unless a coefficient is held for only some assets."""
        residual_cov = symmetric(point["residual_cov"])
        assets, entries = len(residual_cov), np.arange(point["alpha"].size + point["beta"].size)
        places = np.column_stack([entries[:assets], entries[assets:].reshape(assets, -1)])  # by asset, alpha first
        coefficients = Kronecker(residual_cov, _inverse_design(data["factors"]), places)
        first, rest = held[: len(coefficients)], held[len(coefficients) :]
        exact = not rest.any() and (first[places] == first[places[0]]).all()
        if not exact and (len(held) <= DENSE or not affordable(rest)):
            return None
        parts = holding(coefficients, first), holding(Wishart(residual_cov, len(data)), rest)
        return Blocks(parts) if exact else Blocks(parts, "the expected information")

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> ms.Data:
        return placeholder_assets(self, n, labels, "alpha", **given)

    def regressors(self, data: ms.Data) -> list[str]:
        """A forecast takes the factors as unknown."""
        return []


def _residuals(point: Point, data: ms.Data) -> Array:
    return data.y - point["alpha"] - data["factors"] @ point["beta"].T


def _inverse_design(factors: Array) -> Array:
    """The inverse of X'X, for a constant and the factors. Centring keeps its digits."""
    means, deviations = centred(factors)
    shift = np.vstack([-means, np.eye(len(means))])
    inverse = shift @ np.linalg.inv(deviations.T @ deviations) @ shift.T
    inverse[0, 0] += 1 / len(factors)
    return inverse
