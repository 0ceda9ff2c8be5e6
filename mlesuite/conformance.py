"""`check_model`: what every model must do, the built-in ones and anyone's own."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np
from scipy.special import chdtri

from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array, Params
from mlesuite.inference.covariance import hessian_root
from mlesuite.loading import load
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import simulate
from mlesuite.optimize.problem import Problem
from mlesuite.optimize.search import SAME
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model

FALSE_ALARM, STANDARD_ERRORS = 1e-5, 5.0
"""A right model fails a statistical check with about this probability, or by being this far out."""

SAMPLES, PATHS, HORIZON = 60, 20_000, 3

STREAM = 1_000_003
"""Keeps the errors that are drawn here apart from regressors that were drawn with the same small seed."""

STEP = 1e-3
"""Of a finite difference, in standard errors."""


def check_model(model: Model, params: Params, n: int | None = None, seed: int = 0, **given: Any) -> None:
    """Run the conformance checks that every built-in model passes, on data that the model simulates.

    They check its gradient, its scores, its estimates, its display, pickling and saving, and any forecasts against its
    own paths.

    Parameters
    ----------
    model : Model
        The model to check.
    params : mapping or pandas.Series
        The parameters by label. They should lie inside the support, and be well identified by `n` rows.
    n : int, optional
        The rows to simulate. By default it is the length of the keywords, or else 1,000.
    seed : int, default 0
        The seed of the simulation.
    **given : array_like
        Regressors and other keywords, as the model's `simulate` takes them.

    Raises
    ------
    AssertionError
        At the first check that fails. If all pass, nothing is returned.

    Examples
    --------
    >>> ms.check_model(ms.models.Exponential(), {"rate": 2.0})
    """
    if not isinstance(model, Model):
        raise TypeError(f"The first argument must be a model such as `GARCH()`, not {model!r:.60}.")
    has_length = any(np.ndim(value) for name, value in given.items() if model.takes(name) or name == "grid")
    source, x = model.on_placeholder_data(params, 1000 if n is None and not has_length else n, **given)
    named = {name: value for name, value in given.items() if model.takes(name)}
    with warnings_ignored():
        y = model.as_input(simulate(source, x, np.random.default_rng([seed, STREAM])))
        if model.measure:
            y, named = y.iloc[:, 0], named | {model.measure: y[model.measure]}
        trial = Trial(model, source, x, y, named, model.fit(y, check_units=False, **named), seed)
        for check in CHECKS:
            try:
                check(trial)
            except AssertionError as failure:
                name = check.__name__.strip("_").replace("_", " ")
                raise AssertionError(f"{model.title} fails the check that {name}. {failure}") from None


@dataclass(frozen=True)
class Trial:
    """A model, the true parameters `x`, one simulated sample, and the fit to that."""

    model: Model
    source: Likelihood
    x: Array
    y: Any
    named: dict[str, Any]
    fit: Fit
    seed: int

    @property
    def is_regular(self) -> bool:
        """Whether it has scores, which it does not where its support moves with a parameter."""
        return not self.source.graph.bounds_read & self.source.graph.observations


def _require(holds: Any, finding: str) -> None:
    if not holds:
        raise AssertionError(finding)


def _its_scores_have_mean_zero(trial: Trial) -> None:
    """This fails if the simulated data and the likelihood are not of the same model."""
    if not trial.is_regular:
        return
    source, x, rng = trial.source, trial.x, np.random.default_rng([trial.seed, STREAM + 1])
    problems = [source.on(simulate(source, x, rng)).problem for _ in range(SAMPLES)]
    samples = [problem.at(x) for problem in problems]
    _require(all(at.value > -np.inf for at in samples), "The likelihood or its gradient is undefined on its own draws.")
    basis = source.problem.basis(x, np.where(x == 0, 1.0, abs(x)))
    scores = np.array([at.gradient for at in samples]) @ basis
    _require(scores.std(axis=0).all(), "A parameter has no effect on the likelihood.")
    distances = abs(scores.mean(axis=0)) / scores.std(axis=0) * np.sqrt(SAMPLES)
    _require(distances.max(initial=0) < STANDARD_ERRORS, "Its simulation and its likelihood are of different models.")

    # Along moves over which the scores have a variance of one, the mean curvature is one too.
    moves = (basis / scores.std(axis=0)).T
    falls = [
        [move @ (at.gradient - each.at(x + STEP * move).gradient) for move in moves]
        for each, at in zip(problems, samples)
    ]
    ratio = STEP / np.median(np.mean(falls, axis=0))
    _require(0.4 < ratio < 2.5, f"Their variance is {ratio:.2f} times what the Hessian implies.")


def _its_estimates_recover_the_truth(trial: Trial) -> None:
    fit = trial.fit
    _require(fit.solution.regular, f"The fit is {fit.status}. {fit.message}")
    rise = fit.loglik - fit.likelihood.problem.at(trial.x).value
    _require(rise > -SAME, f"The search ended {-rise:.3g} below the truth in log-likelihood. Improve `start`.")
    _require(2 * rise < chdtri(fit.k, FALSE_ALARM), f"A likelihood-ratio test rejects the truth, at {2 * rise:.1f}.")


def _its_gradient_equals_differences(trial: Trial) -> None:
    if not trial.is_regular or trial.fit.status != "ok":
        return
    stages = trial.fit.solution.stages or [trial.fit.solution]
    for (likelihood, x), solution in zip(trial.fit.likelihood.stages(trial.x), stages):
        _require_gradient(likelihood.problem, x, STEP * hessian_root(solution).T)


def _require_gradient(problem: Problem, x: Array, moves: Array) -> None:
    differences = np.array([(problem.at(x + move).value - problem.at(x - move).value) / 2 for move in moves])
    agrees = np.isclose(moves @ problem.at(x).gradient, differences, rtol=STEP / 10, atol=SAME / 10) | ~np.isfinite(
        differences
    )
    _require(agrees.all(), "Look for an operation with a wrong or a disconnected derivative.")


def _its_methods_agree(trial: Trial) -> None:
    model, fit = trial.model, trial.fit
    gap = model.fit(trial.y, method="newton", check_units=False, **trial.named).loglik - fit.loglik
    _require(abs(gap) < SAME, f"Newton's method ends {gap:.3g} from `find_MAP` in log-likelihood.")
    gap = model.loglik(fit.params, trial.y, **trial.named) - fit.loglik
    _require(abs(gap) < SAME / 100, f"`loglik` at the estimates is {gap:.3g} from the fit's.")


def _it_shows_itself(trial: Trial) -> None:
    fit = trial.fit
    _require(str(fit).startswith(f"{fit.model.title}: {fit.status}\n"), "The verdict must come first.")
    _require(fit.status in fit._repr_html_().partition("<table")[0], "The verdict must come first in HTML.")
    _require(all(line in str(fit.model) for line in fit.model.equations()), "The model must print its equations.")
    _require(fit.states.index.equals(fit.data.index), "Its states must be on the rows of the data.")


def _it_can_be_pickled_and_saved(trial: Trial) -> None:
    fit, copy = trial.fit, pickle.loads(cloudpickle.dumps(trial.fit))
    _require(copy.model == fit.model, "A copy of the model is not equal to it. Make it a frozen dataclass.")
    _require(str(copy) == str(fit), "An unpickled fit differs.")
    with TemporaryDirectory() as folder:
        fit.save(Path(folder) / "fit.nc")
        _require(load(Path(folder) / "fit.nc").params.equals(fit.params), "A loaded fit differs.")


def _its_forecasts_are_those_of_its_paths(trial: Trial) -> None:
    """This holds any exact shortcut to simulation."""
    fit, data = trial.fit, trial.fit.data
    if fit.why_no_future(fit.likelihood):
        return
    ahead: dict[str, Any] = {name: data[name][-HORIZON:] for name in trial.model.regressors(data)}
    weights = np.linspace(1, 2, len(data.names)) if data.y.ndim > 1 else None
    paths = fit.paths(HORIZON, PATHS, trial.seed, **ahead).to_numpy().reshape(HORIZON, -1, PATHS).transpose(2, 0, 1)
    _require(np.isfinite(paths).all(), "Some paths are not finite.")
    portfolio = paths[..., 0] if weights is None else paths @ weights
    mean, variance = fit.forecast(HORIZON, weights, **ahead).to_numpy().T
    risk = fit.risk(0.95, HORIZON, weights, **ahead)
    latest = np.dot(data.latest, 1.0 if weights is None else weights)
    losses = latest - portfolio[:, -1] if risk.attrs["outcome"] == "change" else -portfolio.sum(axis=1)
    if np.isfinite(variance).all():
        _require_mean(portfolio, mean, "mean")
        _require_mean((portfolio - mean) ** 2, variance, "variance")
    if len(np.unique(losses)) > PATHS / 2:  # counts have no quantile with exactly this probability beyond it
        _require_mean(losses > risk["var"], 0.05, "chance of a loss beyond the VaR")
        _require_mean(losses[losses > risk["var"]], risk["es"], "expected shortfall")


def _require_mean(draws: np.ndarray, expected: Array | float, what: str) -> None:
    """The error has a floor of 1%, since under fat tails a sample understates it."""
    found, error = draws.mean(axis=0), draws.std(axis=0) / np.sqrt(len(draws))
    agrees = abs(found - expected) <= STANDARD_ERRORS * error + 0.01 * draws.std(axis=0)
    _require(np.all(agrees | np.isinf(expected)), f"Its {what} is {expected}, and that of its paths {found}.")


def _an_update_equals_the_whole_series(trial: Trial) -> None:
    fit = trial.fit
    if fit.why_no_future(fit.likelihood):
        return
    tables = [fit.data.to_pandas(name) for name in fit.data.arrays if name != "time"]
    names = [name for name in fit.data.arrays if name != "time"][1:]

    def rows(which: slice) -> tuple[Any, dict[str, Any]]:
        return tables[0].iloc[which], {name: table.iloc[which] for name, table in zip(names, tables[1:])}

    (early, of_early), (late, of_late) = rows(slice(-HORIZON)), rows(slice(-HORIZON, None))
    updated = fit.apply(early, check_units=False, **of_early).update(late, check_units=False, **of_late)
    _require(np.isclose(updated.loglik, fit.loglik, rtol=0, atol=SAME / 100), "Their log-likelihoods differ.")


CHECKS: tuple[Callable[[Trial], None], ...] = (
    _its_scores_have_mean_zero,
    _its_estimates_recover_the_truth,
    _its_gradient_equals_differences,
    _its_methods_agree,
    _it_shows_itself,
    _it_can_be_pickled_and_saved,
    _its_forecasts_are_those_of_its_paths,
    _an_update_equals_the_whole_series,
)
