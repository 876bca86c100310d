"""How the featurizations of a layer turn its whole input into one vector for each site."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array, Namespace
from tnframe.core.registry.contracts import Featurization
from tnframe.core.registry.registries import featurizations

type Choice = str | Featurization | Sequence[str | Featurization]


@attrs.frozen
class Encoding:
    """One featurization for all sites or one for each, applied to each of a site's channels.

    The channels' vectors are joined end to end. A leading constant 1 is kept only once.
    """

    kinds: tuple[Featurization, ...]
    channels: int = 1

    @classmethod
    def of(cls, choice: Choice, **options: Any) -> Self:
        choices = (
            [choice] if isinstance(choice, str) or not isinstance(choice, Sequence) else choice
        )
        return cls(tuple(featurizations.create(item, **options) for item in choices))

    def to_config(self) -> dict[str, Any]:
        records = {kind: featurizations.describe(kind) for kind in self.distinct}
        return {"kinds": [records[kind] for kind in self.kinds], "channels": self.channels}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(tuple(map(featurizations.restore, config["kinds"])), config["channels"])

    @cached_property
    def distinct(self) -> dict[Featurization, list[int]]:
        """The positions in `kinds` of each different featurization."""
        positions: dict[Featurization, list[int]] = {}
        for position, kind in enumerate(self.kinds):
            positions.setdefault(kind, []).append(position)
        return positions

    @cached_property
    def _dims(self) -> dict[Featurization, int]:
        shared = self.channels - 1
        return {k: k.dim * self.channels - shared * _leads_with_one(k) for k in self.distinct}

    @property
    def width(self) -> int:
        """The largest size of a site's vector. Smaller ones are padded with zeros."""
        return max(self._dims.values())

    def dims(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The true size of the vector at each site of a grid."""
        return tuple(self._dims[kind] for kind in self._at_each_site(shape))

    def constants(self, shape: Sequence[int]) -> Array:
        """Each site's covector c with c·h = 1, or zeros where it has none."""
        rows = {kind: np.zeros(self.width) for kind in self.distinct}
        for kind, row in rows.items():
            if kind.constant is not None:
                row[: kind.dim] = kind.constant
        return np.stack([rows[kind] for kind in self._at_each_site(shape)])

    def references(self, shape: Sequence[int]) -> Array:
        """Each site's vector of degree 0: along its constant covector c, with c·h = 1."""
        for kind in (kind for kind in self.distinct if kind.constant is None):
            raise ValueError(
                f"Degrees are counted from a reference point, and the featurization {kind!r} has "
                "no constant that gives one. Use `affine`, or give an analysis a `baseline`."
            )
        rows = {}
        for kind in self.distinct:
            own = np.asarray(kind.constant) / np.sum(np.asarray(kind.constant) ** 2)
            joined = np.concatenate([own, *[own[_leads_with_one(kind) :]] * (self.channels - 1)])
            rows[kind] = np.pad(joined, (0, self.width - len(joined)))
        return np.stack([rows[kind] for kind in self._at_each_site(shape)])

    def apply(self, xp: Namespace, x: Array, parameters: Sequence[Sequence[Array]]) -> Array:
        """Maps `(batch, sites, channels)` to `(batch, sites, width)`. Invalid input gives NaN."""
        parts = []
        for (kind, sites), arrays in zip(self.distinct.items(), parameters, strict=True):
            values = x if len(self.distinct) == 1 else xp.take(x, sites, axis=1)
            vectors = kind.features(xp, values, *arrays)
            vectors = xp.where(kind.accepts(xp, values)[..., None], vectors, np.nan)
            if self.channels > 1 and _leads_with_one(kind):
                others = xp.reshape(vectors[..., 1:], (-1, values.shape[1], self._dims[kind] - 1))
                vectors = xp.concatenate([vectors[:, :, 0, :1], others], axis=-1)
            vectors = xp.reshape(vectors, (-1, values.shape[1], self._dims[kind]))
            if padding := self.width - self._dims[kind]:
                vectors = xp.pad(vectors, [(0, 0), (0, 0), (0, padding)])
            parts.append(vectors)
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate(list(self.distinct.values())))
        return xp.take(xp.concatenate(parts, axis=1), order, axis=1)

    def sample(self, shape: Sequence[int], rows: int, rng: np.random.Generator) -> Array:
        """Inputs `(rows, sites, channels)` drawn uniformly from each site's domain."""
        x = np.empty((rows, math.prod(shape), self.channels))
        for kind, sites in self.distinct.items():
            points, weights = kind.grid()
            where = slice(None) if len(self.distinct) == 1 else sites
            x[:, where] = rng.choice(points, x[:, where].shape, p=weights / weights.sum())
        return x

    def typical(self, shape: Sequence[int], rows: int, rng: np.random.Generator) -> Array:
        """The feature vectors of `sample`."""
        parameters = [kind.parameters() for kind in self.distinct]
        return self.apply(NUMPY, self.sample(shape, rows, rng), parameters)

    def _at_each_site(self, shape: Sequence[int]) -> tuple[Featurization, ...]:
        sites = math.prod(shape)
        if len(self.kinds) not in (1, sites):
            raise ValueError(
                f"Give one featurization for all sites or one for each. Received {len(self.kinds)} "
                f"for an input of shape {tuple(shape)}, which has {sites} sites."
            )
        return self.kinds * (sites // len(self.kinds))


def _leads_with_one(kind: Featurization) -> bool:
    return kind.constant is not None and np.array_equal(kind.constant, np.eye(1, kind.dim)[0])
