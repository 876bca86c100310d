"""Runs a program forwards, and in reverse for gradients.

The reverse pass is written out because differentiating a loop automatically costs twice as much
under XLA and ten times without it. Scales are constants to it: the network is linear in every
value, so dividing one by a constant and multiplying the result by it changes no derivative.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.lowering import Program, Stage
from tnframe.core.engine.steps import Record, Rows, advance, exponent_of, multiply, retreat, scaled
from tnframe.core.engine.weaving import Loom, Pool


class Trace(NamedTuple):
    """What a forward pass leaves for the reverse one."""

    records: list[Record]
    pools: list[Pool]


def run_forward(
    xp: Namespace, program: Program, inputs: Sequence[Array], record: bool = False
) -> tuple[Array, Array, Trace]:
    """Contracts one array for each of `program.inputs`.

    Returns:
        `(value, exponent, trace)`. The result is `value * 2**exponent`, with an exponent for
        each copy and sample. The trace is complete only if `record` is set.
    """
    rows = Rows(xp)
    for stack, array in zip(program.inputs, inputs, strict=True):
        rows.put(stack.nodes, array)
    pools = [Loom(xp, program).forward(rows)] if program.weave else []
    total, records = sum(xp.sum(pool.exponents, axis=0) for pool in pools), []
    for stage in program.stages:
        numbers = range(len(stage.form.operands))
        operands = [rows.take(stage.operand(program.plan, number)) for number in numbers]
        if stage.carry is None:
            result, exponent = advance(xp, stage, operands)
            kept = Record(operands, exponent)
        else:
            result, exponent, kept = _scan(xp, stage, stage.carry, operands, record)
        rows.put(stage.values[-1], result)
        if stage.rescales:
            total = total + xp.sum(exponent, axis=0)
        records += [kept] if record else []
    return result[0], total, Trace(records, pools)


def run_reverse(xp: Namespace, program: Program, trace: Trace, cotangent: Array) -> list[Array]:
    """The cotangent of each input, given that of the forward pass's `value`."""
    rows = Rows(xp)
    rows.put(program.stages[-1].values[-1], cotangent[None])
    for stage, record in zip(reversed(program.stages), reversed(trace.records), strict=True):
        arriving = rows.take(stage.values[-1])
        if stage.carry is None:
            cotangents = retreat(xp, stage.form, record, arriving)
        else:
            cotangents = _reverse_scan(xp, stage, stage.carry, record, arriving)
        for number, array in enumerate(cotangents):
            rows.put(stage.operand(program.plan, number), array)
    for pool in trace.pools:
        Loom(xp, program).reverse(rows, pool)
    return [rows.take(stack.nodes) for stack in program.inputs]


def _scan(
    xp: Namespace, stage: Stage, carry: int, operands: Sequence[Array], record: bool
) -> tuple[Array, Array, Record]:
    # A result is rescaled in the next turn, where that fuses with the product and spares a copy.
    def body(state: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        message = scaled(xp, stage.form, *state)
        result = multiply(xp, stage.form, _insert(row, carry, message))
        exponent = exponent_of(xp, stage, result)
        return [result, xp.power_of_two(-exponent, result)], [exponent, message][: 1 + record]

    first = operands[carry]
    others = [
        xp.reshape(array, [len(stage.values), len(stage.values[0]), *xp.shape(array)[1:]])
        for number, array in enumerate(operands)
        if number != carry
    ]
    ones = xp.power_of_two(xp.zeros_like(exponent_of(xp, stage, first)), first)
    last, (exponents, *messages) = xp.scan(body, [first, ones], others)
    kept = Record([*others[:carry], *messages, *others[carry:]], exponents)
    return scaled(xp, stage.form, *last), xp.sum(exponents, axis=0), kept


def _reverse_scan(
    xp: Namespace, stage: Stage, carry: int, record: Record, cotangent: Array
) -> list[Array]:
    def body(state: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        cotangents = retreat(xp, stage.form, Record(row[:-1], row[-1]), state[0])
        return [cotangents.pop(carry)], cotangents

    (first,), others = xp.scan(body, [cotangent], [*record.operands, record.exponent], reverse=True)
    count = len(stage.values) * len(stage.values[0])
    return _insert([xp.reshape(a, [count, *xp.shape(a)[2:]]) for a in others], carry, first)


def _insert(items: Sequence[Array], position: int, item: Array) -> list[Array]:
    return [*items[:position], item, *items[position:]]
