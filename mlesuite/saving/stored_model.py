"""A model as its name and options. A file holds no code, so the options must be plain values or other models."""

import json
from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from mlesuite.model.specification import Specification


def describe(model: Specification) -> str:
    """JSON with `name`, `module` and `options`. An option that is a model is such an object too."""
    return json.dumps(_described(model), default=np.generic.item)


def models_in(value: object) -> Iterator[Specification]:
    """A model, and the models among its options at any depth."""
    if isinstance(value, Specification):
        yield value
        value = tuple(_options(value).values())
    if isinstance(value, tuple):
        for part in value:
            yield from models_in(part)


def _options(model: Specification) -> dict[str, object]:
    return {field.name: getattr(model, field.name) for field in fields(model) if field.init}


def _described(model: Specification) -> dict[str, object]:
    def stored(name: str, value: object) -> object:
        if isinstance(value, Specification):
            return _described(value)
        if isinstance(value, tuple):
            return [stored(name, part) for part in value]
        if value is None or isinstance(value, str | int | float | np.integer | np.floating | np.bool_):
            return value
        raise ValueError(
            f"A fit of {model.title} cannot be saved: loading runs no code, so a file can hold a model's name and "
            f"plain options, but not its `{name}`, a {type(value).__name__}. Save the table with "
            "`fit.summary().to_csv(path)` and the draws with `post.to_netcdf(path)`, or pickle the fit."
        )

    options = {name: stored(name, value) for name, value in _options(model).items()}
    return {"name": type(model).__name__, "module": type(model).__module__, "options": options}
