"""What a model and its priors say before any data."""

import numpy as np
import xarray as xr

from mlesuite.base.options import require_count
from mlesuite.base.types import Array
from mlesuite.bayes import prior_draws, priors
from mlesuite.bayes.groups import by_draw_and_row, parameter_draws
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.likelihood.precision import initial_point
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import simulate


def prior_predictive(likelihood: Likelihood, given: priors.Priors, draws: int, seed: int | None) -> xr.DataTree:
    """For a likelihood on placeholder data."""
    require_count("draws", draws)
    model, rng = likelihood.model, np.random.default_rng(seed)
    with np.errstate(all="ignore"):  # defaults are made from the placeholder, and then refused
        factors = priors.resolve(likelihood, given)
    scaled = priors.scaled_to_data(model, likelihood.data)
    if names := [f"`{factor.name}`" for factor in factors if not factor.is_given and factor.name in scaled]:
        raise ValueError(
            f"The default prior of {', '.join(names)} follows the data, and there are none. Give your own."
        )
    source = model.build(model.inputs(likelihood.data), likelihood.coords)[0]
    near = likelihood.layout.pack(initial_point(source) | model.constants())
    compiled = prior_draws.is_worth_compiling(draws)
    x = prior_draws.draw(JointPrior(likelihood, factors, near, compiled), draws, rng)

    def observations(x: Array) -> Array:
        return likelihood.scored_rows(simulate(likelihood.refined(x), x, rng).y)

    group = by_draw_and_row("prior_predictive", likelihood, observations, x, len(likelihood.data.names))
    if not group:
        raise ValueError("Too many rows for predictive draws. Choose a smaller `n`.")
    return xr.DataTree.from_dict({"prior": parameter_draws(likelihood, x)} | group)
