"""Names for the shapes that pass between the layers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    import matplotlib.figure
    from pytensor.graph import Variable

ROUNDING = 1e-9
"""Numbers that differ by less than this part of their size are the same, computed or written in two ways."""

TINY = 1e-300  # stands for zero as a divisor or under a logarithm, and is lost in a sum with any ordinary number
LEAST_PIT = 1e-16  # the nearest that a float comes to 1. A PIT of 0 or 1 would have an infinite normal score

type Array = NDArray[np.float64]
type Mask = NDArray[np.bool_]

type Numeric = Variable | Array | float
"""A graph variable or numbers, in a formula that serves both."""

type Figure = matplotlib.figure.Figure
"""An alias is evaluated only on request, so a signature that has it can be inspected without loading Matplotlib."""

type DataLike = object
"""Data as users pass them: a list, an array, or a pandas, polars or Arrow column or table. Reading checks which."""

type Size = int | tuple[int, ...]
"""The shape of a random draw, as NumPy takes it."""

type Point = dict[str, Any]
"""Values by the graph's variable names: `{"omega": 0.1, "alpha": array([0.05])}`."""

type Params = Mapping[str, Any] | pd.Series
"""Values by the labels that users see: `{"omega": 0.1, "alpha[1]": 0.05}`."""

type Coords = Mapping[str, tuple[Any, ...]]
"""The labels along each named dimension."""

type Status = Literal["ok", "boundary", "approximate", "not_identified", "unbounded", "not_converged"]
