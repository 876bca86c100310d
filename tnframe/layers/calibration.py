"""Runs a model on a few rows without compiling it, to see its outputs or to calibrate it."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.layers.inspection import network_layers
from tnframe.layers.tensor_network import INTERCEPT, TensorNetwork


def calibrate(model: keras.Model, x: Any) -> None:
    """Centres the start of each untrained `TensorNetwork` on the rows `x`, and records moments.

    `tnframe.fit` does this by itself. Call it before a plain `model.fit` if the data is far from
    uniform on its featurization's domain. A few hundred rows are enough.
    """
    later = len(network_layers(model))

    def visit(layer: TensorNetwork, vectors: Array) -> Array:
        nonlocal later
        later -= 1
        if layer.trainable:
            layer.calibrate(vectors)
        if later == 0:
            return np.zeros((len(vectors), layer.units))
        value, log_scale = layer.contract(vectors)
        return (value * np.exp(log_scale)).T

    _run(model, x, visit)


def preview(model: keras.Model, x: Any) -> Any:
    """Builds the model if need be, and returns outputs of the right shape for one row."""
    row = keras.tree.map_structure(lambda array: array[:1], x)
    return _run(model, row, lambda layer, vectors: np.zeros((len(vectors), layer.units)))


def _run(model: keras.Model, x: Any, visit: Callable[[TensorNetwork, Array], Array]) -> Any:
    x = keras.tree.map_structure(keras.ops.convert_to_tensor, x)
    if not model.built:
        model(
            keras.tree.map_structure(lambda a: keras.KerasTensor((None, *a.shape[1:]), a.dtype), x)
        )
    token = INTERCEPT.set(visit)
    try:
        return model(x)
    finally:
        INTERCEPT.reset(token)
