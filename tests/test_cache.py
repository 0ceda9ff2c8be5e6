"""A damaged or full compile cache costs time, and nothing else."""

import shutil

import numpy as np
import pytensor.link.numba.cache
import pytensor.tensor as pt
import pytest
from numba.core import event

from mlesuite.compiler.numba_function import compile_graph
from tests.disk import full_after


def compiles():
    """Whether a small function had to be compiled. It must give the right answer either way."""
    x = pt.dvector("x")
    with event.install_recorder("numba:compile") as recorder:
        assert compile_graph([x], [x[::-1]])(np.array([1.0, 2.0]))[0].tolist() == [2, 1]
    return bool(recorder.buffer)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pytensor.link.numba.cache, "NUMBA_CACHE_PATH", folder)
        assert compiles()
    return folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(pytensor.link.numba.cache, "NUMBA_CACHE_PATH", tmp_path)
    return tmp_path


DAMAGE = {
    "emptied index": ("*.nbi", lambda content: b""),
    "truncated code": ("*.nbc", lambda content: content[: len(content) // 2]),
    "zeroed code": ("*.nbc", lambda content: content[:200] + bytes(100) + content[300:]),
}


@pytest.mark.slow
@pytest.mark.xdist_group("cache")
@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_repaired(name, filled, folder):
    shutil.copytree(filled, folder, dirs_exist_ok=True)
    pattern, damage = DAMAGE[name]
    for path in folder.glob(pattern):
        path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.slow
def test_compiling_needs_no_room_on_the_disk(folder):
    with full_after(0):
        x = pt.dscalar("never_written_as_source")
        assert compile_graph([x], [pt.alloc(x, 2)])(np.array(3.0))[0].tolist() == [3, 3]
    assert not list(folder.iterdir())
