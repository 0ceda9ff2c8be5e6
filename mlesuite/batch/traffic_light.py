"""The zones of the Basel Committee's (1996) supervisory framework for backtesting."""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from mlesuite.batch.breaches import without_overlap

YEAR = 250

ZONES, THRESHOLDS = np.array(["green", "yellow", "red"]), [0.95, 0.9999]
"""A zone begins where the probability of so many breaches or fewer, given a right VaR, reaches its threshold."""

PLUS_FACTORS = np.array([0, 0, 0, 0, 0, 0.4, 0.5, 0.65, 0.75, 0.85, 1])
"""What is added to the capital multiplier of three, by the number of breaches of one-day 99% VaR."""


def traffic_light(breach: pd.Series, level: float, horizon: int) -> pd.DataFrame:
    """A row for each 250 days, counted back from the last. Forecasts that overlap count as they do in the tests."""
    spare = len(breach) % YEAR
    tested = np.zeros(len(breach), bool)
    tested[without_overlap(horizon)] = True
    forecasts, breaches = (days[spare:].reshape(-1, YEAR).sum(axis=1) for days in (tested, tested & breach.to_numpy()))
    probability = bdtr(breaches, forecasts, 1 - level)
    zones = np.searchsorted(THRESHOLDS, probability, side="right") * (breaches > 0)
    is_regulatory = horizon == 1 and level == 0.99
    columns = {
        "start": breach.index[spare::YEAR],
        "forecasts": forecasts,
        "breaches": breaches,
        "probability": probability,
        "zone": ZONES[zones],
        "plus_factor": PLUS_FACTORS.take(breaches, mode="clip") if is_regulatory else np.nan,
    }
    return pd.DataFrame(columns, breach.index[spare + YEAR - 1 :: YEAR])
