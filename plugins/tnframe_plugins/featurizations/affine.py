"""The default featurization."""

import attrs
import numpy as np

import tnframe


@attrs.frozen
class Affine(tnframe.Featurization):
    """[1, x]. The model is then a polynomial with a term for each set of features."""

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        return xp.stack([xp.ones_like(x), x], axis=-1)

    @property
    def constant(self) -> tnframe.Array:
        return np.array([1.0, 0.0])
