"""Runs a plan on NumPy for every degree at once, with a scale for each degree and sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.grading import (
    DEGREE,
    are_graded,
    degree_count,
    with_degree,
)
from tnframe.core.engine.pairwise import Tensor, contract_pair, reduce_to
from tnframe.core.network.graph import Indices
from tnframe.core.network.plan import Plan, partial_results

# Values are looked at after so many factors, and left alone within this binary exponent.
_FACTORS_BETWEEN_CHECKS, _SAFE_EXPONENT = 24, 200
_ZERO_EXPONENT = -1e12
_SHIFT = "shift"


class _Scaled(NamedTuple):
    """`tensor * 2**exponent`, where the exponent is `(degrees, batch)`, or None for 0."""

    tensor: Tensor
    exponent: Array | None = None
    factors: int = 1


def contract_by_degree(plan: Plan, arrays: Sequence[Array], count: int) -> tuple[Array, Array]:
    """Contracts float64 arrays, of which the data have the axis `DEGREE` before the batch.

    Returns:
        `(value, log_scale)`, whose last axes are the first `count` degrees and the batch.
    """
    batch = str(plan.network.batch)
    nodes = zip(arrays, plan.network.nodes, strict=True)
    values = dict(enumerate(_Scaled(Tensor(a, with_degree(n.indices, batch))) for a, n in nodes))
    for value, step in zip(plan.results, plan.steps, strict=True):
        operands, result = list(map(values.pop, step.operands)), with_degree(step.indices, batch)
        values[value] = _step(operands, result, batch, count)
        is_due = values[value].factors >= _FACTORS_BETWEEN_CHECKS and DEGREE in result
        if is_due and value != plan.results[-1]:
            values[value] = _rescaled(values[value], batch)
    last = values[plan.results[-1]]
    result = reduce_to(NUMPY, last.tensor, with_degree(plan.network.outputs, batch)).array
    exponent = np.zeros(result.shape[-2:]) if last.exponent is None else last.exponent
    return result[..., :count, :], exponent[:count] * np.log(2)


def _step(operands: list[_Scaled], result: Indices, batch: str, count: int) -> _Scaled:
    long = [item for item in operands if are_graded(item.tensor) and degree_count(item.tensor) > 2]
    is_long = len(long) > 1
    if is_long:
        # Meeting the weights early spares the outer product of two long polynomials. What is left
        # is a matrix product for each sample, which wants the batch first.
        operands = [*(item for item in operands if item is not long[-1]), long[-1]]

    def ordered(indices: Indices) -> Indices:
        own = sorted((i for i in indices if i not in (DEGREE, batch)), key=result.__contains__)
        if DEGREE not in indices:
            return indices
        return (batch, DEGREE, *own) if is_long else (*own, DEGREE, batch)

    def laid_out(item: _Scaled) -> _Scaled:
        array, order = reduce_to(NUMPY, item.tensor, ordered(item.tensor.indices))
        return item._replace(tensor=Tensor(np.ascontiguousarray(array), order))

    left, *others = map(laid_out, operands)
    orders = partial_results([item.tensor.indices for item in operands], result)
    for right, order in zip(others, orders, strict=False):
        left = _multiply(left, right, ordered(order), batch, count)
    return left


def _multiply(left: _Scaled, right: _Scaled, order: Indices, batch: str, count: int) -> _Scaled:
    exponent = right.exponent if left.exponent is None else left.exponent
    first, second = left.tensor, right.tensor
    if are_graded(first, second):
        # There are as many shifts as the first has degrees, so one feature goes first.
        pair = [right, left] if degree_count(second) <= 2 else [left, right]
        if exponent is not None:
            pair = [_rescaled(item, batch, 0) if item.exponent is None else item for item in pair]
        first, second = _convolution_factors([item.tensor for item in pair], count)
        if exponent is not None:
            weights, exponent = _weights(pair, (DEGREE, batch), count)
            second = contract_pair(NUMPY, second, weights, second.indices)
    product = contract_pair(NUMPY, first, second, order)
    return _Scaled(product, exponent, left.factors + right.factors)


def _convolution_factors(pair: Sequence[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """The first polynomial, and a view of the second one's shifts that it contracts with."""
    first, second = pair
    axis, shifts = second.indices.index(DEGREE), degree_count(first)
    count = min(count, shifts + degree_count(second) - 1)
    widths = [(0, 0)] * len(second.indices)
    widths[axis] = shifts - 1, max(0, count - degree_count(second))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(second.array, widths), count, axis)
    shifted = np.moveaxis(windows[*[slice(None)] * axis, shifts - 1 :: -1], -1, axis + 1)
    return (
        Tensor(first.array, tuple(_SHIFT if index == DEGREE else index for index in first.indices)),
        Tensor(shifted, (*second.indices[:axis], _SHIFT, *second.indices[axis:])),
    )


def _weights(pair: Sequence[_Scaled], axes: Indices, count: int) -> tuple[Tensor, Array]:
    """The factor of each term of a convolution, and the exponent of each sum of terms."""
    exponents = (np.asarray(item.exponent) for item in pair)
    # Counted from zero's exponent, so that the degrees that padding adds count as zero.
    first, second = _convolution_factors(
        [Tensor(e - _ZERO_EXPONENT, axes) for e in exponents], count
    )
    sums = first.array[:, None] + second.array
    top = sums.max(axis=0)
    return Tensor(np.exp2(sums - top), second.indices), top + 2 * _ZERO_EXPONENT


def _rescaled(item: _Scaled, batch: str, slack: int = _SAFE_EXPONENT) -> _Scaled:
    rows = reduce_to(
        NUMPY,
        item.tensor,
        (*(i for i in item.tensor.indices if i not in (DEGREE, batch)), DEGREE, batch),
    ).array
    peaks = np.abs(rows, order="C").reshape(-1, *rows.shape[-2:]).max(axis=0)
    own = NUMPY.exponent(peaks)
    if item.exponent is None and np.abs(own).max() < slack:
        return _Scaled(item.tensor)
    scale = Tensor(NUMPY.power_of_two(-own, peaks), (DEGREE, batch))
    exponent = own if item.exponent is None else own + item.exponent
    tensor = contract_pair(NUMPY, item.tensor, scale, item.tensor.indices)
    return _Scaled(tensor, np.where(peaks > 0, exponent, _ZERO_EXPONENT))
