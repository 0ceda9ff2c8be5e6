"""`ms.table`: what it shows, and that users' text stays text."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms
from mlesuite.models import Normal, Regression, Uniform
from mlesuite.results.markup import Number

Y = np.array([1.0, 2.0, 3.0, 6.0])  # a mean of 3, and a variance of 3.5
ODD = "[a_b] | $5% & <i>"


def rows(table):
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    return [[cell.strip().replace("\\", "") for cell in line[1:-1].split(" | ")] for line in lines[2:]]


def regression(*columns):
    rng = np.random.default_rng(0)
    return Regression().fit(rng.normal(size=30), pd.DataFrame(rng.normal(size=(30, len(columns))), columns=columns))


def test_the_cells_are_the_closed_forms():
    with pytest.warns(ms.FitWarning):
        fits = {"free": Normal().fit(Y), "known": Normal().fit(Y, fixed={"sigma": 3.2}), "flat": Uniform().fit(Y)}
    table = ms.table(fits, stars=True, derived=True)
    assert rows(table) == [
        ["mu", "3.000***", "3.00*", ""],
        ["", "(0.935)", "(1.60)", ""],
        ["sigma", "1.871", "3.2", ""],
        ["", "(0.661)", "(fixed)", ""],
        ["upper", "", "", "6"],
        ["", "", "", "(on bound)"],
        ["variance", "3.50", "10.24", ""],
        ["", "(2.47)", "(no s.e.)", ""],
        ["Log-likelihood", "-8.18", "-9.01", "-7.17"],
        ["AIC", "20.36", "20.02", "16.33"],
        ["BIC", "19.14", "19.41", "15.72"],
        ["Observations", "4", "4", "4"],
        ["Verdict", "ok", "ok", "boundary"],
    ]
    assert table.se.loc["mu", "free"] == pytest.approx((3.5 / 4) ** 0.5)
    assert table.estimates["flat"].dropna().to_dict() == {"upper": 6}
    assert table.statistics.loc["loglik", "flat"] == pytest.approx(-4 * np.log(6))


def test_rows_are_merged_in_order_or_picked():
    fits = {"one": regression("a", "c"), "two": regression("a", "b", "c", "d"), "none": Normal().fit(Y)}
    assert list(ms.table(fits).estimates.index) == ["intercept", *(f"beta[{c}]" for c in "abcd"), "mu", "sigma"]
    assert list(ms.table(fits, names=["variance", "beta[d]"]).se.index) == ["variance", "beta[d]"]
    with pytest.raises(ms.DataError, match="no 'gamma'"):
        ms.table(fits, names=["gamma"])
    with pytest.raises(TypeError, match="by name"):
        ms.table(list(fits.values()))


def test_each_fit_has_its_own_covariance_and_restrictions():
    fit = regression("a")
    table = ms.table({"plain": fit, "robust": fit.with_cov("hac", 2), "held": Normal().fit(Y, fixed={"variance": 4})})
    assert table.se["robust"].dropna().tolist() == fit.with_cov("hac", 2).se.tolist()
    notes = table.to_markdown()
    assert "for plain" in notes
    assert "the HAC estimator (Bartlett weights, 2 lags) for robust" in notes
    assert "held is fitted with variance = 4." in notes
    assert "Verdict" not in notes


def test_what_is_no_estimate_or_is_missing_is_blank():
    class WithoutAIC(ms.Fit):
        aic = np.nan

    fit = Normal().fit(Y)
    failed = replace(fit, solution=replace(fit.solution, status="not_converged"))
    found = rows(ms.table({"ok": fit, "failed": failed, "mode": WithoutAIC(fit.likelihood, fit.solution)}, digits=2))
    assert found[0] == ["mu", "3.00", "", "3.00"]
    assert found[5] == ["AIC", "20.36", "", ""]
    assert found[-1] == ["Verdict", "ok", "not converged", "ok"]


def test_text_stays_text():
    table = ms.table({ODD: regression(ODD), "two\nlines": Normal().fit(Y)})
    latex = table.to_latex(r"$\alpha$", "tab:a_b")
    assert latex.count(r"{[}a\_b{]} \textbar{} \$5\% \& \textless{}i\textgreater{}") >= 2
    assert {line.replace(r"\&", "").count("&") for line in latex.splitlines() if line.endswith(r"\\")} == {2}
    assert "\\caption{$\\alpha$}\n\\label{tab:a_b}" in latex
    assert table.to_latex().startswith(r"\begin{tabular}{lcc}")
    assert r"beta\[\[a\_b\] \| \$5% \& \<i\>\]" in table.to_markdown()
    assert "<i>" not in table._repr_html_()
    assert "&amp; &lt;i&gt;" in table._repr_html_()
    assert ODD in repr(table)
    assert "two lines" in repr(table)


def test_numbers_are_mathematics_in_latex():
    assert Number("-7.48e-07", "**").latex() == r"${-7.48 \times 10^{-7}}^{**}$"
    assert Number("0.12", in_brackets=True).latex() == "$(0.12)$"
    assert Number("inf").latex() == r"$\infty$"


def test_only_the_display_is_cut_short():
    rng = np.random.default_rng(0)
    table = ms.table({"wide": Regression().fit(rng.normal(size=200), rng.normal(size=(200, 45)))})
    assert "7 more rows" in repr(table)
    assert len(rows(table)) == 2 * 47 + 4
