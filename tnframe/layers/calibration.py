"""Runs a model on a few rows without compiling it, to see its outputs or to calibrate it."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.layers.inspection import wired_layers
from tnframe.layers.interception import INTERCEPT
from tnframe.layers.tensor_network import TensorNetwork
from tnframe.layers.wired import WiredLayer


def calibrate(model: keras.Model, x: Any) -> None:
    """Centres the start of each untrained `TensorNetwork` on the rows `x`, and records moments.

    `tnframe.fit` does this by itself. Call it before a plain `model.fit` if the data is far from
    uniform on its featurization's domain. A few hundred rows are enough.
    """
    # Nothing waits for the outputs of the last call, which are the costly part.
    later = 0

    def count(layer: WiredLayer, vectors: Array) -> Array:
        nonlocal later
        later += 1
        return _zeros(layer, vectors)

    _run(model, _first_row(x), count)

    def visit(layer: WiredLayer, vectors: Array) -> Array:
        nonlocal later
        later -= 1
        if layer.trainable:
            layer.calibrate(vectors)
        return _zeros(layer, vectors) if later == 0 else layer.outputs_on_numpy(vectors)

    # As in training, since batch normalisation has no statistics yet. It must not keep these.
    own = {id(weight) for layer in wired_layers(model) for weight in layer.weights}
    others = [(v, np.array(v.numpy())) for v in model.non_trainable_variables if id(v) not in own]
    try:
        _run(model, x, visit, training=True)
    finally:
        for variable, value in others:
            variable.assign(value)


def truncation_error(model: keras.Model, x: Any) -> Array:
    """For each row of `x`, the largest `truncation_error` of the model's `TensorNetwork` layers."""
    errors = [np.zeros(len(keras.tree.flatten(x)[0]))]

    def visit(layer: WiredLayer, vectors: Array) -> Array:
        if isinstance(layer, TensorNetwork):
            errors.append(layer.truncation_error(vectors))
        return layer.outputs_on_numpy(vectors)

    _run(model, x, visit)
    return np.max(errors, axis=0)


def preview(model: keras.Model, x: Any) -> Any:
    """Builds the model if need be, and returns outputs of the right shape for one row."""
    return _run(model, _first_row(x), _zeros)


def outputs_on_numpy(model: keras.Model, x: Any) -> Any:
    return _run(model, x, lambda layer, vectors: layer.outputs_on_numpy(vectors))


def network_input(model: keras.Model, x: Any, training: bool = False) -> Array:
    """The vectors `(rows, sites, d)` that the model's one network gets for the rows `x`."""
    found = []

    def visit(layer: WiredLayer, vectors: Array) -> Array:
        found.append(vectors[:, 0].astype(layer.variable_dtype))
        return _zeros(layer, vectors)

    _run(model, x, visit, training)
    if len(found) != 1:
        raise ValueError(f"The model must call one network once, and it makes {len(found)} calls.")
    return found[0]


def varied_rows(x: Array) -> Array:
    """Eight rows from all over `x`, which differ even if it has only one."""
    x = x if len(x) > 1 else np.concatenate([x, x == 0], dtype=x.dtype)
    return x[np.arange(8) * max(1, len(x) // 8) % len(x)]


def output_map(model: keras.Model, x: Any) -> tuple[Array, Array] | None:
    """The scale and offset of each of a model's outputs against that of its one network.

    None if the outputs are no such function of the network's alone.
    """
    given = []

    def visit(layer: WiredLayer, vectors: Array) -> Array:
        outputs = np.random.default_rng(0).integers(-99, 99, _zeros(layer, vectors).shape)
        outputs[:4] = np.reshape([0, 64, -128, 256], (4, 1, 1))
        given.append(outputs.reshape(len(outputs), -1))
        return outputs

    rows = keras.tree.map_structure(varied_rows, x)
    outputs = keras.tree.flatten(_run(model, rows, visit))
    if not len(given) == len(outputs) == 1 or np.size(outputs[0]) != given[0].size:
        return None
    found = np.asarray(outputs[0], "float64").reshape(given[0].shape)
    scale, offset = (found[3] - found[0]) / 256, found[0]
    is_affine = np.abs(given[0] * scale + offset - found) <= 1e-5 * np.abs(found).max(axis=0)
    return (scale, offset) if is_affine.all() else None


def _first_row(x: Any) -> Any:
    return keras.tree.map_structure(lambda array: array[:1], x)


def _zeros(layer: WiredLayer, vectors: Array) -> Array:
    return np.zeros((*vectors.shape[:2], layer.units))


def _build(model: keras.Model, x: Any) -> None:
    if not model.built:
        tensors = keras.tree.map_structure(lambda a: keras.ops.convert_to_tensor(a[:1]), x)
        model(
            keras.tree.map_structure(
                lambda a: keras.KerasTensor((None, *a.shape[1:]), a.dtype), tensors
            )
        )


def _run(
    model: keras.Model,
    x: Any,
    visit: Callable[[WiredLayer, Array], Array],
    training: bool = False,
) -> Any:
    _build(model, x)
    token = INTERCEPT.set(visit)
    try:
        return model(keras.tree.map_structure(keras.ops.convert_to_tensor, x), training=training)
    finally:
        INTERCEPT.reset(token)
