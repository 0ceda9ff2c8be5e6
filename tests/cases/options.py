import numpy as np
import pandas as pd

from mlesuite.models import SABR, Bates, Heston
from tests import datasets
from tests.cases import Case

HESTON = {"v0": 0.04, "kappa": 1.5, "theta": 0.06, "sigma": 0.6, "rho": -0.7, "noise": 0.002}
BATES = HESTON | {"jump_rate": 0.5, "jump_mean": -0.2, "jump_sd": 0.15, "noise": 0.0005}
SMILE = {"alpha": 0.25, "rho": -0.3, "nu": 0.7, "noise": 0.001}
EDGES = [{"noise": 0}, {"rho": -0.98}, {"sigma": 0.02}, {"sigma": 2.5}, {"kappa": 0.02}, {"v0": 0.002}, {"noise": 0.01}]
SMILE_EDGES = [{"noise": 0}, {"rho": -0.99}, {"rho": 0.9}, {"nu": 0}, {"nu": 2}, {"noise": 0.01}]
SURFACE = {"n": 120, "sizes": (20, 50, 100, 250), "dirty": False}


def dax():
    """QuantLib's test surface of 5 July 2002."""
    quotes = datasets.reference("dax_surface.csv")
    return quotes.assign(maturity=quotes["days"] / 365)


def dax_in_part():
    return (dax().query("days in (14, 77, 259, 700)"),)


def dax_smile():
    return (dax().query("days == 168"),)


def rates(rng, n):
    return {"grid": pd.DataFrame({"maturity": 2.0, "strike": np.linspace(-0.02, 0.02, n), "forward": -0.002})}


CASES = [
    Case(Heston(), HESTON, None, dax_in_part, edges=EDGES, **SURFACE),
    Case(Bates(), BATES, None, dax_in_part, edges=[*EDGES, {"jump_rate": 0}, {"jump_sd": 0.01}], **SURFACE),
    Case(SABR(), SMILE, None, dax_smile, edges=SMILE_EDGES, **SURFACE),
    Case(
        SABR(beta=None),
        SMILE | {"beta": 0.5, "noise": 1e-5},
        None,
        edges=[{"beta": 0}, {"beta": 1}, {"noise": 0.003}],
        **SURFACE,
    ),
    Case(SABR(errors="t"), SMILE | {"noise_nu": 4}, None, edges=[{"noise_nu": 1e10}, {"nu": 2}], **SURFACE),
    Case(SABR(beta=0, vol="normal"), SMILE | {"alpha": 0.005, "noise": 2e-5}, None, given=rates, **SURFACE),
]
