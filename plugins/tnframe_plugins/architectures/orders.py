"""Orders in which a line of cores can visit a grid of features."""

from collections.abc import Callable, Sequence

import numpy as np

import tnframe

type Order = str | tuple[int, ...]


def _row_major(points: tnframe.Array) -> tnframe.Array:
    return np.arange(len(points))


def _snake(points: tnframe.Array) -> tnframe.Array:
    rank = np.zeros(len(points), int)
    for axis in points.T:
        rank = rank * (axis.max() + 1) + np.where(rank % 2, axis.max() - axis, axis)
    return np.argsort(rank)


def _z_order(points: tnframe.Array) -> tnframe.Array:
    """Halves the longest side again and again, so each half of a balanced tree is compact.

    Where the sides are one power of two, this is Morton's curve.
    """

    def visit(members: tnframe.Array) -> list[int]:
        if len(members) == 1:
            return members.tolist()
        longest = np.ptp(points[members], axis=0).argmax()
        members = members[np.lexsort((members, points[members, longest]))]
        half = len(members) // 2
        return visit(members[:half]) + visit(members[half:])

    return np.array(visit(np.arange(len(points))))


def _hilbert(points: tnframe.Array) -> tnframe.Array:
    """Hilbert's curve through the enclosing cube, by Skilling's transform (2004)."""
    axes = points.T.copy()
    bits = max(1, int(axes.max()).bit_length())
    for bit in range(bits - 1, 0, -1):
        lower = (1 << bit) - 1
        for axis in axes:
            is_set = (axis >> bit) & 1 == 1
            exchanged = np.where(is_set, 0, (axes[0] ^ axis) & lower)
            axis ^= exchanged
            axes[0] ^= np.where(is_set, lower, exchanged)
    gray = [(axis >> bit) & 1 for bit in range(bits - 1, -1, -1) for axis in axes]
    return np.lexsort(np.bitwise_xor.accumulate(gray)[::-1])


_CURVES: dict[str, Callable[[tnframe.Array], tnframe.Array]] = {
    "row-major": _row_major,
    "snake": _snake,
    "z-order": _z_order,
    "hilbert": _hilbert,
}


def as_order(order: str | Sequence[int]) -> Order:
    """An attrs converter for the name of a curve, or for explicit row-major positions."""
    if not isinstance(order, str):
        return tuple(np.ravel(order).tolist())
    if order.lower() not in _CURVES:
        raise ValueError(
            f"`order` must be one of {list(_CURVES)} or a list of positions. Received: {order!r}."
        )
    return order.lower()


def visiting_order(order: Order, sites: tnframe.Sites) -> list[int]:
    """The row-major position of each feature, in the order visited."""
    if isinstance(order, str):
        return _CURVES[order](np.argwhere(np.ones(sites.shape or (1,)))).tolist()
    if sorted(order) != list(range(len(sites))):
        raise ValueError(
            f"`order` must list each of the positions 0 to {len(sites) - 1} once. "
            f"Received {len(order)} entries, of which {len(set(order))} differ."
        )
    return [int(position) for position in order]
