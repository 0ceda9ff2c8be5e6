"""Comparing fits of the same observations: information criteria and the likelihood-ratio test."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, Mask
from mlesuite.inference.bootstrap import bootstrapped
from mlesuite.inference.hypotheses import mixture_pvalue, result
from mlesuite.inference.nulls import MOST_INFLATION, require_enough_rows
from mlesuite.model.estimation import refit, resume, search, undetermined
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import resample
from mlesuite.optimize.problem import Solution
from mlesuite.optimize.search import best_of
from mlesuite.results.fit import Fit

BY_BOOTSTRAP = 'The chi-square does not apply: use method="bootstrap".'

SAME_LOGLIK = 1e-3  # two searches for one maximum end within this of each other
SAME_LOGLIK_RELATIVE = 1e-9  # and a long sum adds this much rounding
TIE = 1e-6  # statistics this close differ only by where the optimiser stopped
ON_BOUND = 1e-12  # the slack that rounding leaves, relative to the size of the parameter
DRAWS, LEAST_DRAWS = 499, 19  # with fewer, no p-value reaches 5%


def rank(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Rank fits of the same observations by Akaike's information criterion.

    Parameters
    ----------
    fits : mapping of str to Fit
        The fits, by the names to show. If one conditions on its first rows, the error gives the `hold_back` that aligns
        the others.

    Returns
    -------
    pandas.DataFrame
        A row for each fit, with the best first. The columns are `loglik`, the number of free parameters `k`, `aic`,
        `bic`, and the Akaike `weight`, which sums to one.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.rank({"normal": ms.models.Normal().fit(returns), "garch": ms.models.GARCH().fit(returns)}).round(1)
            loglik  k      aic      bic  weight
    garch  -6941.7  4  13891.5  13917.6     1.0
    normal -8069.9  2  16143.8  16156.9     0.0
    """
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError('Pass fits by name, as in `ms.rank({"normal": one, "t": another})`.')
    for name, fit in fits.items():
        fit.require_maximum(f"a rank for {name!r}", applied=True)
    _require_comparable(fits)
    fits = dict(zip(fits, _integrated_alike(*fits.values())))
    rows = {name: (fit.loglik, fit.k, fit.aic, fit.bic) for name, fit in fits.items()}
    table = pd.DataFrame.from_dict(rows, "index", columns=["loglik", "k", "aic", "bic"])
    odds = np.exp((table["aic"].min() - table["aic"]) / 2)
    return table.assign(weight=odds / odds.sum()).sort_values("aic", kind="stable")


def lr_test(
    restricted: Fit,
    full: Fit,
    method: str = "asymptotic",
    *,
    draws: int | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
) -> pd.Series:
    """Test a fit against a fuller one that nests it, by the likelihood ratio.

    Parameters
    ----------
    restricted : Fit
        The fit under the null hypothesis: a simpler model, or the same one with `fixed=`.
    full : Fit
        The fit of the fuller model to the same observations.
    method : {"asymptotic", "bootstrap"}, default "asymptotic"
        `"asymptotic"` uses the chi-square distribution, or an even mixture of two if the null puts one quantity on a
        bound. It refuses a null with no such distribution, as near a unit root. `"bootstrap"` refits both models to
        samples that are simulated from the restricted fit.
    draws : int, optional
        The number of bootstrap samples, 499 by default.
    seed : int, optional
        The seed of the bootstrap, 0 by default.
    executor : concurrent.futures.Executor, optional
        Runs the bootstrap's fits on other cores or on a cluster.

    Returns
    -------
    pandas.Series
        The `statistic`, which is twice the difference in log-likelihood, the number of restrictions `df`, and the
        `pvalue`.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> model = ms.models.Normal()
    >>> ms.lr_test(model.fit(returns, fixed={"mu": 0}), model.fit(returns)).round(3).to_dict()
    {'statistic': 0.699, 'df': 1.0, 'pvalue': 0.403}
    """
    require_option("method", method, ("asymptotic", "bootstrap"))
    if method == "asymptotic" and (draws, seed, executor) != (None, None, None):
        raise TypeError('`draws`, `seed` and `executor` apply only to method="bootstrap".')
    for fit in restricted, full:
        fit.require_maximum("a likelihood-ratio test")
        if fit.cov_kind in ("sandwich", "hac"):
            raise ValueError(
                f"A likelihood-ratio test assumes that the model is right, and cannot use {fit.cov_kind} errors. "
                'Use `wald_test`, or pass `fit.with_cov("hessian")`.'
            )
    _require_comparable({"restricted": restricted, "full": full})
    restricted, full = _integrated_alike(restricted, full)
    statistic, df = 2 * (full.loglik - restricted.loglik), full.k - restricted.k
    if df <= 0:
        raise ValueError(
            f"The restricted fit comes first, and must have fewer parameters: it has {restricted.k} to {full.k}."
        )
    if statistic < -SAME_LOGLIK:
        raise ValueError(
            f"The full fit is {-statistic / 2:.3g} below the restricted one in log-likelihood. Either the models "
            "are not nested (compare them with `ms.rank`), or the full fit needs more `starts=`."
        )
    statistic = statistic if statistic > TIE else 0.0
    if method == "asymptotic":
        on_a_bound = _null_on_a_bound(restricted, full)
        require_enough_rows(full, df, 2 * MOST_INFLATION)
        return result(statistic, df, mixture_pvalue(statistic, df) if on_a_bound else None)
    draws = DRAWS if draws is None else draws
    require_count("draws", draws, LEAST_DRAWS)
    trial = partial(_simulated_statistic, restricted.likelihood, restricted.solution, full.likelihood)
    simulated = bootstrapped(trial, draws, seed or 0, executor)
    return result(statistic, df, (1 + (simulated >= statistic - TIE).sum()) / (1 + len(simulated)))


