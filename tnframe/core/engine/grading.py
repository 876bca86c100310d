"""Contraction that keeps degrees apart.

A tensor with the index `DEGREE` is a polynomial, and a product of two is their convolution.
"""

from collections.abc import Sequence

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.pairwise import Tensor, arrange, contract_pair, reduce_to
from tnframe.core.network.graph import Indices
from tnframe.core.network.plan import Plan, partial_results

DEGREE = "degree"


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


def degree_count(tensor: Tensor) -> int:
    return tensor.array.shape[tensor.indices.index(DEGREE)]


def are_graded(*tensors: Tensor) -> bool:
    return all(DEGREE in tensor.indices for tensor in tensors)


def _orders(operands: Sequence[Tensor], result: Indices) -> list[Indices]:
    """The indices after each pairwise product, with the degree and the batch at the back."""
    *partials, _ = partial_results([operand.indices for operand in operands], result)
    back = result[result.index(DEGREE) :][:2]
    return [*(tuple(sorted(order, key=back.__contains__)) for order in partials), result]


def _part(tensor: Tensor, where: int | slice) -> Tensor:
    """One degree, or a range of them."""
    array = tensor.array[*[slice(None)] * tensor.indices.index(DEGREE), where]
    return Tensor(array, tensor.indices if isinstance(where, slice) else _plain(tensor.indices))


def _plain(indices: Indices) -> Indices:
    return tuple(index for index in indices if index != DEGREE)


def _placed(xp: Namespace, tensor: Tensor, start: int, count: int) -> Array:
    widths = [(0, 0)] * len(tensor.indices)
    widths[tensor.indices.index(DEGREE)] = start, count - start - degree_count(tensor)
    return xp.pad(tensor.array, widths)


def _resized(xp: Namespace, tensor: Tensor, count: int) -> Tensor:
    return Tensor(_placed(xp, _part(tensor, slice(count)), 0, count), tensor.indices)


def _product(xp: Namespace, left: Tensor, right: Tensor, order: Indices, count: int) -> Tensor:
    if not are_graded(left, right):
        return contract_pair(xp, left, right, order)
    short, long = sorted((right, left), key=degree_count)
    count = min(count, degree_count(short) + degree_count(long) - 1)
    if degree_count(short) > 2 and set(order) == {*left.indices, *right.indices}:
        # XLA sums padded outer products entry by entry, and those of one degree twice as fast.
        def coefficient(j: int) -> Array:
            shifts = range(max(0, j + 1 - degree_count(long)), min(j + 1, degree_count(short)))
            pairs = ((_part(long, j - a), _part(short, a)) for a in shifts)
            return sum(contract_pair(xp, *pair, _plain(order)).array for pair in pairs)

        return Tensor(xp.stack(list(map(coefficient, range(count))), order.index(DEGREE)), order)
    terms = (
        _placed(
            xp, contract_pair(xp, _part(long, slice(count - a)), _part(short, a), order), a, count
        )
        for a in range(min(count, degree_count(short)))
    )
    return Tensor(sum(terms), order)


def _partials(
    xp: Namespace, operands: Sequence[Tensor], result: Indices, count: int
) -> list[Tensor]:
    partials = [operands[0]]
    for right, order in zip(operands[1:], _orders(operands, result), strict=False):
        partials.append(_product(xp, partials[-1], right, order, count))
    return partials


def graded_step(xp: Namespace, operands: Sequence[Tensor], result: Indices, count: int) -> Tensor:
    """As `contract_step`, for a result with `count` degrees."""
    return _resized(xp, reduce_to(xp, _partials(xp, operands, result, count)[-1], result), count)


def reverse_graded_step(
    xp: Namespace, operands: Sequence[Tensor], cotangent: Tensor
) -> list[Array]:
    """As `reverse_step`."""
    *lefts, whole = _partials(xp, operands, cotangent.indices, degree_count(cotangent))
    cotangent = resized = _resized(xp, cotangent, degree_count(whole))
    found = []
    for left, right in zip(reversed(lefts), reversed(operands), strict=False):
        found.append(_cotangent_of(xp, right, left, cotangent))
        cotangent = Tensor(_cotangent_of(xp, left, right, cotangent), left.indices)
    found = [arrange(xp, cotangent, operands[0].indices), *reversed(found)]
    if list(map(are_graded, operands)) != [True, True, False] or degree_count(operands[0]) > 2:
        return found
    # Along a chain, one outer product serves both GEMMs, as in `reverse_step`.
    data, message, core = operands
    order = _orders([data, resized, core], resized.indices + data.indices)[0]
    spread = Tensor(_correlation(xp, resized, data, order, degree_count(message)), order)
    to_message = contract_pair(xp, spread, core, message.indices)
    return [found[0], to_message.array, contract_pair(xp, spread, message, core.indices).array]


def _cotangent_of(xp: Namespace, own: Tensor, other: Tensor, cotangent: Tensor) -> Array:
    if not are_graded(own, other):
        return contract_pair(xp, cotangent, other, own.indices).array
    return _correlation(xp, cotangent, other, own.indices, degree_count(own))


def _correlation(xp: Namespace, long: Tensor, other: Tensor, order: Indices, count: int) -> Array:
    """For each k below `count`, the sum over a of `long[k + a] * other[a]`."""
    reach, width = degree_count(long), degree_count(other)
    if count >= width:
        pairs = (
            (_part(long, slice(a, a + count)), _part(other, a)) for a in range(min(reach, width))
        )
        return sum(_placed(xp, contract_pair(xp, *pair, order), 0, count) for pair in pairs)
    pairs = (
        (_part(long, slice(k, k + width)), _part(other, slice(reach - k)))
        for k in range(min(reach, count))
    )
    found = [contract_pair(xp, *pair, _plain(order)).array for pair in pairs]
    return _placed(xp, Tensor(xp.stack(found, order.index(DEGREE)), order), 0, count)
