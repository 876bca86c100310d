"""The layer that contracts a small network with each patch of its input."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_size
from tnframe.core.registry.contracts import Architecture
from tnframe.layers.network_layer import NetworkLayer


@keras.saving.register_keras_serializable("tnframe")
class Patchwise(NetworkLayer):
    """Maps feature vectors `(batch, *grid, d)` to `(batch, *(grid / patch), units)`.

    All the patches' networks run together, as one batch.

    Args:
        patch: The side of a patch, or one for each axis of the grid.
        shared: Whether all patches have the same weights, as in a convolution.
        **options: As for `TensorNetwork`.
    """

    def __init__(
        self,
        architecture: str | Architecture = "mps",
        units: int | None = None,
        *,
        patch: int | Sequence[int] = 2,
        shared: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(architecture, units, **options)
        self.patch, self.shared = np.asarray(patch).tolist(), shared
        for side in np.ravel(patch).tolist():
            check_size("patch", side)

    def _arrangement(self, grid: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
        sides = (self.patch,) * len(grid) if isinstance(self.patch, int) else tuple(self.patch)
        if len(sides) != len(grid) or any(map(np.mod, grid, sides)):
            raise ValueError(
                f"Patches must tile the input's grid {grid}. Received: patch={self.patch}. "
                "Choose sides that divide the grid's, or pad the input."
            )
        self._counts = tuple(length // side for length, side in zip(grid, sides, strict=True))
        return sides, 1 if self.shared else math.prod(self._counts)

    def call(self, inputs: Array, training: bool = False) -> Array:
        split = [size for pair in zip(self._counts, self.sites, strict=True) for size in pair]
        last = len(split) + 1
        order = [0, *range(1, last, 2), *range(2, last, 2), last]
        patches = ops.transpose(ops.reshape(inputs, (-1, *split, inputs.shape[-1])), order)
        return ops.reshape(super().call(patches, training), (-1, *self._counts, self.units))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        self._arrangement(tuple(input_shape[1:-1]))
        return input_shape[0], *self._counts, self.units

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "patch": self.patch, "shared": self.shared}
