from typing import NamedTuple


class Work(NamedTuple):
    """How much a timed call got done, such as thousands of effective draws."""

    amount: float


def with_errors(fit):
    """Finish a fit of ours as the peers' are finished, and give its log-likelihood."""
    _ = fit.params, fit.se
    return fit.loglik
