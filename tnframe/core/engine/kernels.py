"""Runs a program forwards, and in reverse for gradients.

The reverse pass is written out because differentiating a loop automatically costs twice as much
under XLA and ten times without it. Scales are constants to it: the network is linear in every
value, so dividing one by a constant and multiplying the result by it changes no derivative.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.lowering import LANE, SAMPLE, Form, Program, Stage
from tnframe.core.engine.pairwise import (
    Tensor,
    contract_step,
    reverse_step,
    scale_down,
    scale_exponent,
)
from tnframe.core.network.graph import Indices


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


def run_forward(
    xp: Namespace, program: Program, inputs: Sequence[Array], record: bool = False
) -> tuple[Array, Array, list[Record]]:
    """Contracts one array for each of `program.inputs`.

    Returns:
        `(value, exponent, records)`. The result is `value * 2**exponent`, with an exponent for
        each sample. The records are empty unless `record` is set.
    """
    rows = Rows(xp)
    for stack, array in zip(program.inputs, inputs, strict=True):
        rows.put(stack.nodes, array)
    total, records = 0, []
    for stage in program.stages:
        numbers = range(len(stage.form.operands))
        operands = [rows.take(stage.operand(program.plan, number)) for number in numbers]
        if stage.carry is None:
            result, exponent = _advance(xp, stage, operands)
            kept = Record(operands, exponent)
        else:
            result, exponent, kept = _scan(xp, stage, stage.carry, operands, record)
        rows.put(stage.values[-1], result)
        total = total + xp.sum(exponent, axis=0)
        records += [kept] if record else []
    return result[0], total, records


def run_reverse(
    xp: Namespace, program: Program, records: Sequence[Record], cotangent: Array
) -> list[Array]:
    """The cotangent of each input, given that of the forward pass's `value`."""
    rows = Rows(xp)
    rows.put(program.stages[-1].values[-1], cotangent[None])
    for stage, record in zip(reversed(program.stages), reversed(records), strict=True):
        arriving = rows.take(stage.values[-1])
        if stage.carry is None:
            cotangents = _retreat(xp, stage.form, record, arriving)
        else:
            cotangents = _reverse_scan(xp, stage, stage.carry, record, arriving)
        for number, array in enumerate(cotangents):
            rows.put(stage.operand(program.plan, number), array)
    return [rows.take(stack.nodes) for stack in program.inputs]


def _separate(form: Form) -> Indices:
    return (LANE, SAMPLE) if SAMPLE in form.result else (LANE,)


def _tensors(form: Form, operands: Sequence[Array]) -> list[Tensor]:
    pairs = zip(operands, form.operands, strict=True)
    return [Tensor(array, (LANE, *indices)) for array, indices in pairs]


def _advance(xp: Namespace, stage: Stage, operands: Sequence[Array]) -> tuple[Array, Array]:
    form = stage.form
    result = contract_step(xp, _tensors(form, operands), (LANE, *form.result))
    exponent = scale_exponent(xp, result, _separate(form))
    if not stage.rescales:
        # The compiler then drops both the search and the division.
        exponent = xp.zeros_like(exponent)
    return scale_down(xp, result, exponent, _separate(form)), exponent


def _retreat(xp: Namespace, form: Form, record: Record, cotangent: Array) -> list[Array]:
    indices = (LANE, *form.result)
    scaled = scale_down(xp, Tensor(cotangent, indices), record.exponent, _separate(form))
    return reverse_step(xp, _tensors(form, record.operands), Tensor(scaled, indices))


def _scan(
    xp: Namespace, stage: Stage, carry: int, operands: Sequence[Array], record: bool
) -> tuple[Array, Array, Record]:
    def body(state: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        message, total = state
        result, exponent = _advance(xp, stage, _insert(row, carry, message))
        return [result, total + exponent], [message, exponent] if record else []

    first = operands[carry]
    others = [
        xp.reshape(array, [len(stage.values), len(stage.values[0]), *xp.shape(array)[1:]])
        for number, array in enumerate(operands)
        if number != carry
    ]
    (start,) = _tensors(stage.form, operands)[carry : carry + 1]
    zero = xp.zeros_like(scale_exponent(xp, start, _separate(stage.form)))
    (result, total), kept = xp.scan(body, [first, zero], others)
    messages, exponents = kept or (None, None)
    return result, total, Record(_insert(others, carry, messages), exponents)


def _reverse_scan(
    xp: Namespace, stage: Stage, carry: int, record: Record, cotangent: Array
) -> list[Array]:
    def body(state: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        cotangents = _retreat(xp, stage.form, Record(row[:-1], row[-1]), state[0])
        return [cotangents.pop(carry)], cotangents

    (first,), others = xp.scan(body, [cotangent], [*record.operands, record.exponent], reverse=True)
    count = len(stage.values) * len(stage.values[0])
    return _insert([xp.reshape(a, [count, *xp.shape(a)[2:]]) for a in others], carry, first)


def _insert(items: Sequence[Array], position: int, item: Array) -> list[Array]:
    return [*items[:position], item, *items[position:]]
