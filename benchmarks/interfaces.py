"""Time every model through every interface, on simulated data of its usual size and of ten times that.

python -m benchmarks.interfaces [words of a case's name ...]

There is no peer here. The table shows where time goes, and what grows faster than the data.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import warnings
from dataclasses import replace
from tempfile import TemporaryDirectory
from time import perf_counter

import mlesuite as ms


def interfaces(fit, y, options, folder):
    """What users call after a fit of `y`."""
    weights = [1] * len(fit.data.names) if fit.data.y.ndim > 1 else None
    return {
        "display": lambda: str(replace(fit)),
        "residuals": lambda: replace(fit).residuals,
        "one profile": lambda: fit.conf_int(method="profile", names=fit.params.index[-1:]),
        "20 bootstraps": lambda: fit.bootstrap(20),
        "forecast": lambda: fit.forecast(10),
        "risk": lambda: fit.risk(horizon=10, weights=weights),
        "20 windows": lambda: ms.rolling(fit.model, y, window=len(fit.data) - 19, **options),
        "20-day backtest": lambda: ms.backtest(fit.model, y, window=len(fit.data) - 20, weights=weights, **options),
        "100 draws": lambda: fit.sample(100, 100, 1, seed=1, target_accept=0.9),
        "plot": lambda: fit.plot()._repr_png_(),
        "save": lambda: fit.save(f"{folder}/fit.nc"),
    }


def warm_calls(case, n, folder):
    y, named = case.sample(seed=7, n=n)
    model, options = case.model, {"check_units": False, **named}
    model.compile(y, **named)
    fits = {"fit": lambda: model.fit(y, **options).se, "newton": lambda: model.fit(y, method="newton", **options).se}
    return fits | interfaces(model.fit(y, **options), y, options, folder)


def milliseconds(call, warm_up):
    """A dash where the model refuses the call."""
    try:
        if warm_up:
            call()
        start = perf_counter()
        call()
    except ValueError:
        return "-"
    elapsed = 1e3 * (perf_counter() - start)
    return f"{elapsed:,.{1 if elapsed < 10 else 0}f}"


if __name__ == "__main__":
    from tests.cases import all_cases

    warnings.simplefilter("ignore")
    chosen = [case for case in all_cases() if not sys.argv[1:] or any(word in case.name for word in sys.argv[1:])]
    with TemporaryDirectory() as folder:
        for i, (case, times) in enumerate((case, times) for case in chosen for times in (1, 10)):
            calls = warm_calls(case, times * case.n, folder)
            if not i:
                print("| Case | Rows | " + " | ".join(calls) + " |\n| --- |" + " ---: |" * (len(calls) + 1))
            cells = [milliseconds(call, warm_up=times == 1) for call in calls.values()]
            print(f"| {case.name} | {times * case.n:,} | " + " | ".join(cells) + " |", flush=True)
