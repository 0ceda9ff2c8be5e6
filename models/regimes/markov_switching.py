"""A mean and a variance that switch with a hidden Markov chain, after Hamilton (1989)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import simplex
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_scored, require_variation
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, Coords, DataLike, Mask, Point
from mlesuite.base.units import require_no_prices, require_returns
from mlesuite.bayes.matrix_priors import lkj_with_lognormal_scales
from mlesuite.likelihood.whitening import Whiteners
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.portfolio.elliptical import placeholder_assets
from mlesuite.models.portfolio.matrices import pairs, positive_definite
from mlesuite.models.regimes import search
from mlesuite.models.regimes.components import Components, complete_rows, design, table, with_lags
from mlesuite.models.regimes.degeneracy import NIL, alike, collapsed
from mlesuite.models.regimes.filter import histories, observe_regimes, stationary
from mlesuite.models.regimes.fit import RegimeFit
from mlesuite.models.regimes.paths import smooth
from mlesuite.optimize.maximise import DENSE

SWITCHES = ("mean", "variance")
MOST_HISTORIES = 1024

NEVER = "{label} is zero: no such move is seen, so it has no standard error."
PARTIAL_ROWS = "A row that lacks any column is skipped whole."

MOST_STARTS = 200
"""Several series can have a dozen maxima, of which one start in thirty finds the highest."""

ROWS_PER_PARAMETER = 20  # rival maxima are rare where every regime has more
LEAST_UNEXPLAINED = 1e-3  # keeps a start's sigma off zero where the lags explain all of the series


@dataclass(frozen=True)
class MarkovSwitching(ms.Model):
    """Normal observations in `k` regimes, each with its own `"mean"`, `"variance"` or both.

    Several series share one chain, and have a covariance matrix `cov` in place of `sigma`. The coefficients `beta` of
    regressors `X` are part of the mean. With `ar`, deviations from the regimes' means follow an autoregression of that
    order. Regimes stand in rising order of `sigma` or of the determinant of `cov`, or of `mu` where only it switches.

    Parameters
    ----------
    k : {2, 3, 4}, default 2
        The number of regimes.
    switching : str or tuple of str, default ("mean", "variance")
        What differs between the regimes. What does not has a bare label, `mu` or `sigma`.
    ar : int, default 0
        The order of the autoregression, whose coefficients `phi` are common to all regimes.

    Notes
    -----
    With the hidden regime `s`, the model of one series is::

        y(t) = mu[s(t)] + sum of phi[i] (y(t-i) - mu[s(t-i)]) + sigma[s(t)] z(t),   z(t) ~ Normal(0, 1)
        P(s(t) = j | s(t-1) = i) = p[i, j]

    `mu[0]` and `sigma[0]` are in the data's units, and regimes count from zero. Several series have `mu[0, DAX]` and
    `cov[0, SMI, DAX]`, which is in those units squared. The derived quantities are each regime's expected `duration` in
    periods, and its long-run `share` of the time.

    The first regime is drawn from the stationary distribution. The likelihood has several peaks, so a fit takes ten or
    more starts.

    References
    ----------
    Hamilton (1989), with the smoother of Kim (1994).

    Examples
    --------
    >>> from arch.data import frenchdata
    >>> months = frenchdata.load()["1963":"2017"]
    >>> fit = ms.models.MarkovSwitching().fit(months["Mkt-RF"])
    >>> fit.params[["sigma[0]", "sigma[1]"]].round(1).to_dict()
    {'sigma[0]': 2.4, 'sigma[1]': 5.1}
    >>> fit.transitions.round(2)
    to       0     1
    from
    0     0.97  0.03
    1     0.02  0.98
    """

    k: int = 2
    switching: str | tuple[str, ...] = SWITCHES
    ar: int = 0

    fit_class = RegimeFit

    def __post_init__(self) -> None:
        require_count("k", self.k)
        require_option("k", self.k, (2, 3, 4))
        require_count("ar", self.ar, 0)
        asked = list(self.switching) if isinstance(self.switching, tuple | list | set) else [self.switching]
        for name in asked or [""]:
            require_option("switching", name, SWITCHES)
        object.__setattr__(self, "switching", tuple(name for name in SWITCHES if name in asked))
        if "mean" in asked and self.k ** min(self.ar + 1, 99) > MOST_HISTORIES:
            raise ValueError(
                f"With {self.k} switching means and ar={self.ar}, the filter must track {self.k}^{self.ar + 1} "
                f'histories, and the most is {MOST_HISTORIES:,}. Lower `ar` or `k`, or switch only "variance".'
            )

    @property
    def default_starts(self) -> int:  # type: ignore[override]
        return 10 * (self.k - 1)

    @property
    def levels(self) -> bool | None:  # type: ignore[override]
        """Lasting regimes can pass for levels, so only an autoregression leaves that to the data."""
        return None if self.ar else False

    @property
    def _histories(self) -> np.ndarray:
        """The regimes now and at each lag. Past ones matter only through their means, so one will do otherwise."""
        if "mean" in self.switching:
            return histories(self.k, self.ar + 1)
        return histories(self.k, 1).repeat(self.ar + 1, axis=1)

    def equations(self) -> list[str]:
        own = {name: "[s({})]" if name in self.switching else "" for name in SWITCHES}
        mu, at_mean, at_variance = f"mu{own['mean']}", own["mean"].format("t"), own["variance"].format("t")
        lags = "".join(f"phi[{i}] (y(t-{i}) - {mu.format(f't-{i}')}) + " for i in range(1, self.ar + 1))
        return [
            f"y(t) = mu{at_mean} + {lags}sigma{at_variance} z(t),  z(t) ~ Normal(0, 1)",
            f"P(s(t) = j | s(t-1) = i) = p[i, j],  s(t) from 0 to {self.k - 1}",
            f"Regressors add X(t) beta{at_mean} to mu. Several series have cov{at_variance} for sigma^2.",
        ]

    # The data

    def prepare(self, y: DataLike, X: DataLike = None) -> ms.Data:
        """Join the series and any regressors.

        Parameters
        ----------
        y : array_like
            One series, or a table of several that share the regimes, in any units. A row with a missing value is
            skipped, while the chain moves on.
        X : array_like, optional
            Regressors of the mean, a column each and no constant. Their coefficients are `beta[regime, column]`.
        """
        data = ms.gather({"y": y, "X": X}, frames=["y", "X"], missing="keep")
        d, columns = len(data.names), design(data).shape[1]
        means, variances = (self.k if name in self.switching else 1 for name in SWITCHES)
        if (size := means * d * columns + variances * d * (d + 1) // 2 + self.k**2 + self.ar) > DENSE:
            raise ms.DataError(
                f"With {d:,} series and {columns - 1:,} regressors, {self.title} has {size:,} parameters, and the most "
                f"is {DENSE}. Use fewer columns, such as factors or sectors, or fewer regimes."
            )
        if d == 1:
            return ms.gather({"y": y, "X": X}, frames=["X"], missing="keep")
        is_partial = np.isnan(data.y).any(axis=1) & ~np.isnan(data.y).all(axis=1)
        return replace(data, notes=(*data.notes, PARTIAL_ROWS)) if is_partial.any() else data

    def check(self, data: ms.Data) -> None:
        require_variation(data)
        y, X = complete_rows(data)
        if (columns := y.shape[1] + X.shape[1] - 1) > 1:
            require_scored(data, self.scored(data), self.k * (columns + 1), f"{self.title} on these columns")
            require_independent(np.hstack([y, X[:, 1:]]), [*data.names, *data.columns.get("X", ())])

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)
        require_no_prices(data, "X")

    def scored(self, data: ms.Data) -> Mask:
        totals = np.einsum("ij->i", np.column_stack(list(data.arrays.values())))
        return ~np.isnan(with_lags(totals[:, None], self.ar).sum(axis=(1, 2)))

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        seen = np.ones(len(data)) if data.placeholder else self.scored(data).astype(float)
        lagged = {"X": with_lags(data["X"], self.ar).reshape(len(data), -1)} if "X" in data else {}
        return {name: np.nan_to_num(rows) for name, rows in {"y": data.y, "seen": seen, **lagged}.items()}

    def coords(self, data: ms.Data) -> Coords:
        regimes = tuple(range(self.k))
        coords = {"regime": regimes, "next_regime": regimes, "lag": tuple(range(1, self.ar + 1))}
        assets = {"asset": data.names, "pair": pairs(data.names)} if data.y.ndim > 1 else {}
        return {
            dim: labels for dim, labels in (coords | assets | {"regressor": data.columns.get("X")}).items() if labels
        }

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> ms.Data:
        labels = list(labels)
        if not any(label.startswith("cov") for label in labels):
            return super().placeholder_data(n, labels, **given)
        return placeholder_assets(self, n, labels, "mu[0," if "mean" in self.switching else "mu", **given)

    # The model

    def graph(self, y: Variable, seen: Variable, X: Variable | None = None) -> ms.Outputs:
        of_mean, of_variance = (("regime",) if name in self.switching else () for name in SWITCHES)
        assets = ("asset",) if y.ndim > 1 else ()
        mu = ms.parameter("mu", dims=(*of_mean, *assets), sorts_labels=not (of_variance or assets))
        beta = None if X is None else ms.parameter("beta", dims=(*of_mean, *assets, "regressor"))
        if assets:
            cov = pt.atleast_Nd(positive_definite("cov", *of_variance, "pair"), n=3)
            scales = [cov @ Whiteners()(cov).mT, Whiteners()(cov)]
        else:
            scales = [pt.atleast_1d(ms.parameter("sigma", 0.0, dims=of_variance, sorts_labels=bool(of_variance)))]
        p = ms.parameter(
            "p", 0.0, 1.0, dims=("regime", "next_regime"), transform=simplex, null=1 / self.k, at_lower=NEVER
        )
        p = p / p.sum(axis=1, keepdims=True)  # or else rounding in a row's sum would count once for every observation
        pm.Deterministic("duration", 1 / (p * (1 - np.eye(self.k))).sum(axis=1), dims="regime")
        pm.Deterministic("share", stationary(p), dims="regime")
        phi = list(ms.parameter("phi", dims="lag", unit_root=1.0)) if self.ar else []

        def by_history(values: Variable, lag: int = 0) -> Variable:
            """From values by regime, or from a stack of one that they all share."""
            regimes = self._histories[:, lag] % values.type.shape[0]
            is_same = np.array_equal(regimes, range(values.type.shape[0]))
            return values if is_same else pt.specify_shape(values[regimes], (len(regimes), *values.type.shape[1:]))

        def by_lag(values: Variable) -> list[Variable]:
            first, *earlier = (by_history(values if of_mean else values[None], lag) for lag in range(self.ar + 1))
            return [first, *(-weight * part for weight, part in zip(phi, earlier))]

        regression = None if X is None else (X, pt.concatenate(by_lag(beta), axis=-1))
        return observe_regimes(y, seen, p, pt.add(*by_lag(mu)), list(map(by_history, scales)), phi, regression)

    def priors(self, data: ms.Data) -> dict[str, Any]:
        y, X = complete_rows(data)
        if data.y.ndim == 1:
            priors = {"sigma": pm.LogNormal.dist(np.log(np.nanstd(data.y)), 1.5)}
        else:
            priors = {"cov": lkj_with_lognormal_scales("cov", np.log(y.std(axis=0)), 1.5)}
        # A regressor that is far from zero moves the intercept as far as its coefficient's prior allows.
        spreads = 2.5 * y.std(axis=0)[:, None] / np.r_[1, X[:, 1:].std(axis=0)]
        spreads[:, 0] = np.linalg.norm(spreads * X.mean(axis=0), axis=1)
        stacked = Components(np.array([spreads] * self.k), np.array([np.eye(y.shape[1])] * self.k))
        spreads = stacked.as_point(self.switching)
        if "beta" in spreads:
            priors["beta"] = pm.Normal.dist(0.0, spreads["beta"])
        if data.y.ndim == 1:
            return {"mu": pm.Normal.dist(y.mean(), spreads["mu"].max())} | priors
        return {"mu": pm.Normal.dist(y.mean(axis=0), spreads["mu"])} | priors

    # The search

    def start(self, data: ms.Data) -> Point:
        by_level = "variance" not in self.switching
        shares = np.ones(self.k) if by_level else np.arange(self.k, 0, -1.0)
        window = 3 if by_level else min(31, 3 + len(data) // 40)
        return self._guess(data, self._signal(data, by_level), shares / shares.sum(), window)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        """Regimes of random shares, long or brief, told apart by level and by size in turn."""
        yield from self._odd_guesses(data)
        for turn in count():
            by_level = self.switching == ("mean",) or ("mean" in self.switching and turn % 2 == 0)
            window = int(np.exp(rng.uniform(0, np.log(2 + len(data) / 10)))) if turn > 1 else 1
            signal = self._signal(data, by_level, rng if turn != 1 else None)
            if turn % 5 == 3 and _is_wide(data):  # one episode, as after a structural break
                signal = np.abs(np.arange(len(signal)) - rng.uniform(0, len(signal)))
            yield self._guess(data, signal, rng.dirichlet(np.full(self.k, 1.5)), window, plain=turn % 4 > 1)

    def _odd_guesses(self, data: ms.Data) -> Iterator[Point]:
        """Maxima that no sorting of the rows leads to: regimes that take turns, and a regime for outliers alone."""
        first, rare = self.start(data), np.r_[1 / len(data), np.full(self.k - 1, (1 - 1 / len(data)) / (self.k - 1))]
        yield first | {"p": 0.999 * np.roll(np.eye(self.k), 1, axis=1) + 0.001 / self.k}
        if "variance" not in self.switching:
            yield from (self._guess(data, self._signal(data, True), shares, 1) for shares in (rare, rare[::-1]))

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Regimes that are hard to tell apart leave the likelihood many low peaks. So do few rows of many series."""
        if data.y.ndim == 1:
            return bool(se["p"].max() > 0.04)
        each = sum(np.size(point[name]) for name in ("mu", "beta", "cov") if name in point) / self.k
        return not stationary(point["p"]).min() * len(data) > ROWS_PER_PARAMETER * each

    def most_starts(self, data: ms.Data) -> int:
        return MOST_STARTS if _is_wide(data) else super().most_starts(data)

    def _signal(self, data: ms.Data, by_level: bool, rng: np.random.Generator | None = None) -> Array:
        """The level or the size of each row's error. With `rng`, that of a random portfolio, or of a slope."""
        y, X = complete_rows(data)
        errors = y - X @ search.least_squares(X, y)
        errors /= errors.std(axis=0)
        whitened = np.linalg.svd(errors, full_matrices=False).U if y.shape[1] > 1 else errors
        if rng is None:
            return errors.sum(axis=1) if by_level else np.linalg.norm(whitened, axis=1)
        chosen = errors[:, 0] if y.shape[1] == 1 else (errors, whitened)[rng.integers(2)][:, rng.integers(y.shape[1])]
        if by_level and X.shape[1] > 1 and (column := rng.integers(X.shape[1])):
            return chosen * (X[:, column] - X[:, column].mean())
        return chosen if by_level else abs(chosen)

    def _guess(self, data: ms.Data, signal: Array, shares: Array, window: int, plain: bool = False) -> Point:
        """A `plain` guess leaves all persistence to the regimes, and none to the autoregression."""
        (y, X), phi = complete_rows(data), np.zeros(self.ar)
        (coefficients, covariances), p = search.guess_given(search.sorted_regimes(signal, shares, window), self.k, y, X)
        pooled = search.least_squares(X, y)
        if self.ar and not plain:
            errors = table(data) - design(data) @ pooled
            rows = with_lags(errors / np.nanstd(errors, axis=0), self.ar)[self.scored(data)].mT.reshape(-1, self.ar + 1)
            phi = np.linalg.lstsq(rows[:, 1:], rows[:, 0])[0]
            covariances *= max(np.std(rows[:, 0] - rows[:, 1:] @ phi), LEAST_UNEXPLAINED) ** 2
        if "mean" not in self.switching:
            coefficients[:] = pooled.T
        if "variance" not in self.switching:
            covariances[:] = np.tensordot(shares, covariances, 1)
        point = Components(coefficients, covariances).as_point(self.switching)
        return self.canonical(point | {"p": p, "phi": phi}, data)

    def em_step(self, point: Point, data: ms.Data, held: set[str]) -> Point:
        """ECM (Meng and Rubin, 1993): given the smoothed histories, each block is maximised in turn."""
        smoothed, transitions = smooth(point["p"], *Likelihood(self, data).output(point, "predicted", "filtered"))
        (coefficients, covariances), phi = Components.of(point), point.get("phi", np.zeros(0))
        scored, member = self.scored(data), np.eye(self.k)[self._histories]  # by history, lag and regime
        y, X = (with_lags(rows, self.ar)[scored] for rows in (table(data), design(data)))
        probabilities, precisions = smoothed[scored].T, np.linalg.inv(covariances)[self._histories[:, 0]]

        owner = member if "mean" in self.switching else member.sum(axis=2, keepdims=True)
        blocks, whitener = owner.shape[2], np.r_[1, -phi]
        designs = np.tensordot(owner * whitener[:, None], X, (1, 1)).swapaxes(1, 2).reshape(len(owner), len(X), -1)
        is_free = np.tile(["mu" not in held, *["beta" not in held] * (X.shape[2] - 1)], blocks)
        stacked = np.hstack(list(coefficients[:blocks]))
        stacked = search.better_coefficients(stacked, is_free, designs, whitener @ y, probabilities, precisions)
        coefficients[:] = np.hsplit(stacked, blocks)

        deviations = y - (X.swapaxes(0, 1) @ coefficients[self._histories].mT).swapaxes(1, 2)
        if self.ar and "phi" not in held:
            phi = search.better_autoregression(deviations, probabilities, precisions)
        errors = np.tensordot(deviations, np.r_[1, -phi], (2, 0))
        pool = member[:, 0].T if "variance" in self.switching else np.ones((1, len(member)))
        squares = np.tensordot(pool, (errors * probabilities[..., None]).mT @ errors, 1)
        floor = np.diag((NIL / 10 * y[:, 0].std(axis=0)) ** 2)
        covariances = squares / (pool @ probabilities.sum(axis=1))[:, None, None] + floor
        p = search.better_transitions(point["p"], transitions, smoothed[0] @ member[:, 0])
        return Components(coefficients, covariances).as_point(self.switching) | {"p": p, "phi": phi}

    def canonical(self, point: Point, data: ms.Data) -> Point:
        components = Components.of(point)
        key = components.sizes if "variance" in self.switching else components.coefficients[..., 0].sum(axis=1)
        order, names = key.argsort(kind="stable"), {"mean": ("mu", "beta"), "variance": ("sigma", "cov")}
        moved = {name: point[name][order] for part in self.switching for name in names[part] if name in point}
        return point | moved | {"p": point["p"][order][:, order]}

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        def rows_by_regime() -> Array:
            filtered = Likelihood(self, data).output(point, "filtered")[self.scored(data)]
            return filtered.sum(axis=0).reshape(self.k, -1).sum(axis=1)

        components = Components.of(point)
        return collapsed(components, data, rows_by_regime, self.switching) or alike(components, data)


def _is_wide(data: ms.Data) -> bool:
    return data.y.ndim > 1 or "X" in data
