"""Like steps on stacked arrays, forwards and in reverse.

Every array starts with two axes: the lanes of its stage, and copies of the whole network.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.grading import graded_step, reverse_graded_step
from tnframe.core.engine.lowering import SAMPLE, Form, Stage
from tnframe.core.engine.pairwise import (
    Tensor,
    contract_step,
    reverse_step,
    scale_down,
    scale_exponent,
    times,
)
from tnframe.core.network.graph import Indices

_STACKED = ("lane", "copy")


class Record(NamedTuple):
    """What the reverse pass needs from a stage: every step's operands and exponent."""

    operands: list[Array]
    exponent: Array


class Rows:
    """Finds numbered rows among stacked arrays."""

    def __init__(self, xp: Namespace) -> None:
        self._xp = xp
        self._arrays: list[Array] = []
        self._places: dict[int, tuple[int, int]] = {}

    def put(self, numbers: Iterable[int], array: Array) -> None:
        self._places.update(
            {number: (len(self._arrays), row) for row, number in enumerate(numbers)}
        )
        self._arrays.append(array)

    def take(self, numbers: Iterable[int]) -> Array:
        """Stacks the rows, through slices wherever they lie in order."""
        sources, rows = np.array([self._places[number] for number in numbers]).T
        parts = [
            self._select(self._arrays[source], rows[sources == source])
            for source in dict.fromkeys(sources)
        ]
        if len(parts) == 1:
            return parts[0]
        origin = np.concatenate([np.flatnonzero(sources == s) for s in dict.fromkeys(sources)])
        return self._select(self._xp.concatenate(parts, axis=0), np.argsort(origin))

    def _select(self, array: Array, rows: Array) -> Array:
        if np.any(np.diff(rows) != 1):
            return self._xp.take(array, rows.astype("int32"), axis=0)
        return array if len(rows) == array.shape[0] else array[int(rows[0]) : int(rows[-1]) + 1]


def _separate(form: Form) -> Indices:
    return (*_STACKED, SAMPLE) if SAMPLE in form.result else _STACKED


def _tensors(form: Form, operands: Sequence[Array]) -> list[Tensor]:
    pairs = zip(operands, form.operands, strict=True)
    return [Tensor(array, (*_STACKED, *indices)) for array, indices in pairs]


def _result(form: Form, array: Array) -> Tensor:
    return Tensor(array, (*_STACKED, *form.result))


def multiply(xp: Namespace, form: Form, operands: Sequence[Array]) -> Array:
    step = xp, _tensors(form, operands), (*_STACKED, *form.result)
    return (graded_step(*step, form.counts[-1]) if form.counts[-1] else contract_step(*step)).array


def exponent_of(xp: Namespace, stage: Stage, result: Array) -> Array:
    """The power of two by which to divide a step's result."""
    exponent = scale_exponent(xp, _result(stage.form, result), _separate(stage.form))
    # With zeros, the compiler drops both the search and the division.
    return exponent if stage.rescales else xp.zeros_like(exponent)


def scaled(xp: Namespace, form: Form, result: Array, factor: Array) -> Array:
    return times(xp, _result(form, result), Tensor(factor, _separate(form)))


def advance(xp: Namespace, stage: Stage, operands: Sequence[Array]) -> tuple[Array, Array]:
    result = multiply(xp, stage.form, operands)
    exponent = exponent_of(xp, stage, result)
    return scale_down(xp, _result(stage.form, result), exponent, _separate(stage.form)), exponent


def retreat(xp: Namespace, form: Form, record: Record, cotangent: Array) -> list[Array]:
    cotangent = scale_down(xp, _result(form, cotangent), record.exponent, _separate(form))
    reverse = reverse_graded_step if form.counts[-1] else reverse_step
    return reverse(xp, _tensors(form, record.operands), _result(form, cotangent))
