"""Data augmentation for images."""

from typing import Any

import keras
from keras import ops

from tnframe.core.engine.arrays import Array
from tnframe.layers.noise import uniform


@keras.saving.register_keras_serializable("tnframe")
class Jitter(keras.layers.Layer):
    """In training, shifts each image at random by up to `pixels`, at most 1, along both axes.

    It does the work of Keras's `RandomTranslation` for small shifts, and compiles with XLA.
    """

    def __init__(self, pixels: float = 1.0, seed: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        if not 0 <= pixels <= 1:
            raise ValueError(f"`pixels` must be from 0 to 1. Received: {pixels!r}.")
        self.pixels, self.seed = pixels, seed
        self._generator = keras.random.SeedGenerator(seed)

    def call(self, inputs: Array, training: bool = False) -> Array:
        if not training:
            return inputs
        draws = uniform((2, ops.shape(inputs)[0]), self.compute_dtype, self._generator)
        images = inputs
        for draw in ops.unstack(draws):
            shift = ops.reshape(self.pixels * (2 * draw - 1), [-1] + [1] * (inputs.ndim - 1))
            padded = ops.concatenate([images[:, :1], images, images[:, -1:]], axis=1)
            neighbours = ops.where(shift > 0, padded[:, :-2], padded[:, 2:])
            images = ops.swapaxes(images + ops.abs(shift) * (neighbours - images), 1, 2)
        return images

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pixels": self.pixels, "seed": self.seed}
