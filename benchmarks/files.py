"""Reading a million rows, against `pandas.read_csv` on the same file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import mlesuite as ms

ROWS = 1_000_000
DAY_FIRST = "%d/%m/%Y %H:%M"
TARGET = 1 / 3  # the peer's time over ours


def jobs() -> Iterator[tuple[str, Callable[[], object], str, Callable[[], object], float]]:
    """Each file lasts until the next job is asked for. The peer is told the dialect, and leaves dates as text."""
    pd.options.mode.max_threads = 1  # as Arrow has, under the runner
    rng = np.random.default_rng(0)
    minutes = pd.date_range("2020-01-01", periods=ROWS, freq="min", name="Date")
    close = 100 * np.exp(np.cumsum(rng.normal(0, 1e-4, ROWS)))
    bars = pd.DataFrame({"Open": close, "High": close + 0.1, "Low": close - 0.1, "Close": close}, minutes)
    bars = bars.round(4).assign(Volume=rng.integers(10**6, size=ROWS))
    files = {
        "bars": (bars, {}),
        "one price": (bars[["Close"]], {}),
        "bars with decimal commas": (bars, {"sep": ";", "decimal": ","}),
        "returns without dates": (np.log(bars[["Close"]]).diff().fillna(0).set_index("Close"), {}),
        "bars with UTC offsets": (bars.tz_localize("UTC").tz_convert("America/New_York"), {}),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder) / "prices.csv"
        for name, (frame, dialect) in files.items():
            frame.to_csv(path, **dialect)
            peer = partial(pd.read_csv, path, **dialect)
            yield f"read_table, {name}", partial(ms.read_table, path), "pandas.read_csv", peer, TARGET

        bars.to_csv(path, date_format=DAY_FIRST)
        peer = partial(pd.read_csv, path)
        ours = partial(ms.read_table, path)
        yield "read_table, bars with day-first dates", ours, "pandas.read_csv", peer, TARGET
