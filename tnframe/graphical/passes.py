"""One pass up a plan and one down, for many small tables and many rows of evidence at once.

Every array has a last axis for the rows, of the size 1 where it is the same for all. A pass on
plain numbers knows how far below its largest entry any other can lie. Where that would leave the
range of floats, it starts again on logarithms.
"""

import math
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.pairwise import Tensor, contract_pair
from tnframe.core.network.graph import Indices
from tnframe.core.network.plan import Plan

type Mode = Literal["plain", "log", "max"]
_DEEPEST, _ENTRIES_AT_ONCE, _FEWEST_FOR_GEMM = 600.0, 2**22, 2**14
_LETTERS = string.ascii_letters


class TooDeepError(ArithmeticError):
    """Plain numbers would underflow."""


class Leaf(NamedTuple):
    """`array * exp(log_scale)`. No entry is above 1, and none but 0 below `exp(-depth)`."""

    array: Array
    log_scale: Any
    depth: float

    @classmethod
    def of(cls, array: Array) -> "Leaf":
        sizes = np.abs(array).reshape(-1, array.shape[-1])
        peaks = sizes.max(axis=0)
        peaks[peaks == 0] = 1
        least, log_scale = sizes.min(axis=0, where=sizes > 0, initial=np.inf), np.log(peaks)
        depth = max(0, float(np.max(log_scale - np.log(least))))
        # A table too deep for plain numbers is left whole for logarithms.
        return (
            cls(array, 0 * log_scale, depth)
            if depth > 700
            else cls(array / peaks, log_scale, depth)
        )


