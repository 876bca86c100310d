"""A network's kernels, compiled for the back end and joined by their own gradient.

Feature vectors are `(batch, copies, sites, d)` and outputs `(batch, copies, units)`. Each copy of
the network has weights of its own.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.costs import cheapest_program
from tnframe.core.engine.kernels import Trace, run_forward, run_reverse
from tnframe.core.engine.lowering import Stack
from tnframe.core.engine.pairwise import Tensor, contract_pair
from tnframe.core.engine.steps import Rows
from tnframe.layers.backend import KERAS, compiled, float_info, with_gradient
from tnframe.layers.storage import Storage, pieces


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
        """The outputs.

        Args:
            basis: The matrix that takes each site's vector to the basis of the stored cores.
            kept: Dropout's factors, which broadcast to `(sites, copies, batch)`.
            training: Whether a gradient is likely to be needed. It is right either way.
        """

        def forward(*inputs: Array) -> tuple[Array, Any]:
            return self._record(*inputs) if training else (self._infer(*inputs), None)

        def reverse(cotangent: Array, saved: Any, *inputs: Array) -> list[Array]:
            saved = saved or self._record(*inputs)[1]
            _, basis, kept, *_ = inputs
            to_vectors = self._to_vectors(cotangent, saved, basis, kept)
            constants = [ops.zeros_like(basis), ops.zeros_like(kept)]
            return [to_vectors, *constants, *self._to_variables(cotangent, saved)]

        return with_gradient(forward, reverse)(vectors, basis, kept, *variables)

    def run(
        self, xp: Namespace, centred: Array, variables: Sequence[Array], record: bool = False
    ) -> tuple[Array, Array, Trace]:
        """`value` (copies, units, batch), its `exponent` (copies, batch), and a trace."""
        data = Rows(xp)
        data.put(self._data_nodes, centred)
        cores = iter(self._stack_cores(xp, variables))
        inputs = [
            xp.transpose(data.take(stack.nodes)[:, :, : self._dim(stack)], _all_axes(stack))
            if self._holds_data(stack)
            else next(cores)
            for stack in self._program.inputs
        ]
        return run_forward(xp, self._program, inputs, record)

    def _forward(
        self, vectors: Array, basis: Array, kept: Array, *variables: Array, record: bool
    ) -> tuple[Array, tuple[Array, Trace]]:
        centred = drop(centre(KERAS, vectors, basis), kept)
        value, exponent, trace = self.run(KERAS, centred, variables, record)
        return as_outputs(value, exponent), (exponent, trace)

    def _reverse(self, cotangent: Array, saved: Any) -> list[tuple[Stack, Array]]:
        exponent, trace = saved
        scaled = _scale(ops.transpose(cotangent, (1, 2, 0)), exponent[:, None])
        arrays = run_reverse(KERAS, self._program, trace, scaled)
        return list(zip(self._program.inputs, arrays, strict=True))

    def _reverse_to_vectors(self, cotangent: Array, saved: Any, basis: Array, kept: Array) -> Array:
        data = Rows(KERAS)
        for stack, array in self._reverse(cotangent, saved):
            if self._holds_data(stack):
                array = ops.transpose(array, np.argsort(_all_axes(stack)).tolist())
                padding = basis.shape[1] - self._dim(stack)
                data.put(stack.nodes, ops.pad(array, [(0, 0), (0, 0), (0, padding), (0, 0)]))
        centred = drop(data.take(self._data_nodes), kept)
        return ops.transpose(_multiply(KERAS, ops.swapaxes(basis, 1, 2), centred), (3, 1, 0, 2))

    def _reverse_to_variables(self, cotangent: Array, saved: Any) -> list[Array]:
        stacks = [
            ops.reshape(ops.swapaxes(array, 0, 1), (self._storage.copies, -1))
            for stack, array in self._reverse(cotangent, saved)
            if not self._holds_data(stack)
        ]
        if self._places is not None:
            lengths = self._storage.lengths
            places = np.concatenate([table.ravel() for table in self._places])
            entries = ops.transpose(ops.concatenate(stacks, axis=1))
            sums = ops.segment_sum(entries, places, num_segments=sum(lengths) + 1)
            stacks = [ops.transpose(piece) for piece in pieces(sums[1:], lengths)]
        return [ops.reshape(stack, (-1,)) for stack in stacks]

    def _stack_cores(self, xp: Namespace, variables: Sequence[Array]) -> list[Array]:
        copies = self._storage.copies
        if self._places is None:
            shapes = ((copies, *self._storage.shape(s, self._sizes)) for s in self._core_stacks)
            stacks = list(map(xp.reshape, variables, shapes))
        else:
            entries = xp.concatenate([xp.reshape(v, (copies, -1)) for v in variables], axis=1)
            stacks = [xp.take(xp.pad(entries, [(0, 0), (1, 0)]), t, axis=1) for t in self._places]
        return [xp.swapaxes(stack, 0, 1) for stack in stacks]

    def _holds_data(self, stack: Stack) -> bool:
        return stack.nodes[0] in self._data_nodes

    def _dim(self, stack: Stack) -> int:
        return self._program.plan.network.shape(stack.nodes[0])[0]


def centre(xp: Namespace, vectors: Array, basis: Array) -> Array:
    """The vectors in the stored cores' basis, as `(sites, copies, d, batch)`."""
    return _multiply(xp, basis, xp.transpose(vectors, (2, 1, 3, 0)))


def drop(centred: Array, kept: Array) -> Array:
    """Applies dropout to all components but the constant one."""
    varying = np.arange(centred.shape[2])[:, None] > 0
    return ops.where(varying, centred * kept[:, :, None], centred)


def as_outputs(value: Array, exponent: Array) -> Array:
    # Overflow shows as infinity. Underflow would pass for 0.
    lost = (value != 0) & (exponent[:, None] <= float_info(value).minexp)
    return ops.transpose(ops.where(lost, np.nan, _scale(value, exponent[:, None])), (2, 0, 1))


def _all_axes(stack: Stack) -> tuple[int, ...]:
    return (0, 1, *(axis + 2 for axis in stack.axes[0]))


def _multiply(xp: Namespace, matrices: Array, vectors: Array) -> Array:
    left = Tensor(matrices, ("site", "new", "old"))
    right = Tensor(vectors, ("site", "copy", "old", "row"))
    return contract_pair(xp, left, right, ("site", "copy", "new", "row")).array


def _scale(value: Array, exponent: Array) -> Array:
    """`value * 2**exponent`, in two halves so that each factor is a normal float."""
    limit = float_info(value).maxexp - 2
    for half in (exponent // 2, exponent - exponent // 2):
        value = value * KERAS.power_of_two(ops.clip(half, -limit, limit), value)
    return value
