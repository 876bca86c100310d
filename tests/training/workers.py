"""Trains with each optimizer under the strategy that the environment asks for, and saves that."""

import os
import signal
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tnframe
from tests.models import sequential, toy_rows
from tnframe.layers.backend import new_strategy

# 49 rows leave a last batch of one, so that a replica has none.
RUNS = {
    "sgd": {"dropout": 0.2, "class_weight": {0: 3.0}},
    "sweep": {"max_bond": 3},
    "riemannian": {},
}


class Crash(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2:
            os.kill(os.getpid(), signal.SIGKILL)


def train(name, strategy=None, **options):
    x, y = toy_rows(69)
    # The second worker would draw another start by itself.
    keras.utils.set_random_seed(int("second" in sys.argv))
    with strategy.scope() if strategy else tf.distribute.get_strategy().scope():
        model = sequential(dtype="float64", bond_dim=3, seed=None)
    run = {"epochs": 3, "batch_size": 16, "validation_data": (x[49:], y[49:]), "verbose": 0}
    run["metrics"] = [
        "accuracy",
        "sparse_categorical_accuracy",
        keras.metrics.SparseCategoricalCrossentropy(from_logits=True),
    ]
    logs = tnframe.fit(model, x[:49], y[:49], optimizer=name, **run | RUNS[name] | options).history
    return np.concatenate(
        [model.layers[-1].to_dense().ravel(), *(logs[key] for key in sorted(logs))]
    )


if __name__ == "__main__":
    folder, role = sys.argv[1:]
    if role == "devices":
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 3
        )
        strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))
    else:
        strategy = new_strategy()
    for name in RUNS:
        callbacks = [Crash()] * (role == "crash")
        found = train(name, strategy, checkpoint=f"{folder}/{name}.checkpoint", callbacks=callbacks)
        np.save(f"{folder}/{name}-{role}.npy", found)
    if role != "devices":
        with strategy.scope():
            model = sequential()
        rows = tf.data.Dataset.from_tensor_slices(toy_rows()).shuffle(230, seed=len(role))
        with pytest.raises(ValueError, match="same order"):
            tnframe.fit(model, rows.batch(10), optimizer="sweep", seed=0)
