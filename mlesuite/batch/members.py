"""What a batch holds, and fitting the samples that have no result yet."""

from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.batch.recipe import Recipe, Row
from mlesuite.batch.samples import Windows
from mlesuite.model.jobs import in_chunks, keeping_partial

CHAIN = 100
"""Windows in a chunk. The first gets a full search, so no result depends on who fits which chunk."""

COLD_CHUNK = 10  # windows in a chunk without warm starts, where each takes a full search
CHUNKS = 32  # for a table's series: enough to keep every worker busy, and few enough to send cheaply


@dataclass(frozen=True, eq=False, repr=False)
class Members:
    """The part of a `Batch` that fitting, updating and saving work on."""

    recipe: Recipe
    index: pd.Index
    """The key of each row: a column's name, a group, or the last date of a window."""

    samples: Sequence[Data | str]
    rows: Sequence[Row]
    by: list[str] | None = None  # as `names_in` gives it
    warm: bool = False
    reading: str = ""  # as a fit's
    refused: Mapping[Hashable, str] = field(default_factory=dict)
    """By key, why the `update` that gave this batch left a series with its earlier rows or estimates."""


def run[B: Members](batch: B, executor: Executor | None) -> B:
    """The batch with a row for each sample that has none yet."""
    recipe, done = batch.recipe, len(batch.rows)
    keys, samples = batch.index[done:], batch.samples[done:] if done else batch.samples
    size = (CHAIN if batch.warm else COLD_CHUNK) if isinstance(samples, Windows) else chunk_size(samples)
    chunks = [samples[start : start + size] for start in range(0, len(samples), size)]
    finished: dict[int, list[Row]] = {}

    def finished_batch() -> B | None:
        rows = {i * size + j: row for i in sorted(finished) for j, row in enumerate(finished[i])}
        part = type(batch)(recipe, keys[list(rows)], [samples[i] for i in rows], list(rows.values()), batch.by)
        return part if rows else None

    with keeping_partial(finished_batch):
        what = f"Fitting {recipe.model.title}"
        rows = in_chunks(partial(recipe.run, warm=batch.warm), chunks, what, executor, finished, fits=len(samples))
    return replace(batch, rows=[*batch.rows, *rows])


def chunk_size(series: Sequence[object]) -> int:
    return int(np.clip(len(series) // CHUNKS, 1, CHAIN))
