"""Runs tn4ml's two-site sweeps for some seconds, and prints (seconds, training loss) as JSON.

It scales each row's features to the norm 1, so the problem uses `trig` features, which have it.
Compiled, its sweeps keep the other cores as they were at first and the loss never falls.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import optax
from tn4ml.embeddings import TrigonometricEmbedding
from tn4ml.initializers import randn
from tn4ml.models.mps import MPS_initialize
from tn4ml.util import TrainingType

from tests.benchmarks.timing import friedman


def squared_error(model, row, target):
    return jnp.sum(((model & row) ^ all) - target) ** 2


def curve(bond, rate, batch, seconds):
    x, y = friedman(seed=0)
    started, embedding, points = time.perf_counter(), TrigonometricEmbedding(), []
    model = MPS_initialize(
        x.shape[1], None, randn(0.1, 1.0), jax.random.key(0), shape_method="noteven", bond_dim=bond
    )
    model.configure(
        strategy="sweeps",
        optimizer=optax.adam,
        learning_rate=rate,
        loss=squared_error,
        train_type=TrainingType.SUPERVISED,
    )
    model.train(
        x, targets=y, batch_size=batch, epochs=10**4, embedding=embedding, time_limit=seconds
    )
    elapsed = time.perf_counter() - started - sum(model.history["epoch_time"])
    for duration, loss in zip(model.history["epoch_time"], model.history["loss"], strict=True):
        elapsed += duration
        points.append((elapsed, loss))
    return points


if __name__ == "__main__":
    jax.config.update("jax_disable_jit", True)
    print(json.dumps(curve(*map(json.loads, sys.argv[1:]))))
