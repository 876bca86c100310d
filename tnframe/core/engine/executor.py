"""Runs a plan one step at a time."""

import math
from collections.abc import Sequence

from tnframe.core.engine.arrays import NUMPY, Array, Namespace
from tnframe.core.engine.pairwise import Semiring, Tensor, contract_step, scale_down, scale_exponent
from tnframe.core.network.plan import Plan


def contract(
    plan: Plan,
    arrays: Sequence[Array],
    xp: Namespace = NUMPY,
    semiring: Semiring = "sum",
    rescale: bool = True,
) -> tuple[Array, Array]:
    """Contracts one array for each node of the plan's network.

    Args:
        rescale: Whether to keep each step's result in range. A few nodes do without.

    Returns:
        `(value, log_scale)`, where the result is `value * exp(log_scale)`. With data attached,
        `log_scale` has one entry a sample, and the samples are the last axis of `value`.
    """
    nodes = zip(arrays, plan.network.nodes, strict=True)
    values = dict(enumerate(Tensor(array, node.indices) for array, node in nodes))
    total = 0
    for value, step in zip(plan.results, plan.steps, strict=True):
        operands = [values.pop(operand) for operand in step.operands]
        result = contract_step(xp, operands, step.indices, semiring)
        values[value] = result
        if not rescale:
            continue
        separate = tuple(index for index in step.indices if index == plan.network.batch)
        exponent = scale_exponent(xp, result, separate)
        values[value] = Tensor(scale_down(xp, result, exponent, separate), step.indices)
        total = total + exponent
    return values[plan.results[-1]].array, xp.multiply(total, math.log(2))
