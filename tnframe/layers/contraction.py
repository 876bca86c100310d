"""A network's kernels, compiled for the back end and joined by their own gradient."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from tnframe.core.engine.arrays import Array
from tnframe.core.engine.kernels import Record, Rows, run_forward, run_reverse
from tnframe.core.engine.lowering import Program, Stack, lower
from tnframe.core.engine.pairwise import Tensor, contract_pair
from tnframe.core.network.graph import Network
from tnframe.core.network.planner import plan_contraction
from tnframe.core.network.rewrites import attach_data, pad_evenly
from tnframe.layers.backend import KERAS, compiled, float_info, with_gradient
from tnframe.layers.storage import Storage, pieces

# Starting and compiling a stage is worth about this much arithmetic.
_FLOPS_PER_STAGE = 1e7
_SITE_VECTORS = ("site", "component", "row")


@functools.lru_cache(maxsize=16)
def cheapest_program(network: Network) -> Program:
    """The program for the network as it is, or padded with zeros where that makes cores alike."""
    versions = dict.fromkeys([network, pad_evenly(network)])
    programs = (lower(plan_contraction(attach_data(version))) for version in versions)
    return min(programs, key=lambda p: p.plan.flops + _FLOPS_PER_STAGE * len(p.stages))


class Contraction:
    """A differentiable function from feature vectors and stored cores to outputs."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._program = program = cheapest_program(storage.network)
        self._sizes = program.plan.network.sizes
        self._data_nodes = range(len(storage.network.nodes), len(program.plan.network.nodes))
        self._core_stacks = [stack for stack in program.inputs if not self._holds_data(stack)]
        self._places = storage.places(self._core_stacks, self._sizes)
        self._infer = compiled(lambda *inputs: self._forward(*inputs, record=False)[0])
        self._record = compiled(functools.partial(self._forward, record=True))
        # Compiled apart, so that a graph which needs only one of the two drops the other.
        self._to_vectors = compiled(self._reverse_to_vectors)
        self._to_variables = compiled(self._reverse_to_variables)

    def __call__(
        self, vectors: Array, basis: Array, kept: Array, variables: Sequence[Array], training: bool
    ) -> Array:
        """Maps `(batch, sites, d)` to `(batch, units)`.

        Args:
            basis: The matrix that takes each site's vector to the basis of the stored cores.
            kept: Dropout's factors `(sites, batch)`, or one factor of shape `(1, 1)`.
            training: Whether a gradient is likely to be needed. It is right either way.
        """

        def forward(*inputs: Array) -> tuple[Array, Any]:
            return self._record(*inputs) if training else (self._infer(*inputs), None)

        def reverse(cotangent: Array, trace: Any, *inputs: Array) -> list[Array]:
            trace = trace or self._record(*inputs)[1]
            _, basis, kept, *_ = inputs
            to_vectors = self._to_vectors(cotangent, trace, basis, kept)
            constants = [ops.zeros_like(basis), ops.zeros_like(kept)]
            return [to_vectors, *constants, *self._to_variables(cotangent, trace)]

        return with_gradient(forward, reverse)(vectors, basis, kept, *variables)

    def _forward(
        self, vectors: Array, basis: Array, kept: Array, *variables: Array, record: bool
    ) -> tuple[Array, tuple[Array, list[Record]]]:
        data = Rows(KERAS)
        centred = _multiply(basis, ops.transpose(vectors, (1, 2, 0)))
        data.put(self._data_nodes, _drop(centred, kept))
        cores = iter(self._stack_cores(variables))
        inputs = [
            ops.transpose(data.take(stack.nodes)[:, : self._dim(stack)], _with_lane(stack))
            if self._holds_data(stack)
            else next(cores)
            for stack in self._program.inputs
        ]
        value, exponent, records = run_forward(KERAS, self._program, inputs, record)
        # Overflow shows as infinity. Underflow would pass for 0.
        lost = (value != 0) & (exponent <= float_info(value).minexp)
        outputs = ops.where(lost, np.nan, _scale(value, exponent))
        return ops.transpose(outputs), (exponent, records)

    def _reverse(self, cotangent: Array, trace: Any) -> list[tuple[Stack, Array]]:
        exponent, records = trace
        scaled = _scale(ops.transpose(cotangent), exponent)
        arrays = run_reverse(KERAS, self._program, records, scaled)
        return list(zip(self._program.inputs, arrays, strict=True))

    def _reverse_to_vectors(self, cotangent: Array, trace: Any, basis: Array, kept: Array) -> Array:
        data = Rows(KERAS)
        for stack, array in self._reverse(cotangent, trace):
            if self._holds_data(stack):
                array = ops.transpose(array, np.argsort(_with_lane(stack)).tolist())
                padding = basis.shape[1] - self._dim(stack)
                data.put(stack.nodes, ops.pad(array, [(0, 0), (0, padding), (0, 0)]))
        centred = _drop(data.take(self._data_nodes), kept)
        return ops.transpose(_multiply(ops.swapaxes(basis, 1, 2), centred), (2, 0, 1))

    def _reverse_to_variables(self, cotangent: Array, trace: Any) -> list[Array]:
        stacks = self._reverse(cotangent, trace)
        flat = [ops.reshape(array, (-1,)) for stack, array in stacks if not self._holds_data(stack)]
        if self._places is None:
            return flat
        lengths = self._storage.lengths
        places = np.concatenate([table.ravel() for table in self._places])
        sums = ops.segment_sum(ops.concatenate(flat), places, num_segments=sum(lengths) + 1)
        return pieces(sums[1:], lengths)

    def _stack_cores(self, variables: Sequence[Array]) -> list[Array]:
        if self._places is None:
            shapes = (self._storage.shape(stack, self._sizes) for stack in self._core_stacks)
            return list(map(ops.reshape, variables, shapes))
        entries = ops.pad(ops.concatenate(variables), [(1, 0)])
        return [ops.take(entries, table, axis=0) for table in self._places]

    def _holds_data(self, stack: Stack) -> bool:
        return stack.nodes[0] in self._data_nodes

    def _dim(self, stack: Stack) -> int:
        return self._program.plan.network.shape(stack.nodes[0])[0]


# Layers of one shape share their compiled code.
contraction_of = functools.lru_cache(maxsize=16)(Contraction)


def _with_lane(stack: Stack) -> tuple[int, ...]:
    return (0, *(axis + 1 for axis in stack.axes[0]))


def _multiply(matrices: Array, vectors: Array) -> Array:
    left = Tensor(matrices, ("site", "component", "old"))
    return contract_pair(KERAS, left, Tensor(vectors, ("site", "old", "row")), _SITE_VECTORS).array


def _drop(centred: Array, kept: Array) -> Array:
    """Applies dropout to all components but the constant one."""
    varying = np.arange(centred.shape[1])[:, None] > 0
    return ops.where(varying, centred * kept[:, None, :], centred)


def _scale(value: Array, exponent: Array) -> Array:
    """`value * 2**exponent`, in two halves so that each factor is a normal float."""
    limit = float_info(value).maxexp - 2
    for half in (exponent // 2, exponent - exponent // 2):
        value = value * KERAS.power_of_two(ops.clip(half, -limit, limit), value)
    return value
