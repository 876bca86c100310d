"""Linear interpolation between 0 and 1."""

import attrs
import numpy as np

import tnframe


@attrs.frozen
class Complement(tnframe.Featurization):
    """[1 - x, x], which is one-hot for binary input."""

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        return xp.stack([1 - x, x], axis=-1)

    @property
    def constant(self) -> tnframe.Array:
        return np.ones(2)
