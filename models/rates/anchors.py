"""Starting points for the Nelson-Siegel curve, whose maxima differ in which maturities they fit all but exactly.

If three maturities, the anchors, have no noise, they give the factors, and the best values of all parameters but the
decay are moments of the data. So every choice of anchors can be scored over a grid of decays at little cost.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from mlesuite.base.types import TINY, Array, Point
from mlesuite.models.rates.maturities import filled

HUMP = 1.7933  # the curvature's loading peaks where `decay * tau` is this
DECAYS, MOST_CANDIDATES = 24, 14

WELL_QUOTED = 0.6
"""An anchor has at least this share of the cells of the third fullest column."""

ANCHOR_NOISE = 0.3
"""An anchor starts with this share of the least noise of the others. At zero its gradient would vanish."""


def anchored_starts(y: Array, tau: Array) -> Iterator[Point]:
    """One guess for each choice of anchors, at its best decay. The best come first."""
    y = y[~np.isnan(y).all(axis=1)]
    seen, curves = ~np.isnan(y), filled(y, tau)
    triples = np.array(list(combinations(_candidates(seen, tau), 3)))
    decays = np.geomspace(HUMP / tau.max() / 2, min(HUMP / tau.min(), 20 * HUMP / np.median(tau)), DECAYS)
    x = decays[:, None] * tau
    slope = -np.expm1(-x) / x
    loadings = np.stack([np.ones_like(x), slope, slope - np.exp(-x)], axis=-1)
    scores = _scores(curves, seen, loadings, triples)
    for i in np.argsort(-scores.max(axis=0)):
        best = scores[:, i].argmax()
        yield {"decay": decays[best]} | _moments(curves, seen, loadings[best], triples[i])


def _candidates(seen: np.ndarray, tau: Array) -> np.ndarray:
    counts = seen.sum(axis=0)
    columns = np.argsort(tau)[counts[np.argsort(tau)] >= WELL_QUOTED * np.sort(counts)[-3]]
    return columns[np.unique(np.linspace(0, len(columns) - 1, MOST_CANDIDATES).round().astype(int))]


@np.errstate(all="ignore")
def _scores(curves: Array, seen: np.ndarray, loadings: Array, triples: np.ndarray) -> Array:
    """Twice the log-likelihood, less a constant, by decay and choice of anchors."""
    (n, p), counts = curves.shape, seen.sum(axis=0)
    square = loadings[:, triples]
    sign, log_determinant = np.linalg.slogdet(square)
    inverse = np.linalg.inv(np.where(sign[..., None, None] == 0, np.eye(3), square))
    blocks = triples[:, :, None], triples[:, None]

    now, before = curves[1:] - curves[1:].mean(axis=0), curves[:-1] - curves[:-1].mean(axis=0)
    of_now, crossed, of_before = (
        np.vecdot(inverse @ (left.T @ right / n)[blocks], inverse)
        for left, right in ((now, now), (now, before), (before, before))
    )
    scores = -n * (np.log(of_now - crossed**2 / of_before).sum(axis=-1) + 2 * log_determinant)

    log_variances = np.empty((*scores.shape, p))
    for j in range(p):
        products = curves[seen[:, j]].T @ curves[seen[:, j]] / max(counts[j], 1)
        weights = np.vecmat(loadings[:, None, j], inverse)
        explained = np.vecdot(weights, 2 * products[j, triples] - np.matvec(products[blocks], weights))
        log_variances[..., j] = np.log(np.maximum(products[j, j] - explained, 1e-14 * products[j, j] + TINY))
    is_anchor = (triples[:, :, None] == np.arange(p)).any(axis=1)
    typical = np.median(log_variances, axis=-1, keepdims=True)  # an anchor's gaps must not count as cells
    scores -= np.where(is_anchor, (counts - n) * typical, counts * log_variances).sum(axis=-1)
    return np.where(np.isfinite(scores) & (sign != 0), scores, -np.inf)


def _moments(curves: Array, seen: np.ndarray, loadings: Array, anchors: np.ndarray) -> Point:
    factors = curves[:, anchors] @ np.linalg.pinv(loadings[anchors]).T
    mu, least = factors.mean(axis=0), 1e-3 * np.diff(curves, axis=0).std()
    now, before = factors[1:] - mu, factors[:-1] - mu
    phi = ((now * before).sum(axis=0) / ((before**2).sum(axis=0) + TINY)).clip(-0.9, 1 - 1 / len(curves))
    noise = np.sqrt((seen * (curves - factors @ loadings.T) ** 2).sum(axis=0) / seen.sum(axis=0).clip(1))
    others = np.delete(noise, anchors)
    noise[anchors] = ANCHOR_NOISE * min(others[others > 0], default=1e3 * least)
    sigma = (now - phi * before).std(axis=0)
    return {"mu": mu, "phi": phi, "sigma": sigma.clip(least), "noise": noise.clip(least)}
