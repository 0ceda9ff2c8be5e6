"""The future of a book whose covariance follows the recursion."""

from functools import cached_property

import numpy as np

from mlesuite.base.errors import LeftOut
from mlesuite.base.types import Array
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.forecast.origin import Origin, with_rows_ahead
from mlesuite.forecast.predictive import Elliptical, PredictiveDistribution
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.correlation.density import log_density_of_row
from mlesuite.models.correlation.filtered import Recursion, State
from mlesuite.models.correlation.panel import panel_of
from mlesuite.models.correlation.target import outer
from mlesuite.optimize.problem import Indices
from mlesuite.stages.likelihood import StagedLikelihood


class BookForecaster(PredictiveDistribution):
    """The recursion is of the returns themselves. Only the assets that are held are simulated for risk."""

    # What a subclass changes, if the recursion is of standardised residuals

    @property
    def recursion(self) -> tuple[Likelihood, Array]:
        return self.origin.past, self.x

    def means_and_scales(self, columns: Indices) -> tuple[Array, Array]:
        """By period and column: the mean, and what the recursion's draws are multiplied by."""
        size = self.origin.horizon, len(columns)
        return np.zeros(size), np.ones(size)

    def past_scales(self, columns: Indices) -> Array:
        return np.ones((1, len(columns)))

    def returns(self, draws: Array, columns: Indices) -> Array:
        """Paths of returns from those of the recursion."""
        return draws

    # Which assets

    @cached_property
    def modelled(self) -> Indices:
        return panel_of(self.recursion[0].data).modelled

    @cached_property
    def held(self) -> Indices:
        self._require_modelled()
        return np.flatnonzero(self.origin.held)

    def _require_modelled(self) -> None:
        if len(absent := np.setdiff1d(np.flatnonzero(self.origin.held), self.modelled)):
            raise LeftOut(
                f"{self.origin.whole.names[absent[0]]!r} was left out of the fit, so it has no forecast. Give it a "
                "weight of zero, and allow for its risk in another way. The fit's message has the cause."
            )

    @cached_property
    def _filtered(self) -> Recursion:
        return Recursion.of(*self.recursion, self.held)

    @cached_property
    def _state_of_all(self) -> State:
        return Recursion.of(*self.recursion, self.modelled).last

    def _widened(self, values: Array, columns: Indices) -> Array:
        """With NaN for the other columns, on the last axis."""
        whole = np.full((*values.shape[:-1], len(self.origin.whole.names)), np.nan)
        whole[..., columns] = values
        return whole

    # Moments

    def covariance(self, period: int) -> Array:
        """Of all the assets in one of the next periods."""
        columns = self.modelled
        found = self._state_of_all.covariance(period) * outer(self.means_and_scales(columns)[1][period - 1])
        return self._widened(self._widened(found, columns).T, columns)

    def next_row(self) -> Elliptical:
        if self.origin.weights is not None:
            self._require_modelled()
        means, state = self.means_and_scales(self.modelled)[0][0], self._state_of_all
        return Elliptical(self._widened(means, self.modelled), self.covariance(1), state.errors, state.shape)

    def moments(self) -> tuple[Array, Array]:
        assert self.origin.weights is not None
        mean, variance = self._moments(self.origin.weights[None, self.held], self.held, self._filtered.last)
        return mean[0], variance[0]

    def moments_of(self, weights: Array) -> Array:
        found = self._moments(weights[:, self.modelled], self.modelled, self._state_of_all)
        found[:, np.delete(weights, self.modelled, axis=1).any(axis=1)] = np.nan
        return found

    def _moments(self, weights: Array, columns: Indices, state: State) -> Array:
        means, scales = self.means_and_scales(columns)
        variances = []
        for period, scale in enumerate(scales, 1):
            exposures = weights * np.nan_to_num(scale, posinf=0)
            finite = np.vecdot(exposures @ state.covariance(period), exposures)
            variances.append(np.where(weights[:, np.isinf(scale)].any(axis=1), np.inf, finite))
        return np.array([weights @ means.T, np.transpose(variances)])

    # Tails

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        """From the assets that are held alone, which in a large book may be few."""
        if self.origin.horizon > 1:
            return None
        (mean, variance), state = self.moments(), self._filtered.first
        return state.errors.tail(
            probability, mean[0] - self.origin.baseline, np.sqrt(variance[0].clip(0)), *state.shape
        )

    # Paths

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        draws = self._state_of_all.draw(count, self.origin.horizon, rng)
        return self._widened(self.returns(draws, self.modelled), self.modelled)

    @property
    def follows_shocks(self) -> bool:
        return True

    def innovations_of(self, shocks: Array) -> Array:
        return self._filtered.first.errors.from_normal(shocks, *self._filtered.first.shape)

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        assert self.origin.weights is not None
        exposures = self.origin.weights[self.held] * self.means_and_scales(self.held)[1][0]
        return self._widened(self.returns(self._filtered.last.paths(innovations, exposures, rng), self.held), self.held)

    def standardised_residuals(self) -> Array:
        """On each row, that of the part of the portfolio that traded."""
        assert self.origin.weights is not None
        filtered = self._filtered
        exposures = np.where(filtered.seen, self.origin.weights[self.held] * self.past_scales(self.held), 0)
        variances = np.empty(len(exposures))
        for row, (q, exposure) in enumerate(zip(filtered.through_time(), np.nan_to_num(exposures))):
            exposure = exposure / np.sqrt(q.diagonal()) if filtered.first.model.is_correlation else exposure
            variances[row] = exposure @ q @ exposure
        is_scored = self.origin.past.scored & (variances > 0)
        return np.nansum(exposures * filtered.y, axis=1)[is_scored] / np.sqrt(variances[is_scored])

    def log_score(self) -> float:
        """The joint density of the assets that have a return, without any duplicates."""
        panel, row, y = panel_of(self.recursion[0].data), self.next_row(), self.origin.whole.y[-1]
        columns = np.flatnonzero(panel.seen.any(axis=0) & ~np.isnan(y))
        return log_density_of_row((y - row.means)[columns], row.scale_matrix[np.ix_(columns, columns)], *row.shape)


