"""`realized_variance` and `range_variance`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms

DAYS, STEPS, VARIANCE, AT_NIGHT = 1500, 2340, 1e-4, 0.25e-4

TRADES = pd.Series(
    [100.0, 101, 99, 102, 103, 104, 110, 107, 108],
    pd.to_datetime(
        [f"2024-01-02 09:{time}" for time in ("31:00", "33:00", "35:00", "35:00", "36:30", "52:00")]
        + ["2024-01-03 10:00:00", "2024-01-04 09:30:00", "2024-01-04 16:00:00"]
    ),
)
BARS = pd.DataFrame(
    {"Open": [100, 104, 99], "High": [110, 105, 103], "Low": [95, 98, 97], "Close": [105, 100, 102]},
    pd.bdate_range("2024-01-02", periods=3),
)


def squares(*prices):
    return (np.diff(np.log(prices)) ** 2).sum()


def test_a_day_runs_from_its_first_trade_through_the_last_of_each_interval():
    found = ms.realized_variance(TRADES)
    assert found.to_dict() == pytest.approx(
        {pd.Timestamp("2024-01-02"): squares(100, 102, 103, 104), pd.Timestamp("2024-01-04"): squares(107, 108)}
    )
    assert "1 day(s) with only one price" in found.attrs["skipped"][0]
    assert ms.realized_variance(TRADES, None).iloc[0] == pytest.approx(squares(*TRADES[:6]))
    assert ms.realized_variance(TRADES, overnight=True).tolist() == pytest.approx([squares(104, 107, 108)])


def test_days_are_those_of_the_time_zone_and_order_does_not_matter():
    trades = TRADES[~TRADES.index.duplicated(keep="last")]
    assert ms.realized_variance(trades.tz_localize("Australia/Sydney")[::-1]).equals(ms.realized_variance(TRADES))


def test_each_column_has_its_own_trades():
    frame = pd.DataFrame({"time": TRADES.index, "a": TRADES.array, "b": TRADES.mask(TRADES == 103).array})
    assert_allclose(ms.realized_variance(frame).iloc[0], [squares(100, 102, 103, 104), squares(100, 102, 104)])


def test_the_range_estimators_follow_their_formulas():
    up, down, body = np.log([105 / 104, 98 / 104, 100 / 104])
    expected = {
        "parkinson": (up - down) ** 2 / np.log(16),
        "garman_klass": (up - down) ** 2 / 2 - (np.log(4) - 1) * body**2,
        "rogers_satchell": up * (up - body) + down * (down - body),
    }
    for method, variance in expected.items():
        assert ms.range_variance(BARS[::-1], method).iloc[1] == pytest.approx(variance)
        assert ms.range_variance(BARS, method, overnight=True).iloc[0] == pytest.approx(variance + squares(105, 104))
    k, within = 0.34 / 4.34, ms.range_variance(BARS, "rogers_satchell")[1:].mean()
    gaps, bodies = np.log([104 / 105, 99 / 100]), np.log([100 / 104, 102 / 99])
    expected = gaps.var(ddof=1) + k * bodies.var(ddof=1) + (1 - k) * within
    assert ms.range_variance(BARS, "yang_zhang", window=2).item() == pytest.approx(expected)


def test_bars_may_come_as_a_download_has_them():
    download = pd.concat({"SPY": BARS}, axis=1).swaplevel(axis=1)
    for bars in download, BARS[["High", "Low"]], BARS.rename_axis("Date").reset_index():
        assert_allclose(ms.range_variance(bars), ms.range_variance(BARS))
    assert ms.range_variance(BARS.mask(BARS == 98)).attrs == {"skipped": ["1 row without every price"]}


def test_each_estimates_the_variance_of_a_random_walk():
    steps = np.random.default_rng(0).normal(0, np.sqrt([AT_NIGHT] + [VARIANCE / STEPS] * STEPS), (DAYS, STEPS + 1))
    paths, days = np.exp(steps.cumsum()).reshape(DAYS, -1), pd.bdate_range("2010", periods=DAYS)
    times = days.to_numpy()[:, None] + pd.timedelta_range("09:30:00", "16:00:00", freq="1min").to_numpy()
    prices = pd.Series(paths[:, ::6].ravel(), times.ravel())
    assert ms.realized_variance(prices).mean() == pytest.approx(VARIANCE, rel=0.015)
    assert ms.realized_variance(prices, overnight=True).mean() == pytest.approx(VARIANCE + AT_NIGHT, rel=0.025)
    bars = pd.DataFrame({"open": paths[:, 0], "high": paths.max(1), "low": paths.min(1), "close": paths[:, -1]}, days)
    for method in "parkinson", "garman_klass", "rogers_satchell":  # discrete steps shorten a range by 1.5%
        assert ms.range_variance(bars, method).mean() == pytest.approx(0.97 * VARIANCE, rel=0.05)
    assert ms.range_variance(bars, "yang_zhang", window=20).mean() == pytest.approx(VARIANCE + AT_NIGHT, rel=0.06)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ms.realized_variance(BARS["Close"]), "not intraday"),
        (lambda: ms.realized_variance(TRADES.to_numpy()), "labelled by time"),
        (lambda: ms.realized_variance(TRADES.reset_index(drop=True)), "has no times"),
        (lambda: ms.realized_variance(TRADES - 100), "must be positive"),
        (lambda: ms.realized_variance(TRADES, 5), "length of time"),
        (lambda: ms.realized_variance(TRADES, "5"), "length of time"),
        (lambda: ms.realized_variance(pd.concat({"a": TRADES, "b": TRADES})), "several series"),
        (lambda: ms.range_variance(BARS["Close"]), "must be a table"),
        (lambda: ms.range_variance(BARS[["High", "Low"]], "garman_klass"), "one column named 'open'"),
        (lambda: ms.range_variance(BARS.assign(Close=BARS["Close"] / 2), "garman_klass"), "Adjust all its prices"),
        (lambda: ms.range_variance(BARS.assign(High=BARS["Low"], Low=BARS["High"])), "above its high"),
        (lambda: ms.range_variance(BARS, "yang_zhang"), "`window` must be"),
        (lambda: ms.range_variance(BARS, window=4), "Too few rows"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
