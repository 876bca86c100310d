"""Piecewise constant features."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

import tnframe


def _as_edges(edges: Sequence[float] | None) -> tuple[float, ...] | None:
    if edges is None:
        return None
    if not (np.all(np.isfinite(edges)) and np.all(np.diff(edges) > 0)):
        raise ValueError(f"`edges` must be finite and increasing. Received: {edges!r}.")
    return tuple(map(float, edges))


@attrs.frozen
class Binned(tnframe.Featurization):
    """The interval that x lies in, one-hot. Values outside the domain fall in the end bins.

    Attributes:
        bins: The number of equal intervals of [0, 1], or of quantile intervals after `adapt`.
        edges: The boundaries between intervals, in place of `bins`. Each belongs to the upper one.
    """

    bins: int = attrs.field(default=4, validator=tnframe.positive_integer)
    edges: tuple[float, ...] | None = attrs.field(default=None, converter=_as_edges)

    @property
    def _edges(self) -> list[float]:
        return [k / self.bins for k in range(1, self.bins)] if self.edges is None else [*self.edges]

    @property
    def domain(self) -> tuple[float, float]:  # type: ignore[override]
        if not self.edges:
            return 0.0, 1.0
        width = float(np.mean(np.diff(self.edges))) if len(self.edges) > 1 else 0.5
        return self.edges[0] - width, self.edges[-1] + width

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        ones, zeros = xp.ones_like(x), xp.zeros_like(x)
        passed = xp.stack(
            [ones, *(xp.where(x - edge >= 0, ones, zeros) for edge in self._edges), zeros], axis=-1
        )
        return passed[..., :-1] - passed[..., 1:]

    @property
    def constant(self) -> tnframe.Array:
        return np.ones(len(self._edges) + 1)

    def grid(self) -> tuple[tnframe.Array, tnframe.Array]:
        bounds = np.array([self.domain[0], *self._edges, self.domain[1]])
        return (bounds[:-1] + bounds[1:]) / 2, np.diff(bounds)

    def adapt(self, x: tnframe.Array) -> Self:
        if self.edges is not None:
            return self
        values = np.unique(x)
        quantiles = np.quantile(x, self._edges, method="lower")
        # Each edge lies between two values that occur, so that rounding moves none across it.
        above = np.unique(
            np.searchsorted(values, quantiles, side="right").clip(max=len(values) - 1)
        )
        above = above[above > 0]
        return attrs.evolve(self, edges=(values[above - 1] / 2 + values[above] / 2).tolist())
