"""Labels of classes as text, and as numbers."""

from collections.abc import Sequence

import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_finite


def label_names(y: Array) -> Array:
    """Labels as text, in which 3, 3.0 and "3" are one class."""
    check_finite("labels", y)
    is_whole = y.dtype.kind == "f" and np.array_equal(y, np.floor(y))
    return (y.astype("int64") if is_whole else y).astype(str)


def encode_labels(y: Array, classes: Sequence[str]) -> Array:
    names, positions = np.unique(label_names(y), return_inverse=True)
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := [name for name in names.tolist() if name not in numbers]:
        raise ValueError(
            f"The label {unknown[0]!r} is out of range: the model was trained on the classes "
            f"{', '.join(classes[:20])}{', ...' if len(numbers) > 20 else ''}. "
            "Remove the rows with other labels, or train on some of them."
        )
    return np.array([numbers[name] for name in names], "int32")[positions]
