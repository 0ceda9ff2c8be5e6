"""Whether forecasts of risk passed their tests, in words."""

import pandas as pd

SIZE = 0.05
"""A test fails with a p-value below this."""

FEWEST_EXPECTED = 1
"""Where fewer breaches than this are expected, a VaR of any height would pass."""


def verdict(tests: pd.DataFrame, breaches: int, expected: float) -> tuple[str, str]:
    """`pass`, `fail` or `inconclusive`, and the reason, given the breaches that were tested."""
    rejected = tests["pvalue"] < SIZE
    findings = {
        "kupiec": f"too {'many' if breaches > expected else 'few'} breaches",
        "independence": "breaches are not independent",
        "acerbi_szekely": "tail losses exceed ES",
    }
    reasons = [finding for test, finding in findings.items() if rejected[test]]
    if rejected.any():
        return "fail", "; ".join(reasons) or "the breaches' number and timing are unlikely together"
    if round(expected, 6) < FEWEST_EXPECTED:
        return "inconclusive", "too few days to test this level"
    return "pass", f"no test rejects at {SIZE:.0%}"


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def count_in_words(breaches: int, forecasts: int, level: float) -> str:
    counted = f"{breaches:,} {'breach' if breaches == 1 else 'breaches'} in {forecasts:,} forecasts"
    return f"{counted}, where {forecasts * (1 - level):,.1f} were expected."
