"""`tnframe.analyze`."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from tnframe.core.limits import check_memory
from tnframe.core.registry.contracts import Analysis
from tnframe.core.registry.registries import analyses


def analyze(analysis: str | Analysis, /, **arguments: Any) -> Any:
    """Runs an analysis. Arguments that are its options configure it, and the others are inputs.

    `model` may be a fitted estimator. `x` and `y` are then read as it reads them.

    Returns:
        A result with `.values`, `.to_frame()` and `.plot()`.
    """
    if hasattr(arguments.get("x"), "as_numpy_iterator"):
        arguments |= _gathered(_batches(arguments["x"]))
    options = {
        name: arguments.pop(name) for name in analyses.options(analysis) if name in arguments
    }
    method = analyses.create(analysis, **options)
    if "model" in arguments:
        # Analyses of data or of sizes alone should not wait for Keras.
        from tnframe import tabular
        from tnframe.layers.inspection import network_layers

        model = arguments["model"] = tabular.keras_model(arguments["model"])
        method.check({layer.name: layer.network for layer in network_layers(model)})
        if schema := tabular.schema_of(model):
            readers = {"x": schema.typed, "y": lambda y: tabular.class_numbers_of(model, y)}
            arguments |= {
                k: read(arguments[k]) for k, read in readers.items() if arguments.get(k) is not None
            }
            inputs = inspect.signature(method.run).parameters
            if "model" not in inputs and "x" in inputs:
                del arguments["model"]
    return method.run(**arguments)


def analyze_batches(analysis: str | Analysis, /, x: Any, **arguments: Any) -> Iterator[Any]:
    """Yields the result for each batch of a `tf.data.Dataset`, and holds only that batch."""
    if not hasattr(x, "as_numpy_iterator"):
        raise TypeError(f"`x` must be a tf.data.Dataset. For {type(x).__name__}, use `analyze`.")
    for batch in _batches(x):
        yield analyze(analysis, **{**arguments, "x": batch})


def _batches(dataset: Any) -> Iterator[Any]:
    """The features alone."""
    return (own[0] if isinstance(own, tuple) else own for own in dataset.as_numpy_iterator())


def _gathered(batches: Iterator[Any]) -> dict[str, Any]:
    found, size = [], 0
    for batch in batches:
        found.append(batch)
        size += batch.nbytes
        check_memory(4 * size, "This dataset", "Use `tnframe.analyze_batches`")
    return {"x": np.concatenate(found)}
