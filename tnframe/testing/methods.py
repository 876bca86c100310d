"""Checks for optimizers and analyses."""

import inspect
from typing import Any

import keras
import numpy as np

import tnframe
from tnframe.testing.support import (
    require,
    require_close,
    require_reloads,
    small_model,
    small_task,
    squared_error,
)


class _StopAfterTwo(keras.callbacks.Callback):
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.stop_training = epoch >= 1


def _fit(optimizer: tnframe.Optimizer, x: Any, y: Any, **options: Any) -> tuple[keras.Model, Any]:
    model = small_model()
    options = {"loss": "mse", "epochs": 6, "batch_size": 4, "verbose": 0, "seed": 0, **options}
    return model, tnframe.fit(model, x, y, optimizer=optimizer, **options)


def check_trains_the_model_in_place(optimizer: tnframe.Optimizer) -> None:
    x, y = small_task(rows=256)
    model, history = _fit(optimizer, x, y, validation_data=(x[:64], y[:64] + 1))
    error = squared_error(model, x, y)
    require(
        error < 0.8,
        f"`fit` must train the model that it is given. {error:.0%} of the variance is left.",
    )
    require(isinstance(history, keras.callbacks.History), "`fit` must return a Keras History.")
    lengths = [len(history.history.get(name, ())) for name in ("loss", "val_loss")]
    require(lengths == [6, 6], "The History needs a `loss` and a `val_loss` for each epoch.")
    last = history.history["val_loss"][-1]
    require_close(
        last, squared_error(model, x[:64], y[:64] + 1), "`val_loss` must be the model's.", 1e-3
    )
    require_reloads(model, x)


def check_obeys_callbacks_and_repeats(optimizer: tnframe.Optimizer) -> None:
    weights = []
    for _ in range(2):
        stop = _StopAfterTwo()
        model, history = _fit(optimizer, *small_task(), callbacks=[stop])
        require(
            len(history.history["loss"]) == 2,
            "`fit` must call `job.callbacks`, and stop when they ask.",
        )
        weights.append(model.get_weights())
    require(all(map(np.array_equal, *weights)), "`fit` must draw from `job.rng` alone.")


def check_obeys_sample_weights(optimizer: tnframe.Optimizer) -> None:
    x, y = small_task(rows=256)
    trusted = np.arange(len(x)) % 2
    model, _ = _fit(
        optimizer, x, np.where(trusted[:, None], y, -3 * y), sample_weight=2.0 * trusted
    )
    require(squared_error(model, x, y) < 1, "Rows of weight 0 must teach nothing.")


def _analyze(analysis: tnframe.Analysis, inputs: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    wanted = inspect.signature(analysis.run).parameters
    usual = {"model": small_model(), "x": small_task()[0]}
    inputs = {name: value for name, value in usual.items() if name in wanted} | inputs

    def state() -> list[Any]:
        arrays = [value.copy() for value in inputs.values() if isinstance(value, np.ndarray)]
        return arrays + (inputs["model"].get_weights() if "model" in inputs else [])

    before, result = state(), tnframe.analyze(analysis, **inputs)
    np.testing.assert_equal(state(), before, "`run` must leave the model and the data as they are.")
    return inputs, result


def check_result(analysis: tnframe.Analysis, **inputs: Any) -> None:
    _, result = _analyze(analysis, inputs)
    for name in ("values", "to_frame", "plot"):
        require(hasattr(result, name), f"A result needs `.{name}`.")
    require(
        np.size(result.values) and not np.any(result.values != result.values),
        "`.values` must be numbers, not NaN.",
    )
    require(
        len(getattr(result.to_frame(), "columns", ())), "`.to_frame()` must return a data frame."
    )
    drawn = result.plot()
    require(
        hasattr(getattr(drawn, "figure", drawn), "savefig"),
        "`.plot()` must return a Matplotlib figure or axes.",
    )


def check_repeats(analysis: tnframe.Analysis, **inputs: Any) -> None:
    inputs, first = _analyze(analysis, inputs)
    np.testing.assert_equal(
        _analyze(analysis, inputs)[1].values,
        first.values,
        "`run` must repeat. Make its seed an option.",
    )


OPTIMIZER_CHECKS = (
    check_trains_the_model_in_place,
    check_obeys_callbacks_and_repeats,
    check_obeys_sample_weights,
)
ANALYSIS_CHECKS = (check_result, check_repeats)
