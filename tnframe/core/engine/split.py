"""The truncated singular value decomposition, of a matrix and of a tensor into a tree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.pairwise import Tensor, arrange
from tnframe.core.limits import check_size
from tnframe.core.network.graph import Indices, Network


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


def check_truncation(max_bond: int | None, tolerance: float) -> None:
    if max_bond is not None:
        check_size("max_bond", max_bond)
    if not 0 <= tolerance < 1:
        raise ValueError(f"`tolerance` must be at least 0 and below 1. Received: {tolerance!r}.")


def split_dense(
    network: Network,
    tensor: Array,
    indices: Indices,
    max_bond: int | None = None,
    tolerance: float = 0.0,
) -> list[Array]:
    """One core for each node of a tree, all of like norm, from a tensor with these `indices`.

    Unless `max_bond` cuts deeper, the whole has a relative error of at most `tolerance`.
    """
    expected = tuple(network.sizes[index] for index in indices)
    if not network.is_tree or tensor.shape != expected:
        raise ValueError(
            f"Splitting takes a plain tree and a tensor of its shape {expected}. Received "
            f"{'a' if network.is_tree else 'no'} tree and the shape {tensor.shape}."
        )
    cores, rest = {}, Tensor(np.asarray(tensor, "float64"), indices)
    share = tolerance / max(1, len(network.bonds)) ** 0.5
    for node, bond in reversed(network.bonds_to_output().items()):
        core = rest
        if bond is not None:
            lower = tuple(index for index in network.nodes[node].indices if index != bond)
            others = tuple(index for index in rest.indices if index not in lower)
            array = arrange(NUMPY, rest, lower + others)
            front, back = array.shape[: len(lower)], array.shape[len(lower) :]
            parts = split(array.reshape(math.prod(front), -1), max_bond, share)
            core = Tensor(parts.left.reshape(*front, -1), (*lower, bond))
            rest = Tensor((parts.values[:, None] * parts.right).reshape(-1, *back), (bond, *others))
        cores[node] = arrange(NUMPY, core, network.nodes[node].indices)
    norms = np.array([np.linalg.norm(cores[node]) or 1 for node in range(len(cores))])
    return [
        cores[node] * factor for node, factor in enumerate(np.exp(np.log(norms).mean()) / norms)
    ]


def without_padding(network: Network, cores: Sequence[Array]) -> list[Array]:
    """The cores without the values of a bond at which one of them is exactly zero."""
    cores = list(cores)
    for bond in network.bonds:
        axes = {node: network.nodes[node].indices.index(bond) for node in network.holders[bond]}
        slices = (
            np.moveaxis(cores[n], a, 0).reshape(network.sizes[bond], -1) for n, a in axes.items()
        )
        used = np.all([rows.any(axis=1) for rows in slices], axis=0)
        used[0] |= not used.any()
        for node, axis in axes.items():
            cores[node] = cores[node].compress(used, axis)
    return cores
