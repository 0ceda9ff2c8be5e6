"""Calibration with errors, against QuantLib's default engines and Levenberg-Marquardt from one start.

The first quotes are simulated on the grid of QuantLib's DAX test, from the Bates model that fits it. The other surfaces
are random. The search was tuned on `TUNING`, and never on `HELD_OUT`.

    python -m benchmarks.options   # how often the default misses the best maximum, and time and memory by size
"""

import tracemalloc
import warnings
from functools import partial
from time import process_time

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

TUNING, HELD_OUT = range(300), range(5000, 5008)
EXPIRIES = (7, 14, 30, 60, 91, 182, 273, 365, 547, 730, 1095, 1825)


def surface():
    truth = dict(zip(BATES, [0.14, 9.5, 0.031, 0.87, -0.54, 0.3, -0.27, 0.27])) | {"noise": 0.006}
    strikes = [*range(3400, 4500, 200), 4500, *range(4600, 5700, 200)]
    rows = [(days / 365, strike) for days in (14, 42, 77, 168, 259, 350, 525, 700) for strike in strikes]
    grid = pd.DataFrame(rows, columns=["maturity", "strike"]).assign(spot=SPOT, rate=RATE)
    return Bates().simulate(truth, grid=grid, seed=0)


def random_surface(seed):
    """Three to ten maturities of 7 to 21 strikes. An odd seed adds jumps, which Heston's model misfits."""
    rng = np.random.default_rng(seed)

    def log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    truth = {"v0": log_uniform(0.01, 0.2), "kappa": log_uniform(0.3, 8), "theta": log_uniform(0.02, 0.15)}
    truth |= {"sigma": log_uniform(0.2, 1.5), "rho": rng.uniform(-0.9, 0.2), "noise": log_uniform(0.0005, 0.008)}
    jumps = {"jump_rate": log_uniform(0.1, 1.5), "jump_mean": rng.uniform(-0.25, 0), "jump_sd": rng.uniform(0.05, 0.25)}
    days = np.sort(rng.choice(EXPIRIES, rng.integers(3, 11), replace=False))
    deviations = np.linspace(-rng.uniform(1.2, 2.5), rng.uniform(1, 1.8), rng.integers(7, 22))
    grid = smiles(days, [deviations] * len(days), np.sqrt((truth["v0"] + truth["theta"]) / 2))
    return (
        Bates().simulate(truth | jumps, grid=grid, seed=seed)
        if seed % 2
        else Heston().simulate(truth, grid=grid, seed=seed)
    )


def smiles(days, deviations, vol):
    """Contracts whose strikes are so many standard deviations from each forward."""
    maturity = np.repeat(days, list(map(len, deviations))) / 365
    strike = SPOT * np.exp(RATE * maturity + np.concatenate(deviations) * vol * np.sqrt(maturity))
    return pd.DataFrame({"maturity": maturity, "strike": strike, "spot": SPOT, "rate": RATE})


def chain(size, even=True):
    """About `size` quotes at 40 expiries. Uneven smiles differ in length up to a thousandfold."""
    shares = np.ones(40) if even else np.geomspace(1000, 1, 40)
    deviations = [np.linspace(-3, 2, count) for count in np.ceil(size * shares / shares.sum()).astype(int)]
    truth = {"v0": 0.04, "kappa": 1.5, "theta": 0.06, "sigma": 0.6, "rho": -0.7, "noise": 0.002}
    return Heston().simulate(truth, grid=smiles(np.geomspace(7, 1095, 40).round(), deviations, 0.2), seed=0)


def by_default(quotes, errors="normal"):
    return with_errors(Heston(errors=errors).fit(quotes))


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
    for seed in HELD_OUT:
        held_out = random_surface(seed)
        name, peer = f"{len(held_out)} quotes, held out {seed}", partial(calibrate, held_out, HESTON)
        yield f"Heston, default fit, {name}", partial(by_default, held_out), "QuantLib", peer, 10
        yield f"Heston, newton, one start, {name}", partial(ours, Heston(), held_out, HESTON), "QuantLib", peer, 30
    yield (
        "Heston, default fit, 104 quotes",
        partial(by_default, quotes),
        "QuantLib",
        partial(calibrate, quotes, HESTON),
        10,
    )
    large, small = chain(20_000), chain(2000)
    for errors in "normal", "t":
        tenths = partial(repeated, 10, by_default, small, errors)
        name = f"Heston, {errors} errors, 20,000 quotes"
        yield name, partial(repeated, 1, by_default, large, errors), "10 fits of 2,000", tenths, 0.8


def repeated(times, function, *arguments):
    for _ in range(times):
        function(*arguments)


def main():
    warnings.simplefilter("ignore")
    print("| Quotes | Strikes | Errors | Fit, s | Display, `quotes`, `price` and `greeks`, s | Peak MB of arrays |")
    print("| ---: | --- | --- | ---: | ---: | ---: |")
    for errors in "normal", "t":
        str((fit := Heston(errors=errors).fit(chain(200))).greeks())
        for size, even in (2000, True), (20_000, True), (20_000, False):
            quotes = chain(size, even)
            tracemalloc.start()
            began, fit, fitted = process_time(), Heston(errors=errors).fit(quotes), process_time()
            str(fit), fit.quotes, fit.price(), fit.greeks()
            seconds, peak = f"{fitted - began:.2f} | {process_time() - fitted:.2f}", tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"| {len(quotes):,} | {'even' if even else 'uneven'} | {errors} | {seconds} | {peak / 1e6:.0f} |",
                flush=True,
            )
    surfaces = list(map(random_surface, range(HELD_OUT.start, HELD_OUT.start + 100)))
    misses = sum(Heston().fit(quotes).loglik < Heston().fit(quotes, starts=20).loglik - 0.01 for quotes in surfaces)
    print(f"\nThe default fit misses the best of 20 starts on {misses} of {len(surfaces)} held-out surfaces.")


if __name__ == "__main__":
    main()
