"""`pm.find_MAP` over an already compiled likelihood.

`find_MAP` compiles its model anew on every call. So it is given a thin model, whose one variable has our
compiled log-likelihood for its log-density, which is a flat prior times the likelihood.
That costs next to nothing to compile.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_model
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import GraphRewriter

from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array
from mlesuite.compiler.lock import LOCK
from mlesuite.optimize.problem import Problem, Trial

OUTSIDE = -1e10  # SciPy's line searches recover from a finite value, but not from an infinite one
HANDOVER = 1e-3  # SciPy stops this near the maximum, and Newton steps finish


class AsItIs(GraphRewriter):
    """No rewriting. Even choosing no rewrites from PyTensor's database takes longer than a small fit."""

    def apply(self, fgraph: FunctionGraph) -> None: ...

    def including(self, *tags: str) -> "AsItIs":
        return self


UNOPTIMISED = Mode(linker="py", optimizer=AsItIs())


class Call(Op):
    """A value and its gradient, from whichever function is being maximised."""

    itypes, otypes = (pt.dvector,), (pt.dscalar, pt.dvector)
    function: Callable[[Array], tuple[float, Array]] | None = None

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        assert self.function is not None
        value, outputs[1][0] = self.function(inputs[0])
        outputs[0][0] = np.asarray(value)

    def pullback(self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        return [cotangents[0] * outputs[1]]


@lru_cache(maxsize=64)
def _thin_model(size: int) -> tuple[Call, pm.Model]:
    call = Call()
    with pm.Model(model=None) as model:
        pm.CustomDist("step", np.zeros(size), logp=lambda step, _: call(step)[0], signature="(k)->(k)")
    return call, freeze_model(model)


def find_map(problem: Problem, start: Trial, basis: Array) -> list[Trial]:
    """Maximise from `start`, in the coordinates of a basis. A vector stands for a diagonal one.

    Gives each point that was the best so far. Only the last keeps its pointwise terms.
    """
    trials = [start]

    def objective(step: Array) -> tuple[float, Array]:
        if not step.any():
            trial = start
        else:
            x = start.x + np.dot(basis, step) if basis.ndim == 2 else start.x + basis * step
            trial = problem.at(x if problem.contains(x) else problem.clip(x))
        if trial.value > trials[-1].value:
            trials[-1:] = trials[-1]._replace(terms=np.zeros(0)), trial
        if trial.value < start.value + OUTSIDE:
            return OUTSIDE, np.zeros_like(step)
        return (trial.value - start.value, trial.gradient @ basis if basis.ndim == 2 else trial.gradient * basis)

    options: dict[str, object] = {"method": "L-BFGS-B", "maxiter": 100, "gtol": HANDOVER}
    if basis.ndim == 2:
        _, distances, normals = problem.constraints(start.x, basis)
        support = {"type": "ineq", "fun": lambda step: distances + normals @ step, "jac": lambda _: normals}
        options = {
            "method": "SLSQP",
            "maxiter": 100,
            "tol": HANDOVER,
            "constraints": [support] if len(distances) else [],
        }

    with LOCK, warnings_ignored():  # the verdict is ours to give
        call, model = _thin_model(basis.shape[-1])
        call.function = objective
        try:
            pm.find_MAP(
                model=model,
                jitter=False,
                progressbar=False,
                random_seed=0,
                compile_kwargs={"mode": UNOPTIMISED},
                **options,
            )
        finally:
            call.function = None
    return trials
