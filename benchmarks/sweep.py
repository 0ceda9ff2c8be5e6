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
from scipy.optimize import minimize

import mlesuite as ms
from mlesuite.estimate.maximise import maximise
from tests.cases import all_cases

STARTS = 20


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


def slsqp(problem, x, sizes, radius=None):
    """The end of a constrained search, and whether SciPy calls it converged."""
    free = problem.free
    finite = np.isfinite(problem.slack(x))
    norms = np.tile(sizes, 2)[finite]

    def point(u):
        moved = x.copy()
        moved[free] += sizes[free] * u
        return moved

    def loss(u):
        at = problem.at(problem.clip(point(u)))
        return (base - at.value, -(at.gradient * sizes)[free]) if at.value > base - 1e12 else (1e12, 0 * u)

    base = problem.at(x).value
    constraints = [{"type": "ineq", "fun": lambda u: problem.slack(point(u))[finite] / norms}] * bool(finite.any())
    constraints += [{"type": "eq", "fun": lambda u: problem.ties(point(u))}] if problem.ties else []
    bounds = radius and [(-radius, radius)] * free.sum()
    options = {"maxiter": 150, "ftol": 1e-8}
    found = minimize(
        loss, np.zeros(free.sum()), jac=True, method="SLSQP", bounds=bounds, constraints=constraints, options=options
    )
    end = problem.clip(point(found.x))
    tied = problem.ties is None or abs(problem.ties(end)).max() < 1e-8
    return problem.at(end if tied else x), found.success


def own_sizes(problem, x, guess):
    """For each entry, a move that changes the log-likelihood by about one."""
    sizes, base = np.where(x == 0, np.where(guess == 0, 1, abs(guess)), abs(x)), problem.at(x).value
    for j in np.flatnonzero(problem.free):
        for _ in range(60):
            move = np.eye(len(x))[j] * sizes[j]
            changes = [abs(problem.at(x + side * move).value - base) for side in (1, -1)]
            if min(changes) < 2:
                break
            sizes[j] /= 3
        for _ in range(12):
            move = np.eye(len(x))[j] * sizes[j] * 3
            if not all(abs(problem.at(x + side * move).value - base) < 0.5 for side in (1, -1)):
                break
            sizes[j] *= 3
    return sizes


def random_start(problem, guess, sizes, rng):
    x = guess.copy()
    for j in np.flatnonzero(problem.free):
        lower, upper = (end[j] for end in problem.bounds(x))
        if np.isfinite(upper - lower):
            x[j] = lower + (upper - lower) * rng.beta(0.7, 0.7)
        elif np.isfinite(lower):
            x[j] = lower + (guess[j] - lower or sizes[j]) * rng.lognormal(0, 0.8)
        else:
            x[j] += 3 * sizes[j] * rng.normal()
    return problem.inside(x)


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
        likelihood, x, rng = fit.likelihood, fit.solution.x, np.random.default_rng([seed, 2])
        problem, layout = likelihood.problem, likelihood.layout
        guess = np.where(problem.free, layout.pack(case.model.start(fit.data)), x)
        sizes = own_sizes(problem, x, guess)
        near = problem.inside(problem.clip(x + problem.free * sizes * rng.normal(0, 0.003, len(x))))
        ends = [slsqp(problem, start, sizes, radius=0.01)[0] for start in (x, near) if start is not None]
        row["local"] = max(end.value for end in ends) - fit.loglik if fit.solution.regular else 0.0
        peak = problem.at(x).terms.max()
        for _ in range(STARTS):
            start = random_start(problem, guess, sizes, rng)
            if start is None or problem.at(start).value == -np.inf:
                continue
            end, converged = slsqp(problem, start, sizes * np.sqrt(fit.nobs) / 10)
            if converged and end.value > fit.loglik + row["global"] + 1e-4:
                top = maximise(problem, end.x)  # only to tell whether SLSQP stopped on the way up a spike
                objection = case.model.objection(layout.unpack(top.x), fit.data)
                spike = (
                    top.status == "unbounded"
                    or end.terms.max() > peak + 5
                    or (objection and objection.status == "unbounded")
                )
                still_rising = slsqp(problem, end.x, own_sizes(problem, end.x, guess))[0].terms.max() > peak + 5
                row["global"] = row["global"] if spike or still_rising else end.value - fit.loglik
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
        counts = {
            s: verdicts.get(s, 0) for s in ("ok", "boundary", "not_identified", "unbounded", "not_converged", "refused")
        }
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
