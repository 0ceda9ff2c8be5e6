"""Calibration under t errors. The good quotes are QuantLib 1.44's, and a warning is an error."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.models import SABR, Heston
from tests.cases.options import HESTON
from tests.test_heston import grid, history
from tests.test_option_prices import by_quantlib

pytestmark = [pytest.mark.xdist_group("Heston()"), pytest.mark.filterwarnings("error")]
SMILE = {"alpha": 2.0, "rho": -0.3, "nu": 0.7}
TRUTH = {Heston: pd.Series(HESTON)[:-1], SABR: pd.Series(SMILE)}


@cache
def exact(kind):
    if kind is SABR:
        strikes = np.linspace(70, 135, 60)
        vols = [ql.sabrVolatility(strike, 100, 1, 2, 0.5, 0.7, -0.3) for strike in strikes]
        return pd.DataFrame({"maturity": 1.0, "strike": strikes, "forward": 100, "implied_vol": vols})

    def vol(T, strike):
        (price,) = by_quantlib(HESTON, round(365 * T), [strike]) * np.exp(0.03 * T)
        return ql.blackFormulaImpliedStdDev(ql.Option.Call, strike, 100 * np.exp(0.02 * T), price, 1, 0, 0.2, 1e-12)

    quotes = grid(strikes=range(84, 118, 3))
    return quotes.assign(implied_vol=list(map(vol, quotes["maturity"], quotes["strike"])) / np.sqrt(quotes["maturity"]))


def noisy(kind, seed):
    quotes = exact(kind)
    return quotes.assign(implied_vol=quotes["implied_vol"] + np.random.default_rng(seed).normal(0, 0.001, len(quotes)))


@pytest.mark.parametrize("kind", TRUTH)
@pytest.mark.parametrize("junk", [[1e-5, 0.9, 0.9], [0.15, 0.28, 0.3]], ids=["gross", "mild"])
@pytest.mark.parametrize(("good", "rtol"), [("exact", 1e-5), ("rounded", 0.01), ("noisy", 0.1)])
def test_junk_quotes_move_nothing(kind, junk, good, rtol):
    quotes, rows = noisy(kind, 0) if good == "noisy" else exact(kind).copy(), [5, 11, 48]
    quotes["implied_vol"] = quotes["implied_vol"].round(4 if good == "rounded" else 15)
    quotes.loc[rows, "implied_vol"] = junk
    fit, truth = kind(errors="t").fit(quotes), TRUTH[kind]
    assert fit.status in (("boundary",) if good == "exact" else ("ok", "boundary"))
    assert_allclose(fit.params[truth.index], truth, rtol=rtol)
    assert (abs(fit.params - truth) / fit.se).max() < 3.5
    assert fit.quotes.query("outlier").index.tolist() == rows
    assert (fit.quotes["robust_weight"][rows] < 0.01).all()
    assert "3 of the 60 quotes" in " ".join(fit.remarks())
    assert_allclose(fit.implied_vol(fit.quotes), fit.fitted)


@pytest.mark.parametrize("kind", TRUTH)
def test_clean_quotes_give_the_normal_fit(kind):
    for seed in range(4):
        fit, normal = kind(errors="t").fit(noisy(kind, seed)), kind().fit(noisy(kind, seed))
        shifts = ((fit.params - normal.params) / normal.se)[TRUTH[kind].index].abs()
        assert shifts.max() < (1e-3 if np.isinf(fit.params["noise_nu"]) else 1.5)
        assert fit.loglik > normal.loglik - 1e-6
        assert not fit.quotes["outlier"].any()


def test_the_likelihood_is_scipys():
    quotes = noisy(SABR, 0).assign(weight=np.linspace(0.5, 2, 60))
    terms = stats.t.logpdf(quotes["implied_vol"], 3, exact(SABR)["implied_vol"], 0.002 / np.sqrt(quotes["weight"]))
    assert SABR(errors="t").loglik(SMILE | {"noise_nu": 3, "noise": 0.002}, quotes) == pytest.approx(terms.sum())


def test_the_noise_does_not_collapse_on_a_few_quotes():
    for seed in range(10):
        assert SABR(errors="t").fit(noisy(SABR, seed)[::9], method="newton").params["noise"] > 1e-4


@pytest.mark.slow
def test_a_history_with_junk_has_errors_and_survives_a_file(tmp_path):
    quotes = history()
    quotes.loc[[4, 60, 100], "implied_vol"] = 0.9, 1e-5, 0.4
    fit = Heston(errors="t").fit(quotes, method="newton")
    assert fit.solution.closed_form is not None
    assert_allclose(fit.params[:3], [0.03, 0.05, 0.04], atol=1e-3)
    assert_allclose(fit.summary()["robust_se"], fit.with_cov("sandwich").se, rtol=1e-3)
    fit.save(tmp_path / "fit.nc")
    assert str(ms.load(tmp_path / "fit.nc")) == str(fit)


def test_other_errors_are_refused():
    with pytest.raises(ValueError, match="errors"):
        SABR(errors="huber")
