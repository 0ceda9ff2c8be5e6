"""The first DCC fit, and time and memory at ten times the usual sizes. Each case has a process and a cache of its own.

python -m benchmarks.dcc_scale [assets rows]
"""

import os
import resource
import subprocess
import sys
from tempfile import TemporaryDirectory
from time import perf_counter

SIZES = (4, 2500), (20, 2500), (20, 25_000), (500, 2500), (500, 25_000), (5000, 2500)


def book(assets, rows):
    """From DCC itself where a loop can afford that. Otherwise GARCH margins on one factor, whose share wanders."""
    import numpy as np

    from tests.dcc_loops import simulate

    if assets <= 20:
        return simulate(rows, assets, np.random.default_rng(0), a=0.02, b=0.96, rho=0.35)
    rng, variance, y, share = np.random.default_rng(0), np.ones(assets), np.empty((rows, assets)), 0.35
    for t in range(rows):
        factor = rng.standard_normal()
        y[t] = np.sqrt(variance) * (np.sqrt(share) * factor + np.sqrt(1 - share) * rng.standard_normal(assets))
        variance = 0.05 + 0.08 * y[t] ** 2 + 0.87 * variance
        share = min(0.35 + 0.96 * (share - 0.35) + 0.02 * share * (factor**2 - 1), 0.9)
    return y


def measure(assets, rows):
    began = perf_counter()
    import pymc  # noqa: F401

    one_import = perf_counter() - began
    from mlesuite.models import DCC

    y, weights, began = book(assets, rows), [1 / assets] * assets, perf_counter()
    fit = DCC().fit(y)
    _, fitted = fit.se, perf_counter()
    fit.risk(weights=weights)
    seconds, peak = fitted - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    figures = f"{seconds:.1f} | {seconds / one_import:.1f} | {perf_counter() - fitted:.2f} | {peak:.2f}"
    print(f"| {assets:,} | {rows:,} | {figures} |", flush=True)


def main():
    print("| Assets | Days | First fit with errors, s | In imports | One-day VaR, s | Peak memory, GB |")
    print("| ---: " * 6 + "|", flush=True)
    for size in SIZES:
        with TemporaryDirectory() as folder:
            env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
            command = [sys.executable, "-W", "ignore", "-m", "benchmarks.dcc_scale", *map(str, size)]
            subprocess.run(command, env=env | {"OMP_NUM_THREADS": "1"}, check=True, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    measure(*map(int, sys.argv[1:])) if sys.argv[1:] else main()
