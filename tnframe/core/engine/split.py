"""The truncated singular value decomposition."""

from typing import NamedTuple

import numpy as np

from tnframe.core.engine.arrays import Array


class Split(NamedTuple):
    """A matrix as `left @ diag(values) @ right`, less the share `discarded` of its squared norm."""

    left: Array
    values: Array
    right: Array
    discarded: float


def split(matrix: Array, max_bond: int | None = None, tolerance: float = 0.0) -> Split:
    """Keeps the fewest values that give the relative error `tolerance`, up to `max_bond`."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    squares = (values / (values[0] or 1)) ** 2
    # For each number of values kept, the share that is lost.
    lost = np.append(np.cumsum(squares[::-1])[::-1], 0) / (squares.sum() or 1)
    size = min(max(1, int(np.argmax(lost <= tolerance**2))), max_bond or len(values))
    return Split(left[:, :size], values[:size], right[:size], float(lost[size]))


def split_into_chain(
    tensor: Array, max_bond: int | None = None, tolerance: float = 0.0
) -> list[Array]:
    """One core (left, axis, right) for each axis of a dense tensor, all of like norm.

    Unless `max_bond` cuts deeper, the whole has a relative error of at most `tolerance`.
    """
    cores, rest = [], tensor.reshape(1, -1)
    for size in tensor.shape[:-1]:
        parts = split(
            rest.reshape(len(rest) * size, -1), max_bond, tolerance / (tensor.ndim - 1) ** 0.5
        )
        cores.append(parts.left.reshape(len(rest), size, -1))
        rest = parts.values[:, None] * parts.right
    cores.append(rest[..., None])
    norms = np.array([np.linalg.norm(core) or 1 for core in cores])
    return [
        core * (np.exp(np.log(norms).mean()) / norm)
        for core, norm in zip(cores, norms, strict=True)
    ]
