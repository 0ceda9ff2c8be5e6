"""The wheel holds all that the package needs, and declares the rest."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
DECLARED = {
    canonicalize_name(requirement.name): requirement.specifier
    for requirement in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
}


def bounds(specifier, operator):
    return [Version(clause.version) for clause in specifier if clause.operator == operator]


def test_every_imported_package_is_declared():
    source = "\n".join(path.read_text() for folder in ("mlesuite", "models") for path in (ROOT / folder).rglob("*.py"))
    imported = set(re.findall(r"^ *(?:from (?=[\w.]+ import )|import )(\w+)", source, re.MULTILINE))
    providers = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"mlesuite", "IPython"}:  # IPython only inside a notebook
        assert DECLARED.keys() & set(map(canonicalize_name, providers[module])), module


def test_no_floor_is_below_what_pymc_and_its_optimiser_need():
    floors = {name: max(bounds(specifier, ">=")) for name, specifier in DECLARED.items()}
    for needed in map(Requirement, [*requires("pymc"), *requires("pytensor"), *requires("better-optimize")]):
        if needed.name in floors and needed.marker is None:
            assert floors[needed.name] in needed.specifier, needed


def test_packages_whose_private_names_are_used_are_held_to_one_minor_release():
    for name in "numba", "nutpie", "pymc", "pytensor":
        (floor,), (cap,) = bounds(DECLARED[name], ">="), bounds(DECLARED[name], "<")
        assert cap.release == (floor.major, floor.minor + 1)


def test_the_wheel_ships_every_module_and_models_only_inside_the_package(tmp_path):
    for folder in "mlesuite", "models":
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    names = zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))).namelist()

    def sources(folder):
        return {str(p.relative_to(ROOT)) for p in (ROOT / folder).rglob("*.py*") if p.suffix in (".py", ".pyi")}

    expected = sources("mlesuite") | {f"mlesuite/{name}" for name in sources("models")} | {"mlesuite/py.typed"}
    assert {name for name in names if ".dist-info" not in name} == expected
