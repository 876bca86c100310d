"""Cross-entropy on raw scores."""

from typing import Any

import keras
from keras import ops

from tnframe.core.engine.arrays import Array


@keras.saving.register_keras_serializable("tnframe")
class Crossentropy(keras.losses.Loss):
    """Cross-entropy between raw scores and integer or one-hot labels.

    One output is the log-odds of class 1. Unlike Keras's own, it smooths integer labels too.
    """

    def __init__(
        self, label_smoothing: float = 0.0, name: str = "crossentropy", **options: Any
    ) -> None:
        super().__init__(name=name, **options)
        self.label_smoothing = label_smoothing

    def call(self, y_true: Array, y_pred: Array) -> Array:
        units = y_pred.shape[-1]
        if units == 1:
            loss = keras.losses.binary_crossentropy
            y_true = ops.reshape(y_true, ops.shape(y_pred))
        else:
            loss = keras.losses.categorical_crossentropy
            if len(y_true.shape) < len(y_pred.shape) or y_true.shape[-1] == 1:
                labels = ops.cast(ops.reshape(y_true, ops.shape(y_pred)[:-1]), "int32")
                y_true = ops.one_hot(labels, units, dtype=y_pred.dtype)
        return loss(y_true, y_pred, from_logits=True, label_smoothing=self.label_smoothing)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "label_smoothing": self.label_smoothing,
            "dtype": self.dtype,
        }