def _integrated_alike(*fits: Fit) -> list[Fit]:
    """Each under the finest quadrature that any of them needed, so that the error of a rule is no difference in fit."""
    nodes = max(fit.data.nodes for fit in fits)

    def refined(fit: Fit) -> Fit:
        if not fit.likelihood.has_latent or fit.data.nodes == nodes or fit.source:
            return fit
        finer = fit.likelihood.on(replace(fit.data, nodes=nodes))
        return fit.best_of(finer, resume(finer, [fit.solution]))

    return [refined(fit) for fit in fits]


def _simulated_statistic(
    null: Likelihood, solution: Solution, full: Likelihood, rng: np.random.Generator
) -> float | None:
    sample, arrays = resample(null, solution.x, rng), dict(full.data.arrays)
    shared = min(len(full.data), len(sample.data))
    for ours, theirs in (next(iter(arrays)), next(iter(sample.data.arrays))), (full.model.measure, null.model.measure):
        if ours and theirs:
            arrays[ours] = np.concatenate([arrays[ours][:-shared], sample.data[theirs][-shared:]])
    low, high = best_of(refit(sample, solution)), best_of(search(full.on(replace(full.data, arrays=arrays))))
    return None if low.failed or high.failed else max(2 * (high.value - low.value), 0)


def _null_on_a_bound(restricted: Fit, full: Fit) -> bool:
    """Whether the null puts one parameter on a bound. Refuses a null with no standard distribution."""
    likelihood = full.likelihood
    x, held = _embedding(restricted, full)
    null = (
        likelihood.with_derived(restricted.likelihood.fixed_derived)
        if restricted.likelihood.fixed_derived
        else likelihood
    )
    tested = held | likelihood.entries_behind(null.fixed_derived.keys() - likelihood.fixed_derived.keys(), x)
    if unidentified := undetermined(likelihood, full.model.diagnose(likelihood.layout.unpack(x), likelihood.data)):
        names = " and ".join(likelihood.labels[j] for j in unidentified)
        raise ValueError(f"This null leaves {names} unidentified. {BY_BOOTSTRAP}")
    if restricted.status == "not_identified" and full.status != "not_identified":
        raise ValueError(f"This null leaves a parameter unidentified. {restricted.message} {BY_BOOTSTRAP}")
    if len(near := np.flatnonzero(full.near_unit_root(np.where(tested, likelihood.layout.natural(x), np.nan)))):
        raise ValueError(
            f"This null tests {likelihood.labels[near[0]]} at or near a unit root, or with no drift in a random walk. "
            f"{BY_BOOTSTRAP}"
        )
    # A bound counts if what is tested alone keeps the null on it.
    with np.errstate(all="ignore"):
        sizes = np.where(x == 0, 1, abs(x))
        on = likelihood.problem.slack(x) <= ON_BOUND * np.tile(sizes, 2)
        if not (on & np.tile(tested, 2)).any():
            return False
        under_null = replace(null.problem, free=likelihood.free & ~held)
        if null.fixed_derived:
            on &= under_null.decides(x, under_null.slack) & ~likelihood.problem.decides(x, under_null.slack)
        else:
            on[under_null.constraints(x, under_null.basis(x, sizes))[0]] = False
    bounded = (on & np.tile(tested, 2)).sum()
    if bounded > 1:
        raise ValueError(f"This null puts {bounded} parameters on bounds. {BY_BOOTSTRAP}")
    return bool(bounded)


