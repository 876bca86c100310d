"""Contraction that keeps degrees apart.

A tensor with the index `DEGREE` is a polynomial, and a product of two is their convolution.
"""

from collections.abc import Sequence

import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array, Namespace
from tnframe.core.engine.pairwise import Tensor, arrange, contract_pair, reduce_to
from tnframe.core.network.graph import Indices
from tnframe.core.network.plan import Plan, partial_results

DEGREE, _OFFSET = "degree", "offset"
_ZERO_EXPONENT = -1e12


def with_degree(indices: Indices, batch: str | None) -> Indices:
    """Puts the degree beside the batch, so that the two make one side of a matrix product."""
    return tuple(name for index in indices for name in [DEGREE] * (index == batch) + [index])


def count_degrees(plan: Plan, evenly: bool = False) -> dict[int, int]:
    """How many degrees each value of a plan holds: none without the network's `degrees`.

    Steps along a chain, or with `evenly` all, get the full number at once, which makes them alike.
    """
    network = plan.network
    counts = dict.fromkeys(range(plan.results.stop), 0)
    if network.degrees is None:
        return counts
    full = max(network.degrees) + 1
    counts |= dict.fromkeys(network.holders[str(network.batch)], 2)
    for value in plan.results:
        if graded := [item for item in plan.step(value).operands if counts[item]]:
            on_chain = len({item in plan.results for item in graded}) > 1
            reach = 1 + sum(counts[item] - 1 for item in graded)
            counts[value] = full if evenly or on_chain else min(full, reach)
    return counts


def _count(tensor: Tensor) -> int:
    return tensor.array.shape[tensor.indices.index(DEGREE)]


def _windows(xp: Namespace, tensor: Tensor, starts: range, count: int) -> list[Array]:
    """For each start, `count` degrees from it on. Those that the tensor lacks are zero."""
    axis, low = tensor.indices.index(DEGREE), -min(starts)
    widths = [(0, 0)] * len(tensor.indices)
    widths[axis] = low, max(0, max(starts) + count - _count(tensor))
    padded = xp.pad(tensor.array, widths) if any(widths[axis]) else tensor.array
    return [padded[(*[slice(None)] * axis, slice(low + s, low + s + count))] for s in starts]


def _resized(xp: Namespace, tensor: Tensor, count: int) -> Tensor:
    return Tensor(_windows(xp, tensor, range(1), count)[0], tensor.indices)


def _shifted(xp: Namespace, tensor: Tensor, starts: range, count: int) -> Tensor:
    axis, indices = tensor.indices.index(DEGREE), tensor.indices
    stack = xp.stack(_windows(xp, tensor, starts, count), axis=axis)
    return Tensor(stack, (*indices[:axis], _OFFSET, *indices[axis:]))


def _as_offsets(indices: Indices) -> Indices:
    return tuple(_OFFSET if index == DEGREE else index for index in indices)


