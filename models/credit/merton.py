"""Merton's (1974) firm, fitted to the value of its equity by Duan's (1994) transformed-data likelihood."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_scored, require_variation
from mlesuite.base.clock import steps_since, with_times
from mlesuite.base.gaps import latest, previous
from mlesuite.base.options import require_years
from mlesuite.base.types import Array, DataLike, Figure, Mask, Point
from mlesuite.base.units import INSIST, require_decimal_rates, require_time_step
from mlesuite.likelihood.distributions import NormalErrors, normal_cdf
from mlesuite.likelihood.lowering import recursion
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.common.black import black
from mlesuite.models.common.columns import named_columns
from mlesuite.models.credit.firm import CreditFit, credit_spread, distance
from mlesuite.results.posterior_states import State

LEAST_EQUITY, MOST_EQUITY = 1e-4, 1e5
"""As multiples of the debt. Beyond them the two are in different units, such as a share's price against millions."""

NEWTON_STEPS = 7
STATES = ("asset_value", "distance_to_default", "default_probability")


class MertonFit(CreditFit):
    """The fit of `Merton`, with the firm's implied assets and its chances of default."""

    @property
    def states(self) -> pd.DataFrame:
        """The `asset_value`, `distance_to_default` and `default_probability` of each row, and their standard errors."""
        found = self.delta(lambda x: self.likelihood.output(x, "by_row"))
        found = found.fillna({"se": 0}) if self.solution.regular else found  # a safe firm's assets are known exactly
        names = [name + suffix for name in STATES for suffix in ("", "_se")]
        values = np.hstack(np.split(found.to_numpy(), len(STATES)))
        return pd.DataFrame(np.where(complete(self.data)[:, None], values, np.nan), self.data.index, names)

    def states_at(self, x: Array) -> dict[str, State]:
        values = np.where(complete(self.data), self.likelihood.output(x, "by_row"), np.nan)
        return dict(zip(STATES, map(State, values)))

    def plot(self) -> Figure:
        """Draw the implied assets against the debt, the distance to default, the spread curve and the residuals."""
        from mlesuite.models.credit import plots

        return plots.firm(self)


