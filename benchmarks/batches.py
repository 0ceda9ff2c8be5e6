"""Rolling refits, many series and backtests, against a loop over `arch`.

Each side is timed per thousand fits. `arch` takes the same time for each, so it does an even sample of them.
"""

from functools import partial

import numpy as np
import pandas as pd
from arch import arch_model

import mlesuite as ms
from benchmarks import Work
from benchmarks.garch import RETURNS, by_arch, in_new_process
from mlesuite.models import GARCH
from tests.datasets import index_returns

SAMPLE = 100
ROLLING = RETURNS + "import mlesuite as ms; ms.rolling(ms.models.GARCH(), y, window=1000).se"
ARCH_LOOP = (
    RETURNS
    + """from arch import arch_model
for i in range(1000): arch_model(y[i : i + 1000]).fit(disp='off').std_err"""
)


def thousands(batch):
    _ = batch.params, batch.se
    assert batch.status.isin(["ok", "boundary"]).all()
    return Work(len(batch) / 1000)


def loop(fit, samples):
    return lambda: Work(len([fit(y) for y in samples[:: len(samples) // SAMPLE]]) / 1000)


def next_variance(y):
    return arch_model(y, dist="t").fit(disp="off").forecast().variance


def ten_day_risk(y):
    """By `arch`'s default of 1,000 plain paths, whose error is several times ours."""
    paths = arch_model(y).fit(disp="off").forecast(horizon=10, method="simulation").simulations.values[-1]
    sums = paths.sum(axis=1)
    quantile = np.quantile(sums, 0.01)
    return -quantile, -sums[sums <= quantile].mean()


def jobs():
    sp500, model = index_returns(), GARCH()
    y = sp500[-1999:]
    windows = [y[i : i + 1000] for i in range(1000)]
    yield (
        "1,000 rolling GARCH refits, window 1,000",
        lambda: thousands(ms.rolling(model, y, window=1000)),
        "a loop over arch",
        loop(by_arch, windows),
        20,
    )
    yield (
        "1,000 rolling GARCH refits, new process on an empty cache",
        partial(in_new_process, ROLLING, y, empty_cache=True),
        "a loop over arch",
        partial(in_new_process, ARCH_LOOP, y),
        1,
    )
    params = model.fit(sp500).params
    frame = pd.DataFrame({i: model.simulate(params, 2500, seed=i) for i in range(500)})
    yield (
        "GARCH by fit_many, 500 series of 2,500, per 1,000 fits",
        lambda: thousands(ms.fit_many(model, frame)),
        "a loop over arch",
        loop(by_arch, [frame[i] for i in frame]),
        10,
    )
    yield (
        "GARCH-t backtest, 1,000 daily refits and forecasts",
        lambda: thousands(ms.backtest(GARCH(dist="t"), sp500[-2000:], 1000).fits),
        "a loop over arch",
        loop(next_variance, windows),
        20,
    )
    decade = sp500[-(1000 + 2520 + 9) :]
    yield (
        "GARCH backtest, ten years of daily 10-day VaR, per 1,000 days",
        lambda: thousands(ms.backtest(model, decade, 1000, horizon=10).fits),
        "a loop over arch's simulation",
        loop(ten_day_risk, [decade[i : i + 1000] for i in range(2520)]),
        10,
    )
