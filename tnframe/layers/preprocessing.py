"""Layers that let one saved file take raw input and name its outputs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import scipy.ndimage
from keras import ops

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_size


@keras.saving.register_keras_serializable("tnframe")
class ResizeImages(keras.layers.Layer):
    """Crops the centre of images `(batch, rows, columns[, channels])`, then resizes them.

    The resizing is scikit-image's: a Gaussian blur against aliasing, then linear interpolation.

    Args:
        size: The side of the result, or its `(rows, columns)`. By default that of the crop.
        crop: The side of the square to keep. By default the whole image.
    """

    def __init__(
        self, size: int | Sequence[int] | None = None, crop: int | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.size = None if size is None else np.broadcast_to(size, 2).tolist()
        self.crop = crop
        for side in self.size or ():
            check_size("size", side)
        if crop is not None:
            check_size("crop", crop)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        if len(input_shape) not in (3, 4):
            raise ValueError(
                "Cropping and resizing need images, as (batch, rows, columns) or with channels "
                f"last. Received the shape {input_shape}."
            )
        sides = input_shape[1:3]
        if self.crop and self.crop > min(sides):
            raise ValueError(
                f"`crop` cannot exceed the images, which are {sides[0]} by {sides[1]}. "
                f"Received: {self.crop}."
            )
        kept = [self.crop or side for side in sides]
        self.input_spec = keras.InputSpec(shape=(None, *input_shape[1:]))
        self._matrices = tuple(map(_resampling, sides, kept, self.size or kept))

    def call(self, inputs: Array) -> Array:
        images = ops.cast(inputs, self.compute_dtype)
        for axis, matrix in enumerate(self._matrices, start=1):
            resized = ops.tensordot(images, matrix.astype(self.compute_dtype), [[axis], [1]])
            images = ops.moveaxis(resized, -1, axis)
        return images

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size, "crop": self.crop}


def _resampling(side: int, kept: int, size: int) -> Array:
    """The matrix that takes a line of `side` pixels to `size`, from the `kept` in its middle."""
    start, factor = (side - kept) // 2, kept / size
    line = np.eye(side)[start : start + kept]
    if factor > 1:
        line = scipy.ndimage.gaussian_filter1d(line, (factor - 1) / 2, axis=0, mode="mirror")
    return scipy.ndimage.zoom(line, (1 / factor, 1), order=1, mode="mirror", grid_mode=True)


@keras.saving.register_keras_serializable("tnframe")
class Notes(keras.layers.Layer):
    """Passes its input on, and carries JSON data such as class names in the saved model."""

    def __init__(self, notes: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**options)
        # As text, which Keras neither walks nor mistakes for the description of an object.
        self._text = json.dumps(notes)

    @property
    def notes(self) -> dict[str, Any]:
        return json.loads(self._text)

    def call(self, inputs: Array) -> Array:
        return inputs

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "notes": self._text}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Notes":
        return cls(**{**config, "notes": json.loads(config["notes"])})
