"""DCC against `multigarch`, whose errors are of the second stage alone, and `multiarch`, whose errors are of both.

No log-likelihood is given: the peers start their recursions in other ways, and their composite is of other pairs.
"""

from functools import partial

import multiarch
import multigarch
import numpy as np

from benchmarks import with_errors
from mlesuite.models import DCC
from tests.datasets import eu_stocks
from tests.dcc_loops import simulate


def ours(y, **options):
    with_errors(DCC().fit(y, **options))


def by_multigarch(y):
    return multigarch.DCC(mean="constant", n_jobs=1, low_memory=y.shape[1] > 50).fit(y).std_err


def by_multiarch(y):
    return multiarch.DCC(y, corr_dist="normal", convention="rmgarch").fit()


def book(rows, assets):
    return simulate(rows, assets, np.random.default_rng(assets), a=0.01, b=0.98, rho=0.35)


def jobs():
    books = {
        "4 real indices by 1,859 days": eu_stocks().to_numpy(),
        "20 simulated assets by 2,500 days": book(2500, 20),
    }
    for name, y in books.items():
        yield f"DCC, newton, {name}", partial(ours, y, method="newton"), "multigarch", partial(by_multigarch, y), 2
        yield f"DCC, newton, {name}", partial(ours, y, method="newton"), "multiarch", partial(by_multiarch, y), 14
        one_start = partial(ours, y, method="newton", starts=1)
        if "real" in name:
            yield f"DCC, newton, one start, {name}", one_start, "multigarch", partial(by_multigarch, y), 2
    y = book(2500, 500)
    yield (
        "DCC, default fit, 500 simulated assets by 2,500 days",
        partial(ours, y),
        "multigarch",
        partial(by_multigarch, y),
        2,
    )
