"""Do NumPy calls and machine code give the same fits to the awkward samples of the sweep?

python -m benchmarks.two_ways [fits per case] [words of a case's name ...]
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

import mlesuite as ms
from benchmarks.sweep import awkward_sample
from tests.cases import all_cases


def trial(name, seed):
    """Both verdicts, and the largest difference of the estimates in standard errors."""
    case = next(case for case in all_cases() if case.name == name)
    y, named, row = awkward_sample(case, seed, most_rows=5000)
    fits = []
    for way in ("never", "always"):
        os.environ["MLESUITE_COMPILE"] = way
        with warnings.catch_warnings(action="ignore"):
            try:
                fits.append(case.model.fit(y, check_units=False, **named))
            except ms.DataError:
                return {}
    plain, compiled = fits
    gap = ((plain.params - compiled.params).abs() / plain.se)[plain.se > 0].max() if plain.solution.regular else 0.0
    return {"case": name, "seed": seed, **row, "numpy": plain.status, "compiled": compiled.status, "gap": gap}


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    names = [case.name for case in all_cases() if not sys.argv[2:] or any(word in case.name for word in sys.argv[2:])]
    with ProcessPoolExecutor(int(os.environ.get("WORKERS", os.cpu_count()))) as pool:
        tasks = [(name, seed) for name in names for seed in range(count)]
        rows = pd.DataFrame(filter(None, pool.map(trial, *zip(*tasks), chunksize=count)))
    differs, is_far = rows["numpy"] != rows["compiled"], rows["gap"] > 1e-6
    print(rows[differs | is_far].to_string(index=False), file=sys.stderr)
    print(f"{len(rows)} fits: {differs.sum()} differ in verdict, and {is_far.sum()} by over 1e-6 standard errors.")
    print(f"The median gap is {rows['gap'].median():.0e}, and the largest {rows['gap'].max():.0e}.")
