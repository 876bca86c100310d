"""What an optimizer plugin receives."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import keras
import numpy as np

from tnframe.training.rows import Rows
from tnframe.training.teams import Team


@attrs.frozen(kw_only=True)
class Job:
    """Checked data and settings for one call of `tnframe.fit`.

    Attributes:
        rows: The training rows. `rows.blocks()` gives NumPy arrays and `rows.feed()` Keras batches.
        validation: Rows for validation, if any.
        loss: A Keras loss that suits the outputs and the targets.
        loss_kind: "squared", "softmax" or "sigmoid", if the loss is one of those.
        recipe_applies: Whether the caller asked for plain "crossentropy", and so leaves smoothing
            and dropout to the optimizer.
        steps: The number of batches in an epoch.
        rng: The source of all randomness in the run.
        jit_compile: What to give `Model.compile` for the fastest steps.
        keras_options: The other arguments for `Model.fit`, such as `class_weight`.
        team: The workers, if the model was made under a `tf.distribute` strategy.
        resumed_epochs: How many epochs a checkpoint has behind it.
    """

    rows: Rows
    validation: Rows | None
    loss: Any
    loss_kind: str | None
    recipe_applies: bool
    metrics: Any
    epochs: int
    batch_size: int
    validation_batch_size: int
    steps: int
    shuffle: bool
    callbacks: list[Any]
    verbose: int | str
    rng: np.random.Generator
    jit_compile: bool | str
    keras_options: Mapping[str, Any]
    team: Team = attrs.field(factory=Team)
    resumed_epochs: int = 0

    @property
    def onward_rows(self) -> Rows:
        """With `steps_per_epoch`, an epoch goes on where the last one stopped."""
        if not self.rows.steps:
            return self.rows
        return Rows(self.rows.data.repeat().skip(self.resumed_epochs * self.steps))

    def epochs_of_batches(self) -> Iterator[Iterator[tuple[Any, Any, Any]]]:
        """Each epoch's `(x, y, sample_weight)`, as `tnframe.fit` was asked for."""
        endless = self.onward_rows.blocks()
        while True:
            if self.rows.steps:
                yield itertools.islice(endless, self.steps)
            else:
                size = None if self.rows.streams else self.batch_size
                yield self.rows.chunks(size, self.rng if self.shuffle else None)

    @property
    def sets_rate(self) -> bool:
        """Whether a callback sets the Keras optimizer's rate."""
        setters = keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau
        return any(isinstance(callback, setters) for callback in self.callbacks)

    def check_recipe(self, **options: float | None) -> None:
        """Refuses options that belong to plain "crossentropy", if they are set for another loss."""
        for name in (name for name, value in options.items() if value and not self.recipe_applies):
            raise ValueError(
                f"`{name}` is an option for loss='crossentropy' alone. With another loss, give "
                "`dropout` to the layer and `label_smoothing` to the loss."
            )
