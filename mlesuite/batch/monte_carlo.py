"""How an estimator behaves, by simulation."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.options import require_count
from mlesuite.base.types import Array, Params
from mlesuite.inference import information
from mlesuite.inference.covariance import delta
from mlesuite.inference.hypotheses import critical
from mlesuite.model import estimation
from mlesuite.model.jobs import replicate
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import simulate
from mlesuite.model.specification import Specification
from mlesuite.optimize.problem import Solution
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model

LIMIT_ROWS = 2_000_000
"""The size of the sample whose estimate stands for a wrong model's limit. With regressors it is a tenth of this."""


def study(
    model: Model,
    params: Params,
    n: int,
    reps: int,
    truth: Model | None = None,
    seed: int = 0,
    *,
    level: float = 0.95,
    executor: Executor | None = None,
    **given: Any,
) -> pd.DataFrame:
    """Measure the bias, spread and coverage of a model's estimates, by fitting simulated samples.

    Parameters
    ----------
    model : Model
        The model to fit.
    params : mapping or pandas.Series
        The true parameters by label, of `truth` if it is given and otherwise of `model`.
    n : int
        The rows of each sample.
    reps : int
        The number of samples.
    truth : Model, optional
        Another model from which the data come, to study a misspecified fit.
    seed : int, default 0
        The seed of the simulation.
    level : float, default 0.95
        The confidence of the default intervals, whose coverage is measured.
    executor : concurrent.futures.Executor, optional
        Runs the fits on other cores or on a cluster. By default they run in this process.
    **given : array_like
        Regressors and other keywords, as the model's `simulate` takes them.

    Returns
    -------
    pandas.DataFrame
        A row for each parameter and derived quantity. It has the `true` value, the estimates' `mean`, `bias` and `sd`,
        their mean standard error `mean_se`, the `cramer_rao` bound as a standard deviation, and the `coverage`. With
        `truth`, `true` is the pseudo-true value to which the estimates converge. Samples without a maximum are left
        out. `attrs` has each sample's `estimates`, and a count of the `verdicts`.

    Examples
    --------
    >>> ms.study(ms.models.Normal(), {"mu": 0, "sigma": 1}, n=20, reps=100).round(2)
              true  mean  bias    sd  mean_se  cramer_rao  coverage
    mu         0.0 -0.01 -0.01  0.24     0.22        0.22      0.91
    sigma      1.0  0.97 -0.03  0.16     0.15        0.16      0.85
    variance   1.0  0.96 -0.04  0.31     0.30        0.32      0.83
    """
    require_count("reps", reps, 2)
    source, x = (truth or model).on_placeholder_data(params, n, **given)
    rng = np.random.default_rng(seed)
    # Derived quantities that read the data are all taken on this one sample.
    example = _sample(model, source, x, given, rng)
    if truth is None or truth == model:
        limit, bound = x, _cramer_rao(example, x)
    else:
        size = LIMIT_ROWS // 10 if given else LIMIT_ROWS
        repeated = np.arange(size) % n
        long = {name: pd.DataFrame(value).iloc[repeated].reset_index(drop=True) for name, value in given.items()}
        many = _sample(model, *truth.on_placeholder_data(params, size, **long), long, rng)
        limit, bound = _fit(model, many).solution.x, np.nan
    true = _quantities(example, limit)

    trial = partial(_replicate, model, example, partial(_sample, model, source, x, given), level)
    runs = [run or ("error", None) for run in replicate(trial, reps, seed, "Simulating", executor)]
    rows = np.array([row for _, row in runs if row is not None])
    verdicts = pd.Series([status for status, _ in runs]).value_counts().to_dict()
    if len(rows) < 2:
        raise ValueError(f"Too few samples had a maximum to sum up. Their verdicts were {verdicts}.")
    estimates, se, lower, upper = np.moveaxis(rows, 2, 0)
    labels = [*example.labels, *example.derived_labels]
    with np.errstate(all="ignore"):
        has_interval = np.isfinite(se).any(axis=0) | np.isfinite(lower).any(axis=0)
        table = pd.DataFrame(
            {
                "true": true,
                "mean": estimates.mean(axis=0),
                "bias": estimates.mean(axis=0) - true,
                "sd": estimates.std(axis=0, ddof=1),
                "mean_se": pd.DataFrame(se).mean().to_numpy(),
                "cramer_rao": bound,
                "coverage": np.where(has_interval, ((lower <= true) & (true <= upper)).mean(axis=0), np.nan),
            },
            labels,
        )
    table.attrs = {"estimates": dict(zip(labels, estimates.T.tolist())), "verdicts": verdicts}
    return table


def _sample(
    model: Specification, source: Likelihood, x: Array, given: Mapping[str, object], rng: np.random.Generator
) -> Likelihood:
    data = simulate(source, x, rng)
    if model != source.model:
        y = data.to_pandas() if source.model.measure and not model.measure else source.model.as_input(data)
        data = model.prepare(y, **{name: given[name] for name in given if model.takes(name)})
    return Likelihood(model, data)


def _fit(model: Model, likelihood: Likelihood) -> Fit:
    estimation.check(likelihood)
    return model.fit_class.best_of(likelihood, estimation.search(likelihood))


def _replicate(
    model: Model, example: Likelihood, sample: Callable[..., Likelihood], level: float, rng: np.random.Generator
) -> tuple[str, Array | None]:
    """A sample's verdict, and a row of estimate, standard error and interval for each quantity."""
    fit = _fit(model, sample(rng))
    if fit.solution.failed:
        return fit.status, None
    values, se = delta(example.derived, fit.solution, fit.cov_root)
    derived = np.column_stack([values, se, values[:, None] + np.outer(se, [-1, 1]) * critical(level)])
    return fit.status, np.vstack([np.column_stack([fit.values, fit.errors, fit.conf_int(level)]), derived])


@np.errstate(all="ignore")
def _cramer_rao(likelihood: Likelihood, x: Array) -> Array | float:
    """The least standard deviation of an unbiased estimator, where the information exists."""
    try:
        fisher = information.fisher(likelihood, x) * likelihood.nobs
    except ValueError:
        return np.nan
    basis = likelihood.problem.basis(x, np.nan_to_num(abs(fisher.diagonal()) ** -0.5, posinf=0))
    eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(basis.T @ fisher @ basis))
    cov_root = basis @ eigenvectors / np.sqrt(eigenvalues)
    return delta(partial(_quantities, likelihood), Solution(x, 0, "ok"), cov_root)[1]


def _quantities(likelihood: Likelihood, x: Array) -> Array:
    """The parameters, and then the derived quantities."""
    return np.r_[likelihood.layout.natural(x), likelihood.derived(x)]