@dataclass(frozen=True)
class Merton(ms.Model):
    """A firm whose `equity`, seen every `dt` years or as its dates say, is a call on its assets, struck at its `debt`.

    The debt is always due in `maturity` years. A column of that name, which may vary, replaces the default.
    Debt that is issued or repaid, at its market price, adds to the assets or takes from them, and is no return.

    Parameters
    ----------
    dt : float
        The years from one row to the next, such as `1 / 252` for trading days. Where the rows have dates, each step
        follows them on this clock.
    maturity : float, default 1.0
        The years until the debt is due.

    Notes
    -----
    With `V` for the value of the assets and `T` for the maturity, the model is::

        dV = mu V dt + sigma V dW + net borrowing
        equity = V N(d1) - debt exp(-rate T) N(d1 - sigma sqrt(T))
        d1 = (log(V / debt) + (rate + sigma^2 / 2) T) / (sigma sqrt(T))

    The drift `mu` and the volatility `sigma` of the assets are annual, in decimals. The derived `distance_to_default`
    and `default_probability` are those of the last row, at the debt's maturity. The likelihood is the density of the
    equity, with the Jacobian that the iteration of KMV leaves out.

    References
    ----------
    Merton (1974), with the likelihood of Duan (1994).

    Examples
    --------
    >>> model = ms.models.Merton(dt=1 / 252)
    >>> firm = model.simulate({"mu": 0.05, "sigma": 0.2}, 756, seed=1, equity=35, debt=80, rate=0.02)
    >>> fit = model.fit(firm)
    >>> fit.summary()[["estimate", "se"]].round(2)  # three years of prices say little about the drift
           estimate    se
    mu        -0.14  0.11
    sigma      0.19  0.01
    """

    dt: float
    maturity: float = 1.0

    fit_class = MertonFit

    def __post_init__(self) -> None:
        require_years("dt", self.dt, 5)
        require_years("maturity", self.maturity, 100)

    def equations(self) -> list[str]:
        return [
            "dV = mu V dt + sigma V dW + net borrowing,  V the value of the assets",
            "equity = V N(d1) - debt exp(-rate T) N(d1 - sigma sqrt(T)),  T the maturity",
            "d1 = (log(V / debt) + (rate + sigma^2 / 2) T) / (sigma sqrt(T))",
        ]

    # The data

    def prepare(self, frame: DataLike) -> ms.Data:
        """Gather the firm's columns.

        Parameters
        ----------
        frame : pandas.DataFrame or table-like
            A row for each date, with the market value of the `equity`, the `debt` that is due in the same units, the
            safe `rate` as a continuously compounded decimal, and optionally the `maturity` in years. A row with a
            missing value is skipped, so carry a quarterly `debt` forward.
        """
        columns, notes = named_columns(frame, ("equity", "debt", "rate"), ("maturity",), dated=True), []
        if "maturity" in columns and self.maturity != 1 and (columns.pop("maturity") != self.maturity).any():
            notes.append(f"The maturity is {self.maturity:g} years as asked, and not that of the column 'maturity'.")
        data = ms.gather(columns, missing="keep")
        for name, remedy in {
            "equity": "It is the market value of all the shares, and not a return.",
            "debt": "It is the amount due, in the units of 'equity'. A firm without debt cannot default.",
            "maturity": "It is the time in years until the debt is due.",
        }.items():
            if name in data:
                ms.require(data, ~(data[name] <= 0), name, "positive", remedy)
        return with_times(replace(data, notes=(*data.notes, *notes)), self.dt, complete(data))

    def example(self) -> tuple[object, ...]:
        return ({"equity": super().example()[0], "debt": 0.1, "rate": 0.02},)

    def check(self, data: ms.Data) -> None:
        require_scored(data, self.scored(data), 2, f"{self.title}, which scores the complete rows after the first,")
        require_variation(data)

    def check_units(self, data: ms.Data) -> None:
        require_time_step(data, self.dt)
        require_decimal_rates(data, data["rate"], "rate", self.dt)
        if not LEAST_EQUITY < (ratio := np.nanmedian(data.y / data["debt"])) < MOST_EQUITY:
            raise ms.DataError(
                f"Column 'equity' is typically {ratio:.2g} times 'debt', as if their units differed. Give the market "
                f"value of all the shares, and not the price of one, in the units of the debt, {INSIST}"
            )

    def scored(self, data: ms.Data) -> Mask:
        rows = complete(data)
        rows[rows.argmax()] = False
        return rows

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        """An incomplete row repeats the one before, so that the next takes a longer step from there."""
        rows = latest(complete(data))
        maturity = data.arrays.get("maturity", np.full(len(data), float(self.maturity)))
        columns = {"equity": data.y, "debt": data["debt"], "rate": data["rate"], "maturity": maturity}
        columns = {name: values[rows] for name, values in columns.items()}
        elapsed = self.dt * np.where(self.scored(data), steps_since(data, previous(complete(data))), 1.0)
        borrowed = net_borrowing(columns["debt"], columns["rate"] * elapsed)
        return columns | {"borrowed": borrowed, "dt": elapsed, "seen": self.scored(data).astype(float)}

    # The model

    def graph(
        self,
        equity: Variable,
        debt: Variable,
        rate: Variable,
        maturity: Variable,
        borrowed: Variable,
        dt: Variable,
        seen: Variable,
    ) -> ms.Outputs:
        mu, sigma = ms.parameter("mu"), ms.parameter("sigma", 0.0)
        strike, deviation = debt * pt.exp(-rate * maturity), sigma * pt.sqrt(maturity)
        cover = implied_cover(equity / strike, deviation)
        log_assets = cover + pt.log(strike)
        drift, step_sd = (mu - sigma**2 / 2) * dt, sigma * pt.sqrt(dt)
        invested = _after_borrowing(log_assets[:-1], equity[:-1], borrowed[1:])
        centre = pt.concatenate([log_assets[:1], invested]) + drift - pt.log(strike)
        distribution = {"logp": _logp, "logcdf": _logcdf, "dist": _equity}
        pm.CustomDist("observed", centre, step_sd, strike, deviation, seen, observed=equity, **distribution)

        above_debt, years = log_assets - pt.log(debt), pt.dvector("years")
        distances = distance(above_debt + mu * maturity, sigma, maturity)
        pm.Deterministic("default_probability", normal_cdf(-pm.Deterministic("distance_to_default", distances[-1])))

        neutral = above_debt[-1] + rate[-1] * years
        later = [rows[1:] for rows in (drift + step_sd * pt.dvector("noise"), borrowed, strike, deviation)]
        _, path = recursion(_next_row, later, [log_assets[0], equity[0]])
        extra = {
            "by_row": pt.stack([pt.exp(log_assets), distances, normal_cdf(-distances)]),
            "distances": distance(above_debt[-1] + mu * years, sigma, years),
            "neutral_distances": distance(neutral, sigma, years),
            "spreads": credit_spread(neutral, sigma, years),
            "path": path,
        }
        mean = strike * black(centre + step_sd**2 / 2, pt.sqrt(deviation**2 + step_sd**2))
        fitted, residuals = (pt.where(seen, values, np.nan) for values in (mean, (cover - centre) / step_sd))
        return ms.Outputs(fitted, residuals, extra=extra)

    def start(self, data: ms.Data) -> Point:
        """As if the debt were safe, so that the assets are the equity plus the debt's present value."""
        rows = self.inputs(data)
        return _moments(rows["equity"] + rows["debt"] * np.exp(-rows["rate"] * rows["maturity"]), rows)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        """As if the debt were worthless."""
        rows = self.inputs(data)
        yield _moments(rows["equity"], rows)

    # Simulation

    def placeholder_data(
        self,
        n: int | None,
        labels: Iterable[str],
        equity: Any = None,
        debt: Any = 100.0,
        rate: Any = 0.02,
        maturity: Any = None,
        **given: Any,
    ) -> ms.Data:
        """Make a firm's rows to simulate into.

        Parameters
        ----------
        equity : float, optional
            The value of the equity in the first row. By default it is half the debt.
        debt : float or array_like, default 100.0
            The amount that is due, in the units of `equity`.
        rate : float or array_like, default 0.02
            The safe rate, as a continuously compounded decimal.
        maturity : float or array_like, optional
            The years until the debt is due. By default it is the model's.
        """
        if given:
            raise TypeError(f"`simulate` takes `equity`, `debt`, `rate` and `maturity`, and not `{next(iter(given))}`.")
        if np.ndim(equity):
            raise ms.DataError("`equity` is one number here: its value in the first row.")
        columns = {"equity": np.ravel(debt)[0] / 2 if equity is None else equity, "debt": debt, "rate": rate}
        columns |= {} if maturity is None else {"maturity": maturity}
        lengths = {len(value) for value in columns.values() if np.ndim(value)} | (set() if n is None else {n})
        if len(lengths) != 1:
            raise ms.DataError(
                "Give the number of rows `n`, or columns of `debt` or `rate`, and let their lengths agree."
            )
        has_rows = any(map(np.ndim, columns.values()))
        return self.prepare(pd.DataFrame(columns, None if has_rows else range(lengths.pop())))

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array:
        likelihood = Likelihood(self, data)
        return np.r_[data.y[0], likelihood.output(point, "path", noise=rng.standard_normal(len(data)))]

    def as_input(self, data: ms.Data) -> pd.DataFrame:
        return pd.DataFrame(data.arrays, data.index).drop(columns="time", errors="ignore")


