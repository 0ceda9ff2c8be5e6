"""The MLE beside the posterior, with a reading in plain words."""

from collections.abc import Mapping
from html import escape
from textwrap import fill
from typing import ClassVar

import numpy as np
import pandas as pd

from mlesuite.base.types import Array

NOTABLE = 0.3
"""A shift, in posterior standard deviations, that is worth a remark."""

SKEWED = 0.08  # one arm of the 95% interval is then a sixth longer than the other


class Comparison(pd.DataFrame):
    """A DataFrame that shows its `reading` above itself."""

    _metadata: ClassVar = ["reading"]
    reading: list[str]

    def __repr__(self) -> str:
        table = self.to_string(float_format="{:.4g}".format, formatters=_FORMATS, max_rows=60)
        return "\n".join([*(fill(line, 100) for line in self.reading), "", table])

    def _repr_html_(self) -> str:
        table = self.to_html(float_format="{:.4g}".format, formatters=_FORMATS, max_rows=60)
        lines = "".join(f"<li>{escape(line)}</li>" for line in self.reading)
        return f'<div class="tex2jax_ignore mathjax_ignore"><ul>{lines}</ul>{table}</div>'


_FORMATS = {"shift": "{:+.2f}".format, "r_hat": "{:.3f}".format, "ess_bulk": "{:.0f}".format}


@np.errstate(all="ignore")
def compare(
    mle: pd.DataFrame, draws: Array, diverging: Array, priors: Mapping[str, str], causes: Mapping[str, str]
) -> Comparison:
    """`mle` has a row for each quantity, and `draws` its values by chain, draw and quantity.

    `priors` describes those that are not flat, and `causes` says of some quantities what moves them.
    """
    from arviz_stats.base import array_stats

    pooled = draws.reshape(-1, draws.shape[-1])
    lower, low, median, high, upper = np.quantile(pooled, [0.025, 0.1587, 0.5, 0.8413, 0.975], axis=0)
    moving = np.ptp(pooled, axis=0) > 0
    mixing = np.full((2, len(mle)), np.nan)
    by_quantity = np.moveaxis(draws, -1, 0)[moving]
    mixing[0, moving] = array_stats.rhat(by_quantity) if len(draws) > 1 else np.nan
    mixing[1, moving] = array_stats.ess(by_quantity, method="bulk")
    table = Comparison(
        {
            "mle": mle["estimate"],
            "se": mle["se"],
            "mean": pooled.mean(axis=0),
            "sd": np.where(moving, pooled.std(axis=0, ddof=1), 0),
            "median": median,
            "mle_lower": mle["lower"],
            "mle_upper": mle["upper"],
            "posterior_lower": lower,
            "posterior_upper": upper,
            "shift": np.where(moving, (median - mle["estimate"]) / ((high - low) / 2), np.nan),
            "r_hat": mixing[0],
            "ess_bulk": mixing[1],
        }
    )
    skew = pd.Series((upper + lower - 2 * median) / (upper - lower), mle.index)
    listed = "; ".join(f"{name} ~ {prior}" for name, prior in priors.items())
    table.reading = [
        *_health(table, diverging),
        *_differences(table, skew, causes),
        f"Priors: {listed}. Any others are flat." if priors else "All priors are flat.",
    ]
    return table


def _health(table: pd.DataFrame, diverging: Array) -> list[str]:
    lines = []
    if count := int(diverging.sum()):
        advice = (
            "too few to matter" if diverging.mean() < 0.002 else "so the posterior may be biased: tighten the priors"
        )
        lines.append(f"{count:,} of {diverging.size:,} draws diverged, {advice}.")
    poor = table.index[(table["r_hat"] > 1.01) | (table["ess_bulk"] < 100 * len(diverging))]
    if len(poor):
        lines.append(f"The chains mixed poorly for {_names(poor)}. Take more draws before trusting those rows.")
    if len(diverging) == 1:
        lines.append("With one chain there is no check that chains agree.")
    return lines or ["The sampler ran well: no divergences, and the chains agree."]


def _differences(table: pd.DataFrame, skew: pd.Series, causes: Mapping[str, str]) -> list[str]:
    shifts = table["shift"][table["shift"].abs() > NOTABLE].sort_values(key=abs, ascending=False)
    if shifts.empty:
        return [f"MLE and posterior agree: every median is within {NOTABLE} standard deviations of its estimate."]
    lines = []
    for name, shift in zip(shifts.index[:6], shifts):
        if name in causes:
            cause = causes[name]
        elif abs(skew[name]) > SKEWED:
            cause = f"skew, with a long {'upper' if skew[name] > 0 else 'lower'} tail"
        else:
            cause = "averaging over the other parameters, where the MLE takes their best values"
        side = "above" if shift > 0 else "below"
        size = f"{abs(shift):.1f} standard deviations" if np.isfinite(shift) else "far"
        lines.append(f"{name}: the posterior median is {size} {side} the MLE. Likely cause: {cause}.")
    if len(shifts) > 6:
        lines.append(f"Smaller shifts: {_names(shifts.index[6:])}.")
    return lines


def _names(index: pd.Index) -> str:
    return ", ".join(index[:8]) + (f" and {len(index) - 8} more" if len(index) > 8 else "")
