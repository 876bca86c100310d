"""Times tnframe on one shape through each interface, and prints the figures as JSON."""

import json
import resource
import sys
import time

import keras
import numpy as np

import tnframe
from tests.benchmarks.timing import UNITS, median_ms


class EpochClock(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.seconds = []

    def on_epoch_begin(self, epoch, logs=None):
        self.started = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append(time.perf_counter() - self.started)


def measure(architecture, features, bond, batch, dim):
    def build():
        return keras.Sequential(
            [
                keras.Input((features,)),
                tnframe.layers.Featurize("polynomial", degree=dim - 1),
                tnframe.layers.TensorNetwork(architecture, UNITS, bond_dim=bond, seed=0),
            ]
        )

    steps = int(np.clip(2e9 / (features * bond**2 * batch), 16, 384))
    rng = np.random.default_rng(0)
    x = rng.random((steps * batch, features), dtype="float32")
    y = rng.integers(UNITS, size=len(x))
    clock = EpochClock()
    options = {"epochs": 6, "batch_size": batch, "callbacks": [clock], "verbose": 0}

    started = time.perf_counter()
    model = build()
    tnframe.fit(model, x, y, **options)
    epoch = np.median(clock.seconds[1:])
    figures = {
        "train": 1000 * epoch / steps,
        # All that comes before the steady state: building, checking, tracing and compiling.
        "start": time.perf_counter() - started - sum(clock.seconds[1:]) - epoch,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        / (1e9 if sys.platform == "darwin" else 1e6),
    }

    identity = keras.Sequential([keras.Input((features,)), keras.layers.Identity()])
    whole, fixed = (
        median_ms(lambda m=m: m.predict_on_batch(x[:batch]), 2, 5) for m in (model, identity)
    )

    model = build()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(x, y, **options)
    return figures | {"infer": whole - fixed, "plain": 1000 * np.median(clock.seconds[1:]) / steps}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], *map(int, sys.argv[2:]))))
