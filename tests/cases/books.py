"""Models of a book have several likelihoods or no stationary distribution, so `test_dcc.py` checks them."""

from mlesuite.models import CCC, DCC, EWMA
from tests.cases import Case

MARGINS = {"mu[{}]": 0.03, "omega[{}]": 0.05, "alpha[{}, 1]": 0.1, "beta[{}, 1]": 0.85}
TWO_MARGINS = {label.format(asset): value for label, value in MARGINS.items() for asset in "xy"}


def correlated(rng, n):
    return {"correlation": [[1, 0.5], [0.5, 1]]}


CASES = []
BOOKS = [
    Case(DCC(dist="t"), TWO_MARGINS | {"a": 0.08, "b": 0.85, "nu": 9}, None, n=500, given=correlated),
    Case(CCC(), TWO_MARGINS, None, n=500, given=correlated),
    Case(EWMA(), {"decay": 0.95}, None, n=300, given=lambda rng, n: {"covariance": [[1, 0.5], [0.5, 2]]}),
]
