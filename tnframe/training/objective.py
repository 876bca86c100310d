"""Makes a loss suit the model's outputs and the targets, or refuses it.

Keras takes cross-entropy on raw scores, and squared error against a column of class labels, without
a word, and then trains badly.
"""

from typing import Any, Self

import attrs
import keras
import numpy as np
from keras import ops

from tnframe.core.engine.arrays import Array
from tnframe.layers.losses import Crossentropy

_CATEGORICAL = {"categorical_crossentropy", "sparse_categorical_crossentropy"}
_NEED_PROBABILITIES = {
    "kl_divergence",
    "poisson",
    "dice",
    "tversky",
    "mean_squared_logarithmic_error",
}
_ALIASES = {
    "categorical_crossentropy": keras.losses.CategoricalCrossentropy,
    "sparse_categorical_crossentropy": keras.losses.SparseCategoricalCrossentropy,
    "binary_crossentropy": keras.losses.BinaryCrossentropy,
    "categorical_focal_crossentropy": keras.losses.CategoricalFocalCrossentropy,
    "binary_focal_crossentropy": keras.losses.BinaryFocalCrossentropy,
}


@attrs.frozen
class Objective:
    """A loss, and the targets that it takes.

    Attributes:
        loss: What Keras compiles.
        shape: The shape of a row of outputs, or None if the targets are the loss's own affair.
        labels: Whether the targets are class numbers.
        one_hot: Whether the loss needs those as one-hot rows.
    """

    loss: Any
    shape: tuple[int, ...] | None = None
    labels: bool = False
    one_hot: bool = False
    metrics: tuple[Any, ...] = ()

    @classmethod
    def choose(cls, loss: Any, model: keras.Model, outputs: Any, y: Any) -> Self:
        """Resolves `loss` for a model that gave `outputs` and has the targets `y`."""
        if keras.tree.is_nested(outputs) or keras.tree.is_nested(y):
            if loss is None:
                raise ValueError("Give `loss` for a model with several outputs.")
            return cls(
                keras.tree.map_structure(
                    lambda item: Crossentropy() if item == "crossentropy" else item, loss
                )
            )
        shape = tuple(outputs.shape[1:])
        units, raw = (shape or (1,))[-1], _gives_raw_scores(model, outputs)
        column = y.shape[1:] in (shape[:-1], (*shape[:-1], 1))
        labels = column and units > 1
        if loss is None:
            loss = "crossentropy" if labels else "mse"
        if loss == "crossentropy" and not raw:
            loss = "categorical_crossentropy" if units > 1 else "binary_crossentropy"
        loss = Crossentropy() if loss == "crossentropy" else _keras_loss(loss, raw)
        name = _builtin_name(loss)
        if name is None:
            return cls(loss)
        if name in _NEED_PROBABILITIES and raw and not _ends_in_activation(model):
            raise ValueError(
                f"The loss {name!r} needs positive outputs, and the model gives raw scores. "
                "Use 'crossentropy' or 'mse', or end the model with an activation."
            )
        if name in _CATEGORICAL and units == 1:
            raise ValueError(
                f"The loss {name!r} needs one output a class, and the model has one in all. "
                "Use 'crossentropy'."
            )
        sparse = name == "sparse_categorical_crossentropy"
        if sparse and not labels:
            raise ValueError(
                f"The loss {name!r} takes class numbers, and the targets have the shape "
                f"{y.shape}. Use 'crossentropy'."
            )
        one_hot = labels and not sparse and name != "crossentropy"
        if units == 1 or (name.startswith("binary") and not labels):
            accuracy = keras.metrics.BinaryAccuracy("accuracy", threshold=0.0 if raw else 0.5)
        elif labels and not one_hot:
            accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        else:
            accuracy = keras.metrics.CategoricalAccuracy("accuracy")
        return cls(
            loss, shape, labels, one_hot, (accuracy,) if labels or "crossentropy" in name else ()
        )

    def check(self, y: Array) -> None:
        """Refuses targets that the loss would misread."""
        if self.shape is None:
            return
        units = (self.shape or (1,))[-1]
        row = self.shape[:-1] if self.labels else self.shape
        if [size for size in y.shape[1:] if size > 1] != [size for size in row if size > 1]:
            raise ValueError(
                f"The model gives outputs of shape {self.shape} for each row, and the targets have "
                f"the shape {y.shape[1:]}. Give one target an output, or one class number a row."
            )
        if self.labels:
            wrong = y[(y < 0) | (y >= units) | (y != np.floor(y))]
            rule = f"With {units} outputs, each label must be a class number from 0 to {units - 1}"
        elif self.metrics and getattr(self.loss, "ignore_class", None) is None:
            wrong = y[(y < 0) | (y > 1)]
            rule = "Cross-entropy takes a label from 0 to 1 for each output"
        else:
            return
        if wrong.size:
            raise ValueError(
                f"{rule}. Received the label {wrong[0]}, which is out of range. Number the classes "
                "from 0 and set `units` to their count, or give one target for each output."
            )

    def convert(self, y: Array) -> Array:
        assert self.shape is not None
        return ops.one_hot(
            ops.cast(ops.reshape(y, (-1, *self.shape[:-1])), "int32"), self.shape[-1]
        )


def _keras_loss(loss: Any, raw: bool) -> Any:
    """A Keras loss that knows whether it gets raw scores."""
    try:
        loss = keras.losses.get(loss)
    except ValueError:
        raise ValueError(
            f"Unknown loss {loss!r}. Use 'crossentropy', 'mse', or any Keras loss."
        ) from None
    name = _builtin_name(loss)
    if name not in _ALIASES:
        return loss
    config = loss.get_config() if isinstance(loss, keras.losses.Loss) else {}
    return _ALIASES[name].from_config({**config, "from_logits": raw})


def _builtin_name(loss: Any) -> str | None:
    """The name of the function behind one of Keras's losses or ours. None for a user's own."""
    if isinstance(loss, Crossentropy):
        return "crossentropy"
    function = getattr(loss, "fn", loss)
    return function.__name__ if function.__module__.startswith("keras.") else None


def _last_layer(model: keras.Model) -> keras.layers.Layer:
    last = model.layers[-1]
    return _last_layer(last) if isinstance(last, keras.Model) else last


def _ends_in_activation(model: keras.Model) -> bool:
    activation = getattr(_last_layer(model), "activation", keras.activations.linear)
    return activation is not keras.activations.linear


def _gives_raw_scores(model: keras.Model, outputs: Array) -> bool:
    last = _last_layer(model)
    squashing = (keras.activations.softmax, keras.activations.sigmoid)
    return not (
        hasattr(outputs, "_keras_logits")
        or isinstance(last, keras.layers.Softmax)
        or getattr(last, "activation", None) in squashing
    )
