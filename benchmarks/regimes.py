"""One start of a regime fit, with errors, against statsmodels and a tuned hmmlearn (which gives no errors)."""

from functools import partial

import statsmodels.api as sm
from hmmlearn.hmm import GaussianHMM

from benchmarks import with_errors
from mlesuite.models import MarkovSwitching
from tests import datasets


def ours(model, y):
    return with_errors(model.fit(y, method="newton", starts=1))


def by_statsmodels(k, y):
    fit = sm.tsa.MarkovRegression(y.to_numpy(), k, switching_variance=True).fit()
    _ = fit.params, fit.bse
    return float(fit.llf)


def by_hmmlearn(k, y):
    """It estimates the first regime's distribution too, so its log-likelihood is not comparable."""
    GaussianHMM(k, implementation="scaling", tol=1e-6, n_iter=1000, random_state=0).fit(y.to_numpy()[:, None])


def by_hmmlearn_in_full(y):
    GaussianHMM(2, "full", implementation="scaling", tol=1e-6, n_iter=1000, covars_prior=0, random_state=0).fit(y)


def jobs():
    for y in datasets.french_factors()["Mkt-RF"], datasets.index_returns():
        for k in 2, 3:
            name, fit = f"{k} regimes, newton, one start, n = {len(y):,}", partial(ours, MarkovSwitching(k), y)
            yield name, fit, "statsmodels", partial(by_statsmodels, k, y), 30
            yield name, fit, "hmmlearn", partial(by_hmmlearn, k, y), 2
    y = datasets.eu_stocks()
    name, peer = f"2 regimes of four series, {{}}, n = {len(y):,}", partial(by_hmmlearn_in_full, y.to_numpy())
    yield name.format("newton, one start"), partial(ours, MarkovSwitching(), y), "hmmlearn", peer, 2
    yield (
        name.format("all default starts"),
        lambda: with_errors(MarkovSwitching().fit(y)),
        "hmmlearn, one start",
        peer,
        None,
    )
