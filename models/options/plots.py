"""A calibration's smiles against its quotes."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import mlesuite as ms
from mlesuite.base.wording import row_name
from mlesuite.models.options import quotes
from mlesuite.results.figures import BLUE, GREY, ORANGE, Figure, dots, grid, text

type Pricer = Callable[[pd.DataFrame], pd.Series | pd.DataFrame]

MOST_SMILES = 15


def smiles(fit: ms.Fit, table: pd.DataFrame, implied_vol: Pricer, date: object) -> Figure:
    """A panel for each maturity, and one of all the errors. A history adds its `v0` by date."""
    dates, table, title = quotes.dates(fit.data), table.reset_index(drop=True), fit.model.title
    if dates:
        chosen = len(dates) - 1 if date is None else _position(dates, date)
        table, title = table[quotes.date_codes(fit.data) == chosen], f"{title}, {dates[chosen]}"
        table = table.assign(date=dates[chosen])
    elif date is not None:
        raise ms.DataError("`date` picks a surface from a history, and this fit has only one. Leave it out.")
    groups = list(table.groupby("maturity"))
    shown = [groups[i] for i in np.unique(np.linspace(0, len(groups) - 1, MOST_SMILES - 1).round().astype(int))]
    figure, axes = grid(len(shown) + (2 if dates else 1), title)
    for ax, (_, smile) in zip(axes, shown):
        _smile(ax, implied_vol, smile)
        title = row_name(smile["expiry"].iloc[0]) if "expiry" in smile else _tenor(smile["maturity"].iloc[0])
        ax.set(title=title, xlabel="strike")
    axes[0].set(ylabel="implied volatility, %")
    axes[0].legend(frameon=False, fontsize="small")

    errors = axes[len(shown)]
    errors.axhline(0, color=ORANGE, lw=1.2)
    dots(errors, table["strike"], 100 * table["error"], GREY)
    errors.set(title="Quote minus model", xlabel="strike", ylabel="volatility points")
    if dates:
        axes[-1].plot(100 * np.sqrt(fit.point["v0"]), color=BLUE)
        axes[-1].set(title="Spot volatility, sqrt(v0)", ylabel="%")
        axes[-1].set_xticks([0, len(dates) - 1], [text(dates[0]), text(dates[-1])])
    return figure


def _tenor(years: float) -> str:
    """A maturity in the largest unit of which it is a whole number, and a short one in days in any case."""
    for unit, count in ("year", years), ("month", 12 * years), ("day", quotes.DAYS_A_YEAR * years):
        if count > 0.99 and (abs(count - round(count)) < 0.005 or (unit == "day" and years < 1)):
            return f"{round(count)} {unit}{'s' if round(count) > 1 else ''}"
    return f"{years:.3g} years" if years > 1 else f"{24 * quotes.DAYS_A_YEAR * years:.2g} hours"


def _smile(ax: Axes, implied_vol: Pricer, smile: pd.DataFrame) -> None:
    strikes = np.linspace(smile["strike"].min(), smile["strike"].max(), 60)
    curve = 100 * implied_vol(smile.iloc[[0] * len(strikes)].assign(strike=strikes))
    dots(ax, smile["strike"], 100 * smile["implied_vol"], label="quotes")
    ax.plot(strikes, curve, color=ORANGE, lw=1.4, label="model")


def _position(dates: tuple[str, ...], date: object) -> int:
    (label,) = quotes.coded(pd.Series([date]))[1]
    if label not in dates:
        raise ms.DataError(f"There are no quotes for {label}. The dates run from {dates[0]} to {dates[-1]}.")
    return dates.index(label)
