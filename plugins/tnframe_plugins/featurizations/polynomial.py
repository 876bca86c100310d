"""Powers of x."""

import attrs
import numpy as np

import tnframe


@attrs.frozen
class Polynomial(tnframe.Featurization):
    """[1, x, x², ...] up to the power `degree`."""

    degree: int = attrs.field(default=2, validator=tnframe.positive_integer)

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        powers = [xp.ones_like(x)]
        while len(powers) <= self.degree:
            powers.append(powers[-1] * x)
        return xp.stack(powers, axis=-1)

    @property
    def constant(self) -> tnframe.Array:
        return np.eye(self.degree + 1)[0]