def _embedding(restricted: Fit, full: Fit) -> tuple[Array, Mask]:
    """The point of the full model that is the restricted fit, and the entries that the null holds.

    Parameters are matched by label, with one renaming allowed, and the likelihood confirms the match.
    """
    likelihood, known = full.likelihood, restricted.params.to_dict()
    estimated = set(restricted.likelihood.index[restricted.likelihood.free])
    blocks = {label: label.partition("[")[0] for label in likelihood.labels if label not in known}
    shared = {label: name for label, name in blocks.items() if name in known}  # one value for a whole vector
    spare = list(known.keys() - likelihood.labels - set(shared.values()))
    new = [label for label in blocks if label not in shared]
    for renamed in [{}] if len(spare) != 1 else [{label: spare[0]} for label in new]:
        aliases = shared | renamed
        sources = [aliases.get(label, label) for label in likelihood.labels]
        values = [known.get(source, block.traits.null) for source, block in zip(sources, likelihood.layout.owners)]
        x = likelihood.layout.to_internal(np.where(likelihood.free, values, likelihood.held))
        with np.errstate(all="ignore"):
            loglik = likelihood.problem_for_new_search().evaluate(x)[0]
        is_same = np.isclose(loglik, restricted.loglik, rtol=SAME_LOGLIK_RELATIVE, atol=SAME_LOGLIK)
        if is_same and _has_fixed_derived(likelihood, x, restricted.likelihood.fixed_derived):
            return x, likelihood.free & np.array([source not in estimated for source in sources])
    raise ValueError(
        f"{restricted.model.title} cannot be found inside {full.model.title} by holding some of its parameters, so the "
        f"null may leave others unidentified. {BY_BOOTSTRAP} Or state the null on the full model, with `fixed=`."
    )


def _has_fixed_derived(likelihood: Likelihood, x: Array, of_null: dict[str, float]) -> bool:
    """Whether the full model's derived quantities have the values that it fixes, and those that the null does."""
    if of_null and not of_null.keys() <= set(likelihood.derived_labels):
        return False
    return all(
        likelihood.with_derived(values).holds_derived(x) for values in (likelihood.fixed_derived, of_null) if values
    )


def _has_observations(fit: Fit) -> bool:
    return bool(fit.likelihood.graph.observed) or fit.model.has("draw")


def _require_comparable(fits: Mapping[str, Fit]) -> None:
    if modes := [name for name, fit in fits.items() if fit.likelihood.priors]:
        raise ValueError(
            f"{modes[0]!r} is a posterior mode, which has no AIC and no likelihood-ratio test. Fit without `priors=`, "
            "or compare posteriors with `az.compare`."
        )
    if composites := [name for name, fit in fits.items() if fit.likelihood.is_composite]:
        raise ValueError(
            f"{composites[0]!r} has a composite likelihood, which ranks nothing. Compare backtests instead."
        )
    summed = {name: fit for name, fit in fits.items() if fit.model.pointwise}
    observing = {name: fit for name, fit in summed.items() if _has_observations(fit)}
    # A likelihood that is all potential does not say what it observes, so only its count of terms can be checked.
    has_potential = not all(map(_has_observations, fits.values()))
    if has_potential and len({fit.nobs for fit in summed.values()}) > 1:
        raise DataError("The fits score different numbers of observations.")
    observed = {name: fit.likelihood.scored_rows(fit.data.y).ravel() for name, fit in observing.items()}
    for name, y in list(observed.items())[1:]:
        first, reference = next(iter(observed.items()))
        shared = min(len(y), len(reference))
        if not np.array_equal(y[-shared:], reference[-shared:], equal_nan=True):
            raise DataError(f"{first!r} and {name!r} were fitted to different observations, or in different units.")
        if len(y) != len(reference):
            least = min(fit.likelihood.nobs for fit in observing.values())
            advice = ", ".join(
                f"{n!r} with hold_back={np.flatnonzero(fit.likelihood.scored)[-least] + fit.likelihood.rows_left_out}"
                for n, fit in observing.items()
                if fit.nobs > least
            )
            raise DataError(f"The fits score different numbers of observations. To align them, refit {advice}.")
    _require_same_measure(observing)


def _require_same_measure(fits: Mapping[str, Fit]) -> None:
    """A joint likelihood ranks only against another of the same measure, since AIC does not hold for a part of one."""
    measures = {name: _scored_measure(fit) for name, fit in fits.items() if fit.likelihood.has_measure}
    for name, measure in list(measures.items())[:1]:
        if others := [other for other in fits if not np.array_equal(measures.get(other, ()), measure)]:
            parts = ", ".join(f"{_partial_loglik(fit):,.2f} for {key!r}" for key, fit in fits.items())
            raise DataError(
                f"The likelihood of {name!r} includes a realised measure, and that of {others[0]!r} none or another, "
                f"so they cannot be compared. The part that is of the returns alone is {parts}. To rank them, use "
                "`ms.compare_backtests`, which scores the returns alone."
            )


def _scored_measure(fit: Fit) -> Array:
    return fit.likelihood.scored_rows(fit.likelihood.process_inputs(fit.solution.x).regressors[-1])


def _partial_loglik(fit: Fit) -> float:
    return fit.likelihood.partial_terms(fit.solution.x).sum() if fit.likelihood.has_measure else fit.loglik
