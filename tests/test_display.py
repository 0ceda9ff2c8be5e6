"""Text, HTML and pictures."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mlesuite.models import GARCH, Normal, Regression, StudentT
from tests import datasets


def words(thing):
    return " ".join(str(thing).split())


def test_a_healthy_fit_prints_its_verdict_then_digits_that_its_errors_warrant():
    text = words(GARCH().fit(datasets.dem_gbp()))
    assert text.startswith("GARCH(): ok An interior maximum")
    assert re.search(r"alpha\[1] 0.1531 0.0265 0.0535 - - 0.101[12] 0.2051 ", text)  # the lower end is 0.101150
    assert "Errors from the Hessian" in text
    assert "robust_se is 2.3 times se for omega" in text


def test_a_right_model_earns_no_remark_and_the_estimator_is_named():
    fit = Normal().fit(np.random.default_rng(0).normal(size=500))
    assert "disagree" not in str(fit)
    assert "HAC estimator (Bartlett weights, 5 lags)" in words(fit.with_cov("hac"))


@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_a_boundary_prints_no_error_for_its_parameter():
    text = words(StudentT().fit(np.random.default_rng(2).uniform(-1, 1, 500)))
    assert text.startswith("StudentT(): boundary nu is infinite")
    assert "nu inf - - - - - -" in text


def test_a_model_prints_its_equations_parameters_and_priors():
    text = words(GARCH(dist="t"))
    assert "omega + alpha[1]" in text
    assert "Gamma(2, 0.1)" in text
    assert "half_life" in text
    assert repr(StudentT()) == "StudentT()"


@pytest.mark.slow
def test_users_text_stays_text():
    values = np.random.default_rng(0).normal(size=(60, 3))
    frame = pd.DataFrame(values, columns=["$y_$", "<script>", "$x_$"])
    fit = Regression().fit(frame.iloc[:, 0], frame.iloc[:, 1:])
    post = fit.sample(100, 100, 2, seed=1)
    for html in fit._repr_html_(), fit.compare(post)._repr_html_():
        assert "&lt;script&gt;" in html
        assert "<script>" not in html
    for figure in fit.plot(), fit.plot_profile(), fit.plot_compare(post):
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_profile_plot_draws_the_true_profile():
    y = np.random.default_rng(0).normal(3, 2, 15)
    mu, falls = Normal().fit(y).plot_profile().axes[0].lines[0].get_data()
    assert_allclose(falls, -7.5 * np.log1p((mu - y.mean()) ** 2 / y.var()), atol=0.02)
    assert falls.min() < -4.5
