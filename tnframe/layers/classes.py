"""Classes from a model's outputs."""

import keras

from tnframe.core.engine.arrays import Array


def was_trained_on_classes(model: keras.Model) -> bool:
    config = str(model.get_compile_config()).lower()
    return "accuracy" in config or "crossentropy" in config


def class_threshold(model: keras.Model) -> float:
    """Where a single output means class 1. It is that class's log-odds, or else its probability."""
    is_squashed = getattr(model.layers[-1], "activation", None) is keras.activations.sigmoid
    is_fitted = model.compiled and "crossentropy" not in str(model.get_compile_config()).lower()
    return 0.5 * (is_squashed or is_fitted)


def class_numbers(outputs: Array, threshold: float) -> Array:
    if outputs.shape[1] > 1:
        return outputs.argmax(axis=1)
    return (outputs[:, 0] > threshold).astype(int)
