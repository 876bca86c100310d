"""`tf.distribute`."""

import os
from typing import Any

from tnframe.layers.backend.choice import ON_TENSORFLOW, tf


def chiefs(number: int) -> int:
    """In the scope of a strategy, every worker gets the first one's number."""
    if not (ON_TENSORFLOW and tf.distribute.has_strategy()):
        return number
    return int(tf.Variable(number, dtype="int64").numpy())


def new_strategy() -> Any:
    """For the workers that TF_CONFIG names, or else for this machine's devices."""
    if not ON_TENSORFLOW:
        raise ValueError("Distributed training needs TensorFlow. Set KERAS_BACKEND=tensorflow.")
    if not os.environ.get("TF_CONFIG"):
        return tf.distribute.MirroredStrategy()
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except ValueError as error:
        raise ValueError(f"TF_CONFIG must be JSON with a cluster and a task: {error}") from error


def replica_context() -> Any:
    return tf.distribute.get_replica_context()
