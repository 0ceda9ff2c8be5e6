"""Comparing fits of the same observations: information criteria and the likelihood-ratio test."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.base.work import cut, in_chunks
from mlesuite.core.definition import require_count, require_option
from mlesuite.core.estimation import refit, search
from mlesuite.core.fit import Fit
from mlesuite.core.likelihood import Likelihood
from mlesuite.estimate.problem import Solution
from mlesuite.estimate.search import best_of
from mlesuite.inference.hypotheses import mixture_pvalue, result

BY_BOOTSTRAP = 'The chi-square does not apply: use method="bootstrap".'


def rank(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Fits by AIC, best first, with Akaike weights. They must score the same observations."""
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError('Pass fits by name, as in `ms.rank({"normal": one, "t": another})`.')
    _require_comparable(fits)
    rows = {name: (fit.loglik, fit.k, fit.aic, fit.bic) for name, fit in fits.items()}
    table = pd.DataFrame.from_dict(rows, "index", columns=["loglik", "k", "aic", "bic"]).sort_values(
        "aic", kind="stable"
    )
    odds = np.exp((table["aic"].min() - table["aic"]) / 2)
    return table.assign(weight=odds / odds.sum())


def lr_test(
    restricted: Fit,
    full: Fit,
    method: str = "asymptotic",
    *,
    draws: int = 499,
    seed: int = 0,
    executor: Executor | None = None,
) -> pd.Series:
    """The likelihood-ratio test of a fit against a fuller one that nests it.

    With one tested parameter on a bound, `"asymptotic"` uses the chi-square mixture. `"bootstrap"`
    refits both models to `draws` samples simulated from the restricted fit.
    """
    require_option("method", method, ("asymptotic", "bootstrap"))
    _require_comparable({"restricted": restricted, "full": full})
    statistic, df = 2 * (full.loglik - restricted.loglik), full.k - restricted.k
    if df <= 0:
        raise ValueError(
            f"The restricted fit comes first, and must have fewer parameters: it has {restricted.k} to {full.k}."
        )
    if statistic < -1e-3:
        raise ValueError(
            f"The full fit is {-statistic / 2:.3g} below the restricted one in log-likelihood. Either the models "
            "are not nested (compare them with `ms.rank`), or the full fit needs more `starts=`."
        )
    statistic = statistic if statistic > 1e-6 else 0.0
    if method == "asymptotic":
        return result(statistic, df, mixture_pvalue(statistic, df) if _null_on_a_bound(restricted, full) else None)
    require_count("draws", draws, 19)
    work = partial(_simulated_statistics, restricted.likelihood, restricted.solution, full.likelihood, seed)
    simulated = np.array(in_chunks(work, cut(draws, 20), "Bootstrapping", executor))
    if len(simulated) < draws / 2:
        raise ValueError(
            f"Only {len(simulated)} of {draws} simulated samples had both maxima, too few for a bootstrap."
        )
    return result(statistic, df, (1 + (simulated >= statistic - 1e-6).sum()) / (1 + len(simulated)))


def _simulated_statistics(
    null: Likelihood, solution: Solution, full: Likelihood, seed: int, chunk: range
) -> list[float]:
    rng, statistics = np.random.default_rng([seed, chunk.start]), []
    for _ in chunk:
        data, y = null.simulate(solution.x, rng), full.data.y.copy()
        shared = min(len(y), len(data))
        y[-shared:] = data.y[-shared:]
        ends = best_of(refit(null.on(data), solution)), best_of(search(full.on(full.data.observing(y))))
        if not any(end.status in ("unbounded", "not_converged") for end in ends):
            statistics.append(max(2 * (ends[1].value - ends[0].value), 0))
    return statistics


