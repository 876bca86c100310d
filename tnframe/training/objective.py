"""Makes a loss suit the model's outputs and the targets, or refuses it.

Keras takes cross-entropy on raw scores, and squared error against a column of class labels, without
a word, and then trains badly.
"""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import keras
import numpy as np
from keras import tree
from keras.activations import linear

from tnframe.core.engine.arrays import Array
from tnframe.layers.losses import Crossentropy, OnOneHot

_CATEGORICAL = {"categorical_crossentropy", "sparse_categorical_crossentropy"}
_KINDS = {
    **dict.fromkeys(["crossentropy", *_CATEGORICAL], "softmax"),
    "binary_crossentropy": "sigmoid",
    "mean_squared_error": "squared",
}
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
class Objectives:
    """An objective for each of a model's outputs.

    Attributes:
        loss: What Keras compiles, in the structure of the targets.
    """

    parts: tuple["Objective", ...]
    loss: Any

    @classmethod
    def choose(cls, loss: Any, model: keras.Model, outputs: Any, y: Any) -> Self:
        """Resolves `loss` for a model that gave `outputs` and has the targets `y`."""
        count = len(tree.flatten(outputs))
        # A dict may name the members of a list of outputs. Targets set the order here.
        names = list(getattr(model, "output_names", ())) if not isinstance(outputs, dict) else []
        order = list(map(names.index, sorted(y))) if names and isinstance(y, dict) else range(count)

        def each(items: Any) -> list[Any]:
            found = [items[name] for name in names] if names and isinstance(items, dict) else items
            found = tree.flatten(found) if tree.is_nested(found) else [found] * count
            if len(found) != count:
                raise ValueError(
                    f"The model has {count} outputs, and each needs its targets and a loss. "
                    f"Received {len(found)} of one of those."
                )
            return [found[position] for position in order]

        cases = zip(
            *map(
                each, (loss, _last_layers(model, count), outputs, y if tree.is_nested(y) else [y])
            ),
            strict=True,
        )
        parts = tuple(Objective.choose(*case) for case in cases)
        return cls(parts, tree.pack_sequence_as(y, [part.loss for part in parts]))

    def check(self, y: Any) -> None:
        for part, targets in zip(self.parts, tree.flatten(y), strict=True):
            part.check(targets)

    def metrics(self, asked: Sequence[Any] | None) -> Any:
        """Keras's "accuracy" would take raw scores for probabilities."""
        if len(self.parts) > 1 or not self.parts[0].metrics:
            return asked
        own = self.parts[0].metrics
        return [
            own[0] if item in ("accuracy", "acc") else item
            for item in (own if asked is None else asked)
        ]


@attrs.frozen
class Objective:
    """A loss, and the targets that it takes.

    Attributes:
        shape: The shape of a row of outputs, or None if the targets are the loss's own affair.
        labels: Whether the targets are class numbers.
        kind: The kind of `RowLoss` that equals the loss, if any.
    """

    loss: Any
    shape: tuple[int, ...] | None = None
    labels: bool = False
    metrics: tuple[Any, ...] = ()
    kind: str | None = None

    @classmethod
    def choose(cls, loss: Any, last: keras.layers.Layer | None, outputs: Array, y: Array) -> Self:
        """Resolves `loss` for one output, which the layer `last` gave."""
        shape = tuple(outputs.shape[1:])
        units, raw = (shape or (1,))[-1], _gives_raw_scores(last, outputs)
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
        if name in _NEED_PROBABILITIES and raw and getattr(last, "activation", linear) is linear:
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
        kind = _KINDS.get("binary_crossentropy" if (name, units) == ("crossentropy", 1) else name)
        is_plain = getattr(loss, "reduction", "mean") in ("mean", "sum_over_batch_size")
        if not is_plain or getattr(loss, "ignore_class", None) is not None:
            kind = None
        if labels and not sparse and name != "crossentropy":
            loss = OnOneHot(loss)
        if units == 1 or (name.startswith("binary") and not labels):
            accuracy = keras.metrics.BinaryAccuracy("accuracy", threshold=0.0 if raw else 0.5)
        elif labels:
            accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        else:
            accuracy = keras.metrics.CategoricalAccuracy("accuracy")
        metrics = (accuracy,) if labels or "crossentropy" in name else ()
        return cls(loss, shape, labels, metrics, kind)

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
            wrong = wrong[wrong != getattr(self.loss, "ignore_class", None)]
            rule = f"With {units} outputs, each label must be a class number from 0 to {units - 1}"
        elif self.metrics:
            wrong = y[(y < 0) | (y > 1)]
            rule = "Cross-entropy takes a label from 0 to 1 for each output"
        else:
            return
        if wrong.size:
            raise ValueError(
                f"{rule}. Received the label {wrong[0]}, which is out of range. Number the classes "
                "from 0 and set `units` to their count, or give one target for each output."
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


def _last_layers(model: keras.Model, count: int) -> list[Any]:
    """The layer behind each output, as far as Keras shows it."""
    if count > 1:
        return [o._keras_history.operation for o in getattr(model, "outputs", ())] or [None] * count
    last = model.layers[-1]
    return _last_layers(last, 1) if isinstance(last, keras.Model) else [last]


def _gives_raw_scores(last: keras.layers.Layer | None, outputs: Array) -> bool:
    squashing = (keras.activations.softmax, keras.activations.sigmoid)
    return not (
        hasattr(outputs, "_keras_logits")
        or isinstance(last, keras.layers.Softmax)
        or getattr(last, "activation", None) in squashing
    )
