"""Calibration from one start, with errors, against QuantLib's default engines and Levenberg-Marquardt.

The quotes are simulated on the grid of QuantLib's DAX test, from the Bates model that fits it.
"""

from functools import partial

import numpy as np
import pandas as pd
import QuantLib as ql

from benchmarks import with_errors
from mlesuite.models import SABR, Bates, Heston

SPOT, RATE = 4468.17, 0.036
HESTON = {"v0": 0.1, "kappa": 1.0, "theta": 0.1, "sigma": 0.5, "rho": -0.5}
BATES = {"v0": 0.0433, "kappa": 1.0, "theta": 0.0433, "sigma": 1.0, "rho": 0.0}
BATES |= {"jump_rate": 1.1098, "jump_mean": -0.1285, "jump_sd": 0.1702}
"""The starts in QuantLib's tests. Both sides use them."""


def surface():
    truth = dict(zip(BATES, [0.14, 9.5, 0.031, 0.87, -0.54, 0.3, -0.27, 0.27])) | {"noise": 0.006}
    strikes = [*range(3400, 4500, 200), 4500, *range(4600, 5700, 200)]
    rows = [(days / 365, strike) for days in (14, 42, 77, 168, 259, 350, 525, 700) for strike in strikes]
    grid = pd.DataFrame(rows, columns=["maturity", "strike"]).assign(spot=SPOT, rate=RATE)
    return Bates().simulate(truth, grid=grid, seed=0)


def ours(model, quotes, start):
    return with_errors(model.fit(quotes, method="newton", start=start, starts=1))


def loglik(errors):
    return float(-len(errors) / 2 * (np.log(2 * np.pi * np.mean(np.square(errors))) + 1))


def calibrate(quotes, start):
    today = ql.Settings.instance().evaluationDate = ql.Date(5, 7, 2002)
    curves = [ql.YieldTermStructureHandle(ql.FlatForward(today, rate, ql.Actual365Fixed())) for rate in (RATE, 0)]
    arguments = *curves, ql.QuoteHandle(ql.SimpleQuote(SPOT)), *start.values()
    if "jump_rate" in start:
        engine = ql.BatesEngine(model := ql.BatesModel(ql.BatesProcess(*arguments)))
    else:
        engine = ql.AnalyticHestonEngine(model := ql.HestonModel(ql.HestonProcess(*arguments)))
    helpers = []
    for quote in quotes.itertuples():
        term, vol = ql.Period(round(365 * quote.maturity), ql.Days), ql.QuoteHandle(ql.SimpleQuote(quote.implied_vol))
        in_vol = ql.BlackCalibrationHelper.ImpliedVolError
        helpers.append(ql.HestonModelHelper(term, ql.NullCalendar(), SPOT, quote.strike, vol, *curves, in_vol))
        helpers[-1].setPricingEngine(engine)
    model.calibrate(helpers, ql.LevenbergMarquardt(), ql.EndCriteria(400, 40, 1e-8, 1e-8, 1e-8))
    return loglik([helper.calibrationError() for helper in helpers])


def interpolate(smile, start):
    maturity, strikes, vols = smile["maturity"].iloc[0], smile["strike"].tolist(), smile["implied_vol"].tolist()
    forward, first = SPOT * np.exp(RATE * maturity), (start["alpha"], 0.5, start["nu"], start["rho"])
    fit = ql.SABRInterpolation(strikes, vols, maturity, forward, *first, False, True, False, False, False, maxGuesses=1)
    return loglik([fit(strike) - vol for strike, vol in zip(strikes, vols)])


def jobs():
    quotes = surface()
    for model, start in (Heston(), HESTON), (Bates(), BATES):
        name = f"{model.title[:-2]}, newton, 104 quotes, one start"
        yield name, partial(ours, model, quotes, start), "QuantLib", partial(calibrate, quotes, start), 30
    smile, start = quotes[quotes["maturity"] == 168 / 365], {"alpha": 15.0, "rho": -0.2, "nu": 0.5}
    peer = partial(interpolate, smile, start)
    yield "SABR, newton, 13 quotes, one start", partial(ours, SABR(), smile, start), "QuantLib", peer, None
