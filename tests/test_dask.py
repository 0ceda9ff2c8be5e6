"""Every kind of long work on a real Dask cluster, which these tests start on loopback."""

import os
import signal
import sys
from concurrent.futures import Executor

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import mlesuite as ms
from mlesuite.model.specification import _shared_graph
from mlesuite.models import GARCH, Normal
from tests import datasets

pytestmark = [pytest.mark.xdist_group("dask"), pytest.mark.slow]
SP500 = datasets.index_returns()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client


class Watched(Executor):
    """An executor that keeps the futures that it gives out."""

    def __init__(self, client):
        self.executor, self.futures = client.get_executor(), []

    def submit(self, work, chunk):
        self.futures.append(self.executor.submit(work, chunk))
        return self.futures[-1]


@pytest.mark.exhaustive
def test_work_goes_in_chunks_and_each_worker_builds_one_graph(client):
    local, executor = ms.rolling(GARCH(), SP500[:2200], window=1000), Watched(client)
    remote = ms.rolling(GARCH(), SP500[:2200], window=1000, executor=executor)
    assert remote.params.equals(local.params)
    assert remote.se.equals(local.se)
    assert remote[SP500.index[1500]].summary().equals(local[SP500.index[1500]].summary())
    assert len(executor.futures) == 13
    assert max(client.run(lambda: _shared_graph.cache_info().misses).values()) == 1


def test_compiled_workers_agree_but_for_rounding(client, monkeypatch):
    """numba's fresh code may sum in another order than the same code does when it is loaded from disk."""
    monkeypatch.setenv("MLESUITE_COMPILE", "always")
    local, remote = (ms.rolling(GARCH(), SP500[:1200], window=1000, executor=e) for e in (None, client.get_executor()))
    assert ((remote.params - local.params).abs() < 1e-6 * local.se).all(axis=None)
    assert any(client.run(lambda: "mlesuite.compiler.numba_function" in sys.modules).values())


def many(**options):
    frame = pd.DataFrame(SP500[:5000].to_numpy().reshape(5, -1).T).assign(flat=0.0, words="x")
    with pytest.warns(ms.FitWarning, match="7 fits.* 2 error"):
        batch = ms.fit_many(GARCH(), frame, **options)
    return batch.params.join(batch.message)


WORK = {
    "fit_many": many,
    "backtest": lambda **options: ms.backtest(GARCH(), SP500[:1600], 1000, refit=3, **options).forecasts,
    "bootstrap": lambda **options: GARCH().fit(SP500[:1000]).bootstrap(200, **options),
    "study": lambda **options: ms.study(Normal(), {"mu": 0, "sigma": 1}, 30, 100, **options),
    "lr_test": lambda **options: ms.lr_test(
        Normal().fit(SP500[:99], fixed={"mu": 0}), Normal().fit(SP500[:99]), "bootstrap", draws=99, **options
    ),
}


@pytest.mark.parametrize("name", WORK)
def test_results_equal_the_local_ones(client, name):
    local, executor = WORK[name](), Watched(client)
    assert WORK[name](executor=executor).equals(local)
    assert len(executor.futures) > 1


@pytest.mark.exhaustive
def test_a_worker_killed_midway_changes_no_result(client, tmp_path):
    workers, victim = set(client.run(os.getpid).values()), tmp_path / "victim"

    def dying_once(work, chunk):
        if not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return work(chunk)

    class Unlucky(Watched):
        def submit(self, work, chunk):
            return super().submit((lambda chunk: dying_once(work, chunk)) if len(self.futures) == 10 else work, chunk)

    remote = ms.rolling(GARCH(), SP500[:3000], window=1000, executor=Unlucky(client))
    assert int(victim.read_text()) in workers
    assert remote.params.equals(ms.rolling(GARCH(), SP500[:3000], window=1000).params)
