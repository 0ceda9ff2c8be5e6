"""Sizes past the stated limits are refused before any work."""

import re
from pathlib import Path

import numpy as np
import pytest

import mlesuite as ms
from mlesuite.base.options import LIMITS, require_count
from mlesuite.models import GARCH, FactorAnalysis, LocalLevel, MarkovSwitching, Normal

Y, HUGE, TRUTH = np.random.default_rng(0).normal(size=50), 10**9, {"mu": 0, "sigma": 1}
CALLS = [
    ("draws", lambda fit: fit.sample(draws=HUGE)),
    ("tune", lambda fit: fit.sample(tune=HUGE)),
    ("chains", lambda fit: fit.sample(chains=HUGE)),
    ("draws * chains", lambda fit: fit.sample(draws=np.int32(10**6), chains=1000)),
    ("draws", lambda fit: fit.bootstrap(HUGE)),
    ("starts", lambda fit: fit.model.fit(Y, starts=HUGE)),
    ("starts", lambda fit: ms.rolling(fit.model, Y, window=20, starts=HUGE)),
    ("horizon", lambda fit: fit.forecast(HUGE)),
    ("horizon", lambda fit: fit.risk(horizon=HUGE)),
    ("count * horizon", lambda _: LocalLevel().fit(Y + Y.cumsum()).paths(10**4, 10**6)),
    ("n", lambda fit: fit.model.simulate(TRUTH, HUGE)),
    ("reps", lambda fit: ms.study(fit.model, TRUTH, 30, HUGE)),
    ("p", lambda _: GARCH(p=500)),
    ("ma", lambda _: GARCH(ma=500)),
    ("ar", lambda _: MarkovSwitching(switching="variance", ar=500)),
    ("k", lambda _: FactorAnalysis(HUGE)),
]


@pytest.mark.parametrize(("name", "call"), CALLS)
def test_a_size_past_its_limit_is_refused(name, call):
    with pytest.raises(ValueError, match=rf"`{re.escape(name)}` is [\d,]+, and the limit is {LIMITS[name]:,}\."):
        call(Normal().fit(Y, method="newton"))


def test_each_limit_is_allowed_and_stands_in_the_manual():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    for name, limit in LIMITS.items():
        require_count(name, limit)
        assert re.search(rf"^\|[^|]*`{re.escape(name)}`[^|]*\| {limit:,} \|", page, re.MULTILINE), name
