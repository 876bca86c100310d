"""Runs a compiled model's own optimizer on a job."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

from tnframe.layers import backend
from tnframe.layers.compilation import gains_from_halves
from tnframe.training.job import Job
from tnframe.training.replicas import run_replicas


def run_keras(model: keras.Model, job: Job) -> keras.callbacks.History:
    """`model.fit` with all that a job says. The model must be compiled."""
    if job.team.strategy:
        return run_replicas(model, job)
    with _fused_update(model):
        return model.fit(
            job.onward_rows.feed(job.batch_size, job.rng if job.shuffle else None),
            epochs=job.epochs,
            steps_per_epoch=job.rows.steps and job.steps,
            validation_data=job.validation and job.validation.feed(job.validation_batch_size),
            validation_steps=job.validation and job.validation.steps,
            callbacks=job.callbacks,
            shuffle=False,
            verbose=job.verbose,
            **job.keras_options,
        )


@contextlib.contextmanager
def _fused_update(model: keras.Model) -> Iterator[None]:
    """Where a step could be one XLA program and is not, its update still is."""
    if model.jit_compile or not gains_from_halves(model):
        yield
        return
    apply = model.optimizer.apply

    def fused(gradients: Any, variables: Any = None) -> None:
        backend.compiled(lambda own: apply(own, variables))(gradients)

    model.optimizer.apply = fused
    try:
        yield
    finally:
        del model.optimizer.apply
