"""What a fit shows of itself: the verdict, then the estimates, then the rest."""

from itertools import compress

import numpy as np
import pandas as pd

from mlesuite.inference.estimates import Estimates
from mlesuite.model.estimation import canonical
from mlesuite.model.specification import HELD_BACK
from mlesuite.optimize.search import DISTINCT, distinct_maxima
from mlesuite.results.report import rounded

ESTIMATORS = {
    "hessian": "the Hessian",
    "opg": "the outer product of the scores",
    "sandwich": "the sandwich estimator",
    "hac": "the HAC estimator (Bartlett weights, {lags} lags)",
}
LAPLACE = "Laplace's approximation"
EXACT, FEW_EFFECTIVE_DRAWS = 1e-6, 20
DISAGREE = 1.5
"""The ratio of sandwich to Hessian standard error, or its inverse, that earns a remark."""


def tables(fit: Estimates, summary: pd.DataFrame) -> list[pd.DataFrame]:
    shown, fixed = [rounded(summary), *([rounded(fit.derived)] if len(fit.derived) else [])], fixed_labels(fit)
    for table in shown:
        table.loc[table.index.isin(fixed), "se"] = "fixed"
    return shown


def fixed_labels(fit: Estimates) -> list[str]:
    likelihood = fit.likelihood
    return list(compress(likelihood.labels + likelihood.derived_labels, likelihood.is_fixed(fit.solution.x)))


def estimator(fit: Estimates) -> str:
    """Where the standard errors come from."""
    kind = "opg" if fit.solution.kink and fit.cov_kind == "hessian" else fit.cov_kind
    if kind == "hessian" and fit.likelihood.priors:
        return "the Hessian of the log posterior"
    if fit.solution.stages and kind == "hessian":
        return "each stage's own Hessian, which makes no allowance for the first stage"
    if fit.solution.stages:
        return f"{ESTIMATORS[kind].format(lags=fit.lags)} of both stages"
    source = ESTIMATORS[kind].format(lags=fit.lags)
    return getattr(fit.solution.closed_form, "source", source) if kind == "hessian" else source


def remarks(fit: Estimates) -> list[str]:
    facts = f"{'Composite log' if fit.likelihood.is_composite else 'Log'}-likelihood {fit.loglik:,.3f}"
    facts += "".join(
        f", {name} {value:,.2f}" for name, value in (("AIC", fit.aic), ("BIC", fit.bic)) if not np.isnan(value)
    )
    if fit.model.pointwise:
        facts += f", on {fit.nobs:,} observations"
    lines = [f"{facts}. Errors from {estimator(fit)}.", *fit.data.notes]
    if priors := fit.likelihood.priors:
        listed = "; ".join(f"{name} ~ {prior}" for name, prior in priors.items())
        lines.append(f"This is the posterior mode, not the MLE. Priors: {listed}. Any others are flat.")
    if fit.source:
        lines.append("The parameters, their standard errors and the verdict are those of a fit to other data.")
    if fit.likelihood.hold_back:
        lines.append(HELD_BACK.format(fit.likelihood.hold_back))
    return lines + _rivals(fit)


def integration(fit: Estimates, found: pd.Series) -> str:
    """How the latent variables were integrated out, and with what error."""
    names = ", ".join(rv.name for rv in fit.likelihood.graph.roles.latent)
    what = f"{len(fit.likelihood.latent_mode(fit.solution.x).u):,} latent variables ({names}) were integrated out"
    if found["nodes"] == 1 and abs(found["error"]) + found["mc_error"] < EXACT:
        return f"{what} by {LAPLACE}. Importance sampling finds no error."
    if found["nodes"] > 1:
        method = f"adaptive Gauss-Hermite quadrature with {found['nodes']:.0f} nodes, as {LAPLACE} fell short"
        error = f"Its error in the log-likelihood is about {found['error']:.2g}"
    else:
        method = LAPLACE
        error = f"By importance sampling its error in the log-likelihood is {found['error']:z.2f}"
        is_rough = not found["effective_draws"] >= FEW_EFFECTIVE_DRAWS
        error += " (roughly, from few effective draws)" if is_rough else f" ± {max(found['mc_error'], 0.01):.2f}"
    shift = "" if np.isnan(found["shift"]) else f", which moves the estimates by {found['shift']:.2f} standard errors"
    return f"{what} by {method}. {error}{shift}."


def _rivals(fit: Estimates) -> list[str]:
    if len(fit.solutions) < 2:
        return []
    best, height = fit.solution.value, "log posterior" if fit.likelihood.priors else "log-likelihood"
    same = sum(abs(solution.value - best) < DISTINCT for solution in fit.solutions)
    notes = [f"{same} of {len(fit.solutions)} starts ended here; `fit.starts` lists them."]
    rival = next((other for other in distinct_maxima(fit.solutions) if other.value < best - DISTINCT), None)
    if rival is not None and not fit.solution.failed:
        values = fit.likelihood.layout.natural(canonical(fit.likelihood, rival.x))
        with np.errstate(all="ignore"):
            distances = np.nan_to_num(abs(values - fit.values) / fit.errors, posinf=0)
        most = [j for j in np.argsort(-distances)[:3] if fit.likelihood.free[j]]
        where = ", ".join(f"{fit.likelihood.labels[j]} = {values[j]:.3g}" for j in most)
        notes.append(f"A rival maximum is {best - rival.value:.3g} lower in {height}, with {where}.")
    return notes


def disagreement(fit: Estimates) -> list[str]:
    if fit.likelihood.priors:
        return []
    if fit.hac_lags and fit.cov_kind != "hac":
        state = "is" if np.isfinite(fit.robust_errors).any() else "is left out. It would be"
        dated = isinstance(fit.data.index, pd.DatetimeIndex | pd.PeriodIndex)
        proviso = "" if dated else ', unless the order of the rows means nothing: then `"sandwich"`'
        return [
            f"The scores are autocorrelated, a sign of a misspecified model, so robust_se {state} HAC with "
            f'{fit.hac_lags} lags. Prefer `fit.with_cov("hac")`{proviso}.'
        ]
    if fit.cov_kind != "hessian" or fit.nobs < 50:  # in a small sample the sandwich is mostly noise
        return []
    with np.errstate(all="ignore"):
        ratios = fit.robust_errors / fit.errors
        distances = np.nan_to_num(abs(np.log(ratios)))
    if distances.max() <= np.log(DISAGREE):
        return []
    j = distances.argmax()
    return [
        f"The Hessian and sandwich errors disagree (robust_se is {ratios[j]:.1f} times se for "
        f'{fit.likelihood.labels[j]}), a sign of a misspecified model. Prefer `fit.with_cov("sandwich")`.'
    ]
