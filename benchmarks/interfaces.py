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
from tests.cases import all_cases


def interfaces(case, n, folder):
    y, named = case.sample(seed=7, n=n)
    model, options = case.model, {"check_units": False, **named}
    fit = model.fit(y, **options)
    weights = [1] * len(fit.data.names) if fit.data.y.ndim > 1 else None
    return {
        "fit": lambda: model.fit(y, **options).se,
        "newton": lambda: model.fit(y, method="newton", **options).se,
        "display": lambda: str(replace(fit)),
        "one profile": lambda: fit.conf_int(method="profile", names=fit.params.index[-1:]),
        "20 bootstraps": lambda: fit.bootstrap(20),
        "20 windows": lambda: ms.rolling(model, y, window=len(y) - 19, **options),
        "100 draws": lambda: fit.sample(100, 100, 1, seed=1, target_accept=0.9),
        "risk": lambda: fit.risk(weights=weights),
        "plot": lambda: fit.plot()._repr_png_(),
        "save": lambda: fit.save(f"{folder}/fit.nc"),
    }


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
    warnings.simplefilter("ignore")
    chosen = [case for case in all_cases() if not sys.argv[1:] or any(word in case.name for word in sys.argv[1:])]
    with TemporaryDirectory() as folder:
        for i, (case, times) in enumerate((case, times) for case in chosen for times in (1, 10)):
            calls = interfaces(case, times * case.n, folder)
            if not i:
                print("| Case | Rows | " + " | ".join(calls) + " |\n| --- |" + " ---: |" * (len(calls) + 1))
            cells = [milliseconds(call, warm_up=times == 1) for call in calls.values()]
            print(f"| {case.name} | {times * case.n:,} | " + " | ".join(cells) + " |", flush=True)