class Sweep:
    """A plan's values, on the way to its result.

    Args:
        mode: Sums of "plain" numbers, the same on their "log"arithms, or the "max" of those.

    Attributes:
        log_scale: For each row, of the last value.
    """

    def __init__(
        self, plan: Plan, leaves: Sequence[Leaf], mode: Mode, cache: dict[Any, Any]
    ) -> None:
        self.plan, self.mode, self._cache = plan, mode, cache
        self.indices = [*(n.indices for n in plan.network.nodes), *(s.indices for s in plan.steps)]
        self.values = [leaf.array if mode == "plain" else log(leaf.array) for leaf in leaves]
        self.log_scale = sum(leaf.log_scale for leaf in leaves)
        self._divisors: dict[int, Array] = {}
        # Bounds on the logarithm of each value's range, up and down together.
        depths, sizes = [leaf.depth for leaf in leaves], plan.network.sizes
        growth = math.log(max(sizes.values(), default=1))
        for step in plan.steps:
            depth = sum([depths[operand] for operand in step.operands])
            if depth > _DEEPEST and mode == "plain":
                depth = sum(map(self._rescale, step.operands))
                if depth > _DEEPEST and not any(np.min(leaf.array) < 0 for leaf in leaves):
                    raise TooDeepError
            pairs = [(self.values[operand], self.indices[operand]) for operand in step.operands]
            self.values.append(self.join(pairs, step.indices))
            lost = sum([len(own) for _, own in pairs]) - len(step.indices)
            depths.append(depth + growth * lost)

    def _rescale(self, value: int) -> float:
        self.values[value], log_scale, depth = Leaf.of(self.values[value])
        self.log_scale, self._divisors[value] = self.log_scale + log_scale, np.exp(log_scale)
        return depth

    def result(self) -> tuple[Array, Array]:
        """The last value with the sum 1 for each row, and the logarithm of the sum that it had."""
        shares, logs = self.normalised(self.values[-1])
        return shares, logs + self.log_scale

    def normalised(self, array: Array) -> tuple[Array, Array]:
        flat, top = array.reshape(-1, array.shape[-1]), 0
        if self.mode != "plain":
            top = np.nan_to_num(flat.max(axis=0), neginf=0)
            flat = np.exp(flat - top)
        sums = flat.sum(axis=0)
        return (flat / np.where(sums, sums, 1)).reshape(array.shape), log(sums) + top

    def beliefs(self, wanted: Mapping[int, Sequence[Indices]]) -> dict[tuple[int, Indices], Array]:
        """For some nodes, the marginals of some groups of their indices. It uses up the values."""
        is_plain, values, indices, found = self.mode == "plain", self.values, self.indices, {}
        nodes, last = len(self.plan.network.nodes), len(values) - 1
        around = {last: 1 / values[last] if is_plain else -values[last]}
        for value in range(last, nodes - 1, -1):
            operands, above = (
                self.plan.steps[value - nodes].operands,
                (around.pop(value), indices[value]),
            )
            for own, other in zip(operands, operands[::-1], strict=True):
                if own < nodes and own not in wanted:
                    continue
                pairs = [above, (values[other], indices[other])][: len(operands)]
                environment = self.join(pairs, indices[own])
                for group in wanted.get(own, ()):
                    pairs = [(environment, indices[own]), (values[own], indices[own])]
                    found[own, group] = self.join(pairs, group)
                if own in self._divisors:
                    # What cannot occur must not grow without bound.
                    environment = np.where(values[own], environment, 0) / self._divisors[own]
                around[own] = environment
            for own in operands:
                values[own] = None
        return found if is_plain else {key: np.exp(own) for key, own in found.items()}

    def descend(self, count: int, noise: Callable[[tuple[int, ...]], Any]) -> dict[str, Array]:
        """Picks each index's value, `count` times for one row, by its logarithm plus `noise`."""
        chosen: dict[str, Array] = {}
        sizes = self.plan.network.sizes
        for step in reversed(self.plan.steps):
            inside = (index for operand in step.operands for index in self.indices[operand])
            if not (free := [index for index in dict.fromkeys(inside) if index not in chosen]):
                continue
            grid = np.indices([sizes[index] for index in free]).reshape(len(free), -1, 1)
            places, logs = chosen | dict(zip(free, grid, strict=True)), 0
            for operand in step.operands:
                part = self.values[operand][*map(places.get, self.indices[operand]), 0]
                logs = logs + (log(part) if self.mode == "plain" else part)
            best = np.argmax(logs + noise((grid.shape[1], count)), axis=0)
            chosen.update(zip(free, grid[:, best, 0], strict=True))
        return chosen

    def join(self, pairs: list[tuple[Array, Indices]], result: Indices) -> Array:
        """Contracts one or two arrays. Indices that only the result has get the size 1."""
        (left, first), (right, second) = pairs[0], pairs[-1]
        key = (first, second, result) if len(pairs) == 2 else (first, result)
        if not (recipe := self._cache.get(key)):
            recipe = self._cache[key] = self._recipe([own for _, own in pairs], result)
        equation, spread, is_large = recipe
        if self.mode != "plain":
            array = join_logs(pairs, result, self.mode)
        elif is_large and left.shape[-1] == right.shape[-1] == 1:
            kept = tuple(index for index in result if index in first + second)
            both = Tensor(left[..., 0], first), Tensor(right[..., 0], second)
            array = contract_pair(NUMPY, *both, kept).array[..., None]
        else:
            array = (
                np.einsum(equation, left, right) if len(pairs) == 2 else np.einsum(equation, left)
            )
        if not spread:
            return array
        shape = [self.plan.network.sizes[index] for index in result]
        return np.broadcast_to(np.expand_dims(array, spread), (*shape, array.shape[-1]))

    def _recipe(
        self, operands: list[Indices], result: Indices
    ) -> tuple[str, tuple[int, ...], bool]:
        letters = dict(zip(dict.fromkeys(operands[0] + operands[-1]), _LETTERS, strict=False))
        words = ["".join([letters.get(i, "") for i in own]) + "Z" for own in (*operands, result)]
        spread = tuple([axis for axis, index in enumerate(result) if index not in letters])
        is_large = len(operands) == 2 and self.plan.network.volume(letters) >= _FEWEST_FOR_GEMM
        return f"{','.join(words[:-1])}->{words[-1]}", spread, is_large


def log(array: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(array)


def join_logs(pairs: Sequence[tuple[Array, Indices]], result: Indices, mode: Mode) -> Array:
    sizes = {i: size for array, own in pairs for i, size in zip(own, array.shape, strict=False)}
    summed = [index for index in sizes if index not in result]
    combine = np.maximum if mode == "max" else np.logaddexp
    if summed and math.prod(sizes.values()) > _ENTRIES_AT_ONCE:
        index, total = summed[0], -np.inf
        for state in range(sizes[index]):
            cut = [
                (np.take(a, state, own.index(index)), tuple(i for i in own if i != index))
                if index in own
                else (a, own)
                for a, own in pairs
            ]
            total = combine(total, join_logs(cut, result, mode))
        return total
    order = [*summed, *(index for index in result if index in sizes)]
    total = sum(
        array.transpose([*(own.index(i) for i in order if i in own), len(own)]).reshape(
            [*(sizes[i] if i in own else 1 for i in order), array.shape[-1]]
        )
        for array, own in pairs
    )
    return combine.reduce(np.reshape(total, (-1, *np.shape(total)[len(summed) :])), axis=0)
