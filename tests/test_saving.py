"""`fit.save` and `ms.load`."""

import json
import stat
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import mlesuite as ms
from mlesuite.base.data import Data
from mlesuite.base.options import LIMITS
from mlesuite.model.specification import _shared_graph
from mlesuite.models import GARCH, MultivariateT, Normal, Regression, StudentT
from mlesuite.optimize.problem import Solution
from mlesuite.saving.stored_data import pack_data, unpack_data
from tests.disk import full_after
from tests.test_every_model import CASES, cases, fitted, long_cases

pytestmark = pytest.mark.filterwarnings("ignore:Uniform.* is boundary")
Y = np.random.default_rng(0).standard_t(4, 200)
HOSTILE = ["<script>alert(1)</script>", "a/b", "$x_$"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def reopened(fit, path, posterior=None):
    """The loaded fit, once it has been shown to equal the saved one to the last digit."""
    fit.save(path, posterior)
    copy = ms.load(path)
    assert (type(copy), copy.model) == (type(fit), fit.model)
    for name in "loglik", "nobs", "aic", "bic", "status", "message":
        assert getattr(copy, name) == getattr(fit, name)
    for name in "cov", "derived", "starts":
        assert_frame_equal(getattr(copy, name), getattr(fit, name), check_exact=True)
    assert_frame_equal(copy.summary(), fit.summary(), check_exact=True)
    assert_series_equal(copy.trace, fit.trace, check_exact=not fit.likelihood.has_latent, rtol=1e-12, atol=0)
    assert str(copy) == str(fit)
    return copy


@cases()
def test_every_model_survives_unchanged(name, path):
    fit = fitted(name)
    copy = reopened(fit, path)
    # The mode of latent variables is found again, to its tolerance.
    assert_allclose(copy.residuals, fit.residuals, rtol=0, atol=1e-5 * fit.likelihood.has_latent)
    assert copy.posterior is None


def test_the_quadrature_that_data_called_for_is_kept():
    data = replace(ms.gather({"y": [1.0, 2.0]}), nodes=11)
    assert unpack_data(pack_data(data)).nodes == 11


def test_nothing_has_been_added_that_the_format_does_not_hold():
    """The format leaves out only what has served once a fit exists: to refuse its data, or to steer its search."""
    spent = {"doubts", "dropped_inside", "placeholder", "sandwich_root", "misspecification", "lowest_term"}
    held = [[field for field in fields(kind) if field.name not in spent] for kind in (Data, Solution, ms.Fit)]
    assert list(map(len, held)) == [6, 13, 8]


FITS = {
    "fixed": lambda: StudentT().fit(Y, fixed={"nu": 5}, hold_back=10),
    "all fixed": lambda: Normal().fit(Y, fixed={"mu": 0, "sigma": 1}),
    "hac": lambda: Normal().fit(Y).with_cov("hac", lags=np.int64(3)),
    "infinite": lambda: StudentT().fit(np.linspace(-1, 1, 200)),
    "unbounded": lambda: StudentT().fit(np.r_[Y[:20], np.zeros(80)]),
    "not identified": lambda: GARCH(np.int64(1)).fit(np.random.default_rng(3).standard_normal(1000)),
    "applied": lambda: Regression().fit(Y[:100], Y[100:]).with_cov("sandwich").apply(Y[50:], Y[:-50]),
    "gaps": lambda: Normal().fit(np.where(Y > 2, np.nan, Y), starts=3),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:(StudentT|GARCH).* is (boundary|unbounded|not_identified)")
@pytest.mark.parametrize("kind", FITS)
def test_every_kind_of_fit_survives_unchanged(kind, path):
    fit = FITS[kind]()
    assert reopened(fit, path).with_cov("opg").se.equals(fit.with_cov("opg").se)


@pytest.mark.parametrize(
    "index",
    [
        pd.bdate_range("2020-01-01", periods=200, name="date"),
        pd.date_range("2020-03-05", periods=200, freq="h", tz="America/New_York", unit="ns"),
        pd.date_range("1500-01-01", periods=200, freq="YS", unit="s"),
        pd.period_range("1990-01", periods=200, freq="M"),
        pd.timedelta_range("1s", periods=200, freq="s"),
        pd.RangeIndex(5, 405, 2),
        pd.Index(np.linspace(0, 1, 200)),
        pd.Index([f"firm/{i}\0é" for i in range(200)], name="a/b"),
        pd.MultiIndex.from_product([["x", "y"], np.arange(100) ** 2], names=["firm", None]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_the_index_survives(index, path):
    Normal().fit(pd.Series(Y, index)).save(path)
    loaded = ms.load(path).data.index
    assert_index_equal(loaded, index, exact=True)
    assert getattr(loaded, "freq", None) == getattr(index, "freq", None)


def test_a_saved_fit_that_pooled_several_firms_still_opens(path):
    """Release 0.1.0 took such an index, which a fit now refuses."""
    index = pd.MultiIndex.from_product([["x", "y"], pd.date_range("2020", periods=100)], names=["firm", None])
    fit = Normal().fit(Y)
    pooled = replace(fit, likelihood=fit.likelihood.on(replace(fit.data, index=index)))
    assert_index_equal(reopened(pooled, path).data.index, index, exact=True)


@pytest.mark.slow
def test_the_posterior_comes_back_and_arviz_opens_the_file(path):
    fit = StudentT().fit(pd.Series(Y, pd.bdate_range("2020", periods=200)))
    post = fit.predictive(fit.sample(100, 200, 2, seed=1), seed=1)
    before = post.copy(deep=True)
    copy = reopened(fit, path, post)
    assert post.identical(before)
    assert set(copy.posterior.children) == set(post.children)
    for group in "posterior", "log_likelihood", "observed_data", "posterior_predictive":
        assert copy.posterior[group].to_dataset().identical(post[group].to_dataset())
    assert str(copy.compare(copy.posterior)) == str(fit.compare(post))
    copy.save(path)
    with az.from_netcdf(path) as tree:
        assert az.summary(tree).equals(az.summary(post))
        assert tree["mle"]["estimate"].to_series().to_dict() == fit.params.to_dict()
    with pytest.raises(ValueError, match="other data"):
        StudentT().fit(Y + 1).save(path, post)


@pytest.mark.slow
def test_hostile_names_stay_text(path):
    frame = pd.DataFrame(np.random.default_rng(0).standard_t(5, (200, 3)), columns=HOSTILE)
    regression = Regression().fit(frame[HOSTILE[2]], frame[HOSTILE[:2]])
    for fit in regression, MultivariateT().fit(frame.assign(d=Y)):
        post = fit.sample(50, 100, 2, seed=1)
        copy = reopened(fit, path, post)
        assert copy.posterior["posterior"].to_dataset().identical(post["posterior"].to_dataset())
        assert "&lt;script&gt;" in copy._repr_html_()
        assert "<script>" not in copy._repr_html_() + copy.compare(post)._repr_html_()
        assert copy.plot()._repr_png_()
    assert regression.plot_compare(regression.sample(50, 100, 2, seed=1))._repr_png_()
    with pytest.warns(ms.FitWarning):
        columns = ms.fit_many(Normal(), frame.assign(**{HOSTILE[0]: 1.0}))
    for batch in columns, ms.rolling(Regression(), Y, frame[HOSTILE[::2]], window=190):
        assert "&lt;script&gt;" in batch._repr_html_()
        assert "<script>" not in batch._repr_html_()
        assert batch.plot()._repr_png_()


def with_hostile_names(data):
    if data.ndim == 1:
        return pd.Series(data).rename(" ".join(HOSTILE))
    return pd.DataFrame(data).rename(columns=lambda column: " ".join([str(column), *HOSTILE]))


@pytest.mark.slow
@long_cases()
def test_every_model_shows_hostile_names_as_text(name, path):
    (y, named), model = CASES[name].sample(seed=0), CASES[name].model
    try:
        named = {key: with_hostile_names(value) for key, value in named.items()}
        fit = model.fit(with_hostile_names(y), **named, method="newton", starts=1)
    except ms.DataError:
        assert y.ndim == 2  # it knows its columns by their names, so none can be hostile
        return
    fit.save(path)
    copy = ms.load(path)
    assert copy.params.equals(fit.params)
    assert "<script>" not in copy._repr_html_()
    copy.plot().draw_without_rendering()  # `$x_$` is an error if read as mathematics


def test_a_full_disk_leaves_the_old_file_and_nothing_else(path):
    Normal().fit(Y).save(path)
    before, fit = path.read_bytes(), StudentT().fit(Y)
    with full_after(len(before) // 2), pytest.raises(OSError, match="too large"):
        fit.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("other", ["text", "netCDF"])
def test_a_file_of_another_kind_is_replaced_only_on_request(other, path):
    SPOILED["not a saved fit" if other == "text" else "is not a saved"](path)
    before, fit = path.read_bytes(), Normal().fit(Y)
    with pytest.raises(FileExistsError, match=r"not a saved fit.*overwrite=True"):
        fit.save(path)
    assert path.read_bytes() == before
    fit.save(path, overwrite=True)
    assert ms.load(path).loglik == fit.loglik


def test_saving_keeps_modes_and_links_and_refuses_a_read_only_file(path):
    fit, link = Normal().fit(Y), path.with_name("latest.nc")
    path.touch(0o600)
    link.symlink_to(path)
    fit.save(link)
    assert (stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (0o600, True)
    path.chmod(0o400)
    with pytest.raises(PermissionError, match="read-only"):
        Normal().fit(Y + 1).save(path, overwrite=True)
    assert ms.load(path).params.equals(fit.params)


def with_attribute(name, value):
    def change(path):
        with h5netcdf.File(path, "a") as file:
            file.attrs[name] = value

    return change


def of_model(name, module, **options):
    return with_attribute("model", json.dumps({"name": name, "module": module, "options": options}))


SPOILED = {
    "cannot be opened": Path.unlink,
    "not a saved fit": lambda path: path.write_text("date,price\n"),
    "is not a saved": lambda path: xr.Dataset({"a": ("x", [1.0])}).to_netcdf(path, engine="h5netcdf"),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1000]),
    "damaged": lambda path: path.write_bytes(path.read_bytes().replace(Y[:2].tobytes(), Y[2:4].tobytes())),
    "format 3, from a newer mlesuite.*Upgrade": with_attribute("format_version", 3),
    "'Future'.*Upgrade": of_model("Future", "mlesuite.models.future"),
    "Define or import": of_model("Normal", "this"),
    "does not take the saved options": of_model("Normal", "mlesuite.models.basic.location_scale", tails=2),
    "or damaged": lambda path: path.write_bytes(path.read_bytes().replace(b"[0, 200, 1]", b"[1, 201, 1]")),
}


@pytest.mark.parametrize("words", SPOILED)
def test_a_spoiled_file_gets_a_clear_error(words, path):
    Normal().fit(Y).save(path)
    SPOILED[words](path)
    with pytest.raises(ms.DataError, match=rf"fit\.nc: .*{words}"):
        ms.load(path)
    assert "this" not in sys.modules


@dataclass(frozen=True)
class Mine(Normal):
    lags: tuple[int, ...] = ()


def test_a_model_class_of_ones_own_is_found_by_name(path):
    assert reopened(Mine((1, 2)).fit(Y), path).model.lags == (1, 2)


def test_a_model_that_has_changed_is_refused(path, monkeypatch):
    Normal().fit(Y).save(path)
    monkeypatch.setattr(ms.models, "Normal", StudentT)
    with pytest.raises(ms.DataError, match="has changed since it was saved with the parameters mu, sigma"):
        ms.load(path)


def doubling_its_data(model, data):
    return {name: 2 * array for name, array in data.arrays.items()}


def test_a_class_of_ones_own_whose_likelihood_has_changed_is_refused(path, monkeypatch):
    Mine((1, 2)).fit(Y).save(path)
    monkeypatch.setattr(Mine, "inputs", doubling_its_data)
    with pytest.raises(ms.DataError, match=r"Mine.* has changed since it was saved: its log-likelihood"):
        ms.load(path)


def test_a_built_in_model_whose_likelihood_has_changed_opens_as_it_was_saved(path, monkeypatch):
    fit = Normal().fit(Y)
    fit.save(path)
    monkeypatch.setattr(Normal, "inputs", doubling_its_data)
    copy = ms.load(path)
    assert (copy.loglik, copy.aic, copy.status) == (fit.loglik, fit.aic, fit.status)
    assert copy.params.equals(fit.params)
    assert copy.cov.equals(fit.cov)


@pytest.mark.parametrize("name", ["vasicek", "merton"])
def test_format_1_still_opens_with_unevenly_spaced_dates(name):
    """Weekly rows and then daily ones, as release 0.1.0 fitted and wrote them. Never write the files anew."""
    path = Path(__file__).parent / "saved" / f"format_1_{name}.nc"
    fit, saved = ms.load(path), xr.load_dataset(path, group="mle", engine="h5netcdf")
    assert fit.params.tolist() == saved["estimate"].to_numpy().tolist()
    assert fit.se.tolist() == saved["se"].to_numpy().tolist()
    for fact in "loglik", "nobs", "status", "message":
        assert getattr(fit, fact) == saved.attrs[fact]


def test_format_1_still_opens():
    """The file is GARCH-t on 500 simulated days, as release 0.1.0 wrote it. Never write it anew."""
    fit = ms.load(Path(__file__).parent / "saved" / "format_1.nc")
    assert (fit.model, fit.status, fit.nobs, fit.k) == (GARCH(dist="t"), "ok", 500, 4)
    assert fit.params.to_dict() == {
        "mu": 0.05,
        "omega": 0.15357271596130334,
        "alpha[1]": 0.16970704687132024,
        "beta[1]": 0.6012557115675655,
        "nu": 10.997196258659452,
    }
    assert fit.se.dropna().tolist() == [
        0.062474495376526856,
        0.05683291631301073,
        0.12167829788166756,
        5.116490177102978,
    ]
    assert fit.loglik == -591.7401039097589
    assert fit.posterior["posterior"]["nu"].shape == (2, 50)
    returns = fit.data.to_pandas()
    assert (returns.name, returns.index[-1]) == ("a/b", pd.Timestamp("2021-11-30"))
    again = fit.model.fit(returns, fixed={"mu": 0.05})
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-6)
    assert_frame_equal(fit.summary(), again.summary(), rtol=1e-3)
    assert_series_equal(fit.risk(), again.risk(), rtol=1e-4)


def test_a_pymc_model_is_refused(path):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=Y)
    with pytest.raises(ValueError, match="PyMC model cannot be saved: loading runs no code"):
        ms.fit(model).save(path)
    assert not list(path.parent.iterdir())


def test_a_fit_of_an_order_past_todays_limits_loads(path, monkeypatch):
    fit = GARCH(2, 0).fit(GARCH(2, 0).simulate({"mu": 0, "omega": 1, "alpha": [0.3, 0.3]}, 1000, seed=0))
    fit.save(path)
    monkeypatch.setitem(LIMITS, "p", 1)
    with pytest.raises(ValueError, match="the limit is 1"):
        GARCH(2, 0)
    assert_frame_equal(ms.load(path).summary(), fit.summary())


@dataclass(frozen=True)
class PlainNu(ms.Model):
    def graph(self, y):
        pm.StudentT("observed", nu=ms.parameter("nu", 0.0), sigma=ms.parameter("sigma", 0.0), observed=y)

    def start(self, data):
        return {"nu": 5.0, "sigma": 1.0}


def test_a_nu_that_was_saved_as_itself_opens_as_its_reciprocal(tmp_path, monkeypatch):
    y = np.random.default_rng(0).standard_t(4, 500)
    with monkeypatch.context() as patch:
        patch.setattr("mlesuite.likelihood.reader._degrees_of_freedom", lambda model, rv: [])
        saved = PlainNu().fit(y)
        saved.save(tmp_path / "fit.nc")
    _shared_graph.cache_clear()
    loaded = ms.load(tmp_path / "fit.nc")
    assert loaded.likelihood.layout.reciprocal.any() != saved.likelihood.layout.reciprocal.any()
    for table in "params", "cov", "starts", "trace":
        assert_allclose(*(pd.DataFrame(getattr(fit, table)).select_dtypes("number") for fit in (loaded, saved)))
