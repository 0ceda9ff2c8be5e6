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


def loosest(loglik, best, tolerances):
    """The tolerance at which a peer stops soonest, yet within 0.001 of the maximum."""
    return next((tolerance for tolerance in tolerances if loglik(tolerance) > best - 1e-3), tolerances[-1])


def t_by_em(y):
    return MultivariateT().fit(y, method="em").params


def t_by_peer(y, tolerance):
    peer = EMStudentMixture(n_components=1, tol=tolerance, fixed_df=False)
    peer.fit(y.to_numpy())
    return peer


def t_loglik_by_peer(y, tolerance):
    return len(y) * t_by_peer(y, tolerance).score(y.to_numpy())


def alphas(y, factors):
    return with_errors(FactorRegression().fit(y, factors, method="newton"))


def alphas_by_peer(y, design):
    return [(fit.params, fit.bse) for fit in (sm.OLS(y[asset], design).fit() for asset in y)]


def latent_factors(y, k):
    return with_errors(FactorAnalysis(k).fit(y, method="newton"))


def factors_by_sklearn(y, k, tolerance):
    return float(decomposition.FactorAnalysis(k, tol=tolerance, svd_method="lapack").fit(y).loglike_[-1])


def factors_by_statsmodels(y, k):
    return Factor(y, k, method="ml").fit()


def jobs():
    for assets in 4, 25, 100:
        y = market(2500, assets, nu=5)[0]
        tolerance = loosest(partial(t_loglik_by_peer, y), MultivariateT().fit(y).loglik, 10.0 ** -np.arange(5, 10))
        peer = partial(t_by_peer, y, tolerance)
        yield f"Multivariate t, em, {assets} assets", partial(t_by_em, y), "studenttmixture", peer, 2
    for months in 60, 600:
        y, factors = market(months, 25)
        peer = partial(alphas_by_peer, y, sm.add_constant(factors))
        yield f"25 alphas, newton, {months} months", partial(alphas, y, factors), "a loop over statsmodels", peer, 2
    for y, k in (questionnaire(), 2), (market(2500, 25)[0], 3), (market(2500, 100, 5)[0], 5):
        name, ours = f"Factor analysis, newton, {y.shape[1]} columns", partial(latent_factors, y, k)
        tolerance = loosest(partial(factors_by_sklearn, y, k), ours(), 10.0 ** -np.arange(2, 8))
        yield name, ours, "scikit-learn", partial(factors_by_sklearn, y, k, tolerance), 2
        yield name, ours, "statsmodels", partial(factors_by_statsmodels, y, k), 2
