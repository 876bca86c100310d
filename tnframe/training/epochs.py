"""Keras's protocol of epochs, callbacks and history, for runs that cannot use its loop."""

from collections.abc import Callable, Iterator
from typing import Any

import keras

from tnframe.training.job import Job

type Logs = dict[str, float]


def run_epochs(
    model: keras.Model,
    job: Job,
    steps: int,
    updates: Callable[[int], Iterator[Logs]],
    summarise: Callable[[], Logs],
    validate: Callable[[], Logs],
) -> keras.callbacks.History:
    """`updates(epoch)` takes that epoch's steps one by one, and `summarise` ends it."""
    verbose = 1 if job.verbose == "auto" else job.verbose
    callbacks = keras.callbacks.CallbackList(
        job.callbacks, True, verbose != 0, model, verbose=verbose, epochs=job.epochs, steps=steps
    )
    model.stop_training, logs = False, dict[str, float]()
    callbacks.on_train_begin()
    for epoch in range(
        model._initial_epoch or job.keras_options.get("initial_epoch", 0), job.epochs
    ):
        callbacks.on_epoch_begin(epoch)
        own = updates(epoch)
        for step in range(steps):
            callbacks.on_train_batch_begin(step)
            callbacks.on_train_batch_end(step, next(own))
            if model.stop_training:
                break
        logs = summarise()
        if job.validation and _is_due(epoch, job.keras_options.get("validation_freq", 1)):
            callbacks.on_test_begin()
            callbacks.on_test_end(found := validate())
            logs |= {f"val_{name}": value for name, value in found.items()}
        callbacks.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    callbacks.on_train_end(logs)
    return model.history


def _is_due(epoch: int, frequency: Any) -> bool:
    return (epoch + 1) % frequency == 0 if isinstance(frequency, int) else epoch + 1 in frequency
