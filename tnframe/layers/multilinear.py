"""Regression on all products of a few features, with a free coefficient for each."""

import math
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_memory, check_size
from tnframe.layers.backend import compiled, read
from tnframe.layers.persistence import FORMAT_VERSION, current_config

# A step's effect grows with the number of terms. Beyond this many, a degree learns more slowly.
_TERMS_AT_FULL_RATE = 2000


@keras.saving.register_keras_serializable("tnframe")
class Multilinear(keras.layers.Layer):
    """A polynomial with a term for each set of up to `degree` features: `(batch, ...)` to scores.

    It is the unconstrained counterpart of `TensorNetwork(degrees=range(degree + 1))` on `affine`
    features, and takes plain numbers. Only the products of two are ever built.
    """

    def __init__(
        self, units: int = 1, degree: int = 2, kernel_regularizer: Any = None, **options: Any
    ) -> None:
        super().__init__(**options)
        check_size("units", units)
        if degree not in (1, 2, 3, 4):
            raise ValueError(
                f"`degree` must be from 1 to 4. Received: {degree!r}. "
                "For higher ones, use `TensorNetwork(degrees=...)`."
            )
        self.units, self.degree = int(units), int(degree)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.input_spec = keras.InputSpec(shape=(None, *input_shape[1:]))
        self._features = math.prod(input_shape[1:])
        counts = [math.comb(self._features, degree) for degree in range(self.degree + 1)]
        what = f"Training {sum(counts) * self.units:,} coefficients"
        check_memory(24 * sum(counts) * self.units, what, "Lower `degree`")
        self._gains = [min(1, _TERMS_AT_FULL_RATE / max(1, count)) ** 0.5 for count in counts]
        self._gains += [0.0] * (4 - self.degree)
        # A set of three or four is a feature, perhaps an earlier one, and a pair of later ones.
        pivots = range(self._features - 2 if self.degree > 2 else 0)
        shapes = [(1, count) for count in counts[1:3] if count] + [
            (1 + pivot * (self.degree == 4), math.comb(self._features - pivot - 1, 2))
            for pivot in pivots
        ]
        self.bias = self.add_weight((self.units,), "zeros", name="bias")
        # XLA would join the gradients of one variable's many slices entry by entry.
        self.kernels = [
            self.add_weight(
                (rows * self.units, columns),
                "zeros",
                regularizer=self.kernel_regularizer,
                name=f"kernel_{number}",
            )
            for number, (rows, columns) in enumerate(shapes)
        ]
        self._apply = compiled(self._polynomial)

    def call(self, inputs: Array) -> Array:
        x = ops.reshape(ops.cast(inputs, self.compute_dtype), (-1, self._features))
        kernels = (ops.cast(read(kernel), self.compute_dtype) for kernel in self.kernels)
        return self._apply(x, *kernels) + self.bias

    def _polynomial(self, x: Array, linear: Array, *others: Array) -> Array:
        rows = ops.transpose(x)
        total = self._gains[1] * (linear @ rows)
        if not others:
            return ops.transpose(total)
        first, second = np.triu_indices(self._features, 1)
        pairs = ops.take(rows, first, axis=0) * ops.take(rows, second, axis=0)
        total += self._gains[2] * (others[0] @ pairs)
        earlier = ops.concatenate([self._gains[3] * ops.ones_like(rows[:1]), self._gains[4] * rows])
        for pivot, block in enumerate(others[1:]):
            count = block.shape[0] // self.units
            sums = ops.reshape(block @ pairs[-block.shape[1] :], (count, self.units, -1))
            total += ops.sum(sums * (earlier[:count] * rows[pivot])[:, None], axis=0)
        return ops.transpose(total)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "format_version": FORMAT_VERSION,
            "units": self.units,
            "degree": self.degree,
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**current_config(config))