class MarginsForecaster(BookForecaster):
    """The recursion draws the standardised residuals, which drive each asset's own margin."""

    @property
    def _past(self) -> StagedLikelihood:
        assert isinstance(self.origin.past, StagedLikelihood)
        return self.origin.past

    @property
    def recursion(self) -> tuple[Likelihood, Array]:
        return self._past.dependence(self.x), self._past.dependence_vector(self.x)

    @cached_property
    def _margins(self) -> dict[int, Forecaster]:
        return {}

    def _margin(self, column: int) -> Forecaster:
        if column not in self._margins:
            likelihood, _, entries = self._past.margins[column]
            origin = Origin(likelihood, with_rows_ahead(likelihood, self.origin.horizon, {}))
            future = self._past.model.margin.fit_class.predictive_distribution(origin, self.x[entries])
            assert isinstance(future, Forecaster)
            self._margins[column] = future
        return self._margins[column]

    @cached_property
    def _moments_by_margin(self) -> dict[int, Array]:
        return {}

    def means_and_scales(self, columns: Indices) -> tuple[Array, Array]:
        known = self._moments_by_margin
        for column in set(columns) - known.keys():
            future = self._margin(column)
            next_only = self.origin.horizon == 1
            known[column] = np.reshape(future.next_step.parameters[:2] if next_only else future.moments(), (2, -1))
        means, variances = np.stack([known[column] for column in columns], axis=-1)
        return means, np.sqrt(variances)

    def past_scales(self, columns: Indices) -> Array:
        return self._past.by_asset(self.x, "volatility")[:, columns]

    def returns(self, draws: Array, columns: Indices) -> Array:
        by_asset = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
        return np.stack([self._margin(column).run(own)[0] for column, own in zip(columns, by_asset)], axis=-1)

    def has_tail_mean(self) -> bool:
        return all(self._margin(column).has_tail_mean() for column in self.held)

    @property
    def is_exponential_in_innovations(self) -> bool:
        return self._margin(self.held[0]).is_exponential_in_innovations
