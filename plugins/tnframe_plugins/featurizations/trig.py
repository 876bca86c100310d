"""Angles on a quarter circle."""

import math

import attrs

import tnframe


@attrs.frozen
class Trig(tnframe.Featurization):
    """[cos(πx/2), sin(πx/2)], a unit vector.

    With more `frequencies` it holds that pair at πx/2, πx/4, ..., still with unit norm. No
    combination of the components is constant, so long products vary widely in size.
    """

    frequencies: int = attrs.field(default=1, validator=tnframe.positive_integer)

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        angles = [x * (math.pi / 2 ** (k + 1)) for k in range(self.frequencies)]
        waves = [wave(angle) for angle in angles for wave in (xp.cos, xp.sin)]
        return xp.stack(waves, axis=-1) / math.sqrt(self.frequencies)
