"""A fit as one netCDF file."""

from dataclasses import replace

import numpy as np

from mlesuite.core.fit import Fit


def with_closed_form(fit: Fit) -> Fit:
    """The fit with the model's own covariance, which is not kept since it can be made again."""
    solution, held = fit.solution, ~fit.likelihood.free
    held[np.array(solution.active, int) % len(held)] = True
    whole = replace(solution, closed_form=fit.model.covariance(fit.point, fit.data, held))
    return replace(fit, solution=whole, solutions=tuple(whole if s is solution else s for s in fit.solutions))
