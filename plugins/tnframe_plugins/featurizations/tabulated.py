"""Features that are read from a table."""

import base64
import io
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import tnframe
from tnframe import Array


def _unpacked(text: str) -> Array:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


def _packed(table: Any) -> str:
    """As text, which is quick to hash and to save, however long the table is."""
    array = _unpacked(table) if isinstance(table, str) else np.asarray(table, "float64")
    if array.ndim != 2 or not array.size or array.shape[1] < 2:
        raise ValueError(
            f"Each line of a table is a knot and its vector. Its shape is {array.shape}."
        )
    knots = _knots(array)
    if not (knots.size and np.isfinite(array[:, 1:]).all() and np.isfinite(knots).all()) or np.any(
        np.diff(knots) <= 0
    ):
        raise ValueError("A table needs finite vectors and rising knots. Only the last may be NaN.")
    buffer = io.BytesIO()
    np.save(buffer, array)
    return base64.b64encode(buffer.getvalue()).decode()


def _packed_cycles(cycles: Any) -> tuple[tuple[float, str], ...]:
    return tuple((float(period), _packed(table)) for period, table in cycles)


def _knots(table: Array) -> Array:
    return table[: len(table) - int(np.isnan(table[-1, 0])), 0]


@attrs.frozen
class Tabulated(tnframe.Featurization):
    """Interpolates linearly between vectors at knots, and is constant beyond the outer ones.

    Attributes:
        table: Lines of a knot and its vector. A last line whose knot is NaN is for empty cells.
        cycles: Pairs of a period and a table for x modulo that, whose vector is appended.
    """

    table: str = attrs.field(default=_packed([[0, 1, 0], [1, 1, 1]]), converter=_packed, repr=False)
    cycles: tuple[tuple[float, str], ...] = attrs.field(
        default=(), converter=_packed_cycles, repr=False
    )

    @cached_property
    def _parts(self) -> list[tuple[float, Array]]:
        return [(period, _unpacked(text)) for period, text in [(0.0, self.table), *self.cycles]]

    @cached_property
    def _slopes(self) -> list[Array]:
        """From each line to the next knot's, and 0 for the last knot and for empty cells."""
        found = []
        for _, table in self._parts:
            steps = np.diff(table[: len(_knots(table))], axis=0)
            found.append(
                np.pad(steps[:, 1:] / steps[:, :1], [(0, len(table) - len(steps)), (0, 0)])
            )
        return found

    @cached_property
    def _takes_empty(self) -> bool:
        return all(np.isnan(table[-1, 0]) for _, table in self._parts)

    @property
    def domain(self) -> tuple[float, float]:  # type: ignore[override]
        knots = _knots(self._parts[0][1])
        return float(knots[0]), float(max(knots[-1], knots[0] + (len(knots) == 1)))

    @property
    def rule(self) -> str:  # type: ignore[override]
        return "numbers or NaN" if self._takes_empty else "finite numbers"

    def accepts(self, xp: tnframe.Namespace, x: Array) -> Array:
        return xp.ones_like(x) > 0 if self._takes_empty else xp.isfinite(x)

    @property
    def constant(self) -> Array | None:
        return np.eye(1, self.dim)[0] if np.all(self._parts[0][1][:, 1] == 1) else None

    def features(self, xp: tnframe.Namespace, x: Array, *_: Array) -> Array:
        flat = xp.reshape(x, (-1,))
        finite = xp.clip(flat, -1e30, 1e30)
        parts = [
            _interpolate(xp, table, slopes, xp.mod(finite, period) if period else flat)
            for (period, table), slopes in zip(self._parts, self._slopes, strict=True)
        ]
        vectors = xp.concatenate(parts, axis=1) if self.cycles else parts[0]
        return xp.reshape(vectors, (*xp.shape(x), vectors.shape[1]))


def _interpolate(xp: tnframe.Namespace, table: Array, slopes: Array, x: Array) -> Array:
    knots, is_empty = _knots(table), xp.isnan(x)
    points, lines, slopes = (
        a if isinstance(x, np.ndarray) else xp.array(a, x.dtype) for a in (knots, table, slopes)
    )
    x = xp.where(is_empty, points[0], xp.minimum(xp.maximum(x, points[0]), points[-1]))
    below = xp.searchsorted(points, x, side="right") - 1
    line = xp.where(is_empty, len(table) - 1, below)
    step = (x - xp.take(points, below, axis=0))[:, None]
    return xp.take(lines, line, axis=0)[:, 1:] + step * xp.take(slopes, line, axis=0)
