"""Reading twenty years of days and a million minutes, against `pandas.read_csv` on the same file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import mlesuite as ms

SIZES = (5_000, 1_000_000)
DAY_FIRST = "%d/%m/%Y %H:%M"
TARGET = 1 / 5  # the peer's time over ours


def jobs() -> Iterator[tuple[str, Callable[[], object], str, Callable[[], object], float]]:
    """Each file lasts until the next job is asked for. The peer is told the dialect and the spelling of the dates."""
    pd.options.mode.max_threads = 1  # as Arrow has, under the runner
    with TemporaryDirectory() as folder:
        path = Path(folder) / "prices.csv"
        for rows in SIZES:
            for name, frame, dialect in _files(rows):
                frame.to_csv(path, **dialect)
                ours, peer = partial(ms.read_table, path), partial(_read_csv, path, frame.index, **dialect)
                yield f"read_table, {name}, n = {rows:,}", ours, "pandas.read_csv", peer, TARGET


def _files(rows: int) -> Iterator[tuple[str, pd.DataFrame, dict[str, str]]]:
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=rows, freq="min" if rows > 10_000 else "D", name="Date")
    close = 100 * np.exp(np.cumsum(rng.normal(0, 1e-4, rows)))
    bars = pd.DataFrame({"Open": close, "High": close + 0.1, "Low": close - 0.1, "Close": close}, dates)
    bars = bars.round(4).assign(Volume=rng.integers(10**6, size=rows))
    yield "bars", bars, {}
    yield "one price", bars[["Close"]], {}
    yield "bars with decimal commas", bars, {"sep": ";", "decimal": ","}
    yield "returns without dates", np.log(bars[["Close"]]).diff().fillna(0).set_index("Close"), {}
    yield "bars with UTC offsets", bars.tz_localize("UTC").tz_convert("America/New_York"), {}
    yield "bars with day-first dates", bars, {"date_format": DAY_FIRST}


def _read_csv(path: Path, index: pd.Index, date_format: str = "ISO8601", **dialect: str) -> pd.DataFrame:
    """`parse_dates=` leaves offsets that change as text, so `to_datetime` reads the dates."""
    if not isinstance(index, pd.DatetimeIndex):
        return pd.read_csv(path, **dialect)
    frame = pd.read_csv(path, index_col=0, **dialect)
    return frame.set_axis(pd.to_datetime(frame.index, format=date_format, utc=index.tz is not None))
