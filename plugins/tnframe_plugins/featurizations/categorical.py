"""Categories given as integer codes."""

from typing import Self

import attrs
import numpy as np

import tnframe


@attrs.frozen
class Categorical(tnframe.Featurization):
    """A code from 0 to `levels` - 1, one-hot. `adapt` raises `levels` to cover the data."""

    levels: int = attrs.field(default=2, validator=tnframe.positive_integer)

    @property
    def domain(self) -> tuple[float, float]:  # type: ignore[override]
        return 0.0, self.levels - 1.0

    @property
    def rule(self) -> str:  # type: ignore[override]
        return f"category codes, which are the integers from 0 to {self.levels - 1} (see `levels`)"

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        ones = xp.ones_like(x)[..., None]
        return xp.where(x[..., None] == xp.arange(self.levels, dtype=x.dtype), ones, 0 * ones)

    def accepts(self, xp: tnframe.Namespace, x: tnframe.Array) -> tnframe.Array:
        return x == xp.clip(xp.floor(x), *self.domain)

    @property
    def constant(self) -> tnframe.Array:
        return np.ones(self.levels)

    def grid(self) -> tuple[tnframe.Array, tnframe.Array]:
        return np.arange(float(self.levels)), np.ones(self.levels)

    def adapt(self, x: tnframe.Array) -> Self:
        return attrs.evolve(self, levels=max(self.levels, int(np.max(x)) + 1))
