"""DCC as plain loops over the days, written apart from the product."""

import numpy as np
from scipy import stats


def garch(y, mu, omega, alpha, beta):
    """The variance of each row, and of the next."""
    squares = (y - mu) ** 2
    variances = [omega + (alpha + beta) * squares.mean()]
    for square in squares:
        variances.append(omega + alpha * square + beta * variances[-1])
    return np.array(variances)


def recursion(z, a, b, g=0.0):
    """Q before each row, and after the last."""
    falls = np.minimum(z, 0)
    target, mean_falls = z.T @ z / len(z), falls.T @ falls / len(z)
    found = [target]
    for row, fall in zip(z, falls):
        found.append(
            (1 - a - b) * target + a * np.outer(row, row) + b * found[-1] + g * (np.outer(fall, fall) - mean_falls)
        )
    return np.array(found)


def correlations(q):
    scales = np.sqrt(np.diagonal(q, axis1=-2, axis2=-1))
    return q / scales[..., None] / scales[..., None, :]


def loglik(z, covariances, nu=None):
    """Of the entries that are not NaN."""
    total = 0
    for row, covariance in zip(z, covariances):
        seen = ~np.isnan(row)
        block = covariance[np.ix_(seen, seen)]
        law = (
            stats.multivariate_normal(cov=block)
            if nu is None
            else stats.multivariate_t(shape=block * (1 - 2 / nu), df=nu)
        )
        total += law.logpdf(row[seen])
    return total


def paths(q, target, variances, margins, a, b, count, horizon, rng, g=0.0, mean_falls=0.0, nu=None):
    """Returns by path, period and asset. `margins` has the rows mu, omega, alpha and beta."""
    (mu, omega, alpha, beta), q, found = margins, np.tile(q, (count, 1, 1)), []
    for _ in range(horizon):
        z = np.matvec(np.linalg.cholesky(correlations(q)), rng.standard_normal((count, len(mu))))
        z *= 1 if nu is None else np.sqrt((nu - 2) / rng.chisquare(nu, (count, 1)))
        shocks, falls = np.sqrt(variances) * z, np.minimum(z, 0)
        found.append(mu + shocks)
        variances = omega + alpha * shocks**2 + beta * variances
        bad_news = falls[:, :, None] * falls[:, None] - mean_falls
        q = (1 - a - b) * target + a * z[:, :, None] * z[:, None] + b * q + g * bad_news
    return np.stack(found, axis=1)


def simulate(rows, assets, rng, a=0.04, b=0.93, rho=0.5, nu=None):
    """A book of GARCH margins with a long-run correlation of `rho`."""
    target, margins = rho + (1 - rho) * np.eye(assets), np.outer([0.03, 0.05, 0.08, 0.87], np.ones(assets))
    return paths(target, target, np.ones(assets), margins, a, b, 1, rows + 100, rng, nu=nu)[0, 100:]
