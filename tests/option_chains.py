"""Made-up option chains, priced by QuantLib, and written in vendors' layouts."""

from functools import cache

import numpy as np
import pandas as pd
import QuantLib as ql
from scipy.special import ndtr

DATE, SPOT = pd.Timestamp("2024-03-01"), 100.0
HESTON = {"v0": 0.04, "kappa": 1.5, "theta": 0.06, "sigma": 0.6, "rho": -0.7}
DAYS, STRIKES = (7, 28, 91, 182, 364, 728), tuple(np.arange(70, 131, 2.5))


@cache
def _priced(american, rate, dividend, days, strikes):
    today = ql.Date(DATE.day, DATE.month, DATE.year)
    with ql.SavedSettings():
        ql.Settings.instance().evaluationDate = today
        r, q = (ql.YieldTermStructureHandle(ql.FlatForward(today, x, ql.Actual365Fixed())) for x in (rate, dividend))
        spot = ql.QuoteHandle(ql.SimpleQuote(SPOT))
        heston = ql.AnalyticHestonEngine(ql.HestonModel(ql.HestonProcess(r, q, spot, *HESTON.values())), 1e-12, 100_000)
        rows = []
        for strike in strikes:
            vol = ql.BlackConstantVol(today, ql.NullCalendar(), skew(strike), ql.Actual365Fixed())
            process = ql.BlackScholesMertonProcess(spot, q, r, ql.BlackVolTermStructureHandle(vol))
            engine = ql.QdFpAmericanEngine(process, ql.QdFpAmericanEngine.fastScheme()) if american else heston
            for day in days:
                exercise = ql.AmericanExercise(today, today + day) if american else ql.EuropeanExercise(today + day)
                for kind, code in ("call", ql.Option.Call), ("put", ql.Option.Put):
                    option = ql.VanillaOption(ql.PlainVanillaPayoff(code, float(strike)), exercise)
                    option.setPricingEngine(engine)
                    rows.append((DATE + pd.Timedelta(days=day), float(strike), kind, max(option.NPV(), 0)))
    return pd.DataFrame(rows, columns=["expiry", "strike", "type", "price"]).sort_values(["expiry", "strike"])


def skew(strike):
    """The volatility of the American options."""
    return 0.25 - 0.1 * np.log(strike / SPOT)


def priced(american=False, rate=0.04, dividend=0.015, days=DAYS, strikes=STRIKES):
    """European options under `HESTON`, or American ones under `skew`."""
    return _priced(american, rate, dividend, days, strikes).reset_index(drop=True)


def black_chain(days, strikes, rate=0.04, dividend=0.015):
    """European options by Black's formula, for chains too large for QuantLib. `rate` may be a function of maturity."""
    day, strike, side = (a.ravel() for a in np.meshgrid(days, strikes, [1, -1], indexing="ij"))
    maturity = day / 365
    rate = rate(maturity) if callable(rate) else rate
    forward, deviation = SPOT * np.exp((rate - dividend) * maturity), skew(strike) * np.sqrt(maturity)
    d1 = np.log(forward / strike) / deviation + deviation / 2
    price = side * np.exp(-rate * maturity) * (forward * ndtr(side * d1) - strike * ndtr(side * (d1 - deviation)))
    expiry, kind = DATE + pd.to_timedelta(day, "D"), np.where(side > 0, "call", "put")
    return pd.DataFrame({"expiry": expiry, "strike": strike * 1.0, "type": kind, "price": price})


def quoted(chain, seed=None, width=0.01):
    """Bids and asks around the prices. With a seed they lie off centre, and are whole cents."""
    price = chain["price"]
    half = 0.01 + width * price
    bid, ask = price - half, price + half
    if seed is not None:
        shift = np.random.default_rng(seed).uniform(-0.5, 0.5, len(chain)) * half
        bid, ask = np.floor(100 * (bid + shift)) / 100, np.ceil(100 * (ask + shift)) / 100
    return chain.drop(columns="price").assign(bid=bid.clip(lower=0), ask=ask)


