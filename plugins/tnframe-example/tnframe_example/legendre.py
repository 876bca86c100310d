"""Legendre polynomials as features."""

import attrs
import numpy as np

import tnframe


@attrs.frozen
class Legendre(tnframe.Featurization):
    """The polynomials up to `degree` that are orthonormal on [0, 1]."""

    degree: int = attrs.field(default=2, validator=tnframe.positive_integer)

    def features(self, xp: tnframe.Namespace, x: tnframe.Array, *_: tnframe.Array) -> tnframe.Array:
        t = 2 * x - 1
        terms = [xp.ones_like(t), t]
        for n in range(1, self.degree):
            terms.append(((2 * n + 1) * t * terms[n] - n * terms[n - 1]) / (n + 1))
        return xp.stack([(2 * n + 1) ** 0.5 * term for n, term in enumerate(terms)], axis=-1)

    @property
    def constant(self) -> tnframe.Array:
        return np.eye(self.degree + 1)[0]
