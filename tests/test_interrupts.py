"""Ctrl-C and dead workers lose no finished work."""

import signal
from _thread import interrupt_main
from concurrent.futures import Executor, Future
from concurrent.futures.process import BrokenProcessPool
from itertools import count

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms
from mlesuite.bayes import coordinates
from mlesuite.inference.profile import Profile
from mlesuite.model.likelihood import Likelihood
from mlesuite.models import Normal
from mlesuite.optimize.problem import Problem

Y = pd.Series(np.random.default_rng(0).normal(size=300), pd.bdate_range("2020", periods=300))
BATCHES = {
    "rolling": lambda **options: ms.rolling(Normal(), Y, window=50, **options),
    "fit_many": lambda **options: ms.fit_many(Normal(), pd.DataFrame(Y.to_numpy().reshape(30, 10)), **options),
    "backtest": lambda **options: ms.backtest(Normal(), Y, window=50, refit=10, **options).fits,
}


@pytest.fixture(autouse=True)
def ctrl_c():
    """A job in the background ignores it."""
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGALRM)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def interrupt_at(monkeypatch, owner, method, call):
    """Press Ctrl-C at one call of a method. Gives the counter of its calls."""
    real, calls = getattr(owner, method), count(1)

    def counted(*arguments):
        if next(calls) == call:
            interrupt_main()
        return real(*arguments)

    monkeypatch.setattr(owner, method, counted)
    return calls


@pytest.mark.parametrize("name", BATCHES)
def test_an_interrupted_batch_keeps_its_finished_fits(name, monkeypatch):
    calls = interrupt_at(monkeypatch, Problem, "at", None)
    whole = BATCHES[name]()
    interrupt_at(monkeypatch, Problem, "at", int(0.7 * next(calls)))
    with pytest.raises(KeyboardInterrupt) as stop:
        BATCHES[name]()
    finished = stop.value.partial
    assert 0 < len(finished) < len(whole)
    assert finished.params.equals(whole.params[: len(finished)])
    assert finished[finished.index[-1]].summary().equals(whole[finished.index[-1]].summary())


def test_the_finished_fits_of_an_unfinished_chunk_are_kept(monkeypatch):
    interrupt_at(monkeypatch, Likelihood, "__init__", 30)
    with pytest.raises(KeyboardInterrupt) as stop:
        BATCHES["rolling"]()
    assert 0 < len(stop.value.partial) < 30


def test_a_backtest_interrupted_in_its_forecasts_keeps_every_refit(monkeypatch):
    interrupt_at(monkeypatch, Likelihood, "terms", 30)
    with pytest.raises(KeyboardInterrupt) as stop:
        BATCHES["backtest"]()
    assert len(stop.value.partial) == 25


@pytest.mark.parametrize("name", BATCHES)
def test_a_dead_worker_costs_only_its_own_chunk(name):
    class LosingTheFirstChunk(Executor):
        submitted = 0

        def submit(self, work, chunk):
            future, self.submitted = Future(), self.submitted + 1
            if self.submitted == 1:
                future.set_exception(BrokenProcessPool())
            else:
                future.set_result(work(chunk))
            return future

    whole = BATCHES[name]()
    with pytest.raises(BrokenProcessPool) as stop:
        BATCHES[name](executor=LosingTheFirstChunk())
    finished = stop.value.partial
    assert len(whole) / 2 < len(finished) < len(whole)
    assert finished.params.equals(whole.params[-len(finished) :])
    assert finished[finished.index[0]].data.index.equals(whole[finished.index[0]].data.index)


def test_an_interrupt_inside_compiled_code_is_no_system_error():
    problem = Likelihood(Normal(), Normal().prepare(np.tile(Y.to_numpy(), 1000))).problem
    for _ in range(10):
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            for _ in range(10_000):
                problem.evaluate(np.array([0.0, 1.0]))


def test_interrupted_sampling_keeps_its_draws(monkeypatch):
    fit = Normal().fit(Y)
    interrupt_at(monkeypatch, coordinates, "log_density", 2000)  # a draw takes at most 8 of these
    with pytest.raises(KeyboardInterrupt) as stop:
        fit.sample(1_000_000, 50, 2, seed=1, maxdepth=3)
    finished = stop.value.partial
    assert finished["posterior"].sizes["draw"] == finished["sample_stats"].sizes["draw"] > 20
    assert np.isfinite(finished["posterior"]["mu"]).all()


def test_an_interrupt_while_tuning_has_no_draws_to_keep(monkeypatch):
    fit = Normal().fit(Y)
    interrupt_at(monkeypatch, coordinates, "log_density", 200)
    with pytest.raises(KeyboardInterrupt) as stop:
        fit.sample(10, 1_000_000, 2, seed=1)
    assert not hasattr(stop.value, "partial")


def test_an_interrupt_after_the_last_draw_keeps_them_all(monkeypatch):
    fit = Normal().fit(Y)
    whole = fit.sample(50, 50, 2, seed=1)
    interrupt_at(monkeypatch, Likelihood, "terms", 10)
    with pytest.raises(KeyboardInterrupt) as stop:
        fit.sample(50, 50, 2, seed=1)
    assert stop.value.partial["posterior"].to_dataset().equals(whole["posterior"].to_dataset())


def test_a_bootstrap_profiles_only_the_rows_asked_for_and_keeps_its_draws(monkeypatch):
    fit = Normal().fit(Y[:8])  # so few rows bias sigma, whose interval is then the profile's
    whole = fit.bootstrap(400)
    interrupt_at(monkeypatch, Profile, "end", 1)
    assert fit.conf_int(method="bootstrap", names=["mu"], draws=400).equals(whole.loc[["mu"], ["lower", "upper"]])
    with pytest.raises(KeyboardInterrupt) as stop:
        fit.bootstrap(400)
    assert stop.value.partial[["bias", "se"]].equals(whole[["bias", "se"]])
    assert stop.value.partial.loc["sigma", ["lower", "upper"]].isna().all()
