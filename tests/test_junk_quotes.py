"""A junk quote is named in the verdict's message, and no clean one is."""

import pandas as pd
import pytest

import mlesuite as ms
from mlesuite.models import SABR, Bates, Heston
from tests.cases.options import HESTON, dax

pytestmark = pytest.mark.xdist_group("Heston()")


def small():
    rows = [(maturity, strike) for maturity in (0.25, 0.5, 1) for strike in range(80, 130, 10)]
    grid = pd.DataFrame(rows, columns=["maturity", "strike"]).assign(forward=100)
    exact = Heston().simulate(HESTON | {"noise": 0}, grid=grid)
    return exact.assign(implied_vol=exact["implied_vol"].round(3))


def dax_smile():
    return dax().query("days == 168").reset_index(drop=True)


@pytest.mark.slow
@pytest.mark.parametrize("junk", [1e-5, 0.9, 0.45])
@pytest.mark.parametrize(
    ("model", "surface", "row"),
    [
        (Heston(), dax, 45),
        (Bates(), dax, 60),
        (SABR(), dax_smile, 6),
        (SABR(), dax_smile, 12),
        (Heston(), small, 4),
        (Heston(), small, 7),
        (Bates(), small, 12),
    ],
    ids=lambda value: getattr(value, "__name__", getattr(value, "title", None)),
)
def test_a_junk_quote_is_named(model, surface, row, junk):
    quotes = surface()
    quotes.loc[row, "implied_vol"] = junk
    with pytest.warns(ms.FitWarning, match=f"The quote at row {row} .* dominates the likelihood"):
        assert f"volatility of {junk:g} " in model.fit(quotes, method="newton", starts=1).message


def test_the_others_give_the_quote_back():
    quotes = small()
    clean = quotes.loc[7, "implied_vol"]
    quotes.loc[7, "implied_vol"] *= 1.2
    with pytest.warns(ms.FitWarning, match="row 7 "):
        message = Heston().fit(quotes).message
    assert float(message.split("imply ")[1].split(",")[0]) == pytest.approx(clean, abs=0.002)


def test_two_junk_quotes_do_not_hide_each_other():
    quotes = dax_smile()
    quotes.loc[[3, 8], "implied_vol"] = 0.9
    with pytest.warns(ms.FitWarning, match="row 3.*row 8.*dominates"):
        SABR().fit(quotes)


@pytest.mark.filterwarnings("ignore:(?!.*dominates).* is (boundary|not_identified)")
def test_no_part_of_a_clean_surface_is_named():
    quotes = dax()
    thinned = [quotes, *(quotes[quotes["strike"].isin(quotes["strike"].unique()[::step])] for step in (2, 3))]
    for part in thinned:
        assert not Heston().fit(part, method="newton", starts=1).data_warning
        assert not any(SABR().fit(smile, method="newton").data_warning for _, smile in part.groupby("days"))
