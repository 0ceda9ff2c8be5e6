"""The thin model through which `pm.find_MAP` climbs."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import FunctionGraph

from mlesuite.optimize.find_map import UNOPTIMISED, Loss, find_map
from mlesuite.optimize.problem import Problem


def climb(peak, dense=True, upper=100.0):
    """Where `find_map` ends on a parabola, from zero."""
    size = len(peak)

    def evaluate(x):
        terms = -((x - peak) ** 2) / 2
        return terms.sum(), peak - x, terms

    problem = Problem(evaluate, lambda _: (np.full(size, -100.0), np.full(size, upper)), np.ones(size, bool))
    return find_map(problem, problem.at(np.zeros(size)), np.eye(size) / 2 if dense else np.full(size, 0.5))[-1].x


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("size", [1, 2, 30])
def test_find_map_itself_reaches_the_peak(size, dense, monkeypatch):
    points, real = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda **options: points.append(real(**options)))
    peak = np.linspace(3, -2, size)
    assert_allclose(climb(peak, dense), peak, atol=0.01)
    assert_allclose(points[0]["step"] / 2, peak, atol=0.01)


def test_a_bound_is_kept():
    assert_allclose(climb(np.array([3.0, -1.0]), upper=2.0), [2, -1], atol=0.01)


def test_one_graph_of_one_node_is_compiled(monkeypatch):
    graphs: list[FunctionGraph] = []
    monkeypatch.setattr(UNOPTIMISED.provided_optimizer, "apply", graphs.append)
    climb(np.ones(3))
    assert [[type(node.op) for node in graph.apply_nodes] for graph in graphs] == [[Loss]]


def test_the_callers_model_and_precision_do_not_matter():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        assert_allclose(climb(np.ones(2)), 1, atol=0.01)
    assert not model.named_vars


def test_threads_each_reach_their_own_peak():
    peaks = [np.full(1 + i % 4, i + 1.0) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for found, peak in zip(pool.map(climb, peaks), peaks):
            assert_allclose(found, peak, atol=0.01)


@pytest.mark.slow
def test_an_empty_cache_needs_no_compiler(tmp_path):
    """PyTensor is told of a compiler that is not there, so any attempt to use one would show."""
    code = """if True:
        import sys
        import numpy as np
        from tests.test_find_map import climb
        assert "better_optimize" not in sys.modules
        commands = []
        sys.addaudithook(lambda event, arguments: event == "subprocess.Popen" and commands.append(arguments[1]))
        for size, dense in (2, True), (3, False):
            assert np.allclose(climb(np.ones(size), dense), 1, atol=0.01)
        assert not commands, commands
        loaded = [name for name in sys.modules if name in ("numba", "setuptools") or "lazylinker" in name]
        assert not loaded, loaded
    """
    flags = f"base_compiledir={tmp_path},cxx={tmp_path / 'g++'}"
    environment = os.environ | {"PATH": str(tmp_path), "PYTENSOR_FLAGS": flags}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.rglob("lazylinker*"))
