"""`pm.find_MAP` over a likelihood whose function is already built.

`find_MAP` rewrites, differentiates and compiles its model's graph on every call, and each node adds to the cost.
So it is given a thin model, whose graph is one node that calls our log-likelihood: the log-density under a
flat prior. SciPy, driven by `find_MAP`, does the climbing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.traversal import explicit_graph_inputs

from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array
from mlesuite.compiler.lock import LOCK
from mlesuite.optimize.problem import Problem, Trial

OUTSIDE = -1e10  # SciPy's line searches recover from a finite value, but not from an infinite one
HANDOVER = 1e-3  # SciPy stops this near the maximum, and Newton steps finish


class AsItIs(GraphRewriter):
    """No rewriting. Even choosing no rewrites from PyTensor's database takes longer than a small fit."""

    def apply(self, fgraph: FunctionGraph) -> None: ...

    def including(self, *tags: str) -> AsItIs:
        return self


UNOPTIMISED = Mode(linker="py", optimizer=AsItIs())


class Loss(Op):
    """Minus the function that is being maximised, and its gradient. It must be the whole graph."""

    objective: Callable[[Array], tuple[float, Array]] | None = None

    def make_node(self, step: Variable) -> Apply:
        # `find_MAP` cuts each variable out of one vector. Ours is all of it, so the slice and reshape are dropped.
        [vector] = explicit_graph_inputs(step)
        return Apply(self, [vector], [pt.dscalar(), vector.type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        assert self.objective is not None
        value, gradient = self.objective(inputs[0])
        outputs[0][0], outputs[1][0] = np.asarray(-value), -gradient

    def pullback(self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        return [outputs[1]]  # the cotangent of a graph's own output is one


@dataclass(frozen=True)
class LogDensity:
    """Stands for minus `loss`. All that `find_MAP` does with a log-density is negate it, which then adds no node."""

    loss: Variable

    def __neg__(self) -> Variable:
        return self.loss


class ThinModel(pm.Model):
    """One vector, `step`, of the length of its initial value.

    The stock initial point and `compile_fn` use FAST_COMPILE, which builds a C extension. Neither needs a graph here.
    """

    def __init__(self) -> None:
        super().__init__(model=None)
        self.step, self.loss = pt.dvector("step"), Loss()
        self.log_density = LogDensity(self.loss(self.step)[0])

    @property
    def value_vars(self) -> list[Variable]:
        return [self.step]

    unobserved_value_vars = value_vars

    def logp(self, **_: object) -> LogDensity:
        return self.log_density

    def _make_initial_point(self, *, overrides: dict[str, Array], **_: object) -> Callable[[int], dict[str, Array]]:
        return lambda seed: overrides

    def compile_fn(self, outs: list[Variable], **_: object) -> Callable[[Array], list[Array]]:
        return lambda step: [step]


@cache
def _thin_model() -> ThinModel:
    return ThinModel()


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
        model = _thin_model()
        model.loss.objective = objective
        try:
            pm.find_MAP(
                model=model,
                initvals={"step": np.zeros(basis.shape[-1])},
                jitter=False,
                progressbar=False,
                random_seed=0,
                compile_kwargs={"mode": UNOPTIMISED},
                **options,
            )
        finally:
            model.loss.objective = None
    return trials
