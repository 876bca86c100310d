"""What a network costs to run, and the cheapest program for it."""

import functools
from typing import Literal

import attrs

from tnframe.core.engine.lowering import Program, lower
from tnframe.core.network.doubling import plan_doubled
from tnframe.core.network.graph import Network
from tnframe.core.network.plan import USUAL_BATCH, Plan
from tnframe.core.network.planner import plan_contraction
from tnframe.core.network.rewrites import attach_data, pad_evenly

# Starting and compiling a stage, and one turn of a loop, are worth about this much arithmetic.
_FLOPS_PER_STAGE, _FLOPS_PER_TURN = 1e7, 1e6
_FEW_STAGES = 16
# For each row. With less in a turn, its fixed cost outweighs its arithmetic.
_FLOPS_OF_A_LONG_LOOP, _FLOPS_OF_A_HEAVY_TURN = 1e6, 5e3

# What a tree's double takes for each feature, if it is the double that runs.
type Doubled = Literal["matrices", "vectors"] | None


@functools.lru_cache(maxsize=16)
def cheapest_program(network: Network, doubled: Doubled, /) -> Program:
    """Tries the network padded so that its cores are alike, and an irregular one as a weave."""

    def plan(version: Network, weights_first: bool = True) -> Plan:
        if doubled:
            return plan_doubled(version, doubled == "vectors")
        return plan_contraction(attach_data(version), weights_first)

    versions = list(dict.fromkeys([network, pad_evenly(network)]))
    programs = [lower(plan(version)) for version in versions]
    if min(len(program.stages) for program in programs) > _FEW_STAGES:
        programs.append(lower(plan(versions[-1], weights_first=False), weave=2 if doubled else 1))
    return min(programs, key=_effort)


def _effort(program: Program) -> float:
    woven = program.weave.stages if program.weave else ()
    turns = sum(len(stage.values) for stage in woven)
    stages = len(program.stages) + len(woven)
    return program.plan.flops + _FLOPS_PER_STAGE * stages + _FLOPS_PER_TURN * turns


def is_long_loop(program: Program) -> bool:
    """Whether there is much to do, and most steps wait for the one before."""
    in_series = sum(len(stage.values) for stage in program.stages if stage.carry is not None)
    least = max(_FLOPS_OF_A_LONG_LOOP, _FLOPS_OF_A_HEAVY_TURN * in_series)
    return program.plan.flops > least * USUAL_BATCH and 2 * in_series > len(program.plan.steps)


@attrs.frozen
class Cost:
    """What a network needs, known without its weights.

    Attributes:
        flops: The operations for each row in a forward pass. Training takes about three times that.
        peak_bytes: The memory of a training step in float32, with Adam's state.
    """

    parameters: int
    flops: int
    peak_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.parameters:,} parameters, {self.flops:,} FLOPs a row, "
            f"{self.peak_bytes // 10**6 + 1:,} MB to train"
        )


def cost(network: Network, batch_size: int = USUAL_BATCH, doubled: Doubled = None) -> Cost:
    """Estimates the needs of a network, or of a tree's double. A layer has `layer.network`."""
    if network.truncation is None:
        plan = cheapest_program(network, doubled).plan
        sizes = {**plan.network.sizes, str(plan.network.batch): batch_size}
        plan = Plan(attrs.evolve(plan.network, sizes=sizes), plan.steps)
        flops, entries = plan.flops // batch_size, plan.peak_entries
        # Each degree has messages of its own, and a product of two takes a copy for each.
        count = max(network.degrees or [0]) + 1
        flops, entries = flops * count, entries * count * (1 + count // 8)
    else:
        bond = max((network.sizes[index] for index in network.bonds), default=1)
        reach = min(len(network.truncation.rows), len(network.truncation.rows[0])) // 2
        side = min(network.truncation.max_bond, bond**reach) * bond
        # A site takes a few products and an eigendecomposition of that side, in double precision.
        flops = len(network.nodes) * side**3 * (6 * bond + 10)
        entries = 2 * batch_size * len(network.nodes) * side**2 * (4 * bond + 6)
    return Cost(network.parameter_count, flops, 4 * (entries + 3 * network.parameter_count))
