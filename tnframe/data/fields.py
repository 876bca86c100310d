"""Gaussian Markov fields, whose mutual information is known: I. Convy's thesis, section 6.4."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import as_numbers, check_memory, check_size

# The thesis's couplings, for a grid of 28 by 28.
COUPLINGS = {
    "neighbour": {"weak": -0.12, "strong": -0.227},
    "uniform": {"weak": -0.0012, "strong": -0.00127712},
    "permuted": {"weak": -0.045, "strong": -0.11},
}
_PERMUTATION_SEED, _SHOWN = 123456789, 4


@attrs.frozen(eq=False)
class GaussianField:
    """A normal distribution of images.

    Attributes:
        mean: An image.
        covariance: Between its entries, in row-major order.
    """

    mean: Array
    covariance: Array

    @classmethod
    def markov(
        cls, kind: str, strength: str | float = "strong", shape: Sequence[int] = (28, 28)
    ) -> Self:
        """The field of mean 0 whose precision is I + qB.

        Args:
            kind: B joins each "neighbour", all sites if "uniform", or neighbours once "permuted".
            strength: "weak", "strong", or q itself.
        """
        if kind not in COUPLINGS or (isinstance(strength, str) and strength not in COUPLINGS[kind]):
            raise ValueError(
                f"A field is one of {list(COUPLINGS)}, and 'weak', 'strong' or of a given "
                f"coupling. Received: {kind!r}, {strength!r}."
            )
        count = _checked_count(shape)
        places = np.indices(shape).reshape(len(shape), -1)
        distances = sum(np.abs(axis - axis[:, None]) for axis in places)
        joined: Array = distances > 0 if kind == "uniform" else distances == 1
        if kind == "permuted":
            order = np.random.RandomState(_PERMUTATION_SEED).permutation(count)
            joined = joined[order][:, order]
        coupling = COUPLINGS[kind][strength] if isinstance(strength, str) else strength
        try:
            inverse = np.linalg.inv(np.linalg.cholesky(np.eye(count) + coupling * joined))
        except np.linalg.LinAlgError:
            raise ValueError(
                f"With the coupling {coupling:g} on a grid of {tuple(shape)}, the precision is not "
                "positive definite. Give a coupling nearer to 0."
            ) from None
        return cls(np.zeros(shape), inverse.T @ inverse)

    @classmethod
    def fit(cls, x: Any, ridge: float = 1e-6) -> Self:
        """The field with the mean and covariance of these images. `ridge` adds to each variance."""
        x = as_numbers("x", x)
        if x.ndim < 2 or len(x) < 2:
            raise ValueError(
                f"A field is fitted to two rows or more. Received the shape {x.shape}."
            )
        identity = np.eye(_checked_count(x.shape[1:]))
        covariance = np.cov(x.reshape(len(x), -1), rowvar=False) + ridge * identity
        return cls(x.mean(axis=0, dtype="float64"), covariance)

    def batches(self, size: int = 1000, seed: int = 0) -> Iterator[Array]:
        """Samples in float32 without end. They do not depend on `size`, but for rounding."""
        check_size("size", size)
        check_memory(8 * size * self.mean.size, f"{size:,} samples", "Take `batches` of fewer")
        rng = np.random.default_rng(seed)
        while True:
            batch = rng.standard_normal((size, self.mean.size), "float32") @ self._root.T
            batch += self.mean.ravel()
            yield batch.reshape(size, *self.mean.shape)

    def sample(self, count: int, seed: int = 0) -> Array:
        return next(self.batches(count, seed))

    @cached_property
    def _root(self) -> Array:
        values, vectors = np.linalg.eigh(self.covariance)
        return ((vectors * np.sqrt(values.clip(0))) @ vectors.T).astype("float32")

    def plot(self) -> Any:
        """Each site's covariance with the central one, and some samples."""
        from tnframe.core.network.drawing import Picture

        shape = (*self.mean.shape, 1)[:2]
        centre = np.ravel_multi_index([side // 2 for side in self.mean.shape], self.mean.shape)
        others = np.where(np.arange(self.mean.size) == centre, np.nan, self.covariance[centre])
        figure = Picture((2 * _SHOWN + 2.6, 2.3), layout="constrained")
        first, *rest = figure.subplots(1, 1 + _SHOWN, subplot_kw={"xticks": [], "yticks": []})
        figure.colorbar(first.imshow(others.reshape(*shape, -1).mean(axis=2)))
        first.set_title("Covariance with the centre", size=9)
        for axes, image in zip(rest, self.sample(_SHOWN), strict=True):
            axes.imshow(image.reshape(*shape, -1).mean(axis=2), cmap="gray")
            axes.set_title("Sample", size=9)
        return figure


def _checked_count(shape: Sequence[int]) -> int:
    count = math.prod(shape)
    check_memory(48 * count**2, f"A field of {count:,} sites", "Use smaller images")
    return count
