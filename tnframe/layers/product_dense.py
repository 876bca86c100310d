"""Reads a Keras `Dense` layer over product features as a tensor."""

import functools
import math
from collections.abc import Sequence

import keras
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.layers.encoding import Encoding


def tensor_of_dense(
    dense: keras.layers.Dense, encoding: Encoding, shape: Sequence[int] | None
) -> Array:
    """`(units, d, ..., d)`. The bias goes into the features' constant component."""
    if not dense.built or dense.activation is not keras.activations.linear:
        raise ValueError(
            f"The layer {dense.name!r} must be built and have no activation. "
            "Put an Activation layer after the network instead."
        )
    matrix = np.asarray(keras.ops.convert_to_numpy(dense.kernel), "float64").T
    if shape is None:
        count = round(math.log(matrix.shape[1], max(2, encoding.width)))
        shape = [len(encoding.kinds) if len(encoding.kinds) > 1 else max(1, count)]
    dims = encoding.dims(shape)
    if math.prod(dims) != matrix.shape[1]:
        raise ValueError(
            f"The layer {dense.name!r} must take all products of the features, and has "
            f"{matrix.shape[1]} inputs where {len(dims)} features give {math.prod(dims)}. "
            "Give the `featurization` and the `shape` that it was trained on."
        )
    tensor = matrix.reshape(-1, *dims)
    if not dense.use_bias or not dense.bias.numpy().any():
        return tensor
    constants = [row[:dim] for row, dim in zip(encoding.constants(shape), dims, strict=True)]
    if not all(row.any() for row in constants):
        raise ValueError(
            f"The bias of the layer {dense.name!r} needs features with a constant, such as "
            "`affine`. Train it with `use_bias=False`."
        )
    return tensor + functools.reduce(np.multiply.outer, constants, dense.bias.numpy())
