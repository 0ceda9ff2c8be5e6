"""Draws from the joint prior: independent ones where its factors can be drawn, and otherwise by NUTS."""

import numpy as np
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from mlesuite.base.types import Array
from mlesuite.bayes import priors
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.nuts import Sampler
from mlesuite.bayes.target import Whitened
from mlesuite.compiler.lock import LOCK
from mlesuite.compiler.planning import forced
from mlesuite.likelihood.random import random_function

LEAST_ACCEPTED = 0.05  # the share of independent draws inside the support, below which NUTS is sooner done
CHAINS, TUNE, THINNING, MAX_DEPTH = 2, 150, 3, 6  # a prior is smooth, and its draws are then nearly independent
SMALL_SAMPLE = 1000  # draws, up to which compiling would take longer than drawing
AGREED = 1.2  # an R-hat that chains which wander off along an improper direction do not reach


class ImproperPrior(ValueError):
    """A prior that cannot be drawn from."""


def is_worth_compiling(count: int) -> bool:
    """For so many draws from a prior alone."""
    return count > SMALL_SAMPLE if (choice := forced()) is None else choice


def draw(prior: JointPrior, count: int, rng: np.random.Generator) -> Array:
    """The engine's vector, in one chain of `count` draws."""
    _refuse(prior.improper(prior.near))
    x = _independent(prior, count, rng)
    x = _by_nuts(prior, count, rng) if x is None else x
    return prior.relabelled(x[None])


def _refuse(labels: list[str]) -> None:
    if labels:
        names = ", ".join(f"`{label}`" for label in labels[:8]) + (", ..." if len(labels) > 8 else "")
        raise ImproperPrior(f"The prior is improper in {names}, so it cannot be drawn from. Give each a proper prior.")


def _independent(prior: JointPrior, count: int, rng: np.random.Generator) -> Array | None:
    """By rejection outside the support. None unless each parameter has a distribution of its own."""
    likelihood, graph = prior.likelihood, prior.likelihood.graph
    covered = sorted(entry for factor in prior.factors for entry in factor.entries)
    if covered != list(np.flatnonzero(likelihood.free)) or any(callable(factor.dist) for factor in prior.factors):
        return None
    with LOCK:
        batches = [_batch(factor, priors.expressed(graph, factor.dist, {}), count) for factor in prior.factors]
        if graph.x in ancestors(batches):
            return None
        propose = random_function(graph.data, batches)
    accepted: list[Array] = []
    for rounds in range(1, int(2 / LEAST_ACCEPTED)):
        values = np.tile(likelihood.held, (count, 1))
        try:
            for factor, batch in zip(prior.factors, propose(rng, *likelihood.arrays)):
                values[:, factor.entries] = batch.reshape(count, -1)
        except NotImplementedError:
            return None
        proposed = likelihood.layout.to_internal(values)
        accepted += [x for x in proposed if prior.problem.contains(x) and (prior.slack(x) > 0).all()]
        if len(accepted) >= count:
            return np.array(accepted[:count])
        if len(accepted) < LEAST_ACCEPTED * rounds * count:
            break
    return None


def _batch(factor: priors.Prior, dist: Variable, count: int) -> Variable:
    return change_dist_size(dist, (count, len(factor.entries) // priors.size_of(factor.dist)), expand=True)


def _by_nuts(prior: JointPrior, count: int, rng: np.random.Generator) -> Array:
    from arviz_stats.base import array_stats

    improper = ImproperPrior("The prior seems improper: chains that sample it alone do not settle. Narrow it.")
    options = {"chains": CHAINS, "tune": TUNE, "maxdepth": MAX_DEPTH, "target_accept": 0.9, "progress_bar": False}
    try:
        sampler = Sampler(Whitened(prior, with_likelihood=False))
        run = sampler.once(rng, draws=max(THINNING * -(-count // CHAINS), TUNE), **options)
    except (ValueError, RuntimeError) as error:  # the second is nutpie's, if it finds no point to start from
        raise improper from error
    x = sampler.draws(run).draws
    _refuse(prior.improper(x))
    if not array_stats.rhat(np.moveaxis(run.draws, -1, 0)).max() < AGREED:
        raise improper
    pooled = x.reshape(-1, x.shape[-1])
    return pooled[np.arange(count) * (len(pooled) // count)]
