"""A covariance matrix as a display shows it: volatilities and correlations."""

import numpy as np
import pandas as pd

from mlesuite.results.report import MOST_ROWS

MOST_CORRELATIONS = 8  # columns of a correlation matrix that is displayed


def covariance_tables(
    by_asset: pd.DataFrame, covariance: np.ndarray, heading: str, when: str = ""
) -> list[pd.DataFrame]:
    """A table of text with each asset's volatility added under this `heading`, and correlations if they are few."""
    volatilities, names = np.sqrt(covariance.diagonal()), by_asset.index
    tables = [by_asset.assign(**{heading: [f"{value:.4g}" for value in volatilities]})]
    if len(names) > MOST_ROWS:
        more = pd.DataFrame("", [f"... {len(names) - MOST_ROWS:,} more"], tables[0].columns)
        tables = [pd.concat([tables[0][:MOST_ROWS], more])]
    if len(names) <= MOST_CORRELATIONS:
        rows = [f"{when} correlation with {name}".strip() for name in names]
        tables.append(pd.DataFrame(covariance / np.outer(volatilities, volatilities), rows, names).map("{:.3f}".format))
    return [table.replace("nan", "-") for table in tables]
