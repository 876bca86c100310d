"""A network's kernels, compiled for the back end and joined by their own gradient.

Feature vectors are `(batch, copies, sites, d)` and outputs `(batch, copies, units)`. Each copy of
the network has weights of its own.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops

from tnframe.core.engine.arrays import NUMPY, Array, Namespace
from tnframe.core.engine.costs import cheapest_program, is_long_loop
from tnframe.core.engine.kernels import Trace, run_forward, run_reverse
from tnframe.core.engine.lowering import Stack
from tnframe.core.engine.steps import Rows
from tnframe.layers import backend
from tnframe.layers.backend import KERAS, compiled, float_info
from tnframe.layers.centring import centre, reverse_centre
from tnframe.layers.storage import Storage, pieces

type _Cotangents = list[tuple[Stack, Array]]


class Contraction:
    """A differentiable function from feature vectors and stored cores to outputs."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._program = program = cheapest_program(storage.network, None)
        self._sizes = program.plan.network.sizes
        self._data_nodes = range(len(storage.network.nodes), len(program.plan.network.nodes))
        self._core_stacks = [stack for stack in program.inputs if not self._holds_data(stack)]
        self._places = storage.places(self._core_stacks, self._sizes)
        degrees, count = storage.network.degrees, program.stages[-1].form.counts[-1]
        self._mask = None if degrees is None else np.isin(range(count), degrees)[:, None]
        self.is_halved = is_long_loop(program) and backend.can_halve()
        self._infer = compiled(lambda *inputs: self._forward(KERAS, *inputs, record=False)[0])
        self._record = compiled(functools.partial(self._forward, KERAS, record=True))
        # Compiled apart, so that a graph which needs only one of the two drops the other.
        self._to_vectors = compiled(functools.partial(self._reverse_to_vectors, KERAS))
        self._to_variables = compiled(lambda *both: self._of_variables(self._reverse(KERAS, *both)))

    def __call__(
        self, vectors: Array, basis: Array, kept: Array, variables: Sequence[Array], training: bool
    ) -> Array:
        """The outputs.

        Args:
            basis, kept: As for `centre`.
            training: Whether a gradient is likely to be needed. It is right either way.
        """

        def forward(*inputs: Array) -> tuple[Array, Any]:
            return self._record(*inputs) if training else (self._infer(*inputs), None)

        def reverse(cotangent: Array, saved: Any, *inputs: Array) -> list[Array]:
            saved = saved or self._record(*inputs)[1]
            _, basis, kept, *_ = inputs
            if backend.is_under_xla():
                # The caller's program drops what it does not use, so one trace serves both.
                found = self._reverse(KERAS, cotangent, saved)
                to_vectors = self._of_vectors(KERAS, found, basis, kept)
                to_variables = self._of_variables(found)
            else:
                to_vectors = self._to_vectors(cotangent, saved, basis, kept)
                to_variables = self._to_variables(cotangent, saved)
            return [to_vectors, ops.zeros_like(basis), ops.zeros_like(kept), *to_variables]

        joined = backend.with_gradient(forward, reverse)
        if not (self.is_halved and backend.is_plain_graph()):
            return joined(vectors, basis, kept, *variables)

        def half(cut: Callable[[Array, int], Array]) -> Array:
            own = kept if kept.shape[2] == 1 else cut(kept, 2)
            return joined(cut(vectors, 0), basis, own, *variables)

        return backend.in_halves(half, ops.shape(vectors)[0])

    def sensitivities(
        self, xp: Namespace, vectors: Array, basis: Array, variables: Sequence[Array]
    ) -> Array:
        """The derivative of each output to the vectors, as `(units, *vectors.shape)`."""
        on_numpy, kept = xp is NUMPY, xp.ones((1, 1, 1), vectors.dtype)
        record = functools.partial(self._forward, xp, record=True) if on_numpy else self._record
        reverse = functools.partial(self._reverse_to_vectors, xp) if on_numpy else self._to_vectors
        outputs, saved = record(vectors, basis, kept, *variables)
        picks = (np.broadcast_to(row, outputs.shape) for row in np.eye(outputs.shape[-1]))
        return np.stack([reverse(xp.array(p, vectors.dtype), saved, basis, kept) for p in picks])

    def run(
        self, xp: Namespace, centred: Array, variables: Sequence[Array], record: bool = False
    ) -> tuple[Array, Array, Trace]:
        """`value` (copies, units, batch), its `exponent` (copies, batch), and a trace."""
        data = Rows(xp)
        data.put(self._data_nodes, centred)
        cores = iter(self._stack_cores(xp, variables))
        inputs = [
            xp.transpose(data.take(stack.nodes)[:, :, : self._dim(stack)], self._data_axes(stack))
            if self._holds_data(stack)
            else next(cores)
            for stack in self._program.inputs
        ]
        value, exponent, trace = run_forward(xp, self._program, inputs, record)
        if self._mask is not None:
            value = xp.sum(xp.where(self._mask, value, 0), axis=2)
        return value, exponent, trace

    def _forward(
        self,
        xp: Namespace,
        vectors: Array,
        basis: Array,
        kept: Array,
        *variables: Array,
        record: bool,
    ) -> tuple[Array, tuple[Array, Trace]]:
        value, exponent, trace = self.run(xp, centre(xp, vectors, basis, kept), variables, record)
        return as_outputs(xp, value, exponent), (exponent, trace)

    def _reverse(self, xp: Namespace, cotangent: Array, saved: Any) -> _Cotangents:
        exponent, trace = saved
        scaled = _scale(xp, xp.transpose(cotangent, (1, 2, 0)), exponent[:, None])
        if self._mask is not None:
            scaled = xp.where(self._mask, scaled[:, :, None], 0)
        arrays = run_reverse(xp, self._program, trace, scaled)
        return list(zip(self._program.inputs, arrays, strict=True))

    def _reverse_to_vectors(
        self, xp: Namespace, cotangent: Array, saved: Any, basis: Array, kept: Array
    ) -> Array:
        return self._of_vectors(xp, self._reverse(xp, cotangent, saved), basis, kept)

    def _of_vectors(self, xp: Namespace, found: _Cotangents, basis: Array, kept: Array) -> Array:
        data = Rows(xp)
        for stack, array in found:
            if self._holds_data(stack):
                array = xp.transpose(array, np.argsort(self._data_axes(stack)).tolist())
                widths = [(0, 0)] * len(array.shape)
                widths[2] = 0, basis.shape[-1] - self._dim(stack)
                data.put(stack.nodes, xp.pad(array, widths))
        return reverse_centre(xp, data.take(self._data_nodes), basis, kept)

    def _of_variables(self, found: _Cotangents) -> list[Array]:
        stacks = [
            ops.reshape(ops.swapaxes(array, 0, 1), (self._storage.copies, -1))
            for stack, array in found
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

    def _data_axes(self, stack: Stack) -> tuple[int, ...]:
        """From `(sites, copies, d, batch)`, where a degree may come before the batch."""
        batch = (3,) if self._mask is None else (3, 4)
        return (0, 1, *(new for axis in stack.axes[0] for new in (batch if axis else (2,))))

    def _dim(self, stack: Stack) -> int:
        return self._program.plan.network.shape(stack.nodes[0])[0]


def as_outputs(xp: Namespace, value: Array, exponent: Array) -> Array:
    # Overflow shows as infinity. Underflow would pass for 0.
    lost = (value != 0) & (exponent[:, None] <= float_info(value).minexp)
    return xp.transpose(xp.where(lost, np.nan, _scale(xp, value, exponent[:, None])), (2, 0, 1))


def _scale(xp: Namespace, value: Array, exponent: Array) -> Array:
    """`value * 2**exponent`, in two halves so that each factor is a normal float."""
    limit = float_info(value).maxexp - 2
    for half in (exponent // 2, exponent - exponent // 2):
        value = value * xp.power_of_two(xp.clip(half, -limit, limit), value)
    return value
