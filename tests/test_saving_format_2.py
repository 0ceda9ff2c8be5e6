"""What format 2 adds: models as options, many solutions in one group, and batches."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_equal

import mlesuite as ms
from mlesuite.cli import updating
from mlesuite.cli.options import Source
from mlesuite.models import GARCH, GJR, Normal
from mlesuite.optimize.problem import Solution
from mlesuite.saving.solutions import pack_solutions, unpack_solutions
from mlesuite.saving.write import digest
from tests.test_saving import Mine, Y, reopened


@dataclass(frozen=True)
class Outer(Normal):
    margin: ms.Model | None = None
    others: tuple[ms.Model, ...] = ()


def version_of(path):
    return xr.load_dataset(path, engine="h5netcdf").attrs["format_version"]


def test_a_model_whose_options_are_models_survives_and_only_it_needs_format_2(tmp_path):
    path, nested = tmp_path / "fit.nc", Outer(GJR(dist="t"), (Outer(Mine((1, 2))), Normal()))
    for model, version in (nested, 2), (Outer(), 1):
        reopened(model.fit(Y), path)
        assert version_of(path) == version


def test_an_inner_model_that_is_not_defined_is_named(tmp_path):
    path = tmp_path / "fit.nc"
    Outer(Mine()).fit(Y).save(path)
    path.write_bytes(path.read_bytes().replace(b'"Mine"', b'"Gone"'))
    with pytest.raises(ms.DataError, match=r"fit\.nc: the fit is of the model 'Gone'.*Define or import"):
        ms.load(path)


def varied_solutions():
    rng = np.random.default_rng(0)
    root, flat, path = rng.normal(size=(3, 2)), rng.normal(size=(3, 1)), tuple(rng.normal(size=(4, 3)))
    return [
        Solution(path[-1], -1.5, "boundary", root.T, root, None, (0, 5), flat, (2,), True, "é\0", path, -root, 2, -9),
        Solution(np.full(5, np.nan), -np.inf, "not_converged"),
        Solution(np.zeros(0), np.nan, "unbounded", cov_root=np.zeros((0, 0))),
        Solution(np.ones(2), 3.0, "ok", cov_root=np.zeros((2, 0))),
    ]


@pytest.mark.parametrize("count", [0, 1, 2000])
def test_solutions_survive_a_file(count, tmp_path):
    solutions = (varied_solutions() * 500)[:count]
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"model": ""}), "mle_stages": pack_solutions(solutions)})
    tree.to_netcdf(tmp_path / "stages.nc", engine="h5netcdf")
    again = xr.load_datatree(tmp_path / "stages.nc", engine="h5netcdf")
    assert digest(again) == digest(tree)
    copies = unpack_solutions(again["mle_stages"])
    assert len(copies) == count
    for copy, solution in zip(copies[-8:], solutions[-8:]):
        for field in fields(Solution):
            assert_equal(getattr(copy, field.name), getattr(solution, field.name), strict=field.name == "cov_root")
    if count:
        again["mle_stages"]["cov_root"][0] += 1
        assert digest(again) != digest(tree)


def test_solutions_keep_their_stages():
    first, *others = varied_solutions()
    _, copy, last = unpack_solutions(pack_solutions([first, replace(first, stages=(others[0], others[2])), others[1]]))
    assert [solution.status for solution in (*copy.stages, last)] == ["not_converged", "ok", "unbounded"]


def test_format_2_still_opens_and_takes_the_next_days_prices(tmp_path):
    """`fit garch --each --prices --percent` on 295 simulated days, and an `update` by five. Never write it anew."""
    batch = ms.load(Path(__file__).parent / "saved" / "format_2_batch.nc")
    assert (batch.model, batch.status.to_dict()) == (GARCH(), {"a/b": "ok", "B": "ok", "halted": "error"})
    assert batch.params.loc["B", ["mu", "beta[1]"]].tolist() == [0.009058916642224319, 0.7112405578589652]
    assert (batch.se.loc["B", "omega"], batch.loglik["B"]) == (0.06666246264903183, -378.22251992050155)
    assert (batch["B"].nobs, batch["B"].source.nobs) == (298, 293)
    assert batch["B"].risk()["var"] == pytest.approx(1.7052306192872386, rel=1e-9)
    (tmp_path / "new.csv").write_text("date,B\n2024-02-26,110\n")
    with pytest.warns(ms.FitWarning, match="halted"):
        updated = updating.update(batch, Source([tmp_path / "new.csv"]), refit=False, check_units=True).result
    assert updated["B"].data.y[-1] == pytest.approx(100 * np.log(110 / 113.32))
