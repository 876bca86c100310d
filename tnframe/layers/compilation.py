"""How a whole model is best compiled."""

import keras
from keras import layers

from tnframe.layers.inspection import network_layers

_FAST_UNDER_XLA = (
    *(keras.Sequential, keras.Function, layers.InputLayer, layers.Identity, layers.Dense),
    *(
        layers.Activation,
        layers.Softmax,
        layers.Rescaling,
        layers.Normalization,
        layers.BatchNormalization,
    ),
    *(
        layers.Reshape,
        layers.Flatten,
        layers.Permute,
        layers.Add,
        layers.Average,
        layers.Concatenate,
    ),
)


def suits_xla(model: keras.Model) -> bool:
    """Whether a whole training step is known to be faster as one XLA program.

    Other layers keep Keras's default, and ours still compile their own part.
    """
    return getattr(model, "_distribute_strategy", None) is None and all(
        layer.supports_jit
        and (isinstance(layer, _FAST_UNDER_XLA) or type(layer).__module__.startswith("tnframe."))
        for layer in model._flatten_layers()
    )


def gains_from_halves(model: keras.Model) -> bool:
    """Whether a step that suits XLA is faster still as several programs side by side."""
    return suits_xla(model) and any(layer.is_halved for layer in network_layers(model))
