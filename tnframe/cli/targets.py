"""From a user's labels or targets to a model's outputs, and back."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from sklearn.metrics import r2_score

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_finite
from tnframe.layers.inspection import class_numbers


def label_names(y: Array) -> Array:
    """Labels as text, in which 3, 3.0 and "3" are one class."""
    check_finite("labels", y)
    is_whole = y.dtype.kind == "f" and np.array_equal(y, np.floor(y))
    return (y.astype("int64") if is_whole else y).astype(str)


@attrs.frozen
class Targets:
    """What a model's outputs mean.

    Attributes:
        classes: The name of each class, or None if the outputs are the targets themselves.
        threshold: The value above which a single output means the second class.
    """

    classes: Sequence[str] | None
    threshold: float = 0.0

    def encode(self, y: Array) -> Array:
        """Class numbers, or a matrix of targets."""
        if self.classes is None:
            if y.dtype.kind not in "biuf":
                raise ValueError(f"Regression needs numbers as targets. Received: {str(y[0])!r}.")
            check_finite("targets", y)
            return y.reshape(len(y), -1).astype("float64")
        if y.ndim > 1:
            raise ValueError(
                f"Classification needs one label a row, or one-hot rows. Received: {y[0].tolist()}."
            )
        names, positions = np.unique(label_names(y), return_inverse=True)
        numbers = {name: number for number, name in enumerate(self.classes)}
        if unknown := [name for name in names.tolist() if name not in numbers]:
            raise ValueError(
                f"The label {unknown[0]!r} is out of range: the model was trained on the classes "
                f"{', '.join(self.classes[:20])}{', ...' if len(numbers) > 20 else ''}. "
                "Remove the rows with other labels, or train on some of them."
            )
        return np.array([numbers[name] for name in names], "int32")[positions]

    def decode(self, outputs: Array) -> Array:
        """A matrix with the name of each row's class, or with its targets."""
        if self.classes is None:
            return outputs
        return np.array(self.classes)[class_numbers(outputs, self.threshold)][:, None]

    def score(self, y: Array, outputs: Array) -> dict[str, Any]:
        if self.classes is None and y.size != outputs.size:
            raise ValueError(
                f"The model is a regression with {outputs.shape[1]} outputs, and the targets have "
                f"the shape {y.shape}. Give one for each output, or compile it with an accuracy."
            )
        if self.classes is None:
            score = {"test_r2": float(r2_score(self.encode(y), outputs))}
        else:
            predicted = class_numbers(outputs, self.threshold)
            score = {"test_accuracy": float(np.mean(self.encode(y) == predicted))}
        return {**score, "test_rows": len(y)}
