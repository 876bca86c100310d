"""Runs a weave: the steps of an irregular tree, one at a time, in a nest of loops.

Every message lies in one pool. There is an inner loop for each form of step, and an outer one over
rounds, so that the compiled program is as small for a thousand cores as for ten.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.lowering import Program, Stage
from tnframe.core.engine.steps import Record, Rows, advance, retreat

type _Run = Callable[[int, Array, Array, list[Array]], list[Array]]


class Pool(NamedTuple):
    """Every message with its exponent, and for each stage its operands that are nodes."""

    messages: Array
    exponents: Array
    nodes: list[list[Array]]


class Loom:
    def __init__(self, xp: Namespace, program: Program) -> None:
        assert program.weave is not None
        self._xp, self._plan, self._weave = xp, program.plan, program.weave
        values = (value for stage in self._weave.stages for (value,) in stage.values)
        self._slots = {value: slot for slot, value in enumerate(values)}

    def forward(self, rows: Rows) -> Pool:
        """Takes the nodes from `rows`, and puts there the messages that later stages need."""
        xp, stages = self._xp, self._weave.stages
        nodes = [[rows.take(values) for values in self._nodes(stage)] for stage in stages]

        def run(number: int, start: Array, count: Array, state: list[Array]) -> list[Array]:
            stage = stages[number]

            def step(done: Array, state: list[Array]) -> list[Array]:
                turn = start + done
                results = advance(xp, stage, self._operands(stage, turn, nodes[number], state[0]))
                slot = self._first_slot(stage) + turn
                return [xp.put_row(old, slot, row) for old, row in zip(state, results, strict=True)]

            return xp.repeat_for(count, step, state)

        # The first stage needs no message, so its first step shows the shapes.
        examples = advance(xp, stages[0], [array[:1] for array in nodes[0]])
        empty = [xp.zeros([len(self._slots), *xp.shape(a)[1:]], a.dtype) for a in examples]
        messages, exponents = self._each_run(run, empty, reverse=False)
        exits = np.array([self._slots[value] for value in self._weave.exits], "int32")
        rows.put(self._weave.exits, xp.take(messages, exits, axis=0))
        return Pool(messages, exponents, nodes)

    def reverse(self, rows: Rows, pool: Pool) -> None:
        """Takes the cotangents of the exits from `rows`, and puts those of the nodes there."""
        xp, stages = self._xp, self._weave.stages
        starts = np.cumsum([1, *map(len, pool.nodes)])

        def run(number: int, start: Array, count: Array, state: list[Array]) -> list[Array]:
            stage, first = stages[number], self._first_slot(stages[number])

            def before(turn: Array, cotangents: Array) -> Array:
                return cotangents[xp.maximum(first + turn - 1, 0)][None]

            # A step is handed its cotangent. If it read the pool that it writes, XLA would copy it.
            def step(done: Array, state: list[Array]) -> list[Array]:
                *state, arriving = state
                turn = start + count - 1 - done
                operands = self._operands(stage, turn, pool.nodes[number], pool.messages)
                record = Record(operands, pool.exponents[first + turn][None])
                places = iter(range(starts[number], starts[number + 1]))
                for operand, row in enumerate(retreat(xp, stage.form, record, arriving)):
                    place = next(places) if stage.form.leaves[operand] else 0
                    where = turn if place else self._slot(stage, operand, turn)
                    state[place] = xp.put_row(state[place], where, row)
                return [*state, before(turn, state[0])]

            return xp.repeat_for(count, step, [*state, before(start + count, state[0])])[:-1]

        # Every row but those of the exits is written before it is read.
        exits = {value: row for row, value in enumerate(self._weave.exits)}
        spread = np.array([exits.get(value, 0) for value in self._slots], "int32")
        state = [xp.take(rows.take(self._weave.exits), spread, axis=0)]
        state += [xp.zeros_like(array) for arrays in pool.nodes for array in arrays]
        _, *cotangents = self._each_run(run, state, reverse=True)
        operands = (values for stage in stages for values in self._nodes(stage))
        for values, array in zip(operands, cotangents, strict=True):
            rows.put(values, array)

    def _each_run(self, run: _Run, state: list[Array], reverse: bool) -> list[Array]:
        """Calls `run(stage number, first turn, turns, state)` for each stage in each round."""
        ends = np.array(self._weave.ends, "int32")
        counts = np.diff(ends, axis=0, prepend=np.int32(0))

        def one_round(state: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            for number in range(len(self._weave.stages))[:: -1 if reverse else 1]:
                state = run(number, row[0][number], row[1][number], state)
            return state, []

        tables = [self._xp.array(ends - counts), self._xp.array(counts)]
        return self._xp.scan(one_round, state, tables, reverse)[0]

    def _first_slot(self, stage: Stage) -> int:
        return self._slots[stage.values[0][0]]

    def _nodes(self, stage: Stage) -> list[list[int]]:
        return [stage.operand(self._plan, n) for n, leaf in enumerate(stage.form.leaves) if leaf]

    def _slot(self, stage: Stage, operand: int, turn: Array) -> Array:
        slots = [self._slots[value] for value in stage.operand(self._plan, operand)]
        return self._xp.array(np.array(slots, "int32"))[turn]

    def _operands(
        self, stage: Stage, turn: Array, nodes: Sequence[Array], messages: Array
    ) -> list[Array]:
        stacks = iter(nodes)
        return [
            (next(stacks)[turn] if is_node else messages[self._slot(stage, operand, turn)])[None]
            for operand, is_node in enumerate(stage.form.leaves)
        ]
