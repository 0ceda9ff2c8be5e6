"""Models as an outside author writes them, with public names alone."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import mlesuite as ms


@dataclass(frozen=True)
class ScoreDriven(ms.Model):
    """Harvey's Beta-t-EGARCH: the log scale follows the score of a Student t."""

    def graph(self, y):
        omega, phi = ms.parameter("omega"), ms.parameter("phi", lower=-1.0, upper=1.0)
        kappa, nu = ms.parameter("kappa", lower=0.0), ms.parameter("nu", lower=2.0, allow_infinite=True)

        def distribution(log_scale):
            return pm.StudentT.dist(nu=nu, mu=0, sigma=pt.exp(log_scale))

        def update(log_scale, y):
            score = (nu + 1) * y**2 / (nu * pt.exp(2 * log_scale) + y**2) - 1
            return omega + phi * (log_scale - omega) + kappa * score

        log_scale = ms.process(distribution, update, initial=omega, observed=y)
        pm.Deterministic("scale", pt.exp(log_scale))

    def start(self, data):
        return {"omega": np.log(data.y.std()), "phi": 0.95, "kappa": 0.05, "nu": 8}


@dataclass(frozen=True)
class ARXGarch(ms.Model):
    """A tuple for a state, a regressor, and a first state that is made from the data."""

    def prepare(self, y, X):
        return ms.gather({"y": y, "X": X})

    def graph(self, y, X):
        phi, slope = ms.parameter("phi", -1.0, 1.0), ms.parameter("slope")
        omega, alpha = ms.parameter("omega", 0.0), ms.parameter("alpha", 0.0, 1.0)
        beta = ms.parameter("beta", 0.0, 1 - alpha)

        def distribution(state, x):
            last, variance = state
            return pm.Normal.dist(phi * last + slope * x, pt.sqrt(variance))

        def update(state, y, x):
            last, variance = state
            return y, omega + alpha * (y - phi * last - slope * x) ** 2 + beta * variance

        ms.process(distribution, update, initial=(0, y.var()), observed=y, x=X)

    def start(self, data):
        return {"phi": 0, "slope": 0, "omega": data.y.var() / 10, "alpha": 0.1, "beta": 0.8}


@dataclass(frozen=True)
class Counts(ms.Model):
    """A Poisson autoregression, whose draws cannot be made beforehand."""

    def graph(self, y):
        omega, alpha = ms.parameter("omega", 0.0), ms.parameter("alpha", 0.0, 1.0)
        beta = ms.parameter("beta", 0.0, 1 - alpha)
        ms.process(pm.Poisson.dist, lambda rate, y: omega + alpha * y + beta * rate, initial=omega, observed=y)

    def start(self, data):
        return {"omega": data.y.mean() / 4, "alpha": 0.25, "beta": 0.5}


@dataclass(frozen=True)
class Durations(ms.Model):
    """Engle and Russell's autoregressive conditional duration, with gamma errors."""

    def graph(self, y):
        omega, alpha, shape = ms.parameter("omega", 0.0), ms.parameter("alpha", 0.0, 1.0), ms.parameter("shape", 0.0)
        ms.process(
            lambda mean: pm.Gamma.dist(shape, shape / mean),
            lambda mean, y: omega + alpha * y,
            initial=omega,
            observed=y,
        )

    def start(self, data):
        return {"omega": data.y.mean() / 2, "alpha": 0.5, "shape": 1.0}


@dataclass(frozen=True)
class VectorAR(ms.Model):
    """Two series, with an array for a state."""

    def prepare(self, y):
        return ms.gather({"y": y}, frames=["y"])

    def coords(self, data):
        return {"series": data.names, "lagged": data.names}

    def graph(self, y):
        A, sigma = ms.parameter("A", dims=("series", "lagged")), ms.parameter("sigma", 0.0, dims="series")
        ms.process(
            lambda last: pm.Normal.dist(A @ last, sigma), lambda last, y: y, initial=pt.zeros_like(sigma), observed=y
        )

    def start(self, data):
        return {"A": 0.0, "sigma": data.y.std(axis=0)}


@dataclass(frozen=True)
class Gamma(ms.Model):
    """Independent rows, with no process."""

    def graph(self, y):
        pm.Gamma("observed", ms.parameter("shape", 0.0), ms.parameter("rate", 0.0), observed=y)

    def start(self, data):
        return {"shape": 1.0, "rate": 1 / data.y.mean()}
