"""The wheel holds all that the package needs."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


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
