"""The GARCH family as plain loops over its textbook equations, to check the graphs against."""

import numpy as np

from mlesuite.model.likelihood import Likelihood


def point_of(model, params, *data, **named):
    """A model's likelihood on some data, and `params` by the graph's names."""
    likelihood = Likelihood(model, model.prepare(*data, **named))
    return likelihood, likelihood.layout.unpack(likelihood.vector(params))


def shocks(point, y, X=None):
    phi, theta = point.get("phi", ()), point.get("theta", ())
    e = np.zeros(len(y))
    for t in range(len(phi), len(y)):
        mean = point.get("mu", 0) + (0 if X is None else X[t] @ point["slope"])
        mean += sum(c * y[t - i] for i, c in enumerate(phi, 1))
        e[t] = y[t] - mean - sum(c * e[t - j] for j, c in enumerate(theta, 1) if t >= j)
    return e[len(phi) :]


def variances(kind, point, e, variance_x=None):
    alpha, gamma, delta = point["alpha"], point.get("gamma"), point.get("delta", 2)
    to_level, to_variance = (
        (np.log, np.exp) if kind == "EGARCH" else (lambda h: h ** (delta / 2), lambda s: s ** (2 / delta))
    )
    impact = {
        "GARCH": lambda i, e, h: alpha[i] * e**2,
        "GJR": lambda i, e, h: (alpha[i] + gamma[i] * (e < 0)) * e**2,
        "EGARCH": lambda i, e, h: alpha[i] * (abs(e) / h**0.5 - np.sqrt(2 / np.pi)) + gamma[i] * e / h**0.5,
        "APARCH": lambda i, e, h: alpha[i] * (abs(e) - gamma[i] * e) ** delta,
    }[kind]
    h = np.zeros(len(e))
    for t in range(len(e)):
        level = point["omega"] + (0 if variance_x is None else variance_x[t] @ point["variance_slope"])
        for i in range(len(alpha)):
            if t > i:
                level += impact(i, e[t - i - 1], h[t - i - 1])
            elif kind != "EGARCH":
                level += impact(i, e, None).mean()
        for j, beta in enumerate(point.get("beta", ()), 1):
            level += beta * to_level(h[t - j] if t >= j else np.mean(e**2))
        h[t] = to_variance(level)
    return h
