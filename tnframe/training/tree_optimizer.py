"""Keras's protocol of epochs, callbacks and history, for optimizers that work on a tree's cores."""

import abc
import contextlib
import itertools
from collections.abc import Generator, Mapping
from typing import Any

import attrs
import keras
import numpy as np
from attrs import validators

from tnframe.core.registry.contracts import TREE, Optimizer, Requirement
from tnframe.core.trees.metric import METRICS
from tnframe.layers.calibration import output_map
from tnframe.layers.inspection import network_layers
from tnframe.layers.persistence import digest
from tnframe.layers.tensor_network import TensorNetwork
from tnframe.training.dispatch import DivergenceError
from tnframe.training.job import Job
from tnframe.training.problem import TreeProblem
from tnframe.training.rows import Rows


@attrs.frozen(kw_only=True)
class TreeOptimizer(Optimizer):
    """An optimizer that changes a `TreeTensor`. A subclass writes `steps` and `updates`.

    Attributes:
        metric: The inner product of the canonical form. "data" comes from each feature's
            E[h hᵀ], and "tempered" from the same with larger variances. In neither do the
            features' units matter, as they do in "euclidean".
        label_smoothing: For `loss="crossentropy"` alone, by default 0.1.
    """

    metric: str = attrs.field(default="tempered", validator=validators.in_((*METRICS, "tempered")))
    label_smoothing: float | None = attrs.field(
        default=None, validator=validators.optional([validators.ge(0.0), validators.lt(1.0)])
    )

    @property
    def requires(self) -> tuple[Requirement, ...]:
        return (TREE,)

    @abc.abstractmethod
    def steps(self, problem: TreeProblem) -> int:
        """The number of steps in an epoch."""

    @abc.abstractmethod
    def updates(self, problem: TreeProblem) -> Generator[float]:
        """Changes `problem.tree` step by step without end, and yields the loss of each step."""

    def largest_bonds(self, problem: TreeProblem) -> Mapping[str, int] | None:
        """If the run changes the model's bonds, the size that each can reach."""
        return None

    def logs(self, problem: TreeProblem, loss: float) -> dict[str, float]:
        """Further figures for the end of an epoch."""
        return {}

    def objection(self, model: keras.Model, job: Job) -> str | None:
        layers = network_layers(model)
        if len(layers) != 1 or not isinstance(layer := layers[0], TensorNetwork):
            return f"a model with one TensorNetwork layer, and this has {len(layers)} networks"
        own = set(map(id, layer.kernels))
        for weight in (weight for weight in model.trainable_weights if id(weight) not in own):
            return (
                f"the network to be all that is trainable, and {weight.path!r} is trainable too "
                "(set `trainable = False` on its layer to freeze it)"
            )
        if not layer.trainable_weights:
            return f"a trainable network, and the layer {layer.name!r} is frozen"
        behind = output_map(model, next(job.rows.blocks())[0])
        if not behind or (behind[0] != 1).any() or behind[1].any():
            return f"the outputs of the layer {layer.name!r} to be the model's, and they are not"
        if model.losses:
            return "a model without Keras regularizers, and this has some"
        if job.sets_rate:
            return "to set its own steps, and a callback sets a Keras optimizer's rate"
        if job.loss_kind is None:
            return "squared error or cross-entropy as its loss"
        return None

    def fit(self, model: keras.Model, job: Job) -> keras.callbacks.History:
        job.check_recipe(label_smoothing=self.label_smoothing)
        smoothing = getattr(job.loss, "label_smoothing", 0.0)
        if job.recipe_applies:
            smoothing = 0.1 if self.label_smoothing is None else self.label_smoothing
        problem = TreeProblem(model, job, self.metric, smoothing)
        # Keras's callbacks expect weights of one shape, so bonds are padded until the end.
        room = self.largest_bonds(problem)
        if room:
            problem.tree.truncate(max(room.values()))
            problem.layer.set_tree(problem.tree, room)
        model.compile(keras.optimizers.Adam(3e-4, beta_2=0.99), job.loss, metrics=job.metrics)
        model.optimizer.build(model.trainable_variables)
        try:
            return self._run(model, problem)
        finally:
            model.reset_metrics()
            if room:
                problem.layer.trim_bonds()

    def _run(self, model: keras.Model, problem: TreeProblem) -> keras.callbacks.History:
        job, layer, steps = problem.job, problem.layer, self.steps(problem)
        verbose = 1 if job.verbose == "auto" else job.verbose
        callbacks = keras.callbacks.CallbackList(
            job.callbacks,
            True,
            verbose != 0,
            model,
            verbose=verbose,
            epochs=job.epochs,
            steps=steps,
        )
        model.stop_training, logs = False, {}
        written = digest(layer.get_weights(), "float64")
        callbacks.on_train_begin()
        with contextlib.ExitStack() as run:
            updates = run.enter_context(contextlib.closing(self.updates(problem)))
            first = model._initial_epoch or job.keras_options.get("initial_epoch", 0)
            for epoch in range(first, job.epochs):
                callbacks.on_epoch_begin(epoch)
                problem.step = epoch * steps
                if written != digest(layer.get_weights(), "float64"):
                    # A callback has put other weights in.
                    run.close()
                    problem.read()
                    updates = run.enter_context(contextlib.closing(self.updates(problem)))
                for step in itertools.takewhile(lambda _: not model.stop_training, range(steps)):
                    callbacks.on_train_batch_begin(step)
                    loss = _take_step(updates)
                    problem.step += 1
                    callbacks.on_train_batch_end(step, {"loss": loss})
                layer.set_tree(problem.tree, layer.bond_dims)
                written = digest(layer.get_weights(), "float64")
                logs = _evaluate(model, problem, None)
                logs |= self.logs(problem, logs["loss"])
                if job.validation and _is_due(epoch, job.keras_options.get("validation_freq", 1)):
                    callbacks.on_test_begin()
                    found = _evaluate(model, problem, job.validation)
                    callbacks.on_test_end(found)
                    logs |= {f"val_{name}": value for name, value in found.items()}
                callbacks.on_epoch_end(epoch, logs)
                if model.stop_training:
                    break
        callbacks.on_train_end(logs)
        return model.history


def _take_step(updates: Generator[float]) -> float:
    try:
        with np.errstate(all="ignore"):
            return next(updates)
    except np.linalg.LinAlgError as error:
        raise DivergenceError("weights") from error


def _is_due(epoch: int, frequency: Any) -> bool:
    return (epoch + 1) % frequency == 0 if isinstance(frequency, int) else epoch + 1 in frequency


def _evaluate(model: keras.Model, problem: TreeProblem, rows: Rows | None) -> dict[str, float]:
    """The loss and the metrics, without compiling the model."""
    model.reset_metrics()
    total, count, metrics = 0.0, 0, {}
    for batch in problem.blocks(rows):
        with np.errstate(all="ignore"):
            outputs = problem.outputs(batch)
            total += batch.loss(outputs).value * len(batch.y)
        count += len(batch.y)
        if problem.job.metrics:
            y, predicted = map(
                keras.ops.convert_to_tensor,
                (batch.y, outputs.T.astype(problem.layer.variable_dtype)),
            )
            metrics = model.compute_metrics(None, y, predicted)
    return {**metrics, "loss": total / count}
