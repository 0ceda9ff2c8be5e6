"""Every public call can be inspected, documents its real arguments, and has an example that runs as written."""

import doctest
import inspect
import pickle
import pydoc
import re
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpydoc.docscrape import NumpyDocString

import mlesuite as ms
from docs.public_names import hooks, is_property, members, sections
from mlesuite.models import DCC, GARCH, Normal, RealizedGARCH, Uniform
from tests.cases import all_cases

EXPORTED = {name: it for section in sections().values() for name, it in section.items()}


def calls_of(it):
    """The class or function and its methods, by name."""
    names = [name for name in [*members(it), *hooks(it)] if not is_property(it, name)] if inspect.isclass(it) else []
    return {it.__name__: it} | {f"{it.__name__}.{name}": getattr(it, name) for name in names}


def faults_of(call):
    """What its docstring lacks. Users construct no result and no error, and a family's fit needs only a summary."""
    docstring, is_class = NumpyDocString(call.__doc__ or ""), inspect.isclass(call)
    is_familys_fit = is_class and issubclass(call, ms.Fit) and call is not ms.Fit
    if not "".join(docstring["Summary"]).endswith("."):
        yield "no summary"
    if not docstring["Examples"] and not is_familys_fit:
        yield "no example"
    if is_class and (issubclass(call, Exception) or is_familys_fit or docstring["Attributes"]):
        return
    signature = inspect.signature(call)
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    real = [stars.get(p.kind, "") + name for name, p in signature.parameters.items() if name != "self"]
    documented = [name for entry in docstring["Parameters"] if entry.desc for name in re.split(", *", entry.name)]
    if sorted(documented) != sorted(real):
        yield f"it documents {documented}, and takes {real}"
    if not is_class and signature.return_annotation not in (None, "None") and not docstring["Returns"]:
        yield "no Returns"


@pytest.mark.parametrize("it", EXPORTED.values(), ids=lambda it: it.__name__)
def test_each_call_documents_its_arguments(it):
    faults = [f"{name}: {fault}" for name, call in calls_of(it).items() for fault in faults_of(call)]
    properties = [name for name in members(it) if is_property(it, name)] if inspect.isclass(it) else []
    assert faults + [name for name in properties if not inspect.getdoc(getattr(it, name))] == []
    if not (inspect.isclass(it) and issubclass(it, Exception)):
        inspect.signature(it)
    assert it.__doc__.splitlines()[0] in pydoc.plaintext.document(it)


def arguments(call):
    return ", ".join(inspect.signature(call).parameters)


def test_a_models_calls_show_its_own_data():
    options = "method, fixed, start, starts, hold_back, seed, check_units, priors"
    assert arguments(GARCH().fit) == f"returns, X, variance_x, {options}"
    assert arguments(DCC().fit) == f"returns, {options}, executor"
    assert arguments(RealizedGARCH().loglik) == "params, returns, realized, hold_back"
    assert arguments(GARCH().simulate) == "params, n, seed, X, variance_x"
    assert arguments(RealizedGARCH().simulate) == "params, n, seed"
    assert arguments(DCC.fit_class.sample) == arguments(ms.Fit.sample)
    assert "variance_slope[column]" in pydoc.plaintext.document(GARCH().fit)
    assert "positive losses in the data's units" in pydoc.plaintext.document(ms.Fit.risk)


def test_simulate_shows_every_keyword_that_the_cases_use():
    for case in all_cases():
        inspect.signature(case.model.simulate).bind(case.truth, **case.given(np.random.default_rng(0), 20))


def test_an_authors_model_shows_its_data_whatever_they_are_called():
    @dataclass(frozen=True)
    class Own(Normal):
        def prepare(self, y, /, start=None, *more, scale: float = 1.0, **rest):
            """Undocumented."""
            return ms.gather({"y": y})

    assert arguments(Own().loglik) == "params, y, start, more, hold_back, scale, rest"
    assert Own().fit([1.0, 2.0, 6.0]).params["mu"] == pytest.approx(3)
    assert pickle.loads(cloudpickle.dumps(Own().fit))([1.0, 2.0, 6.0]).params["mu"] == pytest.approx(3)


@pytest.mark.parametrize("module", [pickle, cloudpickle], ids=["pickle", "cloudpickle"])
def test_a_models_calls_can_be_sent_to_a_worker(module):
    assert pickle.loads(module.dumps(GARCH().fit)).__func__ is pickle.loads(module.dumps(GARCH.fit)) is GARCH.fit


def test_a_warning_points_at_the_users_line():
    with pytest.warns(ms.FitWarning) as caught:
        Uniform().fit([1.0, 2.0, 6.0])
    assert caught[0].filename == __file__


def examples():
    """Each once, since an override inherits its base's."""
    found = {}
    for it in EXPORTED.values():
        for name, call in calls_of(it).items():
            found.setdefault((call.__doc__ or "").partition(">>>")[2], pytest.param(name, call.__doc__, id=name))
    return [example for text, example in found.items() if text]


@pytest.mark.slow(compile="never")
@pytest.mark.xdist_group("examples")  # in one process they share their models' functions
@pytest.mark.parametrize(("name", "docstring"), examples())
def test_example(name, docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "pd": pd, "ms": ms, "__name__": "__main__"}
    runner, report = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS), []
    results = runner.run(doctest.DocTestParser().get_doctest(docstring, names, name, None, None), out=report.append)
    assert not results.failed, "".join(report)
