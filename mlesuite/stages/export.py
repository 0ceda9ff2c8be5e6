"""Both stages as one `pm.Model`: the margins' residuals are fed to the graph of the dependence."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.compiler.lock import LOCK
from mlesuite.model.likelihood import Likelihood
from mlesuite.stages.likelihood import StagedLikelihood


def joint_model(likelihood: StagedLikelihood, x: Array) -> pm.Model:
    """Whatever the dependence takes from outside its graph, such as any shrinkage of its target, is that at `x`."""
    dependence = likelihood.dependence(x)
    if likelihood.is_composite or not likelihood.model.seen(dependence.data)[likelihood.scored].all():
        raise DataError("`to_pymc` needs the full likelihood, a value of every asset in every row, and no duplicates.")
    dependence = dependence.on(dependence.data.rows(likelihood.scored))
    with LOCK, pm.Model(model=None) as model:
        outputs = []
        for name, margin in zip(likelihood.data.names, likelihood.margins):
            graph = margin.likelihood.graph
            wanted = graph.express([graph.outputs.named[output] for output in ("residuals", "volatility")])
            outputs.append(graph_replace(wanted, _declare(margin.likelihood, f"{name}::"), strict=False))
        residuals, volatilities = (pt.stack(columns, axis=1) for columns in zip(*outputs))
        inputs = _declare(dependence, "") | {dependence.graph.data[0]: residuals}
        (terms,) = graph_replace(dependence.graph.terms, inputs, strict=False)
        pm.Potential("returns", terms - pt.log(volatilities).sum(axis=1))
    return model


def _declare(stage: Likelihood, prefix: str) -> dict[Variable, Variable]:
    """Declare a stage's parameters in the model on the context stack. Gives what stands for each input of its graph."""
    specification, declared = stage.model, {}
    source = specification.build(specification.inputs(stage.data), stage.coords)[0]
    for rv in source.free_RVs:
        if rv.name in specification.constants():
            declared[rv] = pt.constant(specification.constants()[rv.name], dtype="float64")
            continue
        inputs = graph_replace(rv.owner.inputs, declared, strict=False)
        own, transform = rv.owner.clone_with_new_inputs(inputs).default_output(), source.rvs_to_transforms[rv]
        declared[rv] = pm.modelcontext(None).register_rv(own, prefix + rv.name, default_transform=transform)
    values = [(declared[source[block.name]].ravel(), block.traits.allow_infinite) for block in stage.layout.blocks]
    vector = pt.concatenate([1 / value if is_reciprocal else value for value, is_reciprocal in values])
    data = {argument: pt.constant(array) for argument, array in zip(stage.graph.data, stage.arrays)}
    return data | {stage.graph.x: vector}
