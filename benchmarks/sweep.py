"""The reliability sweep: can a verdict be trusted on awkward data?

    python -m benchmarks.sweep [fits per case] [words of a case's name ...]

Each seeded fit draws a size, a unit, a truth near or on bounds, and perhaps outliers or ties. SciPy's
SLSQP, which shares only the compiled likelihood with the engine, then tries to do better: from the
estimate, and from 20 starts of its own.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import mlesuite as ms
from benchmarks.independent_search import highest_maximum, nearby_gain
from tests.cases import all_cases

STARTS = 20
OUTCOMES = ("ok", "boundary", "approximate", "not_identified", "unbounded", "not_converged", "refused")


def awkward_sample(case, seed, most_rows):
    rng = np.random.default_rng(seed)
    sizes = np.array([n for n in case.sizes if n <= most_rows] or case.sizes[:1])
    odds = np.where(sizes > 10_000, 0.1, 1)
    n = int(rng.choice(sizes, p=odds / odds.sum()))
    edge = case.edges[rng.integers(len(case.edges))] if case.edges and rng.random() < 0.6 else {}
    y, named = case.sample(seed, n, case.truth | edge)
    dirt = rng.choice(["clean", "clean", "outliers", "ties"]) if case.dirty else "clean"
    if dirt == "outliers":
        rows = rng.choice(len(y), max(1, len(y) // 500), replace=False)
        y.iloc[rows] += (y.iloc[rows] - y.median()) * rng.uniform(3, 15)
    elif dirt == "ties":
        tick = (y.quantile(0.75) - y.quantile(0.25)) / 4
        y = (y / tick).round() * tick
    unit = 1 if case.powers is None else 10.0 ** rng.integers(-8, 9)
    return y * unit if unit != 1 else y, named, {"n": n, "edge": str(edge), "dirt": dirt, "unit": unit}


def trial(name, seed, most_rows=100_000):
    """One fit, and by how much the independent searches beat it."""
    case = next(case for case in all_cases() if case.name == name)
    y, named, row = awkward_sample(case, seed, most_rows)
    row |= {"case": name, "seed": seed, "local": 0.0, "global": 0.0}
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            fit = case.model.fit(y, check_units=False, **named)
        except ms.DataError:
            return row | {"status": "refused"}
        str(fit)
        if fit.status in ("unbounded", "not_converged"):
            return row | {"status": fit.status}
        rng = np.random.default_rng([seed, 2])
        row["local"] = nearby_gain(fit, rng) if fit.solution.regular else 0.0
        row["global"] = highest_maximum(fit, STARTS, rng) - fit.loglik
    return row | {"status": fit.status}


def summary(rows):
    rows = rows.assign(false=rows["local"] > 1e-4, missed=rows["global"] > 1e-3, large=rows["n"] >= 250)

    def line(group):
        verdicts = group["status"].value_counts()
        missed = {
            f"missed, n {'>=' if large else '<'} 250": f"{part['missed'].sum()} of {len(part)}"
            for large in (True, False)
            for part in [group[group["large"] == large]]
        }
        counts = {outcome: verdicts.get(outcome, 0) for outcome in OUTCOMES}
        return {"fits": len(group), **counts, "false maxima": group["false"].sum(), **missed}

    table = pd.DataFrame(
        {name: line(group) for name, group in rows.groupby("case", sort=False)} | {"All": line(rows)}
    ).T
    return table, rows[rows["false"] | rows["missed"] | (rows["status"] == "not_converged")]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    names = [case.name for case in all_cases() if not sys.argv[2:] or any(word in case.name for word in sys.argv[2:])]
    tasks = [(name, seed) for name in names for seed in range(count)]
    with ProcessPoolExecutor(int(os.environ.get("WORKERS", os.cpu_count()))) as pool:
        table, failures = summary(pd.DataFrame(pool.map(trial, *zip(*tasks), chunksize=20)))
    print(failures.drop(columns=["false", "missed", "large"]).to_string(index=False), file=sys.stderr)
    print("| Case | " + " | ".join(table.columns) + " |\n|" + " --- |" * (1 + table.shape[1]))
    for name, row in table.iterrows():
        print(f"| {name} | " + " | ".join(map(str, row)) + " |")
