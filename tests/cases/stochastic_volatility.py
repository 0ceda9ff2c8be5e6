from mlesuite.models import StochasticVolatility
from tests import datasets
from tests.cases import Case

TRUTH = {"mu": 0.05, "scale": 1.0, "phi": 0.95, "sigma": 0.25}

CASES = [
    Case(
        StochasticVolatility(),
        TRUTH,
        {"mu": 1, "scale": 1},
        lambda: (datasets.index_returns().iloc[-500:],),
        edges=[{"phi": 0.995, "sigma": 0.1}, {"sigma": 0.05}],
        sizes=(100, 250, 500, 1000, 5000),
    )
]
