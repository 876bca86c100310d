"""The Fourier embedding of Wang, Roberts, Vidal and Leichenauer (2020)."""

import math

import attrs
import numpy as np

import tnframe


@attrs.frozen
class Fourier(tnframe.Featurization):
    """A unit vector of `size` components that is basis vector j at x = j / (size - 1).

    With p = `size`, component j is |Σ_k exp(2πik((p - 1)x - j)/p)| / p over k = 0..p-1.
    """

    size: int = attrs.field(default=4, validator=[tnframe.positive_integer, attrs.validators.ge(2)])

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        offsets = xp.stack([(self.size - 1) * x - j for j in range(self.size)], axis=-1)
        # Centring k makes the sum real, and unlike its closed form it is never 0/0.
        waves = (np.arange(self.size) - (self.size - 1) / 2).tolist()
        total = sum(xp.cos(offsets * (2 * math.pi * k / self.size)) for k in waves)
        return xp.abs(total) / self.size
