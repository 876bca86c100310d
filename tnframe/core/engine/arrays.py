"""Array namespaces: NumPy's functions, and the few that NumPy lacks or spells its own way."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any
type ScanBody = Callable[[list[Array], list[Array]], tuple[list[Array], list[Array]]]


class Namespace:
    """NumPy. A subclass stands for another library with the same function names."""

    module: Any = np

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    def exponent(self, magnitude: Array) -> Array:
        """Integers e such that 2**-e is a normal float and brings `magnitude` near 1. 0 for 0."""
        limit = np.finfo(magnitude.dtype).maxexp - 2
        return np.clip(np.frexp(magnitude)[1], -limit, limit)

    def power_of_two(self, exponent: Array, like: Array) -> Array:
        """Exactly 2**exponent, in the precision of `like`."""
        return np.ldexp(np.ones((), like.real.dtype), exponent)

    def sum_products(self, left: Array, right: Array, axes: tuple[int, ...]) -> Array:
        """`sum(left * right, axes)`."""
        labels = list(range(left.ndim))
        return np.einsum(left, labels, right, labels, [n for n in labels if n not in axes])

    def leading_eigenvectors(self, matrices: Array, count: int) -> tuple[Array, Array]:
        """Columns that span the leading eigenspaces, and the share of each trace outside them."""
        values, vectors = self.linalg.eigh(self.nan_to_num(matrices))
        return vectors[..., -count:], self.share_of_smallest(values, values.shape[-1] - count)

    def share_of_smallest(self, values: Array, count: int) -> Array:
        values = self.maximum(values, 0)
        return self.sum(values[..., :count], -1) / self.maximum(self.sum(values, -1), 1e-30)

    def put_row(self, array: Array, position: Array, rows: Array) -> Array:
        """`array` with `rows[0]` at `position`. The old array must not be used again."""
        array[position] = rows[0]
        return array

    def repeat_for(
        self, count: Array, body: Callable[[Array, list[Array]], list[Array]], state: list[Array]
    ) -> list[Array]:
        """Runs `state = body(turn, state)` for each turn below `count`."""
        for turn in range(count):
            state = body(turn, state)
        return state

    def scan(
        self, body: ScanBody, carry: list[Array], rows: Sequence[Array], reverse: bool = False
    ) -> tuple[list[Array], list[Array]]:
        """Runs `carry, outputs = body(carry, row)` along the first axis, and stacks the outputs."""
        direction = -1 if reverse else 1
        collected = []
        for position in range(len(rows[0]))[::direction]:
            carry, outputs = body(carry, [array[position] for array in rows])
            collected.append(outputs)
        return carry, [np.stack(column) for column in zip(*collected[::direction], strict=True)]


NUMPY = Namespace()