def spoilt(chain, share, seed):
    """The chain with some quotes far too high or too low, and which those are."""
    rng = np.random.default_rng(seed)
    junk = rng.random(len(chain)) < share
    factor = np.where(junk, rng.uniform(1.3, 2, len(chain)) ** rng.choice([-1, 1], len(chain)), 1)
    return chain.assign(**{name: chain[name] * factor for name in ("bid", "ask", "price") if name in chain}), junk


def symbols(chain, root="ABC"):
    strikes = (1000 * chain["strike"]).round().astype(int).astype(str).str.zfill(8)
    return root + chain["expiry"].dt.strftime("%y%m%d") + chain["type"].str[0].str.upper() + strikes


def yahoo(chain):
    """As yfinance gives it, with every contract traded on the day."""
    return pd.DataFrame(
        {
            "contractSymbol": symbols(chain),
            "lastTradeDate": pd.Timestamp("2024-03-01 19:00", tz="UTC") + pd.to_timedelta(chain.index, "s"),
            "strike": chain["strike"],
            "lastPrice": ((chain["bid"] + chain["ask"]) / 2).round(2),
            "bid": chain["bid"],
            "ask": chain["ask"],
            "volume": np.where(chain.index % 7, 12, np.nan),
            "impliedVolatility": 0.3,
            "inTheMoney": (chain["strike"] < SPOT) == (chain["type"] == "call"),
            "contractSize": "REGULAR",
            "currency": "USD",
        }
    )


CBOE_TITLES = {
    2013: "ABC (EXAMPLE INDEX),100.00,-0.27,\nMar 01 2024 @ 16:06 ET,Bid,99.9,Ask,100.1,Size,1x2,Vol,3382117,\n",
    2019: "^ABC (Example Index),100,0.1\nMar 01 2024 @ 16:47 ET,Bid,99.9,Ask,100.1,Size,1x1,Vol,\n",
    2022: '\nIndex,Last: 100.0,Change:  0.1\n"Date: March 1, 2024 at 4:09 PM EST",Bid: 99.9,Ask: 100.1\n',
}


def cboe(chain, layout=2022):
    """The text of a download in the layout of that year. A column `root` may name the roots."""
    chain = chain if "root" in chain else chain.assign(root="ABC")
    chain = chain.assign(symbol=symbols(chain, chain["root"]))
    calls, puts = (chain[chain["type"] == kind].itertuples() for kind in ("call", "put"))
    if layout == 2013:

        def leg(q):
            letter = chr(ord("A" if q.type == "call" else "M") + q.expiry.month - 1)
            name = f"{q.expiry:%y %b} {q.strike:.2f} ({q.root}{q.expiry:%y%d}{letter}{q.strike:g})"
            return f"{name},0.0,{'pc' if q.Index % 3 else '+0.05'},{q.bid},{q.ask},0,0,"

        names = "Last Sale,Net,Bid,Ask,Vol,Open Int,"
        lines = [f"Calls,{names}Puts,{names}", *(leg(call) + leg(put) for call, put in zip(calls, puts))]
    else:
        names = "Last Sale,Net,Bid,Ask,Volume,IV,Delta,Gamma,Open Interest"
        spelling = "%m/%d/%Y" if layout == 2019 else "%a %b %d %Y"
        lines = [f"Expiration Date,Calls,{names},Strike,Puts,{names}"]
        for pair in zip(calls, puts):
            call, put = (f"{q.symbol},0,0,{q.bid},{q.ask},0,0.2,0.5,0.01,7" for q in pair)
            lines.append(f"{pair[0].expiry:{spelling}},{call},{pair[0].strike:.2f},{put}")
    return CBOE_TITLES[layout] + "\n".join(lines) + "\n"
