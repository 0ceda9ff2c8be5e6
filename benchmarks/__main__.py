"""Time mlesuite and its peers alternately, and print the ratios.

    python -m benchmarks [module or words of a job's name ...]

Each module here has a generator `jobs()` of `(name, ours, peer_name, peer, target)`. A target is the
peer's time over ours. If both callables return a float it is a log-likelihood, and ours must be no
worse. If they return `Work`, the ratio is of work done a second.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["MLESUITE_COMPILE"] = "always"  # as in a long session. A job that times a first use says otherwise

import sys
import warnings
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from statistics import median
from time import perf_counter

from benchmarks import Work

BUDGET = 3.0  # seconds of timing for a job, beyond its first two rounds


def timed(function):
    start = perf_counter()
    result = function()
    return (perf_counter() - start) / (result.amount if isinstance(result, Work) else 1), result


def race(ours, peer):
    """Median seconds of each side, after a round that warms the caches, and their last results."""
    began = perf_counter()
    rounds = [(timed(ours), timed(peer))]
    if perf_counter() - began < 60 or isinstance(rounds[0][0][1], Work):
        began, rounds = perf_counter(), []
        while not rounds or (perf_counter() - began < BUDGET and len(rounds) < 200):
            rounds.append((timed(ours), timed(peer)))
    return [median(seconds for seconds, _ in side) for side in zip(*rounds)], [result for _, result in rounds[-1]]


def main(wanted):
    warnings.simplefilter("ignore")
    names = [module.name for module in iter_modules([str(Path(__file__).parent)]) if module.name != "__main__"]
    words = [word for word in wanted if word not in names]
    print("| Job | Peer | Ours, ms | Peer, ms | Ratio | Target |\n| --- | --- | ---: | ---: | ---: | ---: |")
    for module in [name for name in names if name in wanted] or names:
        for name, ours, peer_name, peer, target in getattr(import_module(f"benchmarks.{module}"), "jobs", list)():
            if all(word in name for word in words):
                (mine, theirs), results = race(ours, peer)
                ratio = theirs / mine
                worse = all(isinstance(r, float) for r in results) and results[0] < results[1] - 1e-3
                flags = " (missed)" * (ratio < (target or 0)) + " (worse fit)" * worse
                times = f"{1e3 * mine:,.2f} | {1e3 * theirs:,.2f}"
                goal = f"{target:.3g}x" if target else "-"
                print(f"| {name} | {peer_name} | {times} | {ratio:.2f}x | {goal}{flags} |", flush=True)


main(sys.argv[1:])
