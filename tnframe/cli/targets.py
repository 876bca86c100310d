"""From a user's labels or targets to a model's outputs, and back."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from sklearn.metrics import r2_score, roc_auc_score

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_finite
from tnframe.data.labels import encode_labels
from tnframe.estimators.goals import probabilities
from tnframe.layers.classes import class_numbers


@attrs.frozen
class Targets:
    """What a model's outputs mean.

    Attributes:
        classes: The name of each class, or None if the outputs are the targets themselves.
        threshold: The value above which a single output means the second class.
        baseline: For a table, the training rows' shares of the classes, or their mean targets.
    """

    classes: Sequence[str] | None
    threshold: float = 0.0
    baseline: Sequence[float] | None = None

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
        return encode_labels(y, self.classes)

    def decode(self, outputs: Array) -> Array:
        """A matrix with the name of each row's class, or with its targets."""
        if self.classes is None:
            return outputs
        return np.array(self.classes)[class_numbers(outputs, self.threshold)][:, None]

    def score(self, y: Array, outputs: Array) -> dict[str, Any]:
        if self.classes is None:
            return {**self._regression_score(y, outputs), "test_rows": len(y)}
        # In a table's own test rows, a class that training lacked counts as an error.
        is_known = np.isin(y, self.classes) if self.baseline else np.ones(len(y), bool)
        numbers, outputs = self.encode(y[is_known]), outputs[is_known]
        hits = np.sum(numbers == class_numbers(outputs, self.threshold))
        score = {"test_accuracy": float(hits / len(y)), "test_rows": len(y)}
        if self.baseline is None or not len(numbers):
            return score
        chances, shares = probabilities(outputs), np.array(self.baseline)
        present = [k for k in np.unique(numbers) if not np.all(numbers == k)]
        areas = [roc_auc_score(numbers == k, chances[:, k]) for k in present]
        return score | {
            "baseline_accuracy": float(np.sum(numbers == shares.argmax()) / len(y)),
            "test_log_loss": float(
                -np.log(chances[range(len(numbers)), numbers].clip(1e-300)).mean()
            ),
            "baseline_log_loss": float(-np.log(shares[numbers].clip(1e-300)).mean()),
            "test_auroc": float(np.mean(areas)) if areas else None,
            "baseline_auroc": 0.5,
        }

    def _regression_score(self, y: Array, outputs: Array) -> dict[str, Any]:
        if y.size != outputs.size:
            raise ValueError(
                f"The model is a regression with {outputs.shape[1]} outputs, and the targets have "
                f"the shape {y.shape}. Give one for each output, or compile it with an accuracy."
            )
        y, guesses, score = self.encode(y), {"test": outputs}, {}
        if self.baseline:
            guesses["baseline"] = np.broadcast_to(self.baseline, outputs.shape)
        for name, guess in guesses.items():
            score[f"{name}_r2"] = float(r2_score(y, guess))
            score[f"{name}_rmse"] = float(np.sqrt(np.mean((y - guess) ** 2)))
        return score
