from mlesuite.models import MultivariateT
from tests import datasets
from tests.cases import Case

MEANS = {"mu[a]": 0.1, "mu[b]": -0.2, "mu[c]": 0.0, "mu[d]": 0.3}
SCALE = {f"scale[{a}, {b}]": 1.5 if a == b else 0.6 for i, a in enumerate("abcd") for b in "abcd"[: i + 1]}

CASES = [
    Case(
        MultivariateT(),
        MEANS | SCALE | {"nu": 5},
        {"mu": 1, "scale": 2},
        lambda: (datasets.eu_stocks()[:500],),
        edges=[{"nu": 1}, {"nu": 1e10}, {"scale[b, a]": 1.499}],
        sizes=(20, 50, 100, 250, 500, 1000, 5000),
    )
]
