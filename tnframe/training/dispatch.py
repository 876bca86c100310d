"""`tnframe.fit`."""

import contextlib
import math
import os
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from tnframe.core.limits import check_size
from tnframe.core.registry.contracts import Optimizer
from tnframe.core.registry.registries import optimizers
from tnframe.layers.calibration import calibrate, network_input, preview
from tnframe.layers.compilation import gains_from_halves, suits_xla
from tnframe.layers.inspection import final_readout, wired_layers
from tnframe.layers.losses import Crossentropy
from tnframe.layers.persistence import digest
from tnframe.training.checkpoints import Checkpoint
from tnframe.training.job import Job
from tnframe.training.objective import Objectives
from tnframe.training.rows import Rows, check_all_finite, digest_blocks, survey
from tnframe.training.teams import Team

_ROWS_AT_ONCE, _ROWS_WORTH_HALVING = 8192, 64
_KERAS_OPTIONS = ("class_weight", "initial_epoch", "validation_freq")
_WORKERS_DIFFER = (
    "All workers need the same rows in the same order, and the same epochs, batch size and seed. "
    "Give a `seed` to a dataset's `shuffle`, and to any other random part of it."
)


class DivergenceError(FloatingPointError, ValueError):
    """The loss or the weights stopped being finite."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"Training stopped because the {what} became non-finite (NaN or infinite). The model "
            "has its earlier weights again. Lower the learning rate. If it happened at once, the "
            "outputs have left the range of floats: use the `affine` featurization, whose constant "
            "component keeps long products near 1, and targets of moderate size."
        )


def fit(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    optimizer: str | Optimizer | keras.optimizers.Optimizer = "sgd",
    loss: Any = None,
    epochs: int = 10,
    batch_size: int | None = None,
    sample_weight: Any = None,
    validation_data: Any = None,
    validation_split: float = 0.0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    metrics: Sequence[Any] | None = None,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    shuffle: bool = True,
    verbose: int | str = "auto",
    seed: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> keras.callbacks.History:
    """Trains a model in place. If training fails, the model keeps the weights that it had.

    Arguments that `keras.Model.fit` has mean the same, except that `validation_split` takes
    random rows and `batch_size` defaults to the optimizer's, which is 100 for "sgd".

    Args:
        x: Arrays, or a `tf.data.Dataset` of batches.
        y: Targets. A model that ends in a `Density` or `Anomaly` layer needs none, and no `loss`.
        optimizer: A name from `tnframe.optimizers.names()`, such an object, or a Keras optimizer.
        loss: "crossentropy", "mse" or any Keras loss. By default "crossentropy" for a column of
            class numbers and several outputs, and "mse" otherwise.
        metrics: Keras metrics. By default accuracy, where the targets are classes.
        seed: Fixes the order of rows. By default it follows from the model's weights.
        checkpoint: A file that is renewed after each epoch. If it exists, the run goes on from it.
        **options: The optimizer's options, such as `learning_rate`, and Keras's `class_weight`,
            `initial_epoch` and `validation_freq`.
    """
    keras_options = {name: options.pop(name) for name in _KERAS_OPTIONS if name in options}
    if isinstance(optimizer, keras.optimizers.Optimizer):
        optimizer, options = "sgd", {**options, "update": optimizer}
    method = optimizers.create(optimizer, **options)
    check_size("batch_size", 1 if batch_size is None else batch_size)
    check_size("epochs", epochs)

    readout = final_readout(model)
    rows_of = Rows.unlabelled if readout else Rows.of
    loss = readout.own_loss() if readout and loss is None else loss
    rows = rows_of(x, y, sample_weight, steps_per_epoch)
    first_x, first_y, _ = next(rows.blocks(), (None, None, None))
    if first_y is None:
        raise ValueError("The dataset must give at least one batch of (x, y) or (x, y, weights).")
    objective = Objectives.choose(loss, model, preview(model, first_x), first_y)

    def check(x: Any, y: Any, first_row: int) -> None:
        if readout:
            for part in Rows((x,)).chunks(_ROWS_AT_ONCE):
                readout.admit(network_input(model, part[0]))
        else:
            check_all_finite("features", x, first_row)
        check_all_finite("targets", y, first_row)
        objective.check(y)

    before = model.get_weights()
    team = Team(getattr(model, "_distribute_strategy", None))
    entropy = list(digest(before, "float64")) if seed is None else seed
    keeper = None if checkpoint is None else Checkpoint(checkpoint, team, entropy)
    rng = np.random.default_rng(keeper.seed if keeper else entropy)
    validation = None
    if validation_data is not None:
        features, targets, weights = keras.utils.unpack_x_y_sample_weight(validation_data)
        validation = rows_of(features, targets, weights, validation_steps)
        survey(validation, check, 1, np.random.default_rng(0))
    elif validation_split:
        rows, validation = rows.split(validation_split, rng)
    size = min((layer.calibration_rows for layer in wired_layers(model)), default=1)
    found = survey(rows, check, size, rng)
    batch_size = batch_size or method.usual_batch_size(found.count)
    is_halved = batch_size >= _ROWS_WORTH_HALVING and gains_from_halves(model)

    job = Job(
        rows=rows,
        validation=validation,
        loss=objective.loss,
        loss_kind=objective.parts[0].kind,
        recipe_applies=isinstance(objective.loss, Crossentropy) and loss in (None, "crossentropy"),
        metrics=team.adopt(objective.metrics(metrics)),
        epochs=epochs,
        batch_size=batch_size,
        validation_batch_size=validation_batch_size or batch_size,
        steps=found.blocks if rows.streams else math.ceil(found.count / batch_size),
        shuffle=shuffle,
        callbacks=[_StopOnDivergence(), *(callbacks or [])],
        verbose=verbose,
        rng=rng,
        jit_compile=False if is_halved else suits_xla(model) or "auto",
        keras_options=keras_options,
        team=team,
    )
    _check_suits(method, model, job)
    if team.size > 1:
        marks = [digest_blocks(rows.blocks(), in_order=True), epochs, batch_size, seed or 0]
        team.require_alike(marks, _WORKERS_DIFFER)
    if keeper:
        job = keeper.join(job, method, found.sample, seed)
    try:
        with team.scope(), contextlib.ExitStack() as stack:
            for layer in wired_layers(model):
                stack.enter_context(layer.undoing_failure())
            calibrate(model, found.sample)
            for variable in (v for v in model.variables if team.size > 1):
                variable.assign(team.from_chief([variable.numpy()])[0].astype(variable.dtype))
            history = method.fit(model, job)
    except Exception:
        model.set_weights(before)
        raise
    finally:
        model._initial_epoch = None
    if keeper:
        keeper.complete(history)
    return history


def _check_suits(method: Optimizer, model: keras.Model, job: Job) -> None:
    networks = {layer.name: layer.network for layer in wired_layers(model)}

    def need(candidate: Optimizer) -> str | None:
        return candidate.unmet(networks) or candidate.objection(model, job)

    if not (unmet := need(method)):
        return
    able = []
    for name in optimizers.names():
        # A broken plugin, or one that cannot do without options, is no advice.
        with contextlib.suppress(Exception):
            if not need(other := optimizers.create(name)):
                able.append(repr(name) + " with its defaults" * isinstance(other, type(method)))
    raise ValueError(
        f"The optimizer {type(method).__name__} needs {unmet}. "
        f"These can train the model as it is: {', '.join(able) or 'none'}."
    )


class _StopOnDivergence(keras.callbacks.Callback):
    # Tells optimizers that it need not hear of every batch.
    tolerates_grouped_steps = True

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        if not math.isfinite(logs["loss"]):
            raise DivergenceError("loss")

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        if not all(np.isfinite(weight.numpy()).all() for weight in self.model.trainable_weights):
            raise DivergenceError("weights")
        for name in ("loss", "val_loss"):
            if not math.isfinite(logs.get(name, 0)):
                raise DivergenceError(name)
