"""Prediction that compiles once."""

import keras
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.progress import track


def predict_evenly(model: keras.Model, x: Array, size: int) -> Array:
    """`(rows, outputs)`. A last batch of another size would cost a second compilation."""
    size = min(len(x), size)
    batches = (
        x[np.arange(start, start + size).clip(max=len(x) - 1)]
        for start in track(range(0, len(x), size), "Predicting")
    )
    return np.concatenate([model.predict_on_batch(b).reshape(size, -1) for b in batches])[: len(x)]
