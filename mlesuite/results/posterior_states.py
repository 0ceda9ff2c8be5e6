"""What a model tracks through time, with bands from a posterior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from mlesuite.base.types import Array
from mlesuite.forecast.draws import MOST_DRAWS, ends, posterior_vectors, quantiles
from mlesuite.inference.estimates import Estimates

MOST_CELLS = 10_000_000
"""How many numbers by draw, row and state are held at once. A longer series is run through again for each stretch."""

FEWEST_DRAWS = 200
"""Enough for a long series, whose posterior is narrow, and where each draw gives a whole normal distribution."""

BISECTIONS = 16  # of the range of the draws' own quantiles


class State(NamedTuple):
    """One state in every row, given the parameters."""

    values: Array
    sd: Array | None = None
    """If the state is latent: it is then normal, with `values` for its mean."""

    is_probability: bool = False
    """Then its posterior mean is the probability under the posterior."""


def posterior_states(
    fit: Estimates, states_at: Callable[[Array], dict[str, State]], post: Any, level: float
) -> pd.DataFrame:
    kinds, rows = states_at(fit.solution.x), len(fit.data)
    if not kinds:
        raise ValueError(f"{fit.model.title} tracks no state on these data. `fit.derive(fn, post=post)` has intervals.")
    has_latent = any(state.sd is not None for state in kinds.values())
    width = len(kinds) * (1 + has_latent)
    most = FEWEST_DRAWS if has_latent else int(np.clip(MOST_CELLS // (rows * width), FEWEST_DRAWS, MOST_DRAWS))
    vectors = posterior_vectors(fit, post, most, with_latent=True)
    length = max(MOST_CELLS // (len(vectors) * width), 1)

    def stretch(first: int) -> pd.DataFrame:
        values = np.zeros((len(kinds), 1 + has_latent, len(vectors), min(length, rows - first)))
        for i, x in enumerate(vectors):
            for own, state in zip(values, states_at(x).values()):
                own[0, i] = state.values[first : first + length]
                if state.sd is not None:
                    own[1, i] = state.sd[first : first + length]
        return pd.concat({name: _bands(kind, level, *own) for (name, kind), own in zip(kinds.items(), values)}, axis=1)

    return pd.concat(map(stretch, range(0, rows, length))).set_axis(fit.data.index)


def _bands(kind: State, level: float, values: Array, sds: Array | None = None) -> pd.DataFrame:
    probabilities = [0.5, *ends(level)]
    if kind.sd is None or sds is None:
        found = list(quantiles(values, probabilities))
    else:
        found = [_quantile_of_normals(probability, values, sds) for probability in probabilities]
    table = pd.DataFrame(dict(zip(("estimate", "lower", "upper"), found)))
    return table.assign(mean=values.mean(axis=0)) if kind.is_probability else table


@np.errstate(all="ignore")
def _quantile_of_normals(probability: float, means: Array, sds: Array) -> Array:
    """That of an even mixture along the first axis, which lies between its components' own."""
    own = means + sds * ndtri(probability)
    low, high = own.min(axis=0), own.max(axis=0)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_short = np.nan_to_num(ndtr((middle - means) / sds), nan=0.5).mean(axis=0) < probability
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return (low + high) / 2
