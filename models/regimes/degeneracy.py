"""Maxima that are no answer: a regime that has collapsed, and two that are one."""

from collections.abc import Callable, Container

import numpy as np

import mlesuite as ms
from mlesuite.base.checks import oddities
from mlesuite.base.types import Array
from mlesuite.models.regimes.components import Components, complete_rows

NIL = 1e-6
"""A standard deviation below this share of the data's has collapsed."""

NARROW, FEW_ROWS = 1 / 5, 5
"""So has one below this share of the typical regime's, on fewer rows than this for each series and coefficient."""

SAME_REGIME = 1e-4  # regimes whose means and sigmas differ by less than this part of sigma are one


@np.errstate(all="ignore")
def collapsed(
    components: Components, data: ms.Data, rows_by_regime: Callable[[], Array], switching: Container[str]
) -> ms.Diagnosis | None:
    """A variance has collapsed if it is nil, or if it is tiny and rests on a handful of rows. So may a portfolio's."""
    covariances, (_, d, columns) = components.covariances, components.coefficients.shape
    y, _ = complete_rows(data)
    is_collapsed = ~(_narrowest(covariances, np.atleast_2d(np.cov(y.T, ddof=0))) >= NIL)
    if not is_collapsed.any() and min(_narrowest(covariances, other).min() for other in covariances) < NARROW:
        rows, sizes = rows_by_regime(), components.sizes
        shape = np.average(covariances / sizes[:, None, None] ** 2, axis=0, weights=rows)
        typical = shape * np.exp(2 * np.average(np.log(sizes), weights=rows))
        is_collapsed = (rows < FEW_ROWS * (d + columns)) & (_narrowest(covariances, typical) < NARROW)
    if not is_collapsed.any():
        return None
    label = ("sigma" if d == 1 else "cov") + (f"[{is_collapsed.argmax()}]" if "variance" in switching else "")
    return ms.Diagnosis(
        "unbounded",
        f"{label} has collapsed onto a few or equal observations, where the likelihood grows without limit. "
        f"{_ties(data)} Make stale values and errors missing, or use fewer regimes.".replace("  ", " "),
    )


def _narrowest(covariances: Array, reference: Array) -> Array:
    """For each, the least ratio of a portfolio's standard deviation to that under the reference."""
    try:
        whitener = np.linalg.inv(np.linalg.cholesky(reference))
        return np.sqrt(np.linalg.eigvalsh(whitener @ covariances @ whitener.T)[:, 0].clip(0))
    except np.linalg.LinAlgError:
        return np.zeros(len(covariances))


def _ties(data: ms.Data) -> str:
    """Those of the series that has the most, since one stale series is enough."""
    if data.y.ndim == 1:
        return oddities(data)
    j = np.argmax([np.unique(column, return_counts=True, equal_nan=False)[1].max() for column in data.y.T])
    ties = oddities(ms.Data({"y": data.y[:, j]}, {"y": (data.names[j],)}, data.index))
    return ties and f"In {data.names[j]!r}, {ties}"


def alike(components: Components, data: ms.Data) -> ms.Diagnosis | None:
    means, covariances = components.means(complete_rows(data)[1]), components.covariances
    for i, j in zip(*np.triu_indices(len(covariances), 1)):
        sigmas = np.sqrt(covariances[i].diagonal())
        apart = abs(covariances[i] - covariances[j]) / (2 * np.outer(sigmas, sigmas))
        if apart.max() + (abs(means[:, i] - means[:, j]) / sigmas).max() < SAME_REGIME:
            return ms.Diagnosis(
                "not_identified",
                f"Regimes {i} and {j} are the same, so the moves between them in p mean nothing. Use fewer regimes.",
                ("p",),
            )
    return None
