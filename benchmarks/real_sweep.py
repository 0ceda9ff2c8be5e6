"""The reliability sweep on real data: how often is a fit marked `ok` or `boundary` not the highest regular maximum?

    python -m benchmarks.real_sweep [tuning] [first seed] [words of a family's name ...]

Each seeded window of a real series is fitted under the defaults, and then searched from 30 random starts by
SciPy's SLSQP. A rolling window is the last of 30 warm refits. Without `tuning`, the series are the held-out half.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

import mlesuite as ms
from benchmarks import real_series as real
from benchmarks.independent_search import highest_maximum
from mlesuite import models as m

STARTS, MISSED, REFITS = 30, 0.01, 30
UNJUDGED = ("approximate", "not_identified", "unbounded", "not_converged", "refused")


class Family(NamedTuple):
    models: list
    series: Callable
    lengths: tuple[int, ...]
    windows: int = 100
    arguments: Callable = lambda window: (window,)
    rolling: bool = False


def regression(panel):
    return panel.iloc[:, 0], panel.iloc[:, -1]


def at_most_four(panel):
    return (panel.iloc[:, -4:],)


def firm(prices):
    """Real share prices against an invented debt, since no package ships both."""
    return (pd.DataFrame({"equity": prices / prices.iloc[0], "debt": 4.0, "rate": 0.02}),)


MONTH, DAYS, MONTHS = 1 / 12, (250, 500, 1000, 2000), (60, 100, 150)
FAMILIES = {
    "GARCH": Family([m.GARCH(), m.GARCH(dist="t")], real.returns, DAYS, 300),
    "GJR, EGARCH and APARCH": Family([m.GJR(dist="skewt"), m.EGARCH(dist="t"), m.APARCH()], real.returns, DAYS, 150),
    "GARCH in mean": Family([m.GARCH(in_mean="volatility"), m.GJR(dist="t", in_mean="variance")], real.returns, DAYS),
    "FIGARCH": Family([m.FIGARCH(), m.FIGARCH(dist="t")], real.returns, DAYS),
    "Component GARCH": Family([m.ComponentGARCH(), m.ComponentGARCH(dist="t")], real.returns, DAYS),
    "Beta-t-EGARCH": Family([m.BetaTEGARCH()], real.returns, DAYS),
    "Stochastic volatility": Family([m.StochasticVolatility(dist="t")], real.returns, DAYS[1:], 50),
    "Rolling GARCH": Family([m.GARCH(), m.GARCH(dist="t")], real.returns, DAYS[:3], 200, rolling=True),
    "Realised GARCH": Family([m.RealizedGARCH(), m.RealizedGARCH(dist="t")], real.ranges, DAYS),
    "HAR": Family([m.HAR()], real.range_measures, DAYS, 50),
    "Student t": Family([m.StudentT()], real.returns, (60, *DAYS)),
    "Regression": Family([m.Regression("t"), m.DynamicRegression()], real.return_panels, (120, 250), 100, regression),
    "Local level": Family([m.LocalLevel()], real.log_prices, (60, *DAYS)),
    "Regimes": Family([m.MarkovSwitching()], real.returns, DAYS[:3]),
    "Regimes of several series": Family([m.MarkovSwitching()], real.return_panels, DAYS[:3], 50, at_most_four),
    "Regimes with regressors": Family([m.MarkovSwitching()], real.return_panels, DAYS[:3], 100, regression),
    "Multivariate t": Family([m.MultivariateT()], real.return_panels, (120, 250)),
    "Factor analysis": Family([m.FactorAnalysis(1), m.FactorAnalysis(2)], real.return_panels, (60, 150, 250)),
    "Short rates": Family([m.Vasicek(MONTH), m.CIR(MONTH)], real.rates, MONTHS),
    "Yield panels": Family([m.Vasicek(MONTH), m.CIR(MONTH), m.HullWhite(MONTH)], real.yield_panels, MONTHS, 150),
    "Nelson-Siegel": Family([m.NelsonSiegel(MONTH)], real.yield_panels, MONTHS),
    "Merton": Family([m.Merton(1 / 252)], real.prices, DAYS[:2], 100, firm),
}


def window_fit(name, half, seed):
    """A description of a seeded window, and its fit or None if the data are refused."""
    family, rng = FAMILIES[name], np.random.default_rng([half, seed])
    model = family.models[seed % len(family.models)]
    needs_five = isinstance(model, m.FactorAnalysis) and model.k > 1
    suited = {key: y for key, y in family.series(half).items() if not needs_five or y.shape[1] > 4}
    key = rng.choice(list(suited))
    length = min(rng.choice(family.lengths), len(suited[key]) - REFITS)
    extra = REFITS * family.rolling
    start = rng.integers(len(suited[key]) - length - extra + 1)
    data = family.arguments(suited[key].iloc[start : start + length + extra])
    row = {"family": name, "seed": seed, "model": model.title, "series": key, "start": start, "rows": length}
    try:
        if not family.rolling:
            return row, model.fit(*data)
        batch = ms.rolling(model, *data, window=length)
        return row, batch[batch.index[-1]]
    except ms.DataError:
        return row, None


@np.errstate(all="ignore")
def trial(name, half, seed):
    with warnings.catch_warnings(action="ignore"):
        row, fit = window_fit(name, half, seed)
        if fit is None or not fit.solution.regular:
            return row | {"status": "refused" if fit is None else fit.status, "gap": 0.0}
        highest = highest_maximum(fit, STARTS, np.random.default_rng([seed, 2]))
    return row | {"status": fit.status, "gap": highest - fit.loglik, "highest": highest}


def line(rows):
    counts = rows["status"].value_counts()
    others = {status: counts.get(status, 0) for status in UNJUDGED}
    judged = counts.get("ok", 0) + counts.get("boundary", 0)
    return {"windows": len(rows), "ok or boundary": judged, "missed": (rows["gap"] > MISSED).sum(), **others}


if __name__ == "__main__":
    half = real.TUNING if "tuning" in sys.argv else real.HELD_OUT
    first = next((int(word) for word in sys.argv[1:] if word.isdigit()), 0)
    words = [word for word in sys.argv[1:] if word != "tuning" and not word.isdigit()]
    names = [name for name in FAMILIES if not words or any(word in name for word in words)]
    tasks = [(name, half, first + seed) for name in names for seed in range(FAMILIES[name].windows)]
    with ProcessPoolExecutor(int(os.environ.get("WORKERS", os.cpu_count()))) as pool:
        rows = pd.DataFrame(pool.map(trial, *zip(*tasks), chunksize=10))
    print(rows[(rows["gap"] > MISSED) | (rows["status"] == "not_converged")].to_string(index=False), file=sys.stderr)
    table = pd.DataFrame(
        {name: line(group) for name, group in rows.groupby("family", sort=False)} | {"All": line(rows)}
    ).T
    print("| Family | " + " | ".join(table.columns) + " |\n|" + " --- |" * (1 + table.shape[1]))
    for name, row in table.iterrows():
        print(f"| {name} | " + " | ".join(map(str, row)) + " |")
