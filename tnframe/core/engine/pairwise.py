"""The arithmetic of one step: contraction, its reverse, and rescaling."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.network.graph import Indices
from tnframe.core.network.plan import USUAL_BATCH, partial_results

type Semiring = Literal["sum", "max"]

# A matrix with so few entries is applied faster entry by entry than by a matrix product.
_TINY = 9
# So is one of these for each sample, where a product would first have to move the samples' axis.
SMALL_MATRIX = 300


class Tensor(NamedTuple):
    """An array with a name for each axis."""

    array: Array
    indices: Indices


def contract_pair(
    xp: Namespace, left: Tensor, right: Tensor, result: Indices, semiring: Semiring = "sum"
) -> Tensor:
    """Multiplies two tensors, and reduces over the indices that `result` lacks."""
    left = reduce_to(xp, left, _among(left.indices, right.indices + result), semiring)
    right = reduce_to(xp, right, _among(right.indices, left.indices + result), semiring)
    rows, columns = _without(left.indices, right.indices), _without(right.indices, left.indices)
    inner = _without(max(left, right, key=_volume).indices, result)
    smallest, limit = _volume(left, rows + inner), _TINY
    if left.indices[-1:] == right.indices[-1:] == result[-1:] and left.array.shape[-1:] != (1,):
        product = _volume(left, rows) * _volume(right, columns)
        smallest, limit = min(smallest, _volume(right, inner + columns), product), SMALL_MATRIX
    if semiring == "sum" and rows and columns and inner and smallest > limit:
        return _by_matmul(xp, left, right, inner, result)

    # Reducing in the larger operand's own order spares it a transposition.
    larger = max(left, right, key=_volume).indices
    order = _without(result, larger) + larger if inner else result
    first, second = _spread(xp, left, order), _spread(xp, right, order)
    if semiring == "sum" and inner:
        summed = xp.sum_products(first, second, tuple(map(order.index, inner)))
        return reduce_to(xp, Tensor(summed, _among(order, result)), result)
    return reduce_to(xp, Tensor(first * second, order), result, semiring)


def _by_matmul(
    xp: Namespace, left: Tensor, right: Tensor, inner: Indices, result: Indices
) -> Tensor:
    shared = _among(_among(result, left.indices), right.indices)
    rows, columns = _without(left.indices, right.indices), _without(right.indices, left.indices)

    def moved(first: Tensor, second: Tensor, rows: Indices, columns: Indices) -> float:
        """The work of transposing for the product `first @ second`."""
        product = _volume(first, shared + rows) * _volume(second, columns)
        return (
            _volume(first) * _effort(first.indices, shared + rows + inner)
            + _volume(second) * _effort(second.indices, shared + inner + columns)
            + product * _effort(shared + rows + columns, result)
        )

    if moved(right, left, columns, rows) < moved(left, right, rows, columns):
        left, right, rows, columns = right, left, columns, rows
    sizes = _sizes(xp, left) | _sizes(xp, right)

    def as_matrices(tensor: Tensor, *groups: Indices) -> Array:
        array = arrange(xp, tensor, sum(groups, ()))
        shape = [math.prod(sizes[index] for index in group) for group in groups if group]
        return xp.reshape(array, shape)

    product = xp.matmul(
        as_matrices(left, shared, rows, inner), as_matrices(right, shared, inner, columns)
    )
    order = shared + rows + columns
    product = xp.reshape(product, [sizes[index] for index in order])
    return reduce_to(xp, Tensor(product, order), result)


def _effort(order: Indices, wanted: Indices) -> int:
    """A transposition that keeps the last axis copies whole rows, which is several times faster."""
    return (order != wanted) + 3 * (order[-1] != wanted[-1])


def contract_step(
    xp: Namespace, operands: Sequence[Tensor], result: Indices, semiring: Semiring = "sum"
) -> Tensor:
    """Contracts `operands` from left to right."""
    if len(operands) == 1:
        return reduce_to(xp, operands[0], result, semiring)
    left = _partials(xp, operands, result, semiring)[-1]
    return contract_pair(xp, left, operands[-1], result, semiring)


def reverse_step(xp: Namespace, operands: Sequence[Tensor], cotangent: Tensor) -> list[Array]:
    """The cotangent of each operand of a step, given that of its result."""
    if len(operands) == 1:
        return [arrange(xp, cotangent, operands[0].indices)]
    *others, last = operands
    left = _partials(xp, operands, cotangent.indices, "sum")[-1]
    to_others = reverse_step(xp, others, contract_pair(xp, cotangent, last, left.indices))
    own = _without(cotangent.indices, left.indices)
    final = _without(others[-1].indices, cotangent.indices)
    is_outer = len(others) > 1 and all(set(t.indices) <= set(left.indices) for t in others)
    if not is_outer or _volume(cotangent, own) > _volume(others[-1], final):
        return [*to_others, contract_pair(xp, cotangent, left, last.indices).array]
    # The cotangent can stand in for the last vector at no extra size, so that one outer product
    # serves two GEMMs and none is transposed. A compiler drops the results that are not used.
    spread = [cotangent, *others[:-1]]
    if math.prod(_volume(t, _without(t.indices, cotangent.indices)) for t in others[:-1]) <= _TINY:
        to_others[-1] = contract_step(xp, [*spread, last], others[-1].indices).array
    return [*to_others, contract_step(xp, [*spread, others[-1]], last.indices).array]


def _partials(
    xp: Namespace, operands: Sequence[Tensor], result: Indices, semiring: Semiring
) -> list[Tensor]:
    """The left operand of each pairwise contraction of a step."""
    partials = [operands[0]]
    orders = partial_results([operand.indices for operand in operands], result)
    for operand, order in zip(operands[1:-1], orders, strict=False):
        # Indices that all operands share keep their place at the front or the back.
        shared = _among(order, _among(partials[-1].indices, operand.indices))
        back = _among(operand.indices[-1:], shared)
        front = _without(shared, back)
        order = front + _without(order, shared) + back
        partials.append(contract_pair(xp, partials[-1], operand, order, semiring))
    return partials


def scale_exponent(xp: Namespace, tensor: Tensor, separate: Indices) -> Array:
    """The binary exponent of the largest entry, for each value of the `separate` indices."""
    magnitude = Tensor(xp.abs(tensor.array), tensor.indices)
    return xp.exponent(reduce_to(xp, magnitude, separate, "max").array)


def scale_down(xp: Namespace, tensor: Tensor, exponent: Array, separate: Indices) -> Array:
    """Divides by 2**exponent, which rounds nothing."""
    return times(xp, tensor, Tensor(xp.power_of_two(-exponent, tensor.array), separate))


def times(xp: Namespace, tensor: Tensor, factor: Tensor) -> Array:
    return tensor.array * _spread(xp, factor, tensor.indices)


def reduce_to(xp: Namespace, tensor: Tensor, result: Indices, semiring: Semiring = "sum") -> Tensor:
    """Reduces over the indices that `result` lacks, and puts the others in its order."""
    if axes := tuple(axis for axis, index in enumerate(tensor.indices) if index not in result):
        reduced = getattr(xp, semiring)(tensor.array, axis=axes)
        tensor = Tensor(reduced, _among(tensor.indices, result))
    return Tensor(arrange(xp, tensor, result), result)


def arrange(xp: Namespace, tensor: Tensor, order: Indices) -> Array:
    if order == tensor.indices:
        return tensor.array
    return xp.transpose(tensor.array, [tensor.indices.index(index) for index in order])


def _spread(xp: Namespace, tensor: Tensor, order: Indices) -> Array:
    """Arranges a tensor to broadcast against one with the indices `order`."""
    sizes = _sizes(xp, tensor)
    array = arrange(xp, tensor, _among(order, tensor.indices))
    return (
        array if len(sizes) == len(order) else xp.reshape(array, [sizes.get(i, 1) for i in order])
    )


def _sizes(xp: Namespace, tensor: Tensor) -> dict[str, Array]:
    return dict(zip(tensor.indices, xp.shape(tensor.array), strict=True))


def _volume(tensor: Tensor, indices: Indices | None = None) -> int:
    """The number of entries along `indices`, or all. An unknown batch counts as a usual one."""
    sizes = dict(zip(tensor.indices, tensor.array.shape, strict=True))
    chosen = map(sizes.get, sizes if indices is None else indices)
    return math.prod(size if isinstance(size, int) else USUAL_BATCH for size in chosen)


def _among(indices: Indices, others: Indices) -> Indices:
    return tuple(index for index in indices if index in others)


def _without(indices: Indices, others: Indices) -> Indices:
    return tuple(index for index in indices if index not in others)