def _null_on_a_bound(restricted: Fit, full: Fit) -> bool:
    """Whether the null puts one parameter on a bound. Refuses a null with no standard distribution."""
    likelihood = full.likelihood
    x, tested = _embedding(restricted, full)
    objection = full.model.objection(likelihood.layout.unpack(x), likelihood.data)
    if objection is not None and objection.status == "not_identified":
        void = [j for name in objection.parameters for j in likelihood.layout.positions(name, likelihood.labels)]
        if likelihood.free[void].all():
            raise ValueError(f"Under this null, {objection.message.partition('. ')[0]}. {BY_BOOTSTRAP}")
    if restricted.status == "not_identified" and full.status != "not_identified":
        raise ValueError(f"This null leaves a parameter unidentified. {restricted.message} {BY_BOOTSTRAP}")
    # A bound counts if a tested parameter alone keeps the null on it.
    with np.errstate(all="ignore"):
        sizes = np.where(x == 0, 1, abs(x))
        on = likelihood.problem.slack(x) <= 1e-12 * np.tile(sizes, 2)
        if not (on & np.tile(tested, 2)).any():
            return False
        held = replace(likelihood.problem, free=likelihood.free & ~tested)
        on[held.constraints(x, held.frame(x, sizes))[0]] = False
    bounded = (on & np.tile(tested, 2)).sum()
    if bounded > 1:
        raise ValueError(f"This null puts {bounded} parameters on bounds. {BY_BOOTSTRAP}")
    return bool(bounded)


def _embedding(restricted: Fit, full: Fit) -> tuple[Array, np.ndarray]:
    """The point of the full model that is the restricted fit, and the entries that the null holds.

    Parameters are matched by label, with one renaming allowed, and the likelihood confirms the match.
    """
    likelihood, known = full.likelihood, restricted.params.to_dict()
    estimated = set(restricted.likelihood.index[restricted.likelihood.free])
    blocks = {label: label.partition("[")[0] for label in likelihood.labels if label not in known}
    shared = {label: name for label, name in blocks.items() if name in known}  # one value for a whole vector
    spare = [label for label in known if label not in likelihood.labels and label not in shared.values()]
    new = [label for label in blocks if label not in shared]
    for renamed in [{}] if len(spare) != 1 else [{label: spare[0]} for label in new]:
        sources = [(shared | renamed).get(label, label) for label in likelihood.labels]
        values = [known.get(source, block.traits.null) for source, block in zip(sources, likelihood.layout.owners)]
        x = likelihood.layout.flip(np.where(likelihood.free, values, likelihood.held))
        with np.errstate(all="ignore"):
            if abs(float(likelihood.problem.evaluate(x)[0]) - restricted.loglik) < 1e-3 + 1e-9 * abs(restricted.loglik):
                return x, likelihood.free & ~np.isin(sources, list(estimated))
    raise ValueError(
        f"{restricted.model.title} cannot be found inside {full.model.title} by holding some of its parameters, so the "
        f"null may leave others unidentified. {BY_BOOTSTRAP} Or state the null on the full model, with `fixed=`."
    )


def _require_comparable(fits: Mapping[str, Fit]) -> None:
    for name, fit in fits.items():
        if fit.status in ("unbounded", "not_converged"):
            raise ValueError(f"The fit {name!r} is {fit.status}, so its log-likelihood is no maximum to compare.")
    pointwise = {name: fit for name, fit in fits.items() if fit.model.pointwise}
    observed = {name: fit.likelihood.scored_rows(fit.data.y).ravel() for name, fit in pointwise.items()}
    for name, y in list(observed.items())[1:]:
        first, reference = next(iter(observed.items()))
        if not np.array_equal(y, reference, equal_nan=True):
            shared = min(len(y), len(reference))
            if not np.array_equal(y[-shared:], reference[-shared:], equal_nan=True):
                raise DataError(f"{first!r} and {name!r} were fitted to different observations, or in different units.")
            least = min(fit.likelihood.nobs for fit in pointwise.values())
            needed = {
                n: int(np.flatnonzero(fit.likelihood.scored)[-least])
                for n, fit in pointwise.items()
                if fit.nobs > least
            }
            advice = ", ".join(f"{n!r} with hold_back={k}" for n, k in needed.items())
            raise DataError(f"The fits score different numbers of observations. To align them, refit {advice}.")
