"""A mean and a variance that switch with a hidden Markov chain, after Hamilton (1989)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import simplex
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import oddities
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, Coords, DataLike, Mask, Point
from mlesuite.base.units import require_returns
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.regimes.filter import histories, observe_regimes, stationary
from mlesuite.models.regimes.fit import RegimeFit
from mlesuite.models.regimes.paths import smooth
from mlesuite.models.regimes.search import better_transitions, sorted_guess, weighted_least_squares

SWITCHES = ("mean", "variance")
MOST_HISTORIES = 1024
NIL = 1e-6
"""A `sigma` below this share of the data's standard deviation has collapsed."""

NEVER = "{label} is zero: no such move is seen, so it has no standard error."

LEAST_UNEXPLAINED = 1e-3  # keeps a start's sigma off zero where the lags explain all of the series
SAME_REGIME = 1e-4  # regimes whose means and sigmas differ by less than this part of sigma are one


@dataclass(frozen=True)
class MarkovSwitching(ms.Model):
    """Normal observations in `k` regimes, each with its own `"mean"`, `"variance"` or both.

    With `ar`, deviations from the regimes' means follow an autoregression of that order. Regimes stand
    in rising order of `sigma`, or of `mu` where only it switches.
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
        mu = "mu[s({})]" if "mean" in self.switching else "mu"
        sigma = "sigma[s(t)]" if "variance" in self.switching else "sigma"
        lags = "".join(f"phi[{i}] (y(t-{i}) - {mu.format(f't-{i}')}) + " for i in range(1, self.ar + 1))
        return [
            f"y(t) = {mu.format('t')} + {lags}{sigma} z(t),  z(t) ~ Normal(0, 1)",
            f"P(s(t) = j | s(t-1) = i) = p[i, j],  s(t) from 0 to {self.k - 1}",
        ]

    # The data

    def prepare(self, y: DataLike) -> ms.Data:
        return ms.gather({"y": y}, missing="keep")

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)

    def _lagged(self, data: ms.Data) -> Array:
        """Each row's value and its lags, with NaN before the sample."""
        padded = np.concatenate([np.full(self.ar, np.nan), data.y])
        return np.column_stack([padded[self.ar - lag :][: len(data)] for lag in range(self.ar + 1)])

    def scored(self, data: ms.Data) -> Mask:
        return ~np.isnan(self._lagged(data).sum(axis=1))

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        seen = np.ones(len(data)) if data.placeholder else self.scored(data).astype(float)
        return {"y": np.nan_to_num(data.y), "seen": seen}

    def coords(self, data: ms.Data) -> Coords:
        regimes = tuple(range(self.k))
        return {"regime": regimes, "next_regime": regimes} | ({"lag": tuple(range(1, self.ar + 1))} if self.ar else {})

    # The model

    def graph(self, y: Variable, seen: Variable) -> ms.Outputs:
        by_variance = "variance" in self.switching
        mu = ms.parameter("mu", dims="regime" if "mean" in self.switching else (), sorts_labels=not by_variance)
        sigma = ms.parameter("sigma", 0.0, dims="regime" if by_variance else (), sorts_labels=by_variance)
        p = ms.parameter(
            "p", 0.0, 1.0, dims=("regime", "next_regime"), transform=simplex, null=1 / self.k, at_lower=NEVER
        )
        p = p / p.sum(axis=1, keepdims=True)  # or else rounding in a row's sum would count once for every observation
        pm.Deterministic("duration", 1 / (p * (1 - np.eye(self.k))).sum(axis=1), dims="regime")
        pm.Deterministic("share", stationary(p), dims="regime")

        centres, sigmas = pt.full(self.k, mu)[self._histories], pt.full(self.k, sigma)[self._histories[:, 0]]
        phi = list(ms.parameter("phi", dims="lag", unit_root=1.0)) if self.ar else []
        means = centres[:, 0] - sum(weight * centres[:, lag] for lag, weight in enumerate(phi, 1))
        count = len(self._histories)
        return observe_regimes(y, seen, p, pt.specify_shape(means, count), pt.specify_shape(sigmas, count), phi)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        centre, sd = np.nanmean(data.y), np.nanstd(data.y)
        return {"mu": pm.Normal.dist(centre, 2.5 * sd), "sigma": pm.LogNormal.dist(np.log(sd), 1.5)}

    # The search

    def start(self, data: ms.Data) -> Point:
        by_level = "variance" not in self.switching
        shares = np.ones(self.k) if by_level else np.arange(self.k, 0, -1.0)
        return self._guess(data, shares / shares.sum(), 3 if by_level else min(31, 3 + len(data) // 40), by_level)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        """Regimes of random shares, long or brief, told apart by level and by size in turn."""
        yield from self._odd_guesses(data)
        for turn in count():
            by_level = self.switching == ("mean",) or ("mean" in self.switching and turn % 2 == 0)
            window = int(np.exp(rng.uniform(0, np.log(2 + len(data) / 10)))) if turn > 1 else 1
            yield self._guess(data, rng.dirichlet(np.full(self.k, 1.5)), window, by_level, plain=turn % 4 > 1)

    def _odd_guesses(self, data: ms.Data) -> Iterator[Point]:
        """Maxima that no sorting of the rows leads to: regimes that take turns, and a regime for outliers alone."""
        first, rare = self.start(data), np.r_[1 / len(data), np.full(self.k - 1, (1 - 1 / len(data)) / (self.k - 1))]
        yield first | {"p": 0.999 * np.roll(np.eye(self.k), 1, axis=1) + 0.001 / self.k}
        if "variance" not in self.switching:
            yield from (self._guess(data, shares, 1, by_level=True) for shares in (rare, rare[::-1]))

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Regimes that are hard to tell apart leave the likelihood many low peaks."""
        return bool(se["p"].max() > 0.04)

    def _guess(self, data: ms.Data, shares: Array, window: int, by_level: bool, plain: bool = False) -> Point:
        """A `plain` guess leaves all persistence to the regimes, and none to the autoregression."""
        y = data.y[~np.isnan(data.y)]
        point = sorted_guess(y, shares, window, by_level) | {"phi": np.zeros(self.ar)}
        if self.ar and not plain:
            rows = self._lagged(data)[self.scored(data)] - y.mean()
            point["phi"] = np.linalg.lstsq(rows[:, 1:], rows[:, 0])[0]
            point["sigma"] *= max(np.std(rows[:, 0] - rows[:, 1:] @ point["phi"]) / y.std(), LEAST_UNEXPLAINED)
        if "mean" not in self.switching:
            point["mu"] = y.mean()
        if "variance" not in self.switching:
            point["sigma"] = np.sqrt(shares @ point["sigma"] ** 2)
        return self.canonical(point, data)

    def em_step(self, point: Point, data: ms.Data, held: set[str]) -> Point:
        """ECM (Meng and Rubin, 1993): given the smoothed histories, each block is maximised in turn."""
        smoothed, transitions = smooth(point["p"], *Likelihood(self, data).output(point, "predicted", "filtered"))
        scored, new = self.scored(data), dict(point)
        rows, probabilities = self._lagged(data)[scored], smoothed[scored]
        member = np.eye(self.k)[self._histories]  # by history, lag and regime
        precisions = probabilities / np.full(self.k, point["sigma"])[self._histories[:, 0]] ** 2
        if "mu" not in held:
            whitener = np.r_[1, -point.get("phi", np.zeros(0))]
            design = whitener @ member if "mean" in self.switching else np.full(1, whitener.sum())
            new["mu"] = weighted_least_squares(design, (rows @ whitener)[:, None], precisions).squeeze()
        deviations = rows[:, None] - member @ np.full(self.k, new["mu"])
        if self.ar and "phi" not in held:
            new["phi"] = weighted_least_squares(deviations[..., 1:], deviations[..., 0], precisions)
        squares = (probabilities * (deviations @ np.r_[1, -new.get("phi", np.zeros(0))]) ** 2).sum(axis=0)
        pool = member[:, 0] if "variance" in self.switching else np.ones(len(member))
        new["sigma"] = np.sqrt(squares @ pool / (probabilities.sum(axis=0) @ pool)).clip(NIL / 10 * np.nanstd(data.y))
        new["p"] = better_transitions(point["p"], transitions, smoothed[0] @ member[:, 0])
        return new

    def canonical(self, point: Point, data: ms.Data) -> Point:
        order = point["sigma" if "variance" in self.switching else "mu"].argsort(kind="stable")
        moved = {name: point[name][order] for name in ("mu", "sigma") if np.ndim(point[name])}
        return point | moved | {"p": point["p"][order][:, order]}

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        """A variance has collapsed if it is nil, or if it is tiny and rests on a handful of rows."""
        mu, sigma = np.full(self.k, point["mu"]), np.full(self.k, point["sigma"])
        narrowest = sigma.argmin()
        collapsed = sigma[narrowest] < NIL * np.nanstd(data.y)
        if not collapsed and sigma[narrowest] < sigma.max() / 5:
            filtered = Likelihood(self, data).output(point, "filtered")[self.scored(data)]
            rows = filtered.sum(axis=0).reshape(self.k, -1).sum(axis=1)
            typical = np.exp(np.average(np.log(sigma), weights=rows))
            narrow = (rows < 10) & (sigma < typical / 5)
            collapsed, narrowest = narrow.any(), narrow.argmax()
        if collapsed:
            label = f"sigma[{narrowest}]" if "variance" in self.switching else "sigma"
            return ms.Diagnosis(
                "unbounded",
                f"{label} has collapsed onto a few or equal observations, where the likelihood grows without limit. "
                f"{oddities(data)} Make stale values and errors missing, or use fewer regimes.".replace("  ", " "),
            )
        alike = np.argwhere(np.triu(abs(mu - mu[:, None]) + abs(sigma - sigma[:, None]) < SAME_REGIME * sigma, 1))
        if len(alike):
            return ms.Diagnosis(
                "not_identified",
                f"Regimes {alike[0, 0]} and {alike[0, 1]} are the same, so the moves between them in p mean nothing. "
                "Use fewer regimes.",
                ("p",),
            )
        return None
