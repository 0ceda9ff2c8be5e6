"""The MLE beside the posterior, with a reading in plain words."""

import json
from collections.abc import Mapping, Sequence
from html import escape
from textwrap import fill
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from mlesuite.base.types import Array
from mlesuite.bayes.causes import cause_of_shift, directions_from_bounds
from mlesuite.bayes.draws import labelled_draws, vectors
from mlesuite.bayes.groups import variable_name
from mlesuite.inference import intervals
from mlesuite.inference.estimates import Estimates

NOTABLE = 0.3
"""A shift, in posterior standard deviations, that is worth a remark."""

SHOWN = ["mle", "se", "median", "sd", "posterior_lower", "posterior_upper", "shift"]
"""The columns of the display, which then fits a screen. The reading covers R-hat and the effective draws."""


class Comparison(pd.DataFrame):
    """A DataFrame that shows its `reading` above itself."""

    _metadata: ClassVar = ["reading"]
    reading: list[str]

    @property
    def _shown(self) -> list[str]:
        return [column for column in SHOWN if column in self]

    def __repr__(self) -> str:
        table = self.to_string(columns=self._shown, float_format="{:.4g}".format, formatters=_FORMATS, max_rows=60)
        return "\n".join([*(fill(line, 100) for line in self.reading), "", table])

    def _repr_html_(self) -> str:
        table = self.to_html(columns=self._shown, float_format="{:.4g}".format, formatters=_FORMATS, max_rows=60)
        lines = "".join(f"<li>{escape(line)}</li>" for line in self.reading)
        return f'<div class="tex2jax_ignore mathjax_ignore"><ul>{lines}</ul>{table}</div>'


_FORMATS = {"shift": "{:+.2f}".format}


def require_mle(fit: Estimates) -> None:
    if fit.likelihood.priors:
        raise ValueError(
            "This fit is a posterior mode. To set the MLE beside the draws, ask the fit without `priors=`."
        )


def compare(fit: Estimates, post: xr.DataTree, interval: pd.DataFrame) -> Comparison:
    require_mle(fit)
    derived, x = fit.derived, vectors(fit, post)
    # A symmetric interval can leave a derived quantity's support, so these get profiles.
    profiled = fit.solution.regular and fit.source is None and 0 < len(derived) <= 20
    derived[["lower", "upper"]] = intervals.profile(fit, 0.95, list(derived.index)) if profiled else np.nan
    mle = pd.concat([pd.concat([fit.params, fit.se, interval], axis=1), derived])
    attrs = post["posterior"].attrs
    described = json.loads(attrs.get("priors", "{}"))
    log_priors = {
        f"{name} ~ {prior}": post["log_prior"][variable_name(name)].to_numpy().ravel()
        for name, prior in (described if "log_prior" in post else {}).items()
    }
    draws, improper = labelled_draws(fit, post), json.loads(attrs.get("improper", "[]"))
    directions = directions_from_bounds(fit, x.reshape(-1, x.shape[-1])[::10], draws.reshape(-1, draws.shape[-1])[::10])
    return _tabulate(mle, draws, post["sample_stats"].to_dataset(), described, log_priors, directions, improper)


@np.errstate(all="ignore")
def _tabulate(
    mle: pd.DataFrame,
    draws: Array,
    stats: xr.Dataset,
    priors: Mapping[str, str],
    log_priors: Mapping[str, Array],
    directions: Array,
    improper: Sequence[str],
) -> Comparison:
    """`mle` has a row for each quantity, and `draws` its values by chain, draw and quantity.

    `priors` describes those that are not flat, and `log_priors` has their values at each draw. `directions` has the
    direction, if any, in which a nearby bound moves each quantity.
    """
    from arviz_stats.base import array_stats

    pooled = draws.reshape(-1, draws.shape[-1])
    lower, low, median, high, upper = np.quantile(pooled, [0.025, 0.1587, 0.5, 0.8413, 0.975], axis=0)
    moving = (pooled != pooled[0]).any(axis=0)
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
    listed = "; ".join(f"{name} ~ {prior}" for name, prior in priors.items())
    if improper:
        table.reading = [impropriety(improper)]
    else:
        table.reading = _health(table, stats) + _differences(table, pooled, log_priors, directions)
    table.reading.append(f"Priors: {listed}. Any others are flat." if priors else "All priors are flat.")
    return table


def impropriety(labels: Sequence[str]) -> str:
    return (
        f"The posterior is improper, so no draws can describe it: it has infinite mass far along {_names(labels)}. "
        "Pass a proper prior in `priors=`, or hold the parameter with `fixed=`."
    )


def _health(table: pd.DataFrame, stats: xr.Dataset) -> list[str]:
    lines, diverging = [], stats["diverging"].to_numpy()
    thinning = stats.attrs.get("thinning", 1)
    count = int((stats["divergences"] if thinning > 1 else diverging).sum())
    if count:
        is_rare = count < 0.002 * thinning * diverging.size
        advice = (
            "too few to matter"
            if is_rare
            else "so the posterior may be biased: avoid priors that are very vague or have hard edges"
        )
        lines.append(f"{count:,} of {thinning * diverging.size:,} draws diverged, {advice}.")
    poor = table.index[(table["r_hat"] > 1.01) | (table["ess_bulk"] < 100 * len(diverging))]
    if len(poor):
        lines.append(f"The chains mixed poorly for {_names(poor)}. Take more draws before trusting those rows.")
    if len(diverging) == 1:
        lines.append("With one chain there is no check that chains agree.")
    lines = lines or ["The sampler ran well: no divergences, and the chains agree."]
    if earlier := stats.attrs.get("earlier_divergences", 0):
        lines.append(f"With longer steps {earlier:,} draws had diverged, so the sampler began again with shorter ones.")
    return lines


def _differences(table: pd.DataFrame, draws: Array, log_priors: Mapping[str, Array], directions: Array) -> list[str]:
    shifts = table["shift"][table["shift"].abs() > NOTABLE].sort_values(key=abs, ascending=False)
    if shifts.empty:
        return [f"MLE and posterior agree: every median is within {NOTABLE} standard deviations of its estimate."]
    lines = []
    for name, shift in zip(shifts.index[:6], shifts):
        j = list(table.index).index(name)
        cause = cause_of_shift(draws[:, j], shift, table["ess_bulk"][name], log_priors, directions[j])
        side = "above" if shift > 0 else "below"
        size = f"{abs(shift):.1f} standard deviations" if np.isfinite(shift) else "far"
        lines.append(f"{name}: the posterior median is {size} {side} the MLE. {cause}".strip())
    if len(shifts) > 6:
        lines.append(f"Smaller shifts: {_names(shifts.index[6:])}.")
    return lines


def _names(index: pd.Index | Sequence[str]) -> str:
    return ", ".join(index[:8]) + (f" and {len(index) - 8} more" if len(index) > 8 else "")
