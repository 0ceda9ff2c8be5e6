"""The multivariate t, factor regressions and factor analysis, against their peers."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn import decomposition
from statsmodels.multivariate.factor import Factor
from studenttmixture import EMStudentMixture

from benchmarks import with_errors
from mlesuite.models import FactorAnalysis, FactorRegression, MultivariateT
from tests.cases.portfolio import market, questionnaire


def t_by_em(y):
    return MultivariateT().fit(y, method="em").params


def t_by_peer(y):
    peer = EMStudentMixture(n_components=1, fixed_df=False, init_type="k++")
    peer.fit(y.to_numpy())
    return peer


def alphas(y, factors):
    return with_errors(FactorRegression().fit(y, factors, method="newton"))


def alphas_by_peer(y, design):
    return [(fit.params, fit.bse) for fit in (sm.OLS(y[asset], design).fit() for asset in y)]


def factors_by(method, y, k):
    return with_errors(FactorAnalysis(k).fit(y, method=method))


def factors_by_sklearn(y, k, tolerance):
    return float(decomposition.FactorAnalysis(k, tol=tolerance, svd_method="lapack").fit(y).loglike_[-1])


def loosest_tolerance(y, k):
    """The one at which scikit-learn stops soonest, yet within 0.001 of the maximum."""
    best = factors_by("newton", y, k)
    return next((t for t in 10.0 ** -np.arange(2, 7) if factors_by_sklearn(y, k, t) > best - 1e-3), 1e-7)


def factors_by_statsmodels(y, k):
    return Factor(y, k, method="ml").fit()


def jobs():
    for assets in 4, 25, 100:
        y = market(2500, assets, nu=5)[0]
        yield f"Multivariate t, em, {assets} assets", partial(t_by_em, y), "studenttmixture", partial(t_by_peer, y), 2
    for months in 60, 600:
        y, factors = market(months, 25)
        peer = partial(alphas_by_peer, y, sm.add_constant(factors))
        yield f"25 alphas, newton, {months} months", partial(alphas, y, factors), "a loop over statsmodels", peer, 2
    for y, k in (questionnaire(), 2), (market(2500, 25)[0], 3), (market(2500, 100, 5)[0], 5):
        name, ours = f"Factor analysis, newton, {y.shape[1]} columns", partial(factors_by, "newton", y, k)
        yield name, ours, "scikit-learn", partial(factors_by_sklearn, y, k, loosest_tolerance(y, k)), 2
        yield name, ours, "statsmodels", partial(factors_by_statsmodels, y, k), 2
