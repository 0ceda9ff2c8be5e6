"""`python -m mlesuite.cli.write_catalogue` writes `catalogue.py` from the models' classes."""

from collections.abc import Iterator
from pathlib import Path

from mlesuite import models
from mlesuite.cli.description import Description, describe

CATALOGUE = Path(__file__).with_name("catalogue.py")

HEADER = '''"""The models' options, known without PyMC. Written by `python -m mlesuite.cli.write_catalogue`."""

# ruff: noqa: E501
# fmt: off
from mlesuite.cli.description import DataArgument, Description, InnerModel, Setting

MODELS: dict[str, Description | None] = {'''


def source() -> str:
    lines = [HEADER]
    for name in sorted(models.__all__):  # type: ignore[attr-defined]
        description = describe(name, getattr(models, name))
        lines += _entry(description) if description else [f"    {name!r}: None,"]
    return "\n".join([*lines, "}\n"])


def _entry(model: Description) -> Iterator[str]:
    yield f"    {model.name!r}: Description({model.name!r}, {model.doc!r}, ("
    for setting in model.settings:
        kinds = ", ".join(kind.__name__ if isinstance(kind, type) else repr(kind) for kind in setting.kinds)
        yield f"        Setting({setting.name!r}, ({kinds},), {setting.default!r}, required={setting.required}),"
    yield f"    ), {model.data!r}),"


if __name__ == "__main__":
    CATALOGUE.write_text(source(), encoding="utf-8")
