"""Mini-batch gradient descent on Keras's own loop."""

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
import keras
from attrs import validators

import tnframe

_STEPS_PER_EXECUTION = 32
_RATE_SETTERS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)
_SHARE = validators.and_(validators.ge(0.0), validators.lt(1.0))


@attrs.frozen
class StochasticGradient(tnframe.Optimizer):
    """Adam with warm-up, cosine decay and clipped gradients, or any Keras optimizer.

    Attributes:
        learning_rate: The peak rate.
        label_smoothing: For `loss="crossentropy"` alone. It raises accuracy but distorts
            probabilities, so set it to 0 where those matter.
        dropout: For `loss="crossentropy"` alone, and for layers that set none themselves.
            By default it grows with the number of sites, up to 0.1.
        update: A Keras optimizer to use as it is, in place of Adam and its schedule.
    """

    takes_approximations = True

    learning_rate: float = attrs.field(default=3e-3, validator=validators.gt(0))
    label_smoothing: float = attrs.field(default=0.1, validator=_SHARE)
    dropout: float | None = attrs.field(default=None, validator=validators.optional(_SHARE))
    update: Any = None

    def fit(self, model: keras.Model, job: tnframe.Job) -> keras.callbacks.History:
        loss = tnframe.layers.Crossentropy(self.label_smoothing) if job.recipe_applies else job.loss
        model.compile(
            optimizer=self.update or self._adam(self._schedule(job)),
            loss=loss,
            metrics=job.metrics,
            jit_compile=job.jit_compile,
            steps_per_execution=_steps_per_execution(job),
        )
        try:
            with _dropping(model, self.dropout if job.recipe_applies else 0.0):
                return model.fit(
                    job.rows.feed(job.batch_size, job.rng if job.shuffle else None),
                    epochs=job.epochs,
                    steps_per_epoch=job.rows.steps,
                    validation_data=job.validation
                    and job.validation.feed(job.validation_batch_size),
                    validation_steps=job.validation and job.validation.steps,
                    callbacks=job.callbacks,
                    shuffle=False,
                    verbose=job.verbose,
                    **job.keras_options,
                )
        finally:
            # The schedule has reached 0, and a plain `model.fit` should still be able to go on.
            rest = self.update or self._adam(self.learning_rate / 10)
            if not rest.built:
                rest.build(model.trainable_variables)
            model.compile(optimizer=rest, loss=job.loss, metrics=job.metrics)

    def _schedule(self, job: tnframe.Job) -> Any:
        if any(isinstance(callback, _RATE_SETTERS) for callback in job.callbacks):
            return self.learning_rate
        total = job.steps * (job.epochs - job.keras_options.get("initial_epoch", 0))
        warmup = min(200, total // 5)
        start = self.learning_rate / (warmup + 1)
        return keras.optimizers.schedules.CosineDecay(
            start, max(1, total - warmup), warmup_target=self.learning_rate, warmup_steps=warmup
        )

    def _adam(self, rate: Any) -> keras.optimizers.Optimizer:
        return keras.optimizers.Adam(rate, beta_2=0.99, global_clipnorm=1.0)


def _steps_per_execution(job: tnframe.Job) -> int:
    """Many steps to a call hide Python's cost, unless something has to see each batch."""
    hooks = [
        f"on_{kind}batch_{edge}" for kind in ("", "train_", "test_") for edge in ("begin", "end")
    ]
    watched = any(
        getattr(getattr(callback, hook), "__func__", None)
        is not getattr(keras.callbacks.Callback, hook)
        for callback in job.callbacks
        if not getattr(callback, "tolerates_grouped_steps", False)
        and getattr(callback, "save_freq", None) != "epoch"
        for hook in hooks
    )
    # Keras runs past a given number of steps to finish a group.
    counted = job.rows.steps or (job.validation and job.validation.steps)
    return 1 if watched or counted else _STEPS_PER_EXECUTION


@contextlib.contextmanager
def _dropping(model: keras.Model, rate: float | None) -> Iterator[None]:
    layers = [
        layer for layer in tnframe.network_layers(model) if layer.trainable and not layer.dropout
    ]
    try:
        for layer in layers:
            usual = min(0.1, len(layer.network.features) ** 0.5 / 280)
            layer.dropout = usual if rate is None else rate
        yield
    finally:
        for layer in layers:
            layer.dropout = 0.0
