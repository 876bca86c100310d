"""An optimizer on tnframe's canonical forms and environments."""

from collections.abc import Generator

import attrs
import numpy as np

from tnframe import trees


@attrs.frozen(kw_only=True)
class Steepest(trees.TreeOptimizer):
    """Visits each core in turn, and takes one Newton step along its gradient."""

    def steps(self, problem: trees.TreeProblem) -> int:
        return len(problem.tree.order)

    def updates(self, problem: trees.TreeProblem) -> Generator[float]:
        with problem.environments() as (cache, loss):
            while True:
                for node in cache.centres():
                    local = trees.LocalMap(cache, node)
                    here = loss(local.apply(local.value))
                    gradient = local.transpose(here.gradient)
                    curvature = here.curvature(local.apply(gradient))
                    length = np.vdot(gradient, gradient) / (curvature or np.inf)
                    problem.tree.set_centre(node, local.value - length * gradient)
                    yield here.value