def complete(data: ms.Data) -> Mask:
    return ~np.isnan(sum(data.arrays.values()))


def net_borrowing(debt: Array, interest: Array) -> Array:
    """Each row's new debt as a fraction of the last row's. Growth up to the safe `interest` is mere accrual."""
    growth, accrual = debt / np.r_[debt[0], debt[:-1]] - 1, np.expm1(interest)
    return growth - growth.clip(np.minimum(accrual, 0), np.maximum(accrual, 0))


def _after_borrowing(log_assets: Variable, equity: Variable, borrowed: Variable) -> Variable:
    """The log of the assets with the proceeds. All the debt is worth the assets less the equity."""
    return log_assets + pt.log1p(borrowed * (1 - equity * pt.exp(-log_assets)))


def _next_row(
    log_return: Variable, borrowed: Variable, strike: Variable, deviation: Variable, *last: Variable
) -> list[Variable]:
    """The log of the assets and the equity, from the `last` row's."""
    log_assets, equity = last
    log_assets = _after_borrowing(log_assets, equity, borrowed) + log_return
    return [log_assets, strike * black(log_assets - pt.log(strike), deviation)]


def implied_cover(call: Variable, deviation: Variable) -> Variable:
    """The log of the assets over the strike at which a call is worth `call`, in units of the strike.

    Newton's method cannot fail on the log of the price, which is concave. The last two steps alone are
    differentiated, which gives the exact gradient and Hessian.
    """

    def newton(steps: int, cover: Variable, call: Variable, deviation: Variable) -> Variable:
        for _ in range(steps):
            price = black(cover, deviation)
            cover = cover - pt.log(price / call) * price / _slope(cover, deviation)
        return cover

    # Row by row, the first steps are one small loop, which compiles far faster than as many array operations.
    (near,) = recursion(partial(newton, NEWTON_STEPS), [pt.log1p(call), call, deviation], [None])
    return newton(2, disconnected_grad(near), call, deviation)


def _slope(cover: Variable, deviation: Variable) -> Variable:
    """The derivative of the call in `cover`."""
    return pt.exp(cover) * normal_cdf(cover / deviation + deviation / 2)


def _equity(
    centre: Variable, step_sd: Variable, strike: Variable, deviation: Variable, _: Variable, size: Variable
) -> Variable:
    return strike * black(pm.Normal.dist(centre, step_sd, size=size), deviation)


def _logp(equity: Variable, *distribution: Variable) -> Variable:
    """The normal density of the log of the assets, times the Jacobian of the map from equity to that."""
    centre, step_sd, strike, deviation, seen = distribution
    cover = implied_cover(equity / strike, deviation)
    return seen * (NormalErrors().logp(cover - centre, step_sd**2) - pt.log(strike * _slope(cover, deviation)))


def _logcdf(equity: Variable, *distribution: Variable) -> Variable:
    centre, step_sd, strike, deviation, _ = distribution
    return pt.log(normal_cdf((implied_cover(equity / strike, deviation) - centre) / step_sd))


def _moments(assets: Array, rows: dict[str, Array]) -> Point:
    """The estimates that these values of the assets would give, were they observed."""
    seen = rows["seen"][1:] > 0
    invested = assets[:-1] + rows["borrowed"][1:] * (assets - rows["equity"])[:-1]
    changes, dt = np.log(assets[1:] / invested)[seen], rows["dt"][1:][seen]
    drift = changes.sum() / dt.sum()
    variance = np.mean((changes - drift * dt) ** 2 / dt)
    return {"mu": drift + variance / 2, "sigma": np.sqrt(variance)}
