"""Keras's steps under a `tf.distribute` strategy.

Keras's `fit` will not do there. It fails with several workers, weighs uneven shares of a batch
alike, and clips each replica's gradient by itself.
"""

import functools
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops, tree

from tnframe.layers import backend
from tnframe.layers.noise import SHARE
from tnframe.training.epochs import Logs, run_epochs
from tnframe.training.job import Job
from tnframe.training.rows import weights_of


def run_replicas(model: keras.Model, job: Job) -> keras.callbacks.History:
    def step(training: bool, *batch: Any) -> Logs:
        job.team.strategy.run(functools.partial(_replica_step, model, training), batch)
        return model.get_metrics_result()

    steps = {
        own: backend.compiled(functools.partial(step, own), xla=False) for own in (True, False)
    }
    epochs, latest = job.epochs_of_batches(), dict[str, float]()

    def take(training: bool, batches: Iterator[tuple[Any, Any, Any]]) -> Iterator[Logs]:
        model.reset_metrics()
        for x, y, weights in batches:
            if training and "class_weight" in job.keras_options:
                weights = weights_of(y, weights, job.keras_options["class_weight"])
            latest.update(tree.map_structure(float, steps[training](x, y, weights)))
            yield dict(latest)

    def validate() -> Logs:
        assert job.validation is not None
        size = None if job.validation.streams else job.validation_batch_size
        return [*take(False, job.validation.chunks(size))][-1]

    x, y, _ = next(job.rows.chunks(1))
    model._symbolic_build(data_batch=tree.map_structure(ops.convert_to_tensor, (x, y)))
    # The gradients that it gets are summed already.
    model.optimizer._all_reduce_sum_gradients = list
    try:
        return run_epochs(
            model, job, job.steps, lambda _: take(True, next(epochs)), latest.copy, validate
        )
    finally:
        del model.optimizer._all_reduce_sum_gradients


def _replica_step(model: keras.Model, training: bool, x: Any, y: Any, weights: Any) -> None:
    """Takes its rows of the whole batch. Fillers of weight 0 make all shares equally large."""
    replica, count = backend.replica_context(), ops.shape(tree.flatten(x)[0])[0]
    rank, size = replica.replica_id_in_sync_group, replica.num_replicas_in_sync
    places = rank + size * ops.arange((count + size - 1) // size, dtype="int32")
    own = ops.sum(ops.cast(places < count, "int32"))
    x, y = tree.map_structure(lambda array: ops.take(array, places % count, axis=0), (x, y))
    factors = (
        ops.cast(places < count, "float64")
        * ops.cast(ops.size(places) * size, "float64")
        / ops.cast(count, "float64")
    )

    def weighed(array: Any) -> Any:
        taken = ops.cast(ops.take(array, places % count, axis=0), "float64")
        return taken * ops.reshape(factors, (-1, *[1] * (len(taken.shape) - 1)))

    weights = factors if weights is None else tree.map_structure(weighed, weights)

    def forward() -> tuple[Any, Any]:
        outputs = model(x, **({"training": training} if model._call_has_training_arg else {}))
        return model.compute_loss(x, y, outputs, weights, training), outputs

    token = SHARE.set((places, count))
    try:
        loss, outputs, gradients = backend.differentiate(
            forward, model.trainable_weights * training
        )
    finally:
        SHARE.reset(token)
    model._loss_tracker.update_state(loss * size, sample_weight=count)
    model.compute_metrics(*tree.map_structure(lambda array: array[:own], (x, y, outputs)))
    if gradients:
        model.optimizer.apply(replica.all_reduce("SUM", gradients), model.trainable_weights)