def _factors(xp: Namespace, pair: Sequence[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """Two tensors whose plain contraction is the pair's convolution, to `count` degrees."""
    short, long = sorted(pair, key=_count)
    count = min(count, _count(short) + _count(long) - 1)
    shifted = _shifted(xp, long, range(0, -_count(short), -1), count)
    return Tensor(short.array, _as_offsets(short.indices)), shifted


def _are_graded(*tensors: Tensor) -> bool:
    return all(DEGREE in tensor.indices for tensor in tensors)


def _orders(operands: Sequence[Tensor], result: Indices) -> list[Indices]:
    """The indices after each pairwise product, with the degree and the batch at the back."""
    *partials, _ = partial_results([operand.indices for operand in operands], result)
    back = result[result.index(DEGREE) :][:2]
    return [*(tuple(sorted(order, key=back.__contains__)) for order in partials), result]


def _partials(
    xp: Namespace, operands: Sequence[Tensor], result: Indices, count: int
) -> list[Tensor]:
    partials = [operands[0]]
    for right, order in zip(operands[1:], _orders(operands, result), strict=False):
        pair = partials[-1], right
        partials.append(
            contract_pair(xp, *(_factors(xp, pair, count) if _are_graded(*pair) else pair), order)
        )
    return partials


def graded_step(xp: Namespace, operands: Sequence[Tensor], result: Indices, count: int) -> Tensor:
    """As `contract_step`, for a result with `count` degrees."""
    return _resized(xp, reduce_to(xp, _partials(xp, operands, result, count)[-1], result), count)


def reverse_graded_step(
    xp: Namespace, operands: Sequence[Tensor], cotangent: Tensor
) -> list[Array]:
    """As `reverse_step`."""
    *lefts, whole = _partials(xp, operands, cotangent.indices, _count(cotangent))
    cotangent, found = _resized(xp, cotangent, _count(whole)), []
    for left, right in zip(reversed(lefts), reversed(operands), strict=False):
        found.append(_cotangent_of(xp, right, left, cotangent))
        cotangent = Tensor(_cotangent_of(xp, left, right, cotangent), left.indices)
    return [arrange(xp, cotangent, operands[0].indices), *reversed(found)]


def _cotangent_of(xp: Namespace, own: Tensor, other: Tensor, cotangent: Tensor) -> Array:
    if not _are_graded(own, other):
        return contract_pair(xp, cotangent, other, own.indices).array
    # Of the cotangent and the other factor, the one that is shifted should be the smaller.
    size, other_size = (np.prod([n or 1 for n in t.array.shape]) for t in (cotangent, other))
    if size * _count(other) / _count(cotangent) < other_size * _count(cotangent) / _count(other):
        shifted = _shifted(xp, cotangent, range(_count(other)), _count(own))
        return contract_pair(
            xp, Tensor(other.array, _as_offsets(other.indices)), shifted, own.indices
        ).array
    shifted = _shifted(xp, other, range(0, -_count(own), -1), _count(cotangent))
    return contract_pair(xp, cotangent, shifted, _as_offsets(own.indices)).array


def contract_by_degree(plan: Plan, arrays: Sequence[Array], count: int) -> tuple[Array, Array]:
    """Runs a plan on NumPy, with a scale for each degree and sample.

    Args:
        arrays: One for each node. Those of the data have the axis `DEGREE` before the batch.

    Returns:
        `(value, log_scale)`, whose last axes are the degree and the batch.
    """
    batch = str(plan.network.batch)
    axes = (DEGREE, batch)

    def rescaled(tensor: Tensor, exponent: Array) -> tuple[Tensor, Array]:
        if not _are_graded(tensor):
            return tensor, 0.0
        peak = reduce_to(NUMPY, Tensor(np.abs(tensor.array), tensor.indices), axes, "max").array
        own = NUMPY.exponent(peak)
        scaled = contract_pair(
            NUMPY, tensor, Tensor(NUMPY.power_of_two(-own, peak), axes), tensor.indices
        )
        return scaled, np.where(peak > 0, exponent + own, _ZERO_EXPONENT)

    def multiply(
        pair: Sequence[Tensor], exponents: Sequence[Array], order: Indices
    ) -> tuple[Tensor, Array]:
        if not _are_graded(*pair):
            return contract_pair(NUMPY, pair[0], pair[1], order), exponents[0] + exponents[1]
        short, shifted = _factors(NUMPY, pair, count)
        # Above zero's exponent, so that the degrees that padding adds count as zero.
        first, second = _factors(
            NUMPY, [Tensor(e - _ZERO_EXPONENT, axes) for e in exponents], count
        )
        sums = first.array[:, None] + second.array
        top = sums.max(axis=0)
        weights = Tensor(np.exp2(sums - top, dtype=short.array.dtype), second.indices)
        shifted = contract_pair(NUMPY, shifted, weights, shifted.indices)
        return contract_pair(NUMPY, short, shifted, order), top + 2 * _ZERO_EXPONENT

    nodes = zip(arrays, plan.network.nodes, strict=True)
    values = dict(
        enumerate(rescaled(Tensor(a, with_degree(n.indices, batch)), 0.0) for a, n in nodes)
    )
    for value, step in zip(plan.results, plan.steps, strict=True):
        operands, exponents = zip(*map(values.pop, step.operands), strict=True)
        result = with_degree(step.indices, batch)
        orders = (
            _orders(operands, result)
            if DEGREE in result
            else partial_results([o.indices for o in operands], result)
        )
        left, exponent = operands[0], exponents[0]
        for right, other, order in zip(operands[1:], exponents[1:], orders, strict=False):
            left, exponent = multiply((left, right), (exponent, other), order)
        values[value] = rescaled(reduce_to(NUMPY, left, result), exponent)
    tensor, exponent = values[plan.results[-1]]
    return tensor.array[..., :count, :], exponent[:count] * np.log(2)
